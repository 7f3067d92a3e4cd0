"""What the trainer needs of a network."""

from numpy.typing import NDArray
from torch import Tensor, from_numpy, nn


class Classifier(nn.Module):
    """An embedding of the raw batch, and a head from that to logits.

    The logits are (n, classes) or, for members that learn independently, (n, classes, members).
    """

    head: nn.Module

    def __init__(self, gives_features: bool = False) -> None:
        super().__init__()
        self.gives_features = gives_features

    def embed(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        """The stage's output once trained: the embedding, or the members' mean probabilities."""
        embedding = self.embed(x)
        if self.gives_features:
            return embedding
        logits = self.head(embedding)
        return logits.softmax(dim=1) if logits.ndim == 2 else logits.softmax(dim=1).mean(dim=2)


class FromPixels(nn.Module):
    """uint8 (n, height, width, 3) to standardised (n, 3, height, width), channels last in memory."""

    scale: Tensor
    shift: Tensor

    def __init__(self, centre: NDArray, spread: NDArray) -> None:
        super().__init__()
        self.register_buffer("scale", from_numpy(1 / spread).float())
        self.register_buffer("shift", from_numpy(-centre / spread).float())

    def forward(self, pixels: Tensor) -> Tensor:
        # A whole row at a time: broadcasting over three channels is not vectorised.
        _, height, width, _ = pixels.shape
        rows = pixels.flatten(2).float() * self.scale.repeat(width) + self.shift.repeat(width)
        return rows.reshape(-1, height, width, 3).permute(0, 3, 1, 2)

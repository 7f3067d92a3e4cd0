"""The Convolutional Block Attention Module (Woo et al. 2018) over a frozen network's maps."""

import torch
from torch import Tensor, nn

from foldsafe.nets.classifier import Classifier


class Cbam(nn.Module):
    """Weigh the channels, then the places."""

    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__()
        hidden = max(1, channels // reduction)
        self.mlp = nn.Sequential(
            nn.Linear(channels, hidden, bias=False), nn.ReLU(), nn.Linear(hidden, channels, bias=False)
        )
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """The refined maps' means, (n, channels), and the spatial attention, (n, height, width)."""
        x = maps.permute(0, 2, 3, 1).flatten(1, 2).float()  # (n, places, channels)
        by_channel = (self.mlp(x.mean(dim=1)) + self.mlp(x.amax(dim=1))).sigmoid()
        x = x * by_channel[:, None]
        summary = torch.stack([x.mean(dim=2), x.max(dim=2).values], dim=1).unflatten(2, maps.shape[2:])
        by_place = self.spatial(summary).sigmoid()
        # Weighing and averaging in one product, so that the refined maps are never stored.
        return (by_place.flatten(2) @ x)[:, 0] / x.shape[1], by_place[:, 0]


class CbamClassifier(Classifier):
    def __init__(self, channels: int, classes: int, reduction: int, *, gives_features: bool) -> None:
        super().__init__(gives_features=gives_features)
        self.cbam = Cbam(channels, reduction)
        self.head = nn.Linear(channels, classes)

    def embed(self, x: Tensor) -> Tensor:
        return self.cbam(x)[0]

    def maps(self, x: Tensor) -> Tensor:
        return self.cbam(x)[1]

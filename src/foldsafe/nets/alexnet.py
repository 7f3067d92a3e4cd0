"""The enhanced AlexNet of the brain MRI paper, which reads a frozen network's maps."""

from typing import Any

import torch
from torch import Tensor, nn

from foldsafe.nets.classifier import Classifier

FILTERS = (96, 256, 384, 384, 256, 256)
DENSE = 512


def damping(x: Tensor, band: Tensor) -> tuple[Tensor, Tensor]:
    """For x as (places, channels): d = 1 + the weighted sum of nearby channels' squares, and d ** -0.75."""
    d = (x * x @ band).add_(1)
    root = d.rsqrt()
    return d, root.sqrt() * root  # a quarter of the time of a general power


class Damp(torch.autograd.Function):
    """x * d ** -0.75 with its gradient written out, which takes a third of autograd's passes over x."""

    @staticmethod
    def forward(context: Any, x: Tensor, band: Tensor) -> Tensor:
        d, factor = damping(x, band)
        context.save_for_backward(x, band, d, factor)
        return x * factor

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        x, band, d, factor = context.saved_tensors
        direct = gradient * factor
        return direct.addcmul_(x, (direct * x).div_(d) @ band, value=-1.5), None  # the band is symmetric


class ResponseNorm(nn.Module):
    """`nn.LocalResponseNorm(5)` as a product with a banded matrix, in place of its slow 3-D pooling."""

    band: Tensor

    def __init__(self, channels: int, size: int = 5, alpha: float = 1e-4) -> None:
        super().__init__()
        index = torch.arange(channels)
        self.register_buffer("band", ((index[:, None] - index).abs() <= size // 2) * (alpha / size))

    def forward(self, maps: Tensor) -> Tensor:
        last = maps.permute(0, 2, 3, 1)  # how they lie in memory already
        x, band = last.flatten(0, 2), self.band.to(maps.dtype)
        damped = Damp.apply(x, band) if self.training else x * damping(x, band)[1]
        return damped.view(last.shape).permute(0, 3, 1, 2)


class MixedPool(nn.Module):
    """The mean of 2 x 2 max and average pooling. An odd last row or column is pooled by itself."""

    def forward(self, x: Tensor) -> Tensor:
        largest = nn.functional.max_pool2d(x, 2, ceil_mode=True)
        mean = nn.functional.avg_pool2d(x, 2, ceil_mode=True, count_include_pad=False)
        return mean.add_(largest).mul_(0.5)


class AlexNetOnMaps(Classifier):
    def __init__(
        self, channels: int, classes: int, narrowing: int, dropout: float, scale: float, shift: float
    ) -> None:
        super().__init__()
        self.convolutions = nn.Sequential()
        for layer, filters in enumerate(FILTERS):
            width = filters // narrowing
            norm = nn.BatchNorm2d(width)
            nn.init.constant_(norm.weight, scale)
            nn.init.constant_(norm.bias, shift)
            # No bias, as batch norm would take it away again.
            self.convolutions.extend(
                [nn.Conv2d(channels, width, 3, padding=1, bias=False), norm, nn.ReLU(True)]
            )
            if layer < 2:
                self.convolutions.extend([ResponseNorm(width), MixedPool()])
            channels = width
        self.head = nn.Sequential()
        for _ in range(2):
            self.head.extend([nn.Linear(channels, DENSE // narrowing), nn.ReLU(True), nn.Dropout(dropout)])
            channels = DENSE // narrowing
        self.head.append(nn.Linear(channels, classes))

    def embed(self, x: Tensor) -> Tensor:
        # Layout first, and by way of float32: torch has no fast path from float16 to bfloat16.
        x = x.contiguous(memory_format=torch.channels_last).float()
        return nn.functional.adaptive_avg_pool2d(self.convolutions(x), 1).flatten(1)

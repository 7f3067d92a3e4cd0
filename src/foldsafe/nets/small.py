"""The two small networks that are trained from scratch on pixels."""

import math

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from foldsafe.nets.classifier import Classifier, FromPixels


class SectionCnn(Classifier):
    """Three sections of `depth` convolutions, each twice as wide as the last."""

    def __init__(
        self, centre: NDArray, spread: NDArray, classes: int, depth: int, width: int, gives_features: bool
    ) -> None:
        super().__init__(gives_features)
        layers: list[nn.Module] = [FromPixels(centre, spread)]
        channels = 3
        for section in range(3):
            filters = max(1, round(width / math.sqrt(depth))) * 2**section
            for _ in range(depth):
                layers += [nn.Conv2d(channels, filters, 3, padding=1), nn.ReLU(True), nn.BatchNorm2d(filters)]
                channels = filters
            layers.append(nn.MaxPool2d(2))
        self.body = nn.Sequential(*layers)
        self.head = nn.Linear(channels, classes)

    def embed(self, x: Tensor) -> Tensor:
        return averaged(self.body(x))


class SeparableCnn(Classifier):
    """The lightweight depthwise separable CNN (LDSCNN), whose 128 dense units are its features."""

    def __init__(self, classes: int, dropout: float, separable: bool) -> None:
        super().__init__(gives_features=True)
        channels = 32
        layers = [
            FromPixels(np.zeros(3), np.full(3, 255)),
            nn.Conv2d(3, channels, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(channels),
            nn.ReLU(True),
        ]
        for filters in (64, 128, 256, 256):
            if separable:
                layers.append(nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False))
            layers.append(nn.Conv2d(channels, filters, 1 if separable else 3, padding="same", bias=False))
            # The ReLU commutes with the pooling, and has a quarter of the work after it.
            layers += [nn.BatchNorm2d(filters), nn.MaxPool2d(2), nn.ReLU()]
            channels = filters
        self.body = nn.Sequential(*layers)
        self.dense = nn.Linear(channels, 128)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(128, classes))

    def embed(self, x: Tensor) -> Tensor:
        return self.dense(averaged(self.body(x))).relu()


def averaged(maps: Tensor) -> Tensor:
    """Global average pooling whose gradient stays channels-last."""
    return maps.permute(0, 2, 3, 1).mean(dim=(1, 2))

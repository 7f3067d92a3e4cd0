"""Random views of pictures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray


@dataclass(frozen=True)
class Augmentation:
    """The most that a view may differ by. Half of the views are also mirrored."""

    turn: float = 20.0  # degrees
    shift: float = 0.1  # of the side
    zoom: float = 0.1
    shear: float = 0.0
    brightness: float = 0.1

    def __call__(self, pictures: Sequence[NDArray] | NDArray, rng: Generator) -> NDArray:
        """One view of each of a batch of pictures of one size."""
        import cv2

        views = np.empty((len(pictures), *pictures[0].shape), np.uint8)
        size = views.shape[2], views.shape[1]
        gains = 1 + rng.uniform(-self.brightness, self.brightness, len(views))
        warps = self.warps(len(views), np.array(size), rng)
        # OpenCV warps a batch several times as fast as torch's grid_sample does on a CPU, and in bytes.
        for picture, warp, gain, view in zip(pictures, warps, gains, views, strict=True):
            cv2.warpAffine(picture, warp, size, view, borderMode=cv2.BORDER_REFLECT)
            cv2.convertScaleAbs(view, view, gain)
        return views

    def warps(self, count: int, size: NDArray, rng: Generator) -> NDArray:
        """Affine maps (count, 2, 3) from a picture to its view, about the picture's centre."""
        turn, zoom, shear = rng.uniform(-1, 1, (3, count)) * [[self.turn], [self.zoom], [self.shear]]
        cos, sin = (1 + zoom) * np.cos(np.radians(turn)), (1 + zoom) * np.sin(np.radians(turn))
        mirror = rng.choice([-1, 1], count)
        linear = np.array([[mirror * cos, shear * cos + sin], [-mirror * sin, cos - shear * sin]])
        linear = linear.transpose(2, 0, 1)
        centre = (size - 1) / 2
        offset = centre - linear @ centre + rng.uniform(-self.shift, self.shift, (count, 2)) * size
        return np.concatenate([linear, offset[..., None]], axis=2)

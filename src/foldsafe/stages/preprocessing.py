"""Stages that treat each image's pixels on their own. They learn nothing, and are saved as themselves."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Gt, Interval
from numpy.typing import NDArray

from foldsafe.core.threads import on_every_core
from foldsafe.imaging import enhance, masi, texture
from foldsafe.stages.base import FIXED, STEPS, Form


def three_channels(greys: list[NDArray]) -> NDArray:
    return np.stack([np.stack(greys)] * 3, axis=-1)


@STEPS.register("grey")
@FIXED.register("grey")
@dataclass(frozen=True)
class Grey:
    """Put the luminance in all three channels."""

    takes: ClassVar[Form] = "pixels"
    gives: ClassVar[Form] = "pixels"

    def __call__(self, x: NDArray) -> NDArray:
        return three_channels([enhance.grey(image) for image in x])


@STEPS.register("contrast")
@FIXED.register("contrast")
@dataclass(frozen=True)
class Contrast:
    """Stretch each image so that the 1st and 99th percentiles of its luminance become black and white."""

    takes: ClassVar[Form] = "pixels"
    gives: ClassVar[Form] = "pixels"

    def __call__(self, x: NDArray) -> NDArray:
        return np.stack(on_every_core(enhance.stretch_contrast, x))


@STEPS.register("clahe")
@FIXED.register("clahe")
@dataclass(frozen=True)
class Clahe:
    """Equalise the lightness region by region, with a limit on the contrast."""

    takes: ClassVar[Form] = "pixels"
    gives: ClassVar[Form] = "pixels"

    clip: Annotated[float, Gt(0)] = 2.0
    tiles: Annotated[int, Interval(ge=1, le=enhance.MAX_TILES)] = 8

    def __call__(self, x: NDArray) -> NDArray:
        return np.stack(on_every_core(lambda image: enhance.clahe(image, self.clip, self.tiles), x))


@STEPS.register("denoise")
@FIXED.register("denoise")
@dataclass(frozen=True)
class Denoise:
    """Remove noise with fast non-local means."""

    takes: ClassVar[Form] = "pixels"
    gives: ClassVar[Form] = "pixels"

    patch: Annotated[int, Interval(ge=1, le=enhance.MAX_PATCH)] = 7
    window: Annotated[int, Interval(ge=3, le=enhance.MAX_WINDOW)] = 21
    strength: Annotated[float, Gt(0)] = 10.0

    def __post_init__(self) -> None:
        enhance.require_denoising(self.patch, self.window, self.strength)

    def __call__(self, x: NDArray) -> NDArray:
        return np.stack(
            on_every_core(lambda image: enhance.denoise(image, self.patch, self.window, self.strength), x)
        )


@STEPS.register("masi")
@FIXED.register("masi")
@dataclass(frozen=True)
class Masi:
    """Divide the grey levels into classes by Masi entropy, and give each pixel its class's mean.

    Every search starts from the same seed, so an image always gets the same thresholds. An image with no
    more grey levels than thresholds keeps its levels.
    """

    takes: ClassVar[Form] = "pixels"
    gives: ClassVar[Form] = "pixels"

    thresholds: Annotated[int, Interval(ge=1, le=255)] = 3
    r: Annotated[float, Interval(gt=0, lt=masi.MAX_R)] = 1.1
    optimiser: str = "sunflower-repaired"
    budget: Annotated[int, Ge(1)] = 810
    population: Annotated[int, Ge(2)] = 10

    def __post_init__(self) -> None:
        masi.require_optimiser(self.optimiser)

    def __call__(self, x: NDArray) -> NDArray:
        # No threads: a search is many small NumPy calls, which hold the GIL.
        greys = [enhance.grey(image) for image in x]
        found = [(image, self.thresholds_of(image, self.optimiser)) for image in greys]
        return three_channels([image if cuts is None else masi.segment(image, cuts) for image, cuts in found])

    def entropies(self, x: NDArray) -> NDArray:
        """(n, 2): the entropy of this stage's thresholds, and the optimum. NaN where it finds none."""

        def entropy(image: NDArray, optimiser: str) -> float:
            cuts = self.thresholds_of(image, optimiser)
            return np.nan if cuts is None else masi.masi_entropy(image, cuts, self.r)

        return np.array([[entropy(image, self.optimiser), entropy(image, masi.EXACT)] for image in x])

    def thresholds_of(self, image: NDArray, optimiser: str) -> NDArray | None:
        counts = masi.counts_of(image, None)
        if np.count_nonzero(counts) <= self.thresholds:
            return None
        return masi.masi_thresholds(
            histogram=counts,
            count=self.thresholds,
            r=self.r,
            optimiser=optimiser,
            budget=self.budget,
            population=self.population,
        )


@STEPS.register("cooccurrence")
@FIXED.register("cooccurrence")
@dataclass(frozen=True)
class Cooccurrence:
    """Describe the texture by 16 features of grey-level co-occurrence."""

    takes: ClassVar[Form] = "pixels"
    gives: ClassVar[Form] = "features"

    def __call__(self, x: NDArray) -> NDArray:
        return np.stack(on_every_core(texture.cooccurrence, x)).astype(np.float32)

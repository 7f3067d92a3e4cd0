"""Augmentation ahead of a frozen network: a fixed number of views, whose features are cached like any."""

from dataclasses import astuple, dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Interval

from foldsafe.core.cache import key_of
from foldsafe.data.store import compact, pixel_shelf, pixels_of
from foldsafe.imaging.augment import Augmentation
from foldsafe.stages.base import STEPS, Form
from foldsafe.stages.pixels import Resize

Share = Annotated[float, Interval(ge=0, le=0.5)]


@STEPS.register("views")
@dataclass(frozen=True)
class Views:
    """Add random views of each training image. Held-out and new images pass as they are."""

    takes: ClassVar[Form] = "pictures"
    gives: ClassVar[Form] = "pictures"

    count: Annotated[int, Interval(ge=0, le=100)] = 3
    turn: Annotated[float, Interval(ge=0, le=180)] = Augmentation.turn
    shift: Share = Augmentation.shift
    zoom: Share = Augmentation.zoom
    shear: Share = Augmentation.shear
    brightness: Share = Augmentation.brightness

    def of(self, digest: str, resize: Resize) -> list[str]:
        """The digests of an image's views, which depend on that image alone. They are kept resized."""
        augmentation = Augmentation(self.turn, self.shift, self.zoom, self.shear, self.brightness)
        views = [key_of(digest, resize.side, astuple(augmentation), number) for number in range(self.count)]
        shelf = pixel_shelf()
        for view in views:
            if view not in shelf:
                [pixels] = augmentation(resize([pixels_of(digest)]), np.random.default_rng(int(view, 16)))
                shelf[view] = compact(pixels)
        return views

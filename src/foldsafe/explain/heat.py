"""One picture's heat map, by the best method that the model allows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from foldsafe.explain.exact import class_maps
from foldsafe.explain.occlusion import occlusion_map
from foldsafe.stages.base import Fixed

FAINTEST = 1e-4  # in log-odds; colouring less than this would magnify rounding errors


@dataclass(frozen=True, eq=False)
class HeatMap:
    values: NDArray  # (rows, columns) over the whole picture, in log-odds; positive speaks for the class
    method: Literal["exact", "occlusion"]

    @property
    def reason(self) -> str | None:
        """Why the map shows nothing, if so."""
        if not np.ptp(self.values) > FAINTEST:
            return "no part of the image counts for more than any other"
        if not self.values.max() > FAINTEST:
            return "no single part of the image speaks for this class"
        return None


def heat_map(stages: Sequence[Fixed], picture: NDArray[np.uint8], label: int) -> HeatMap:
    """`stages` lead from pictures to probabilities, `picture` is (h, w, 3), and `label` counts from 0."""
    maps = class_maps(stages, picture)
    if maps is not None:
        values = maps[label] - np.delete(maps, label, axis=0).mean(axis=0)
        if np.ptp(values) > FAINTEST:  # a head that reads only the class token still depends on the picture
            return HeatMap(values, "exact")
    return HeatMap(occlusion_map(stages, picture, label), "occlusion")

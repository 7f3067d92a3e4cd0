"""Occlusion (Zeiler and Fergus 2014): cover one window at a time, and see what the class loses."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from foldsafe.explain.memory import plain
from foldsafe.stages.base import Fixed, through

CELLS = 7  # along each side
WINDOW = 2  # cells along each side, so that windows overlap by half and there are 36


def log_odds(probabilities: NDArray, label: int) -> NDArray:
    """Unlike a probability, they still move when the model is all but certain."""
    others = np.delete(probabilities, label, axis=1).sum(axis=1, dtype=np.float64)
    return np.log(probabilities[:, label].astype(np.float64) + 1e-30) - np.log(others + 1e-30)


def covered(picture: NDArray[np.uint8], top: int, left: int) -> NDArray[np.uint8]:
    """Paint a window in the mean colour of its rim. Black or grey would itself look like a lesion."""
    rows, columns = (
        slice(start * size // CELLS, -(-(start + WINDOW) * size // CELLS))
        for start, size in zip((top, left), picture.shape, strict=False)
    )
    result = picture.copy()
    window = result[rows, columns]
    window[:] = np.concatenate([window[0], window[-1], window[:, 0], window[:, -1]]).mean(axis=0).round()
    return result


def occlusion_map(stages: Sequence[Fixed], picture: NDArray[np.uint8], label: int) -> NDArray:
    """(CELLS, CELLS): the mean fall in the class's log-odds over the windows that cover each cell."""
    corners = list(product(range(CELLS - WINDOW + 1), repeat=2))
    pictures = [picture, *(covered(picture, *corner) for corner in corners)]
    whole, *without = log_odds(through(map(plain, stages), pictures), label)
    falls, windows = np.zeros((2, CELLS, CELLS))
    for (top, left), odds in zip(corners, without, strict=True):
        cells = np.s_[top : top + WINDOW, left : left + WINDOW]
        falls[cells] += whole - odds
        windows[cells] += 1
    return falls / windows

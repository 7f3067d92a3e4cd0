"""Haralick's features of grey-level co-occurrence."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foldsafe.core.errors import InputError
from foldsafe.imaging.checks import LEVELS
from foldsafe.imaging.enhance import grey


def cooccurrence(image: ArrayLike) -> NDArray:
    """16 texture features of an 8-bit image's luminance: contrast, correlation, energy and homogeneity,
    each between neighbouring pixels at 0, 45, 90 and 135 degrees.

    Angles and definitions are those of scikit-image's `graycoprops`, for a symmetric matrix of 256 levels.
    """
    g = grey(image).astype(np.intp)
    if min(g.shape) < 2:
        raise InputError(f"Texture needs an image of at least 2 by 2 pixels, not {g.shape}.")
    neighbours = (
        (g[:, :-1], g[:, 1:]),
        (g[:-1, :-1], g[1:, 1:]),
        (g[:-1], g[1:]),
        (g[:-1, 1:], g[1:, :-1]),
    )
    return np.array([properties(first, second) for first, second in neighbours]).T.ravel()


def properties(first: NDArray, second: NDArray) -> NDArray:
    counts = np.bincount((first * LEVELS + second).ravel(), minlength=LEVELS**2).reshape(LEVELS, LEVELS)
    counts = counts + counts.T
    total = 2 * first.size
    levels = np.arange(LEVELS)
    of_level = counts.sum(axis=0) / total
    of_difference = np.bincount(np.abs(first - second).ravel(), minlength=LEVELS) / first.size

    contrast = of_difference @ levels**2
    variance = of_level @ (levels - of_level @ levels) ** 2
    correlation = 1 - contrast / (2 * variance) if variance else 1.0  # as both margins are the same
    energy = np.sqrt(np.square(counts, dtype=float).sum()) / total
    homogeneity = of_difference @ (1 / (1 + levels**2))
    return np.array([contrast, correlation, energy, homogeneity])

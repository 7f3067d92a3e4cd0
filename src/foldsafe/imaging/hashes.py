"""A perceptual hash: the signs of a picture's 256 coarsest cosine terms (after Zauner 2010).

Saved models hold these hashes, so how they are made is part of the model format.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 64
ORDERS = np.arange(1, 17)
COSINES = np.cos(np.pi * ORDERS[:, None] * (np.arange(SIDE) + 0.5) / SIDE)
FLIPS = (np.ones(len(ORDERS)), (-1.0) ** ORDERS)  # a flip negates the terms of odd order
FAINTEST = 32  # terms so near zero that saving again may change their sign
LEAST_TERM = 4.0  # below this median a picture is flat or a plain ramp, and its signs are rounding noise


def terms_of(picture: NDArray) -> NDArray:
    grey = Image.fromarray(picture).convert("L").convert("F").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return COSINES @ np.asarray(grey) @ COSINES.T


def packed(bits: NDArray) -> NDArray:
    """(..., 16, 16) to (..., 4) words."""
    return np.packbits(bits.reshape(*bits.shape[:-2], -1), axis=-1).view("<u8")


def hash_of(picture: NDArray) -> NDArray:
    return packed(terms_of(picture) > 0)


def distances(picture: NDArray, hashes: NDArray) -> NDArray:
    """How many of the picture's firm signs differ from each hash, in its best flip or quarter turn."""
    terms = terms_of(picture)
    least = np.full(len(hashes), terms.size, np.uint16)
    if np.median(np.abs(terms)) < LEAST_TERM:
        return least
    poses = np.array([y[:, None] * turned * x for turned in (terms, terms.T) for y in FLIPS for x in FLIPS])
    strength = np.abs(poses) * np.add.outer(ORDERS, ORDERS)  # terms fall off with their order
    firm = strength >= np.sort(strength[0], axis=None)[FAINTEST]
    for signs, mask in zip(packed(poses > 0), packed(firm), strict=True):
        differing = sum(
            np.bitwise_count((words ^ sign) & kept).astype(np.uint16)
            for words, sign, kept in zip(hashes.T, signs, mask, strict=True)
        )
        least = np.minimum(least, differing)
    return least

"""Checks on the arrays and settings that people pass to the plain functions."""

from math import inf
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foldsafe.core.errors import InputError

LEVELS = 256
HOW_TO_SCALE = "cv2.normalize(image, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)"


def as_array(what: str, values: ArrayLike | None) -> NDArray:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"The {what} must be an array whose rows all have the same length.") from error


def as_image(image: ArrayLike | None) -> NDArray:
    """uint8, (height, width) or (height, width, 3). Other scales are refused, as any guess would change
    what the settings mean."""
    if getattr(image, "mode", None) in ("P", "HSV", "LAB", "YCbCr"):  # as arrays they pass for grey or RGB
        raise InputError('This Pillow image holds neither grey levels nor RGB.\nPass image.convert("RGB").')
    array = as_array("image", image)
    if array.dtype.kind not in "buif":
        raise InputError(
            f"The image must be an array of numbers, not {type(image).__name__}.\n"
            "Read a file first, such as with PIL.Image.open."
        )
    if array.ndim < 2 or array.shape[2:] not in ((), (3,)) or not array.size:
        raise InputError(
            f"The image has the shape {array.shape}, but must be (height, width) or (height, width, 3).\n"
            "Pass one image at a time, with its channels last and no alpha channel."
        )
    if array.dtype != np.uint8 and (array.dtype.kind in "bf" or array.min() < 0 or array.max() >= LEVELS):
        raise InputError(
            f"The image holds {array.dtype} values from {array.min():g} to {array.max():g}, but must hold "
            f"integers from 0 to 255.\nScale it first, such as with {HOW_TO_SCALE}."
        )
    return np.ascontiguousarray(array, np.uint8)


def require_whole(name: str, value: object, least: int, most: int, *, odd: bool = False) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most or (odd and int(value) % 2 == 0):
        kind = "an odd" if odd else "a whole"
        raise InputError(f"{name} must be {kind} number from {least:,} to {most:,}, not {value!r}.")


def require_positive(name: str, value: object, below: float = inf) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < below:
        limit = f" and below {below:.5g}" if below < inf else ""
        raise InputError(f"{name} must be a number above 0{limit}, not {value!r}.")

"""Grey conversion, contrast and denoising, of one image at a time. OpenCV loads when first needed."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foldsafe.imaging.checks import LEVELS, as_image, require_positive, require_whole

MAX_TILES = 64
MAX_PATCH = 35
MAX_WINDOW = 101  # time grows with its square


def grey(image: ArrayLike) -> NDArray:
    """The luminance (ITU-R BT.601) of an 8-bit RGB image, as (height, width). A grey image is copied."""
    import cv2

    image = as_image(image)
    return image.copy() if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def clahe(image: ArrayLike, clip: float = 2.0, tiles: int = 8) -> NDArray:
    """Contrast-limited adaptive histogram equalisation of an 8-bit grey or RGB image.

    Of an RGB image only the lightness (L of Lab) is equalised. `clip` caps each bin at that multiple of
    the mean bin, in each of `tiles` by `tiles` regions.
    """
    import cv2

    image = as_image(image)
    require_positive("clip", clip)
    require_whole("tiles", tiles, 1, MAX_TILES)
    # No bin can pass 256 times the mean, and a huge limit would overflow inside OpenCV.
    equaliser = cv2.createCLAHE(min(float(clip), LEVELS), (int(tiles), int(tiles)))
    if image.ndim == 2:
        return equaliser.apply(image)
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab)
    lab[..., 0] = equaliser.apply(lab[..., 0])
    return cv2.cvtColor(lab, cv2.COLOR_Lab2RGB)


def stretch_contrast(image: ArrayLike) -> NDArray:
    """Map the 1st and 99th percentiles of an 8-bit image's luminance to 0 and 255.

    Every channel moves as the luminance does, which keeps the chroma: stretching each would turn skin
    orange. If the two percentiles are equal, the image is copied.
    """
    image = as_image(image)
    luminance = grey(image)
    low, high = np.percentile(luminance, (1, 99))
    if low == high:
        return image.copy()
    levels = np.arange(LEVELS)
    stretched = ((levels - low) * 255 / (high - low)).clip(0, 255).round()
    shift = (stretched - levels).astype(np.int16).take(luminance)
    return (image + (shift if image.ndim == 2 else shift[..., None])).clip(0, 255).astype(np.uint8)


def denoise(image: ArrayLike, patch: int = 7, window: int = 21, strength: float = 10.0) -> NDArray:
    """Fast non-local means of an 8-bit grey or RGB image, each channel on its own.

    A pixel becomes a mean of the pixels in the `window` around it, weighted by how alike their `patch`es
    are. `strength` is in grey levels: about the standard deviation of the noise.
    """
    import cv2

    image = as_image(image)
    require_denoising(patch, window, strength)

    def filtered(channel: NDArray) -> NDArray:
        return cv2.fastNlMeansDenoising(channel, None, float(strength), int(patch), int(window))

    if image.ndim == 2:
        return filtered(image)
    red, green, blue = cv2.split(image)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return cv2.merge([filtered(red)] * 3)
    return cv2.merge([filtered(red), filtered(green), filtered(blue)])


def require_denoising(patch: int, window: int, strength: float) -> None:
    require_whole("patch", patch, 1, MAX_PATCH, odd=True)
    require_whole("window", window, 3, MAX_WINDOW, odd=True)
    require_positive("strength", strength)

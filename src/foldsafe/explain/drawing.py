"""A heat map over its picture."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from foldsafe.explain.heat import HeatMap

# From cool to hot. They rise in lightness, and none is red, which on skin would pass for a lesion.
COLOURS = np.array([(40, 60, 200), (0, 150, 220), (0, 210, 160), (160, 235, 50), (255, 245, 40)])
MOST_OPAQUE = 0.65


def stretched_over(values: NDArray, height: int, width: int) -> NDArray:
    grid = Image.fromarray(values.astype(np.float32))
    return np.asarray(grid.resize((width, height), Image.Resampling.BICUBIC))


def overlay(picture: NDArray[np.uint8], heat: HeatMap) -> NDArray[np.uint8]:
    """Colour what speaks for the class more than most of the picture does, and leave the rest as it is."""
    if heat.reason:
        return picture.copy()
    floor = max(0, np.median(heat.values))
    if floor == heat.values.max():  # most of the picture ties for hottest
        floor = max(0, heat.values.min())
    # Clipped first: interpolation overshoots beside a very cold cell, which would look like heat.
    levels = 255 * (heat.values - floor).clip(min=0) / (heat.values.max() - floor)
    level = stretched_over(levels, *picture.shape[:2]).clip(0, 255).astype(np.uint8)
    scale = np.linspace(0, 1, 256)
    colours = [np.interp(scale, np.linspace(0, 1, len(COLOURS)), channel) for channel in COLOURS.T]
    opacity = 255 * MOST_OPAQUE * np.minimum(1, 3 * scale)
    paint = Image.fromarray(level)
    paint.putpalette(np.column_stack([*colours, opacity]).astype(np.uint8).tobytes(), "RGBA")
    paint = paint.convert("RGBA")
    result = Image.fromarray(picture).copy()
    result.paste(paint, mask=paint)
    return np.array(result)

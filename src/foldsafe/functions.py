"""The papers' algorithms as plain functions, for your own arrays. See docs/functions.md."""

from foldsafe.imaging.enhance import clahe, denoise, grey, stretch_contrast
from foldsafe.imaging.masi import masi_entropy, masi_thresholds, segment
from foldsafe.imaging.texture import cooccurrence
from foldsafe.stages.mrmr import Selection, mrmr

__all__ = [
    "Selection",
    "clahe",
    "cooccurrence",
    "denoise",
    "grey",
    "masi_entropy",
    "masi_thresholds",
    "mrmr",
    "segment",
    "stretch_contrast",
]

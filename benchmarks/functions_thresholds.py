"""Time exact Masi thresholds against scikit-image's multi-Otsu, and the stages on pixels.

    python benchmarks/functions_thresholds.py

The two maximise different sums over the same choices of thresholds. Both are given the same 224 px image
with all 256 levels, and the best of three runs counts.
"""

from functools import partial
from timeit import repeat

import numpy as np
from skimage.filters import threshold_multiotsu

from foldsafe.functions import masi_thresholds
from foldsafe.stages.base import BATCH, STEPS


def milliseconds(function, *arguments):
    return 1000 * min(repeat(partial(function, *arguments), number=1, repeat=3))


def main():
    noisy = np.linspace(0, 255, 224) + np.random.default_rng(0).normal(0, 10, (BATCH, 224, 224))
    images = noisy.clip(0, 255).astype(np.uint8)

    print("| Thresholds | foldsafe, ms | `threshold_multiotsu`, ms | Times foldsafe's |\n|---|---|---|---|")
    for count in (2, 3, 4):
        ours = milliseconds(masi_thresholds, images[0], count)
        theirs = milliseconds(threshold_multiotsu, images[0], count + 1)
        print(f"| {count} | {ours:.2f} | {theirs:,.2f} | {theirs / ours:,.1f} |")

    print("\n| Stage | ms per grey image of 224 px |\n|---|---|")
    pixels = np.stack([images] * 3, axis=-1)
    for name in ("grey", "contrast", "clahe", "denoise", "masi", "cooccurrence"):
        print(f"| `{name}` | {milliseconds(STEPS[name](), pixels) / BATCH:.2f} |")


if __name__ == "__main__":
    main()

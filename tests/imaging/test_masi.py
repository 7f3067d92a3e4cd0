from itertools import combinations, pairwise

import numpy as np
import pytest

from foldsafe import InputError
from foldsafe.functions import masi_entropy, masi_thresholds, segment
from foldsafe.optim import OPTIMISERS

SMALL = [4, 8, 2, 1, 1, 6, 10, 3]
PEAKS = np.floor(
    1
    + sum(
        height * np.exp(-((np.arange(256) - centre) ** 2) / (2 * width**2))
        for height, centre, width in ((3000, 10, 6), (800, 90, 20), (200, 180, 15))
    )
)


def by_definition(histogram, thresholds, r):
    total = 0
    for start, stop in pairwise([0, *np.add(thresholds, 1), len(histogram)]):
        counts = histogram[start:stop]
        if not counts.any():
            return -np.inf
        shares = counts[counts > 0] / counts.sum()
        shannon = -(shares * np.log(shares)).sum()
        total += shannon if r == 1 else np.log(1 + (1 - r) * shannon) / (1 - r)
    return total


def test_worked_example():
    one_threshold = [masi_entropy(histogram=SMALL, thresholds=level) for level in range(7)]

    assert masi_entropy(histogram=SMALL, r=1) == pytest.approx(1.822798, abs=1e-6)
    assert masi_entropy(histogram=SMALL) == pytest.approx(2.012351, abs=1e-6)
    assert one_threshold == pytest.approx(
        [1.811334, 2.239879, 2.373219, 2.419680, 2.438348, 2.217250, 1.831724], abs=1e-6
    )
    assert masi_thresholds(histogram=SMALL, count=1).tolist() == [4]
    assert masi_thresholds(histogram=SMALL, count=2).tolist() == [1, 4]
    assert masi_entropy(histogram=SMALL, thresholds=[1, 4]) == pytest.approx(2.801640, abs=1e-6)


def test_three_peaks_as_counts_shares_or_an_image():
    image = np.repeat(np.arange(256), PEAKS.astype(int))[None]

    assert image.size == 91_084
    for source in ({"histogram": PEAKS}, {"histogram": PEAKS / PEAKS.sum()}, {"image": image}):
        assert masi_thresholds(**source).tolist() == [72, 125, 223]
        assert masi_entropy(**source, thresholds=[72, 125, 223]) == pytest.approx(19.169126, abs=1e-6)


@pytest.mark.parametrize("seed", range(24))
def test_exact_thresholds_agree_with_brute_force(seed):
    rng = np.random.default_rng(seed)
    histogram = rng.permutation([0, 0, 0, *np.ceil(10 ** rng.uniform(0, 6, 9))])
    count, r = 1 + seed % 4, (0.5, 1, 1.18)[seed % 3]
    best = max(by_definition(histogram, each, r) for each in combinations(range(11), count))

    found = masi_thresholds(histogram=histogram, count=count, r=r)

    assert len(found) == count
    assert by_definition(histogram, found, r) == pytest.approx(best, abs=1e-8)
    assert masi_entropy(histogram=histogram, thresholds=found, r=r) == pytest.approx(best, abs=1e-8)


@pytest.mark.parametrize(
    ("optimiser", "least", "most"),
    [("sunflower-repaired", 22, 36), ("sunflower-printed", 0, 2), ("random", 0, 2)],
)
def test_how_many_of_40_searches_reach_the_optimum(optimiser, least, most):
    found = [masi_thresholds(histogram=PEAKS, optimiser=optimiser, seed=seed).tolist() for seed in range(40)]

    assert least <= found.count([72, 125, 223]) <= most


@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_every_optimiser_can_search(optimiser):
    found = masi_thresholds(histogram=PEAKS, optimiser=optimiser, budget=30)

    assert 17 < by_definition(PEAKS, found, 1.1) < 19.169127


def test_a_search_that_always_leaves_a_class_empty_gives_the_exact_thresholds():
    faint = [[100, 101, 102, 103]]

    assert masi_thresholds(faint, optimiser="sunflower-repaired").tolist() == [100, 101, 102]
    assert masi_entropy(faint, [50, 101]) == -np.inf


def test_a_pixel_gets_the_mean_of_its_class_and_a_threshold_belongs_below():
    assert segment([[0, 10, 11, 20, 21, 255]], [10, 21, 100]).tolist() == [[5, 5, 17, 17, 17, 255]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "either an image or histogram"),
        ({"image": [[1, 2]], "histogram": SMALL}, "either an image or histogram"),
        ({"image": [[1, 2, 3]]}, "3 grey levels, too few for 3 thresholds"),
        ({"histogram": [1, -1, 4, 4, 4]}, "none negative"),
        ({"histogram": np.histogram(SMALL)}, "same length"),
        ({"histogram": np.ones(257)}, "at most 256"),
        ({"histogram": SMALL, "count": 0}, "count must be a whole number from 1"),
        ({"histogram": SMALL, "r": 1.2}, "below 1.1803"),
        ({"histogram": SMALL, "optimiser": "exat"}, "Did you mean 'exact'"),
        ({"histogram": SMALL, "optimiser": "pso", "budget": 0}, "budget must be"),
    ],
)
def test_unusable_input_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        masi_thresholds(**settings)


@pytest.mark.parametrize("thresholds", [[9, 3], [3, 3], [-1], [255], [0.5], [np.nan], [[1, 2]], "otsu"])
def test_unusable_thresholds_are_refused(thresholds):
    with pytest.raises(InputError, match="rising whole numbers from 0 to 254"):
        segment([[1, 2]], thresholds)

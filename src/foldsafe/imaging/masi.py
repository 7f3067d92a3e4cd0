"""Multilevel thresholds that maximise Masi entropy.

Thresholds T1 < T2 < ... make the classes [0, T1], [T1 + 1, T2], ... A class whose bins hold the shares q of
it has Shannon entropy H = -sum(q ln q), and Masi entropy ln(1 + (1 - r) H) / (1 - r). The sum over the
classes is maximised, and an empty class scores minus infinity.
"""

from math import inf, log

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foldsafe.core.errors import InputError, counted, unknown
from foldsafe.imaging.checks import LEVELS, as_array, require_positive, require_whole
from foldsafe.imaging.enhance import grey

EXACT = "exact"
MAX_R = 1 + 1 / log(LEVELS)  # from here on, a class that fills every bin evenly has no logarithm
DECIMALS = 10  # CPUs differ in a logarithm's last bit, which must not decide between equal classes


def masi_thresholds(
    image: ArrayLike | None = None,
    count: int = 3,
    r: float = 1.1,
    *,
    histogram: ArrayLike | None = None,
    optimiser: str = EXACT,
    budget: int = 810,
    population: int = 10,
    seed: int = 0,
) -> NDArray:
    """The `count` rising thresholds of greatest Masi entropy, for an 8-bit image or else a `histogram`.

    A level equal to a threshold belongs to the class below it. "exact" finds the optimum. Any optimiser of
    `foldsafe.optim` instead searches with `budget` evaluations; should it find no thresholds that leave
    every class a pixel, the exact ones are returned.
    """
    counts = counts_of(image, histogram)
    require_whole("count", count, 1, LEVELS - 1)
    require_optimiser(optimiser)
    if (levels := int(np.count_nonzero(counts))) <= count:
        raise InputError(
            f"The image has {counted(levels, 'grey level')}, too few for {counted(count, 'threshold')}.\n"
            "Ask for fewer thresholds than it has levels."
        )
    table = entropy_table(counts, r)
    found = None if optimiser == EXACT else searched(table, count, optimiser, budget, population, seed)
    return exact(table, count) if found is None else found


def masi_entropy(
    image: ArrayLike | None = None,
    thresholds: ArrayLike = (),
    r: float = 1.1,
    *,
    histogram: ArrayLike | None = None,
) -> float:
    """The summed Masi entropy, in nats, of the classes that `thresholds` make. An empty class gives -inf."""
    counts = counts_of(image, histogram)
    edges = edges_of(thresholds, len(counts))
    return float(entropy_table(counts, r)[edges[:-1], edges[1:]].sum())


def segment(image: ArrayLike, thresholds: ArrayLike) -> NDArray:
    """Replace each pixel of an 8-bit image's luminance by the rounded mean of its class: (height, width)."""
    image = grey(image)
    counts = counts_of(image, None)
    edges = edges_of(thresholds, LEVELS)
    totals = np.add.reduceat(counts * np.arange(LEVELS), edges[:-1])
    means = totals / np.maximum(np.add.reduceat(counts, edges[:-1]), 1)
    return np.repeat(means.round().astype(np.uint8), np.diff(edges)).take(image)


def entropy_table(counts: NDArray, r: float) -> NDArray:
    """(bins + 1, bins + 1): at [a, b], the Masi entropy of the class of bins a to b - 1."""
    require_positive("r", r, below=MAX_R)
    h = counts.astype(float)
    h_log_h = h * np.log(h, out=np.zeros_like(h), where=h > 0)
    # Each row is summed from its own start: differences of one running sum would lose a faint tail.
    weight = np.triu(np.broadcast_to(h, (len(h), len(h)))).cumsum(axis=1)
    moment = np.triu(np.broadcast_to(h_log_h, weight.shape)).cumsum(axis=1)
    filled = weight > 0
    shannon = np.log(weight[filled]) - moment[filled] / weight[filled]
    masi = shannon if r == 1 else np.log1p((1 - r) * shannon) / (1 - r)
    table = np.full((len(h) + 1, len(h) + 1), -inf)
    table[:-1, 1:][filled] = masi.round(DECIMALS)
    return table


def exact(table: NDArray, count: int) -> NDArray:
    """Dynamic programming: the best j classes up to bin b are the best j - 1 up to some a, and [a, b)."""
    best, starts = table[0], []
    for _ in range(count):
        totals = best[:, None] + table
        starts.append(totals.argmax(axis=0))
        best = totals.max(axis=0)
    edges = [len(table) - 1]
    for start in reversed(starts):
        edges.append(start[edges[-1]])
    return np.array(edges[:0:-1]) - 1


def searched(
    table: NDArray, count: int, optimiser: str, budget: int, population: int, seed: int
) -> NDArray | None:
    """None if every point tried left a class empty. Saved models depend on each step of this search."""
    from foldsafe.optim.driver import Driver

    bins = len(table) - 1
    # Losses are kept positive, which the printed Anopheles search needs.
    ceiling = (count + 1) * table.max() + 1

    def edges_at(points: NDArray) -> NDArray:
        edges = np.zeros((len(points), count + 2), np.intp)
        edges[:, 1:-1] = np.minimum(points * (bins - 1), bins - 2)  # the assignment rounds down
        edges[:, 1:-1] += 1
        edges[:, -1] = bins
        edges.sort()
        return edges

    driver = Driver(optimiser, (0,) * count, budget=budget, seed=seed, population=population)
    while not driver.stopped:
        edges = edges_at(driver.ask())
        driver.tell(ceiling - table[edges[:, :-1], edges[:, 1:]].sum(axis=1))
    return edges_at(driver.task.leader[None])[0, 1:-1] - 1 if driver.task.leader_loss < inf else None


def counts_of(image: ArrayLike | None, histogram: ArrayLike | None) -> NDArray:
    if (image is None) == (histogram is None):
        raise InputError("Give either an image or histogram=, the count of each grey level.")
    if image is not None:
        return np.bincount(grey(image).ravel(), minlength=LEVELS)
    counts = as_array("histogram", histogram)
    shaped = counts.dtype.kind in "uif" and counts.ndim == 1 and len(counts) <= LEVELS
    if not (shaped and np.isfinite(counts).all() and (counts >= 0).all() and counts.any()):
        raise InputError(f"The histogram must be a row of at most {LEVELS} counts, none negative, not all 0.")
    return counts


def edges_of(thresholds: ArrayLike, bins: int) -> NDArray:
    """Each class's first bin, and then the number of bins."""
    values = np.atleast_1d(as_array("thresholds", thresholds))
    if values.dtype.kind in "uif" and values.ndim == 1 and (values == values.round()).all():
        edges = np.concatenate(([0], values.astype(float) + 1, [bins]))
        if (edges[:-1] < edges[1:]).all():
            return edges.astype(np.intp)
    raise InputError(f"The thresholds must be rising whole numbers from 0 to {bins - 2}, not {thresholds!r}.")


def require_optimiser(name: str) -> None:
    if name != EXACT:
        from foldsafe.optim import OPTIMISERS

        if name not in OPTIMISERS:
            raise InputError(unknown("optimiser", str(name), [EXACT, *OPTIMISERS]))

"""95% intervals from resampling whole groups, kept honest where the resamples cannot show the doubt."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foldsafe.metrics.scores import Cases, ceiling, groups_behind, is_macro, overall, parts

RESAMPLES = 2000
TAIL = 0.025
BLOCK_CELLS = 2_000_000  # cases x resamples scored at a time, which bounds the memory

Interval = tuple[float, float, float]  # value, low, high


@dataclass(frozen=True, eq=False)
class Resampled:
    """Cases with the parts of their metrics. Column 0 is the observed figure; the resamples follow."""

    cases: Cases
    parts: dict[str, NDArray]  # (parts, 1 + RESAMPLES)


def group_weights(group_count: int, block: int, seed: int) -> Iterator[NDArray]:
    """How often each resample draws each group, in (groups, block) pieces. The block changes no draw."""
    rng = np.random.default_rng(seed)
    for start in range(0, RESAMPLES, block):
        count = min(block, RESAMPLES - start)
        drawn = rng.integers(group_count, size=(count, group_count))
        drawn += group_count * np.arange(count)[:, None]
        times = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        yield np.ascontiguousarray(times.T, dtype=float)


def resample(
    samples: Sequence[Cases], metrics: Collection[str], seed: int, *, out_of_bag: bool = False
) -> list[Resampled]:
    """Score every sample on the same resamples or, with `out_of_bag`, on the groups that each leaves out."""
    group_count = samples[0].group_count
    block = max(16, BLOCK_CELLS // max(group_count, *(len(cases.labels) for cases in samples), 1))
    blocks = [[parts(cases, metrics, np.ones((group_count, 1)))] for cases in samples]
    for drawn in group_weights(group_count, block, seed):
        weights = (drawn == 0).astype(float) if out_of_bag else drawn
        for cases, scored in zip(samples, blocks, strict=True):
            scored.append(parts(cases, metrics, weights))
    return [
        Resampled(cases, {name: _redrawn(np.hstack([piece[name] for piece in scored])) for name in metrics})
        for cases, scored in zip(samples, blocks, strict=True)
    ]


def _redrawn(scored: NDArray) -> NDArray:
    """Where a resample lacks a class, take that class's part from a resample that has it.

    Redrawing the whole resample would never end with many rare classes: nearly every one lacks some.
    """
    for draws in scored[:, 1:]:
        lacking = np.isnan(draws)
        if not lacking.all():
            draws[lacking] = np.resize(draws[~lacking], lacking.sum())
    return scored


def overall_draws(repeats: Sequence[Resampled], metric: str) -> NDArray:
    """(1 + RESAMPLES,): the overall figure, as the mean over repeats."""
    return np.mean([overall(repeat.cases, metric, repeat.parts[metric]) for repeat in repeats], axis=0)


def percentiles(draws: NDArray) -> NDArray:
    """(..., 1 + RESAMPLES) -> (3, ...): the observed value and its percentile interval."""
    return np.array([draws[..., 0], *np.quantile(draws[..., 1:], [TAIL, 1 - TAIL], axis=-1)])


def unseen_share(groups: ArrayLike) -> NDArray:
    """The largest share of patients that a sample of this many groups could well have missed altogether.

    This is the exact binomial bound for no event in n trials (Clopper and Pearson 1934).
    """
    return 1 - TAIL ** (1 / np.maximum(groups, 1))


def intervals(repeats: Sequence[Resampled], metric: str) -> tuple[Interval, NDArray]:
    """The overall figure with its interval, and the same for each class as (classes, 3).

    Resamples hold only the kinds of patient in the sample: if all were right, so is every resample.
    Each interval therefore reaches at least as far as the unseen share of patients could move the figure.
    """
    unseen = unseen_share(np.mean([groups_behind(repeat.cases, metric) for repeat in repeats], axis=0))
    if metric == "calibration_error":
        return _calibration_interval(repeats, unseen[0]), np.empty((0, 3))

    value, low, high = percentiles(np.mean([repeat.parts[metric] for repeat in repeats], axis=0))
    worst = 0.5 if metric == "auc" else 0  # as for MCC, unseen patients are taken to be no worse than chance
    most = ceiling(metric, repeats[0].cases.class_count)
    spread = np.maximum([value - low, high - value], 0)  # (2, parts): down and up
    reach = np.maximum(spread, unseen * [value - worst, most - value])
    each = np.column_stack([value, value - reach[0], value + reach[1]])
    if not is_macro(metric):
        whole = np.sqrt(each[0].clip(0, most)) if metric == "rmse" else each[0]
        return _bounded(whole[0], whole[1], whole[2], most=max(most, 1)), np.empty((0, 3))

    # What the classes gained is added to their mean in quadrature, as for independent errors.
    present = np.any([repeat.cases.sizes for repeat in repeats], axis=0)
    gained = (reach**2 - spread**2)[:, present].sum(axis=1) / max(present.sum(), 1) ** 2
    mean, low, high = percentiles(overall_draws(repeats, metric))
    down, up = np.sqrt(np.maximum([mean - low, high - mean], 0) ** 2 + gained)
    return _bounded(mean, mean - down, mean + up, least=0), each.clip(0, 1)


def _calibration_interval(repeats: Sequence[Resampled], unseen: float) -> Interval:
    """Noise only adds to a sum of absolute gaps, so its own percentiles lie too high and never reach 0.

    The true error is at least the observed one less the noise in all bins (the triangle inequality),
    and at most the observed one plus the noise along the gaps' signs. The resamples give both noises.
    """
    gaps = np.array([repeat.parts["calibration_error"] for repeat in repeats])  # (repeats, bins, draws)
    observed, noise = gaps[..., :1], gaps[..., 1:] - gaps[..., :1]
    value = np.abs(observed).sum(axis=1).mean()
    down = np.quantile(np.abs(noise).sum(axis=1).mean(axis=0), 1 - TAIL)
    up = np.quantile((-np.sign(observed) * noise).sum(axis=1).mean(axis=0), 1 - TAIL)
    return _bounded(value, value - max(down, unseen), value + max(up, unseen), least=0)


def _bounded(value: float, low: float, high: float, least: float = -1, most: float = 1) -> Interval:
    return float(value), float(np.clip(low, least, most)), float(np.clip(high, least, most))


def balanced_accuracy_interval(
    labels: NDArray, predicted: NDArray, groups: NDArray, seed: int = 0
) -> Interval:
    """Balanced accuracy and its interval, from integer arrays. Classes are numbered from 0."""
    names, numbers = np.unique(groups, return_inverse=True)
    labels, predicted = np.asarray(labels, dtype=int), np.asarray(predicted, dtype=int)
    class_count = max(labels.max(initial=0), predicted.max(initial=0)) + 1
    cases = Cases(labels, predicted, numbers, class_count, len(names))
    return intervals(resample([cases], ["balanced_accuracy"], seed), "balanced_accuracy")[0]

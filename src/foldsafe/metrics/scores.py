"""Every metric as a function of a weight for each group, so that many resamples are scored at once.

All that a metric needs is a few weighted sums over cases. Each set of sums is one sparse matrix with a
column for each group, and its product with a (groups, resamples) matrix of weights scores all resamples.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

PER_CLASS = ("sensitivity", "specificity", "ppv", "npv", "f1", "auc")
METRICS = ("accuracy", "balanced_accuracy", "mcc", "calibration_error", *PER_CLASS)
WEIGHTED = ("weighted_ppv", "weighted_sensitivity", "weighted_f1")  # means over the classes, by their sizes
ERRORS = ("rmse", "mae", "mape", "mse", "smape")  # of the probabilities; lower is better
PAPERS_METRICS = (*WEIGHTED, *ERRORS)  # for setting beside papers that report them
CALIBRATION_BINS = 10


@dataclass(frozen=True, eq=False)
class Cases:
    """One recipe's answers in one repeat. A case is an image, or a patient's vote."""

    labels: NDArray  # (cases,) in 0..class_count-1
    predicted: NDArray  # (cases,) likewise
    groups: NDArray  # (cases,) in 0..group_count-1
    class_count: int
    group_count: int  # of the whole table, so that all its recipes and repeats take the same weights
    probabilities: NDArray | None = None  # (cases, classes); for AUC, calibration and errors

    def tally(self, rows: NDArray, row_count: int, amounts: ArrayLike = 1.0) -> csr_array:
        """Add each case's amount to its row, in its group's column."""
        amounts = np.broadcast_to(amounts, rows.shape).astype(float)
        kept = amounts != 0
        return csr_array(
            (amounts[kept], (rows[kept], self.groups[kept])), shape=(row_count, self.group_count)
        )

    @cached_property
    def truths(self) -> csr_array:
        return self.tally(self.labels, self.class_count)

    @cached_property
    def calls(self) -> csr_array:
        return self.tally(self.predicted, self.class_count)

    @cached_property
    def hits(self) -> csr_array:
        return self.tally(self.labels, self.class_count, self.labels == self.predicted)

    @cached_property
    def sizes(self) -> NDArray:
        """(classes,): the number of cases with each label."""
        return np.bincount(self.labels, minlength=self.class_count)

    @cached_property
    def gaps(self) -> csr_array:
        """For each bin of confidence, right answers less the confidence placed in them (Guo et al. 2017)."""
        assert self.probabilities is not None
        confidence = self.probabilities[np.arange(len(self.labels)), self.predicted]
        bins = np.searchsorted(np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS, confidence)
        return self.tally(bins, CALIBRATION_BINS, (self.labels == self.predicted) - confidence)

    @cached_property
    def errors(self) -> NDArray:
        """(4, groups): the sums of the squared, absolute, percentage and symmetric percentage errors.

        The first two set the probabilities against one-hot labels. The others would divide by those
        labels' zeros, so they take the true class alone.
        """
        assert self.probabilities is not None
        misses = self.probabilities - np.eye(self.class_count)[self.labels]
        q = self.probabilities[np.arange(len(self.labels)), self.labels]
        amounts = (misses**2).mean(axis=1), np.abs(misses).mean(axis=1), 1 - q, 2 * (1 - q) / (1 + q)
        return np.array([np.bincount(self.groups, each, self.group_count) for each in amounts])

    @cached_property
    def rankings(self) -> list[tuple[csr_array, csr_array]]:
        """For each class, its own cases and the others in steps of rising probability.

        Another class's case outranks the class's own cases in its step and in all lower ones. There is a
        step only where the order changes hands, so a good classifier needs few.
        """
        assert self.probabilities is not None
        rankings = []
        for index, scores in enumerate(self.probabilities.T):
            own = self.labels == index
            ladder = np.sort(scores[own])
            # Own cases strictly below, and below or level: a tie counts half.
            below, level = (np.searchsorted(ladder, scores, side) for side in ("left", "right"))
            steps = np.union1d(below[~own], level[~own])
            count = len(steps) + 1
            lower, upper = (
                self.tally(np.searchsorted(steps, beaten), count, 0.5 * (~own & (beaten > 0)))
                for beaten in (below, level)
            )
            rankings.append((self.tally(np.searchsorted(steps, level), count, own), lower + upper))
        return rankings

    def by_patient(self) -> "Cases":
        """One vote for each group and label, from the mean probabilities of its cases."""
        assert self.probabilities is not None
        votes, vote_of, sizes = np.unique(
            self.groups * self.class_count + self.labels, return_inverse=True, return_counts=True
        )
        sums = np.zeros((len(votes), self.class_count))
        np.add.at(sums, vote_of, self.probabilities)
        groups, labels = np.divmod(votes, self.class_count)
        means = sums / sizes[:, None]
        return Cases(labels, means.argmax(axis=1), groups, self.class_count, self.group_count, means)


def parts(cases: Cases, metrics: Collection[str], weights: NDArray) -> dict[str, NDArray]:
    """Score (groups, resamples) weights, giving (parts, resamples) for each metric.

    The parts are the classes of a macro average, the bins of the calibration error, or the figure alone.
    The part of RMSE is its square. A zero denominator gives NaN.
    """
    true, called, hit = cases.truths @ weights, cases.calls @ weights, cases.hits @ weights
    total, right = true.sum(axis=0, keepdims=True), hit.sum(axis=0, keepdims=True)
    rejected = total - true - called + hit  # true negatives

    def mcc() -> NDArray:  # Gorodkin 2004
        spreads = (total**2 - (true**2).sum(axis=0)) * (total**2 - (called**2).sum(axis=0))
        return (right * total - (true * called).sum(axis=0)) / np.sqrt(spreads)

    def auc() -> NDArray:
        misordered = [
            np.einsum("sr,sr->r", (own @ weights).cumsum(axis=0), others @ weights)
            for own, others in cases.rankings
        ]
        return 1 - np.array(misordered) / (true * (total - true))

    def weighted(per_class: NDArray) -> NDArray:
        return np.where(true > 0, true * per_class, 0).sum(axis=0) / total

    formulas = {
        "accuracy": lambda: right / total,
        "majority_accuracy": lambda: true[cases.sizes.argmax()] / total,
        "balanced_accuracy": lambda: hit / true,
        "mcc": mcc,
        "calibration_error": lambda: cases.gaps @ weights / total,
        "sensitivity": lambda: hit / true,
        "specificity": lambda: rejected / (total - true),
        "ppv": lambda: hit / called,
        "npv": lambda: rejected / (total - called),
        "f1": lambda: 2 * hit / (true + called),
        "auc": auc,
        "weighted_ppv": lambda: weighted(hit / called),
        "weighted_sensitivity": lambda: right / total,
        "weighted_f1": lambda: weighted(2 * hit / (true + called)),
        "rmse": lambda: cases.errors[0] @ weights / total,
        "mse": lambda: cases.errors[0] @ weights / total,
        "mae": lambda: cases.errors[1] @ weights / total,
        "mape": lambda: cases.errors[2] @ weights / total,
        "smape": lambda: cases.errors[3] @ weights / total,
    }
    with np.errstate(invalid="ignore"):
        return {metric: formulas[metric]() for metric in metrics}


def is_macro(metric: str) -> bool:
    return metric in PER_CLASS or metric == "balanced_accuracy"


def overall(cases: Cases, metric: str, its_parts: NDArray) -> NDArray:
    """Join a metric's parts. A macro average is over the classes that have cases."""
    if metric == "calibration_error":
        return np.abs(its_parts).sum(axis=0)
    if is_macro(metric) and cases.sizes.any():
        return its_parts[cases.sizes > 0].mean(axis=0)
    return np.sqrt(its_parts[0]) if metric == "rmse" else its_parts[0]


def ceiling(metric: str, class_count: int) -> float:
    """The highest that a metric's parts can be."""
    return 2 / class_count if metric in ("rmse", "mse", "mae") else 2 if metric == "smape" else 1


def figures(cases: Cases, metrics: Collection[str]) -> dict[str, float]:
    """The overall figures, with every group counted once."""
    scored = parts(cases, metrics, np.ones((cases.group_count, 1)))
    return {metric: float(overall(cases, metric, scored[metric])[0]) for metric in metrics}


def groups_behind(cases: Cases, metric: str) -> NDArray:
    """(parts,): the number of independent groups that each part of a metric rests on."""
    group_sizes = np.bincount(cases.groups, minlength=cases.group_count)
    everyone = np.count_nonzero(group_sizes)

    def inside(tally: csr_array) -> NDArray:
        return np.diff(tally.indptr)

    def outside(tally: csr_array) -> NDArray:
        cells = tally.tocoo()
        wholly_inside = cells.row[cells.data == group_sizes[cells.col]]
        return everyone - np.bincount(wholly_inside, minlength=cases.class_count)

    match metric:
        case "sensitivity" | "balanced_accuracy":
            return inside(cases.truths)
        case "specificity":
            return outside(cases.truths)
        case "ppv":
            return inside(cases.calls)
        case "npv":
            return outside(cases.calls)
        case "f1":
            return inside(cases.truths + cases.calls)
        case "auc":
            return np.minimum(inside(cases.truths), outside(cases.truths))
        case "mcc":
            return outside(cases.truths)[[cases.sizes.argmax()]]
    return np.array([everyone])

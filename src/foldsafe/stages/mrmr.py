"""Minimum redundancy, maximum relevance (Peng, Long and Ding 2005), in its difference form.

Which rows are in a state is kept as bits, so counting a joint state is an AND and a population count of 64
rows at a time. Only the redundancy with features already chosen is ever computed.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foldsafe.core.errors import InputError, counted, some
from foldsafe.imaging.checks import as_array, require_whole

CUT = 0.5  # standard deviations on either side of the mean
MAX_STATES = 32  # time grows with their square
MAX_CLASSES = 1000
TIE = 1e-12  # nats; scores closer than this differ by rounding alone
WORD = 64  # rows
BUFFER = 2048  # values; NumPy copies a broadcast operand if rows are shorter, which doubles an AND's time


class Selection(NamedTuple):
    columns: NDArray  # in the order chosen
    scores: NDArray  # each one's relevance less its mean redundancy when chosen, in nats


def mrmr(features: ArrayLike, labels: ArrayLike, keep: int, *, discrete: bool = False) -> Selection:
    """Choose `keep` columns of `features` (rows, columns) that tell the class `labels` and not each other.

    Each step adds the column f with the greatest I(f; labels) - mean(I(f; s)) over those already chosen,
    the first of any that tie. Columns are cut into three states at their mean ± 0.5 standard deviations,
    unless they are `discrete` already. Pass training rows only.
    """
    x = checked_features(features)
    y = checked_labels(labels, len(x))
    require_whole("keep", keep, 1, x.shape[1])
    with np.errstate():  # restores the buffer's size
        np.setbufsize(BUFFER)
        states = own_states(x) if discrete else three_states(x)
        return greedy(states, own_states(y[:, None], MAX_CLASSES), keep)


def most_voted(x: NDArray, labels: NDArray, resamples: Iterable[NDArray], keep: int) -> NDArray:
    """The `keep` columns chosen in the most resamples (masks of rows), ties going to the better mean rank."""
    votes, ranks = np.zeros((2, x.shape[1]), int)
    for rows in resamples:
        chosen = mrmr(x[rows], labels[rows], keep).columns
        votes[chosen] += 1
        ranks[chosen] += np.arange(keep)
    return np.lexsort((ranks, -votes))[:keep]


@dataclass(frozen=True, eq=False)
class States:
    """The state of each row in each column. The last state is implied: it has the rows that no other has."""

    bits: NDArray  # uint64 (states - 1, words, columns)
    counts: NDArray  # (states, columns)

    @classmethod
    def of(cls, bits: NDArray, rows: int) -> "States":
        counts = ones(bits).astype(np.intp)
        return cls(bits, np.vstack([counts, rows - counts.sum(axis=0)]))

    def column(self, index: int) -> "States":
        return States(self.bits[..., [index]], self.counts[:, [index]])


def ones(bits: NDArray) -> NDArray:
    return np.bitwise_count(bits).sum(axis=-2, dtype=np.min_scalar_type(WORD * bits.shape[-2]))


def packed(mask: NDArray) -> NDArray:
    """From bool (rows, columns) to uint64 (words, columns). np.packbits is slow down the columns."""
    padded = np.zeros((-(-len(mask) // WORD), 8, 8, mask.shape[1]), np.uint8)
    padded.reshape(-1, mask.shape[1])[: len(mask)] = mask
    octets = np.einsum("wobc,b->woc", padded, 1 << np.arange(8, dtype=np.uint8))
    return np.ascontiguousarray(octets.transpose(0, 2, 1)).view(np.uint64)[..., 0]


def three_states(x: NDArray) -> States:
    """Low, high and, implied, between them."""
    blocks = [x[start : start + WORD] for start in range(0, len(x), WORD)]  # each stays in the CPU's cache
    # Only the sums over blocks need double precision: converting every value would triple the time.
    precision = np.result_type(x.dtype, np.float32)
    total = np.sum([block.sum(axis=0, dtype=precision) for block in blocks], axis=0, dtype=float)
    mean = (total / len(x)).astype(precision)
    squares = [np.einsum("rc,rc->c", off, off) for off in (block - mean for block in blocks)]
    margin = (CUT * np.sqrt(np.sum(squares, axis=0, dtype=float) / len(x))).astype(precision)
    if precision == np.float32 and not np.isfinite(margin).all():  # squares overflow from 1e19
        return three_states(x.astype(float))
    low, high = mean - margin, mean + margin
    words = [(packed(block < low)[0], packed(block > high)[0]) for block in blocks]
    return States.of(np.stack(words, axis=1), len(x))


def own_states(x: NDArray, most: int = MAX_STATES) -> States:
    codes = np.stack([np.unique(column, return_inverse=True)[1] for column in x.T], axis=1)
    if codes.max() >= most:
        raise InputError(
            f"Column {codes.max(axis=0).argmax()} has {codes.max() + 1:,} distinct values, but a discrete "
            f"one can have {most}.\nLeave out discrete=True, and each column is cut into three states."
        )
    return States.of(np.stack([packed(codes == state) for state in range(max(1, codes.max()))]), len(x))


def greedy(features: States, labels: States, keep: int) -> Selection:
    rows = int(labels.counts.sum())
    counts = np.arange(rows + 1)
    n_log_n = counts * np.log(np.maximum(counts, 1))
    own = n_log_n[features.counts].sum(axis=0)

    def information(other: States) -> NDArray:
        """Every feature's mutual information with one column."""
        joint = np.empty((len(other.counts), *features.counts.shape), np.intp)
        for state, bits in enumerate(other.bits):
            joint[state, :-1] = ones(features.bits & bits)
        joint[:-1, -1] = other.counts[:-1] - joint[:-1, :-1].sum(axis=1)
        joint[-1] = features.counts - joint[:-1].sum(axis=0)
        return (
            n_log_n.take(joint).sum(axis=(0, 1)) - own - n_log_n[other.counts].sum() + n_log_n[rows]
        ) / rows

    relevance = information(labels)
    redundancy = np.zeros_like(relevance)
    columns, scores = np.empty(keep, np.intp), np.empty(keep)
    for step in range(keep):
        score = relevance - redundancy / max(step, 1)
        best = int(np.argmax(score >= score.max() - TIE))
        columns[step], scores[step] = best, score[best]
        relevance[best] = -np.inf
        redundancy += information(features.column(best))
    return Selection(columns, scores)


def checked_features(features: ArrayLike) -> NDArray:
    x = as_array("features", features)
    if x.ndim != 2 or not x.size:
        raise InputError(f"The features have the shape {x.shape}, but must be a table of (rows, columns).")
    if x.dtype == object:  # a pandas table of mixed or nullable types
        try:
            x = x.astype(float)
        except (TypeError, ValueError):
            raise InputError(
                "The features hold text or missing values.\nEncode, fill or drop those columns."
            ) from None
    if x.dtype.kind not in "buif":
        raise InputError(f"The features must be numbers, not {x.dtype}.\nEncode them as numbers.")
    finite = np.isfinite(x).all(axis=0)
    if not finite.all():
        raise InputError(
            f"The features have missing or infinite values in column {some(np.flatnonzero(~finite))}.\n"
            "Fill or drop them."
        )
    return x


def checked_labels(labels: ArrayLike, rows: int) -> NDArray:
    """Class numbers from 0."""
    y = as_array("labels", labels)
    if y.shape != (rows,):
        raise InputError(f"The labels have the shape {y.shape}.\nGive one for each of the {rows:,} rows.")
    try:
        classes, codes = np.unique(y, return_inverse=True)
    except TypeError:
        raise InputError("Some labels are missing, or of another type.\nDrop or label those rows.") from None
    if (classes != classes).any():
        raise InputError("Some labels are missing.\nDrop or label those rows.")
    if not 2 <= len(classes) <= MAX_CLASSES or (y.dtype.kind == "f" and (y != y.round()).any()):
        raise InputError(
            f"The labels have {counted(len(classes), 'distinct value')}, but must name from 2 to "
            f"{MAX_CLASSES:,} classes, by text or whole numbers.\nCut a measurement into classes first."
        )
    return codes

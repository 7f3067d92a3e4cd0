"""Whether an image is like those trained on, by its nearest neighbours among them (Sun et al. 2022)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

DECLINED = 0.02  # the share of new patients' images that the threshold is set to decline
NEIGHBOURS = 10
# A smaller class weighs by its size, so that one stray picture in it cannot set the threshold.
FULL_CLASS = 50  # groups
BLOCK_CELLS = 2**22  # similarities held at once


def embeddings_of(frozen: NDArray) -> NDArray:
    """Unit vectors, from a frozen network's features or from its tokens: the last block's class token."""
    vectors = (frozen[:, -1, 0] if frozen.ndim == 4 else frozen).astype(np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def closest(similarities: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """Each row's highest `count` columns and their values, the highest first."""
    count = min(count, similarities.shape[1])
    columns = np.argpartition(similarities, -count, axis=1)[:, -count:]
    order = np.argsort(-np.take_along_axis(similarities, columns, axis=1), axis=1, kind="stable")
    columns = np.take_along_axis(columns, order, axis=1)
    return columns, np.take_along_axis(similarities, columns, axis=1)


@dataclass(frozen=True, eq=False)
class Familiarity:
    references: NDArray  # float16 (images, width), embeddings of training images
    blanks: NDArray  # (pictures, width), of blank and noise pictures
    neighbours: int
    least: float  # the mean similarity to that many references, below which an image is unfamiliar

    @cached_property
    def columns(self) -> NDArray:
        return self.references.astype(np.float32).T

    def nearest(self, embeddings: NDArray, count: int) -> tuple[NDArray, NDArray]:
        """Rows of the references and their similarities: `count` of them, or as many as `declines` needs."""
        return closest(embeddings @ self.columns, max(count, self.neighbours))

    def declines(self, embeddings: NDArray, similarities: NDArray) -> NDArray:
        """Some networks find a blank picture as near to plain skin as skin is, hence the second test."""
        near_enough = similarities[:, : self.neighbours].mean(axis=1) >= self.least
        return ~near_enough | ((embeddings @ self.blanks.T).max(axis=1) > similarities[:, 0])


def nearest_strangers(embeddings: NDArray, groups: NDArray) -> tuple[NDArray, NDArray]:
    """Each image's nearest rows outside its own group, and their similarities: how a new patient fares."""
    count = int(np.clip(len(np.unique(groups)) // 4, 1, NEIGHBOURS))

    def blocks() -> Iterator[tuple[NDArray, NDArray]]:
        step = max(1, BLOCK_CELLS // len(embeddings))
        for start in range(0, len(embeddings), step):
            similarities = embeddings[start : start + step] @ embeddings.T
            similarities[groups[start : start + step, None] == groups] = -1
            yield closest(similarities, count)

    rows, similarities = map(np.concatenate, zip(*blocks(), strict=True))
    return rows, similarities


def fit_familiarity(
    embeddings: NDArray, labels: NDArray, groups: NDArray, to_strangers: NDArray, blanks: NDArray
) -> Familiarity:
    """`to_strangers` holds the similarities from `nearest_strangers`.

    Groups weigh the same within a class, and so do classes, lest the images declined all be of a rare one.
    """
    from scipy.special import stdtrit

    votes, vote_of, sizes = np.unique(
        np.column_stack([labels, groups]), axis=0, return_inverse=True, return_counts=True
    )
    weights = 1 / (sizes[vote_of] * np.maximum(np.bincount(votes[:, 0]), FULL_CLASS)[labels])
    scores = to_strangers.mean(axis=1, dtype=np.float64)
    observed = np.quantile(scores, DECLINED, weights=weights, method="inverted_cdf")
    # A few patients cannot show how low the next may fall: Student's prediction bound can.
    count = max(len(np.unique(groups)), 2)
    spread = np.sqrt(np.cov(scores, aweights=weights, ddof=0) * (count + 1) / (count - 1))
    expected = np.average(scores, weights=weights) + stdtrit(count - 1, DECLINED) * spread
    least = float(min(observed, expected))
    return Familiarity(embeddings.astype(np.float16), blanks, to_strangers.shape[1], least)

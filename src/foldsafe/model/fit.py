"""Fit a chain of stages. Everything here is given training rows and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from foldsafe.data.folds import grouped_folds
from foldsafe.data.store import pixels_of
from foldsafe.stages.base import Chain, Fixed, Learner, Rows, Train, through
from foldsafe.stages.features import features, fixed_stages
from foldsafe.stages.network import TrainedNetwork

INNER_FOLDS = 5  # so that each inner split is 80/20
ENOUGH_HELD_OUT = 100  # images; with fewer, more of the inner folds take a turn


@dataclass(frozen=True, eq=False)
class Sample:
    """Labelled images, by their digests in the cache."""

    digests: NDArray
    labels: NDArray  # from 0
    groups: NDArray

    def __len__(self) -> int:
        return len(self.digests)

    def only(self, rows: NDArray) -> "Sample":
        return Sample(self.digests[rows], self.labels[rows], self.groups[rows])


@dataclass(frozen=True, eq=False)
class Fitted:
    shared: Chain  # the steps before the first learner, whose output is cached
    learned: tuple[Fixed, ...]

    def probabilities(self, digests: NDArray) -> NDArray:
        return in_batches(self.learned, features(digests, self.shared))

    def then(self, stage: Fixed) -> "Fitted":
        return replace(self, learned=(*self.learned, stage))

    def stages(self, example: str) -> tuple[Fixed, ...]:
        """Every stage from the decoded picture on. Any image's digest serves as the example."""
        learned = [stage.saved() if isinstance(stage, TrainedNetwork) else stage for stage in self.learned]
        return (*fixed_stages(self.shared, [pixels_of(example)]), *learned)


def shared_steps(chain: Chain) -> Chain:
    return tuple(takewhile(lambda step: not isinstance(step, Learner), chain))


def in_batches(stages: Sequence[Fixed], x: Rows) -> NDArray:
    size = max(1, 2**21 // int(np.prod(x.shape[1:])))  # about 8 MB, which stays in the CPU's cache
    return np.concatenate([through(stages, x[start : start + size]) for start in range(0, len(x), size)])


def fit_chain(chain: Chain, train: Sample, rng: Generator) -> Fitted:
    shared = shared_steps(chain)
    x: Rows = features(train.digests, shared)
    learned: list[Fixed] = []
    for step in chain[len(shared) :]:
        if learned:
            x = in_batches(learned[-1:], x)
        if isinstance(step, Learner):
            learned.append(step.fit(Train(x, train.labels, train.groups), rng))
        else:
            learned.extend(fixed_stages((step,), x[:1]))
    return Fitted(shared, tuple(learned))


def inner_splits(train: Sample, rng: Generator, count: int | None = None) -> list[NDArray]:
    """Masks of the training rows to hold out in turn, in whole groups, leaving every class to learn from."""
    folds = min(INNER_FOLDS, len(np.unique(train.groups)))
    fold_of_row = grouped_folds(train.labels, train.groups, folds, rng)
    classes = len(np.unique(train.labels))
    masks = [fold_of_row == fold for fold in range(folds)]
    masks = [held for held in masks if len(np.unique(train.labels[~held])) == classes]
    if count is None:
        count = int(np.searchsorted(np.cumsum([held.sum() for held in masks]), ENOUGH_HELD_OUT)) + 1
    return masks[:count]


def inner_predictions(
    chain: Chain, train: Sample, splits: Sequence[NDArray], rng: Generator
) -> tuple[NDArray, Sample]:
    """The probabilities of each split's held-out rows, and those rows."""
    parts = [fit_chain(chain, train.only(~held), rng).probabilities(train.digests[held]) for held in splits]
    return np.concatenate(parts), train.only(np.concatenate([np.flatnonzero(held) for held in splits]))

"""Class-conditional conformal sets (Vovk 2012): the classes that cannot be ruled out, or are flagged."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from foldsafe.core.errors import InputError, unknown
from foldsafe.data.classes import class_key

COVERAGE = 0.9

Sensitivities = Mapping[str, float] | Sequence[str] | str | None  # or as typed: "Monkeypox=0.95"


@dataclass(frozen=True)
class Aims:
    """How often a model is to keep a class among the plausible ones, and to flag those screened for."""

    coverage: float = COVERAGE
    sensitivities: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, coverage: float = COVERAGE, sensitivity: Sensitivities = None) -> Self:
        """Check the options as the user gave them."""
        if isinstance(sensitivity, Mapping):
            sensitivity = [f"{name}={rate}" for name, rate in sensitivity.items()]
        rates: dict[str, float] = {}
        for text in [sensitivity] if isinstance(sensitivity, str) else sensitivity or ():
            name, _, rate = text.rpartition("=")
            if not name.strip():
                raise InputError(f"--sensitivity {text} names no class.\nWrite it like Monkeypox=0.95.")
            if class_key(name) in map(class_key, rates):
                raise InputError(f"--sensitivity names {name.strip()!r} twice.\nGive each class one rate.")
            rates[name.strip()] = rate_in(rate, f"--sensitivity for {name.strip()!r}")
        return cls(rate_in(str(coverage), "--coverage"), rates)

    def among(self, classes: Sequence[str]) -> Self:
        """The same, with the classes spelt as the data spells them."""
        known = {class_key(name): name for name in classes}
        for name in self.sensitivities:
            if class_key(name) not in known:
                raise InputError(f"--sensitivity: {unknown('class', name, classes)}")
        rates = {known[class_key(name)]: rate for name, rate in self.sensitivities.items()}
        return type(self)(self.coverage, rates)


def rate_in(text: str, option: str) -> float:
    try:
        rate = float(text)
    except ValueError:
        rate = math.nan
    if not 0 < rate < 1:
        raise InputError(f"{option} must be above 0 and below 1, not {text.strip()!r}.\nFor 95%, write 0.95.")
    return rate


def groups_needed(rate: float) -> int:
    """The fewest groups of a class from which a threshold can be set at this rate."""
    return math.ceil(round(rate / (1 - rate), 6))


def fit_floors(
    probabilities: NDArray, labels: NDArray, groups: NDArray, rng: Generator, rate: ArrayLike = COVERAGE
) -> NDArray:
    """For each class, the probability that its held-out cases reach at the given rate, or at its own.

    Images of one group are not independent, so each group votes with one of them. A class with too
    few groups for that rate gets a floor of 0, and is never ruled out.
    """
    floors = np.zeros(probabilities.shape[1])
    for label, share in enumerate(np.broadcast_to(rate, floors.shape)):
        rows = rng.permutation(np.flatnonzero(labels == label))
        votes = np.sort(probabilities[rows[np.unique(groups[rows], return_index=True)[1]], label])
        misses = min(math.floor(round((len(votes) + 1) * (1 - share), 9)), len(votes))
        if misses:
            floors[label] = votes[misses - 1]
    return floors


def plausible(probabilities: NDArray, floors: NDArray) -> NDArray:
    """A mask (n, classes). The predicted class is always in it, which can only raise the coverage."""
    return (probabilities >= floors) | (probabilities == probabilities.max(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Votes:
    """A study's out-of-fold answers, without file names. Thresholds and internal figures come from them."""

    probabilities: NDArray  # (n, classes)
    labels: NDArray  # (n,), from 0
    groups: NDArray  # (n,)
    repeats: NDArray  # (n,)

    @classmethod
    def of(cls, predictions: pd.DataFrame, classes: Sequence[str]) -> Self:
        return cls(
            predictions[[f"p_{name}" for name in classes]].to_numpy(float),
            pd.Index(classes).get_indexer(predictions["label"]),
            pd.factorize(predictions["group"])[0],
            predictions["repeat"].to_numpy(int),
        )

    def only(self, rows: NDArray) -> "Votes":
        return Votes(self.probabilities[rows], self.labels[rows], self.groups[rows], self.repeats[rows])

    def thresholds(self, classes: Sequence[str], aims: Aims, seed: int) -> tuple[NDArray, dict[str, float]]:
        """The floors of the plausible sets, and the threshold of each class screened for."""
        floors, screens = (
            fit_floors(self.probabilities, self.labels, self.groups, np.random.default_rng(seed), rate)
            for rate in (aims.coverage, [aims.sensitivities.get(name, 1) for name in classes])
        )
        return floors, {name: float(screens[classes.index(name)]) for name in aims.sensitivities}

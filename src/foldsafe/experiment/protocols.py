"""The papers' own ways of splitting data. They ignore patients and copies, and are never our result."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray

from foldsafe.data.folds import grouped_folds
from foldsafe.experiment.crossval import Cohort, Fold, Outcome
from foldsafe.experiment.training import Trainer, Turn
from foldsafe.experiment.workers import Advance
from foldsafe.model.fit import Sample, with_views, without_views
from foldsafe.model.held_out import Outputs, advanced, fit_and_predict, inner_predictions
from foldsafe.stages.base import Chain, Train

if TYPE_CHECKING:
    from foldsafe.experiment.study import Study

PAPER, PAPER_FOLDS = "paper", "paper-folds"


@dataclass(frozen=True, eq=False)
class TestSet(Fold):
    """The method's whole procedure, search included, with one set of images held out."""

    def tables(self) -> list[pd.DataFrame]:
        return [self.predictions().assign(protocol=PAPER)]


def singly(cohort: Cohort) -> Cohort:
    """As if each image were of another patient."""
    return replace(cohort, sample=replace(cohort.sample, groups=np.arange(len(cohort.sample))))


def random_fifth(study: Study, turn: Turn) -> NDArray:
    sample = singly(study.cohort).sample
    return grouped_folds(sample.labels, sample.groups, 5, turn.rng("folds")) == 0


def random_80_20(study: Study, trainer: Trainer, repeat: int) -> TestSet:
    turn = Turn(repeat, PAPER, study.settings.seed)
    held = random_fifth(study, turn)
    return TestSet(
        trainer, turn, singly(study.cohort).sample.only(~held), study.cohort.only(held), study.steps
    )


def folders_or_80_20(study: Study, trainer: Trainer, repeat: int) -> TestSet:
    """The data's own test folder if it has one, whatever leaks into it."""
    split = random_80_20(study, trainer, repeat)
    if not study.in_test.any():
        return split
    return replace(split, train=singly(study.cohort).sample, held_out=study.everyone.only(study.in_test))


def random_70_10_20(study: Study, trainer: Trainer, repeat: int) -> TestSet:
    """An eighth of the 80% validates. It is augmented as the training part is, and its views are scored."""
    split, recipe = random_80_20(study, trainer, repeat), trainer.recipe
    chain = recipe.chain({})
    steps = {title: step for title, step in recipe.steps.items() if step in without_views(chain)}
    recipe = replace(recipe, steps=steps, search=replace(recipe.search, inner_folds=8))
    return replace(split, trainer=replace(trainer, recipe=recipe), train=with_views(chain, split.train))


@dataclass(frozen=True, eq=False)
class NetworkFirst(TestSet):
    """The network learns from every image. Only then are a test set and five folds of the rest drawn."""

    rest: Cohort

    def compute(self, advance: Advance) -> Outcome:
        network, held_out = self.trainer.recipe.networks_trained, self.held_out.sample
        digests, labels = (
            np.r_[self.train.digests, held_out.digests],
            np.r_[self.train.labels, held_out.labels],
        )
        everyone = Sample(digests, labels, np.arange(len(digests)))
        x = fit_and_predict(network, everyone, digests, self.turn.rng("fit")).held_out
        predict = partial(predict_from, dict(zip(digests, x, strict=True)), len(network))
        trainer = replace(self.trainer, predict=predict)

        on_test, notes = trainer.validate(self.train, held_out.digests, self.turn, advance)
        chain = trainer.recipe.chain(notes["search"]["settings"] if notes["search"] else {})
        on_folds, _ = inner_predictions(predict, chain, self.train, self.splits, self.turn.rng("inner fit"))
        return np.concatenate([on_test, on_folds]), notes

    @property
    def splits(self) -> list[NDArray]:
        """Those that the search judges by: the paper reports the folds that it tuned on."""
        return self.trainer.splits(self.train, self.turn)

    def tables(self) -> list[pd.DataFrame]:
        parts = [(PAPER, PAPER, self.held_out)]
        parts += [(PAPER_FOLDS, str(fold), self.rest.only(held)) for fold, held in enumerate(self.splits, 1)]
        probabilities = np.split(self.outcome()[0], np.cumsum([len(cohort.sample) for *_, cohort in parts]))
        name = self.trainer.recipe.name
        return [
            cohort.predictions(name, replace(self.turn, fold=fold), own).assign(protocol=protocol)
            for (protocol, fold, cohort), own in zip(parts, probabilities, strict=False)
        ]


def predict_from(
    known: dict[str, NDArray], done: int, chain: Chain, train: Sample, held_out: NDArray, rng: Generator
) -> Outputs:
    """Fit the chain after its first `done` steps, whose output for each image is known."""
    x, held_x = (np.array([known[digest] for digest in part]) for part in (train.digests, held_out))
    return advanced(chain[done:], Train(x, train.labels, train.groups), Outputs(x, held_x), rng)


def network_then_split(study: Study, trainer: Trainer, repeat: int) -> TestSet:
    split, recipe = random_80_20(study, trainer, repeat), trainer.recipe
    recipe = replace(recipe, search=replace(recipe.search, inner_folds=5, inner_splits=5))
    rest = study.cohort.only(~random_fifth(study, split.turn))
    return NetworkFirst(**vars(replace(split, trainer=replace(trainer, recipe=recipe))), rest=rest)


PROTOCOLS: dict[str, Callable[[Study, Trainer, int], TestSet]] = {
    "random-80-20": random_80_20,
    "folders-or-80-20": folders_or_80_20,
    "random-70-10-20": random_70_10_20,
    "network-then-split": network_then_split,
}

"""The default recipe's head."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar

from annotated_types import Ge, Gt, Interval
from numpy.random import Generator

from foldsafe.nets.schedule import Schedule
from foldsafe.stages.base import STEPS, Fixed, Form, Train
from foldsafe.stages.network import trained


@STEPS.register("attention")
@dataclass(frozen=True)
class Attention:
    """Learn where to look among the tokens, with one class-weighted head per block, and average the heads."""

    takes: ClassVar[Form] = "tokens"
    gives: ClassVar[Form] = "probabilities"

    maps: Annotated[int, Ge(1)] = 4
    hidden: Annotated[int, Ge(1)] = 64
    dropout: Annotated[float, Interval(ge=0, lt=1)] = 0.3
    epochs: Annotated[int, Ge(1)] = 8
    batch: Annotated[int, Ge(1)] = 16
    learning_rate: Annotated[float, Gt(0)] = 2e-3
    weight_decay: Annotated[float, Ge(0)] = 0.1
    label_smoothing: Annotated[float, Interval(ge=0, lt=1)] = 0.1

    def fit(self, train: Train, rng: Generator) -> Fixed:
        from foldsafe.nets.attention import AttentionPooling

        schedule = Schedule(
            self.epochs,
            self.batch,
            self.learning_rate,
            optimiser="adamw",
            weight_decay=self.weight_decay,
            course="one-cycle",
            label_smoothing=self.label_smoothing,
            weighted=True,
            light=True,
        )
        # Each image has hundreds of tokens, so a few dozen images settle the mean and spread.
        sample = train.x[rng.permutation(len(train.x))[:64]]
        make = partial(AttentionPooling, sample, train.classes, self.maps, self.hidden, self.dropout)
        return trained(make, train, schedule, rng)

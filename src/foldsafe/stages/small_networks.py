"""Networks trained from scratch on pixels."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Gt, Interval
from numpy.random import Generator
from numpy.typing import NDArray

from foldsafe.nets.schedule import Schedule
from foldsafe.stages.base import BATCH, STEPS, Fixed, Form, Rows, Train
from foldsafe.stages.network import trained


@STEPS.register("cnn")
@dataclass(frozen=True)
class Cnn:
    """Three convolutional sections, trained by SGD on cross-entropy plus `triplet` times a triplet loss."""

    takes: ClassVar[Form] = "pixels"
    gives: ClassVar[Form] = "probabilities"
    slow: ClassVar[bool] = True
    least_side: ClassVar[int] = 8

    depth: Annotated[int, Ge(1)] = 2
    width: Annotated[int, Ge(1)] = 16
    epochs: Annotated[int, Ge(1)] = 20
    batch: Annotated[int, Ge(2)] = 32
    learning_rate: Annotated[float, Gt(0)] = 1e-3
    momentum: Annotated[float, Interval(ge=0, lt=1)] = 0.9
    l2: Annotated[float, Ge(0)] = 1e-4
    triplet: Annotated[float, Ge(0)] = 0.0
    patience: Annotated[int, Ge(1)] | None = None

    def fit(self, train: Train, rng: Generator) -> Fixed:
        from foldsafe.nets.small import SectionCnn

        schedule = Schedule(
            self.epochs,
            self.batch,
            self.learning_rate,
            optimiser="sgd",
            weight_decay=self.l2,
            momentum=self.momentum,
            course="steps",
            triplet=self.triplet,
            patience=self.patience,
        )
        centre, spread = channel_statistics(train.x)
        make = partial(
            SectionCnn, centre, spread, train.classes, self.depth, self.width, self.gives == "features"
        )
        return trained(make, train, schedule, rng)


@STEPS.register("cnn-embedding")
@dataclass(frozen=True)
class CnnEmbedding(Cnn):
    """The same network, giving its pooled last section to another classifier."""

    gives: ClassVar[Form] = "features"


def channel_statistics(x: Rows) -> tuple[NDArray, NDArray]:
    """The mean and spread of red, green and blue."""
    import cv2

    moments = np.zeros((2, 3))
    for start in range(0, len(x), BATCH):
        batch = x[start : start + BATCH]
        mean, spread = np.squeeze(cv2.meanStdDev(batch.reshape(len(batch), -1, 3)))
        moments += len(batch) / len(x) * np.array([mean, spread**2 + mean**2])
    return moments[0], np.sqrt(np.maximum(moments[1] - moments[0] ** 2, 1))


@STEPS.register("ldscnn")
@dataclass(frozen=True)
class Ldscnn:
    """A small depthwise separable network, trained on augmented images, that gives 128 features."""

    takes: ClassVar[Form] = "pixels"
    gives: ClassVar[Form] = "features"
    slow: ClassVar[bool] = True
    least_side: ClassVar[int] = 32

    separable: bool = True
    weighted: bool = True
    augment: bool = True
    dropout: Annotated[float, Interval(ge=0, lt=1)] = 0.3
    epochs: Annotated[int, Ge(1)] = 40
    batch: Annotated[int, Ge(2)] = 32
    learning_rate: Annotated[float, Gt(0)] = 1e-3
    patience: Annotated[int, Ge(1)] | None = None

    def fit(self, train: Train, rng: Generator) -> Fixed:
        from foldsafe.nets.small import SeparableCnn

        schedule = Schedule(
            self.epochs,
            self.batch,
            self.learning_rate,
            weighted=self.weighted,
            augment=self.augment,
            patience=self.patience,
        )
        make = partial(SeparableCnn, train.classes, self.dropout, self.separable)
        return trained(make, train, schedule, rng)

"""A pretrained network, trained further on the user's images."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from annotated_types import Ge, Gt
from numpy.random import Generator

from foldsafe.nets.weights import weights_digest, weights_file
from foldsafe.stages.base import STEPS, Fixed, Form, Train
from foldsafe.stages.network import trained


@STEPS.register("fine-tune")
@dataclass(frozen=True)
class FineTune:
    """Give a pretrained network a new last layer, and train all of it on augmented images."""

    takes: ClassVar[Form] = "pixels"
    gives: ClassVar[Form] = "probabilities"
    slow: ClassVar[bool] = True
    gigabytes: ClassVar[float] = 6  # for VGG-19, the largest that a paper names

    name: str = "resnet18.a1_in1k"
    epochs: Annotated[int, Ge(1)] = 30
    batch: Annotated[int, Ge(4)] = 32  # the smallest at which even batches never leave batch norm one row
    learning_rate: Annotated[float, Gt(0)] = 1e-4
    patience: Annotated[int, Ge(0)] = 5  # epochs without a gain on the inner split; 0 never stops early

    def fingerprint(self) -> str:
        return weights_digest(self.name)

    def fit(self, train: Train, rng: Generator) -> Fixed:
        from foldsafe.nets.fine_tune import FineTuned
        from foldsafe.nets.schedule import Schedule

        def make() -> FineTuned:
            return FineTuned(self.name, weights_file(self.name), train.x.shape[1], train.classes)

        schedule = Schedule(
            self.epochs, self.batch, self.learning_rate, augment=True, patience=self.patience or None
        )
        return trained(make, train, schedule, rng)

"""An enhanced AlexNet, trained on a frozen network's maps."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from annotated_types import Ge, Gt, Interval
from numpy.random import Generator

from foldsafe.stages.base import STEPS, Fixed, Form, Train
from foldsafe.stages.network import trained


@STEPS.register("enhanced-alexnet")
@dataclass(frozen=True)
class EnhancedAlexNet:
    """Train an AlexNet with six batch-normalised convolutions, mixed pooling and global pooling on maps."""

    takes: ClassVar[Form] = "maps"
    gives: ClassVar[Form] = "probabilities"
    slow: ClassVar[bool] = True

    narrowing: Annotated[int, Interval(ge=1, le=96)] = 1  # every layer's width is divided by this
    epochs: Annotated[int, Ge(1)] = 30
    batch: Annotated[int, Ge(4)] = 32  # the smallest at which even batches never leave batch norm one row
    learning_rate: Annotated[float, Gt(0)] = 1e-3
    l2: Annotated[float, Ge(0)] = 1e-4
    dropout: Annotated[float, Interval(ge=0, lt=1)] = 0.5
    scale: Annotated[float, Gt(0)] = 1.0  # where every batch norm's scale starts
    shift: float = 0.0  # and its shift

    def fit(self, train: Train, rng: Generator) -> Fixed:
        from foldsafe.nets.alexnet import AlexNetOnMaps
        from foldsafe.nets.schedule import Schedule

        def make() -> AlexNetOnMaps:
            channels = train.x.shape[1]
            return AlexNetOnMaps(
                channels, train.classes, self.narrowing, self.dropout, self.scale, self.shift
            )

        schedule = Schedule(self.epochs, self.batch, self.learning_rate, weight_decay=self.l2)
        return trained(make, train, schedule, rng)

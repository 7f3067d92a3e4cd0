"""Channel and spatial attention (CBAM), trained on a frozen network's maps."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from annotated_types import Ge, Gt
from numpy.random import Generator

from foldsafe.stages.base import STEPS, Fixed, Form, Train
from foldsafe.stages.network import trained


@dataclass(frozen=True)
class CbamSettings:
    takes: ClassVar[Form] = "maps"
    slow: ClassVar[bool] = True

    epochs: Annotated[int, Ge(1)] = 10
    batch: Annotated[int, Ge(1)] = 32
    learning_rate: Annotated[float, Gt(0)] = 1e-3
    reduction: Annotated[int, Ge(1)] = 16  # channels for each hidden unit of the channel attention

    def fitted(self, train: Train, rng: Generator, *, gives_features: bool) -> Fixed:
        from foldsafe.nets.cbam import CbamClassifier
        from foldsafe.nets.schedule import Schedule

        def make() -> CbamClassifier:
            channels = train.x.shape[1]
            return CbamClassifier(channels, train.classes, self.reduction, gives_features=gives_features)

        return trained(make, train, Schedule(self.epochs, self.batch, self.learning_rate), rng)


@STEPS.register("cbam")
@dataclass(frozen=True)
class CbamFeatures(CbamSettings):
    """Learn channel and spatial attention on the inner training part, and give the refined maps' means.

    The rest of the fold stays unseen, so that a later stage can be tuned on it.
    """

    gives: ClassVar[Form] = "features"

    def fit(self, train: Train, rng: Generator) -> Fixed:
        return self.fitted(train.inner_split()[0], rng, gives_features=True)


@STEPS.register("cbam-dense")
@dataclass(frozen=True)
class CbamDense(CbamSettings):
    """Learn channel and spatial attention, with a linear layer on the refined maps' means."""

    gives: ClassVar[Form] = "probabilities"

    def fit(self, train: Train, rng: Generator) -> Fixed:
        return self.fitted(train, rng, gives_features=False)

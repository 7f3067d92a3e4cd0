"""How a network is trained. This needs no torch."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch: int
    learning_rate: float  # the peak, where the course has one
    optimiser: Literal["adam", "adamw", "sgd"] = "adam"
    weight_decay: float = 0.0  # an L2 penalty, except with AdamW
    momentum: float = 0.9  # of SGD
    course: Literal["constant", "one-cycle", "steps"] = "constant"
    label_smoothing: float = 0.0
    triplet: float = 0.0  # the weight of the triplet loss on the embedding
    weighted: bool = False  # whether every class gets the same total weight
    augment: bool = False
    light: bool = False  # whether a CPU trains it in seconds
    patience: int | None = None  # epochs without a lower loss on the inner split before training stops

    def step_factor(self, done: float) -> float:
        """For the course "steps", the share of the learning rate after this many epochs."""
        if self.epochs >= 40:
            return 0.1 ** (done // 10)
        # A drop every ten epochs would not come at all in a short run, or leave little of it.
        return 0.1 if done >= 0.75 * self.epochs else 1.0

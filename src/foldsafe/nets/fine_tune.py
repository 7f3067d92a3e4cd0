"""A pretrained network with a new last layer."""

from pathlib import Path

import torch
from torch import Tensor, nn

from foldsafe.nets.backbone import blank, load_backbone
from foldsafe.nets.classifier import Classifier


class FineTuned(Classifier):
    def __init__(self, name: str, weights: Path, side: int, classes: int) -> None:
        super().__init__(gives_features=False)
        self.features = load_backbone(name, weights, side)
        with torch.no_grad():
            width = self.features(torch.from_numpy(blank(side))).shape[1]
        self.features.train()
        self.head = nn.Linear(width, classes)

    def embed(self, x: Tensor) -> Tensor:
        return self.features(x)

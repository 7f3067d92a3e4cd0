"""AlexNet, GoogLeNet and ShuffleNet, which timm lacks: torchvision's, behind the interface of timm's."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from timm.data import (
    IMAGENET_DEFAULT_MEAN,
    IMAGENET_DEFAULT_STD,
    IMAGENET_INCEPTION_MEAN,
    IMAGENET_INCEPTION_STD,
)
from timm.models import load_state_dict
from torch import Tensor, nn
from torchvision import models

IMAGENET = {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}
INCEPTION = {"mean": IMAGENET_INCEPTION_MEAN, "std": IMAGENET_INCEPTION_STD}


class Classic(nn.Module):
    """A network without its last layer, cut into one block for each stride."""

    def __init__(
        self,
        layers: list[nn.Module],
        ends: dict[int, tuple[int, int]],  # stride: (layers so far, channels)
        pool: list[nn.Module],
        colours: dict[str, tuple[float, float, float]],
    ) -> None:
        super().__init__()
        cuts = [0, *(end for end, _ in ends.values())]
        self.blocks = nn.Sequential(*(nn.Sequential(*layers[start:end]) for start, end in pairwise(cuts)))
        self.pool = nn.Sequential(*pool)
        self.pretrained_cfg = colours
        self.feature_info = [{"reduction": stride, "num_chs": width} for stride, (_, width) in ends.items()]
        self.num_features = self.feature_info[-1]["num_chs"]

    def forward(self, x: Tensor) -> Tensor:
        return self.pool(self.blocks(x))

    def forward_intermediates(self, x: Tensor, indices: list[int], **_: bool) -> list[Tensor]:
        outputs = []
        for block in list(self.blocks)[: max(indices) + 1]:
            x = block(x)
            outputs.append(x)
        return [outputs[index] for index in indices]


def loaded(network: nn.Module, weights: Path) -> nn.Module:
    network.load_state_dict(load_state_dict(str(weights), weights_only=True), strict=True)
    return network


def alexnet(weights: Path) -> Classic:
    """Its features are the 4,096 of the second dense layer."""
    features, pool, dense = loaded(models.alexnet(), weights).children()
    ends = {4: (2, 64), 8: (5, 192), 16: (12, 256), 32: (13, 256)}
    return Classic([*features.children()], ends, [pool, nn.Flatten(), *[*dense.children()][:-1]], IMAGENET)


def googlenet(weights: Path) -> Classic:
    """The published file has two auxiliary heads, which are untrained and dropped here.

    torchvision's `transform_input` turns ImageNet's normalisation into Inception's, which we apply directly.
    """
    network = loaded(models.googlenet(aux_logits=True, init_weights=False), weights)
    *layers, _, _, pool, dropout, _ = network.children()
    ends = {2: (1, 64), 4: (4, 192), 8: (7, 480), 16: (13, 832), 32: (16, 1024)}
    return Classic(layers, ends, [pool, nn.Flatten(), dropout], INCEPTION)


def shufflenet(weights: Path) -> Classic:
    *layers, _ = loaded(models.shufflenet_v2_x1_0(), weights).children()
    ends = {2: (1, 24), 4: (2, 24), 8: (3, 116), 16: (4, 232), 32: (6, 1024)}
    return Classic(layers, ends, [nn.AdaptiveAvgPool2d(1), nn.Flatten()], IMAGENET)


CLASSICS: dict[str, Callable[[Path], Classic]] = {
    "alexnet": alexnet,
    "googlenet": googlenet,
    "shufflenet_v2_x1_0": shufflenet,
}

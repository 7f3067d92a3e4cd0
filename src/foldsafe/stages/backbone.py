"""Frozen pretrained networks."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, MinLen
from numpy.typing import NDArray

from foldsafe.core.cache import cache_folder, key_of
from foldsafe.core.files import replacing
from foldsafe.nets.weights import weights_digest, weights_file
from foldsafe.stages.base import FIXED, STEPS, Fixed, Form
from foldsafe.stages.network import Network


@STEPS.register("backbone")
@dataclass(frozen=True)
class Backbone:
    """A frozen network's pooled features."""

    takes: ClassVar[Form] = "pixels"
    gives: ClassVar[Form] = "features"
    version: ClassVar[int] = 1

    name: str = "mobilenetv3_large_100.ra_in1k"

    def fingerprint(self) -> str:
        return weights_digest(self.name)

    def build(self, shape: tuple[int, ...]) -> Fixed:
        return frozen_network(self, side=shape[0])


@STEPS.register("tokens")
@dataclass(frozen=True)
class Tokens:
    """The layer-normalised tokens of some blocks of a frozen timm network, counted from 1."""

    takes: ClassVar[Form] = "pixels"
    gives: ClassVar[Form] = "tokens"
    version: ClassVar[int] = 1

    name: str = "vit_small_patch14_dinov2.lvd142m"
    blocks: Annotated[tuple[Annotated[int, Ge(1)], ...], MinLen(1)] = (9, 12)

    def fingerprint(self) -> str:
        return weights_digest(self.name)

    def build(self, shape: tuple[int, ...]) -> Fixed:
        return frozen_network(self, side=shape[0], blocks=self.blocks)


@STEPS.register("maps")
@dataclass(frozen=True)
class Maps:
    """A frozen network's last activation at a stride: at 16, an image of 224 px gives maps of 14 x 14."""

    takes: ClassVar[Form] = "pixels"
    gives: ClassVar[Form] = "maps"
    version: ClassVar[int] = 1

    name: str = "resnet18.a1_in1k"
    stride: Annotated[int, Ge(1)] = 32

    def fingerprint(self) -> str:
        return weights_digest(self.name)

    def build(self, shape: tuple[int, ...]) -> Fixed:
        return frozen_network(self, side=shape[0], stride=self.stride)


def frozen_network(
    step: Backbone | Tokens | Maps, side: int, blocks: tuple[int, ...] = (), stride: int | None = None
) -> Network:
    """Export the network once, and from then on do without torch."""
    key = key_of(step.name, step.version, step.fingerprint(), side, stride or blocks)
    path = cache_folder("networks") / f"{key}.onnx"
    if not path.exists():
        from foldsafe.nets.backbone import export_backbone

        with replacing(path) as scratch:
            scratch.write_bytes(export_backbone(step.name, weights_file(step.name), side, blocks, stride))
    return Network(path.read_bytes())


@STEPS.register("pool")
@FIXED.register("pool")
@dataclass(frozen=True)
class Pool:
    """Join each block's first token, which is a transformer's class token, and the mean of the others."""

    takes: ClassVar[Form] = "tokens"
    gives: ClassVar[Form] = "features"

    def __call__(self, x: NDArray) -> NDArray:
        both = [x[:, :, 0], x[:, :, 1:].mean(axis=2, dtype=np.float32)]
        return np.stack(both, axis=2, dtype=np.float32).reshape(len(x), -1)

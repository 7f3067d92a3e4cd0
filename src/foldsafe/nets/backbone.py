"""A pretrained network as a module from pixels to features, tokens or maps."""

from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn

from foldsafe.core.errors import InputError
from foldsafe.nets.classics import CLASSICS
from foldsafe.nets.export import export


class Features(nn.Module):
    """uint8 (n, side, side, 3) to what the network's last layer would read, (n, width)."""

    centre: Tensor
    spread: Tensor

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("centre", 255 * torch.tensor(network.pretrained_cfg["mean"]))
        self.register_buffer("spread", 255 * torch.tensor(network.pretrained_cfg["std"]))

    def normalised(self, pixels: Tensor) -> Tensor:
        return ((pixels.float() - self.centre) / self.spread).permute(0, 3, 1, 2)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(self.normalised(pixels))


class Tokens(Features):
    """To some blocks' tokens, float16 (n, blocks, tokens, width)."""

    def __init__(self, network: Any, blocks: tuple[int, ...]) -> None:
        super().__init__(network)
        if max(blocks) > len(network.feature_info):
            raise ValueError(f"it has {len(network.feature_info)} blocks")
        self.indices = sorted({block - 1 for block in blocks})

    def forward(self, pixels: Tensor) -> Tensor:
        tokens = torch.stack(self.tokens(self.normalised(pixels)), dim=1)
        return nn.functional.layer_norm(tokens, tokens.shape[-1:]).half()  # half the disk

    def tokens(self, x: Tensor) -> list[Tensor]:
        """Each block's output as (n, tokens, width), with any class token first."""
        options = {"indices": self.indices, "intermediates_only": True, "stop_early": True}
        if getattr(self.network, "num_prefix_tokens", 0):
            pairs = self.network.forward_intermediates(
                x, output_fmt="NLC", return_prefix_tokens=True, **options
            )
            return [torch.cat([prefix, patches], dim=1) for patches, prefix in pairs]
        return [maps.flatten(2).mT for maps in self.network.forward_intermediates(x, **options)]


class Maps(Features):
    """To the last activation at a stride, float16 (n, channels, height, width)."""

    def __init__(self, network: Any, stride: int) -> None:
        super().__init__(network)
        last_at = {block["reduction"]: index for index, block in enumerate(network.feature_info)}
        if stride not in last_at:
            raise ValueError(f"its strides are {', '.join(map(str, last_at))}")
        self.index = last_at[stride]
        # EfficientNet widens its maps once more after the last block that timm lists.
        self.widened = stride == max(last_at) and network.num_features != network.feature_info[-1]["num_chs"]

    def forward(self, pixels: Tensor) -> Tensor:
        x = self.normalised(pixels)
        if self.widened:
            return self.network.forward_features(x).half()
        options = {"indices": [self.index], "intermediates_only": True, "stop_early": True}
        return self.network.forward_intermediates(x, **options)[0].half()


def load_network(name: str, weights: Path, side: int) -> nn.Module:
    """The network without its last layer. The file must hold every weight, and no other."""
    if name in CLASSICS:
        return CLASSICS[name](weights)
    config = timm.get_pretrained_cfg(name)
    size: dict[str, Any] = {"img_size": side} if config and config.fixed_input_size else {}
    # Asked for no classifier, timm would stop checking the file and leave missing weights random.
    network: Any = timm.create_model(
        name, pretrained=True, pretrained_cfg_overlay={"file": str(weights)}, **size
    )
    network.reset_classifier(0)
    return network


def load_backbone(
    name: str, weights: Path, side: int, blocks: tuple[int, ...] = (), stride: int | None = None
) -> Features:
    """Tokens if given blocks, maps if given a stride, and otherwise features. It is tried on one image."""
    try:
        network = load_network(name, weights, side)
        module = Tokens(network, blocks) if blocks else Maps(network, stride) if stride else Features(network)
        with torch.no_grad():
            module.eval()(torch.from_numpy(blank(side)))
    except Exception as error:  # timm checks its arguments with assertions and errors of many kinds
        wanted, advice = "", ""
        if blocks:
            wanted, advice = f" with blocks {list(blocks)}", " The blocks must exist and have one shape."
        elif stride:
            wanted = f" with stride {stride}"
        raise InputError(
            f"{name} cannot be run at {side} px{wanted} from {weights}: {str(error)[:300]}\n"
            f"Check that the file holds this network's weights and that the network takes that size.{advice}"
        ) from error
    return module


def blank(side: int) -> np.ndarray:
    return np.zeros((1, side, side, 3), np.uint8)


def export_backbone(
    name: str, weights: Path, side: int, blocks: tuple[int, ...], stride: int | None
) -> bytes:
    return export(load_backbone(name, weights, side, blocks, stride), blank(side)).SerializeToString()

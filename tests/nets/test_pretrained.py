"""The papers' networks, with untrained weights, against torchvision's and timm's own forward passes."""

from fractions import Fraction

import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from torch import nn

from foldsafe.core.errors import InputError
from foldsafe.nets.backbone import Maps as MapsModule
from foldsafe.nets.backbone import load_backbone
from foldsafe.nets.weights import published_name, weights_file, weights_from
from foldsafe.stages.backbone import Backbone, Maps
from foldsafe.stages.base import Train
from foldsafe.stages.fine_tune import FineTune

SIDE = 64
PIXELS = np.random.default_rng(0).integers(256, size=(3, SIDE, SIDE, 3), dtype=np.uint8)
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def normalised(centre, spread):
    return torchvision.transforms.Normalize(centre, spread)(torch.tensor(PIXELS).permute(0, 3, 1, 2) / 255)


def settled(network):
    """Give batch norm the statistics of some images, without which an untrained network's signal dies."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.randn(8, 3, SIDE, SIDE))
    return network.eval()


def seen_at(network, layer, x, *, entering=False):
    seen = []
    hook = network.get_submodule(layer).register_forward_hook(
        lambda _, given, made: seen.append((given[0] if entering else made).clone())
    )
    with torch.no_grad():
        network(x)
    hook.remove()
    return seen[0].numpy()


def assert_close(actual, expected, share):
    assert actual.shape == expected.shape
    assert np.ptp(expected, axis=0).max() > 10 * share * expected.max()  # the images can be told apart
    np.testing.assert_allclose(actual, expected, atol=share * expected.max(), rtol=0)


def output(module):
    with torch.no_grad():
        return module(torch.tensor(PIXELS)).float().numpy()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def shufflenet(tmp_path_factory):
    """A network, and a folder with its weights as they were published: before torch's zip format."""
    torch.manual_seed(0)
    network, folder = settled(torchvision.models.shufflenet_v2_x1_0()), tmp_path_factory.mktemp("weights")
    state = {key: value for key, value in network.state_dict().items() if "num_batches" not in key}
    torch.save(state, folder / published_name("shufflenet_v2_x1_0"), _use_new_zipfile_serialization=False)
    return network, folder


@pytest.mark.parametrize(
    ("name", "options", "last", "at_16", "at_32"),
    [
        ("alexnet", {}, "classifier.6", "features.11", "features"),
        ("googlenet", {"transform_input": True, "init_weights": False}, "fc", "inception4e", "inception5b"),
        ("shufflenet_v2_x1_0", {}, "fc", "stage3", "conv5"),
    ],
)
def test_torchvisions_networks_give_their_own_features_and_maps(name, options, last, at_16, at_32, tmp_path):
    theirs, x = settled(torchvision.models.get_model(name, **options)), normalised(*IMAGENET)
    path = tmp_path / "weights.safetensors"
    save_file(theirs.state_dict(), path)
    ours = load_backbone(name, path, SIDE)

    assert_close(output(ours), seen_at(theirs, last, x, entering=True), 1e-3)
    assert_close(output(MapsModule(ours.network, 16)), seen_at(theirs, at_16, x), 2e-3)
    assert_close(output(MapsModule(ours.network, 32)), seen_at(theirs, at_32, x), 2e-3)


def test_vgg_at_stride_16_is_conv5_4():
    theirs = timm.create_model("vgg19.tv_in1k", mlp_ratio=1 / 256).eval()  # its dense layers take 0.5 GB
    last_convolution = [index for index, layer in enumerate(theirs.features) if isinstance(layer, nn.Conv2d)][
        15
    ]
    expected = seen_at(theirs, f"features.{last_convolution}", normalised(*IMAGENET)).clip(0)

    assert expected.shape[1:] == (512, SIDE // 16, SIDE // 16)
    assert_close(output(MapsModule(theirs, 16)), expected, 2e-3)


def test_xception_loads_from_its_published_file_and_gives_its_final_maps(tmp_path):
    name = "legacy_xception.tf_in1k"
    theirs = settled(timm.create_model(name))
    torch.save(theirs.state_dict(), tmp_path / published_name(name))
    with weights_from(tmp_path):
        ours = load_backbone(name, weights_file(name), SIDE, stride=32)

    assert_close(output(ours), seen_at(theirs, "act4", normalised([0.5] * 3, [0.5] * 3)), 2e-3)


@pytest.mark.parametrize(
    ("name", "stride", "layer", "channels"),
    [("resnet18.a1_in1k", 16, "layer3", 256), ("efficientnet_b0.ra_in1k", 32, "bn2", 1280)],
)
def test_the_maps_step_gives_the_last_activation_at_its_stride(name, stride, layer, channels):
    theirs = timm.create_model(name, checkpoint_path=weights_file(name)).eval()
    maps = Maps(name, stride).build(PIXELS.shape[1:])(PIXELS)

    assert (maps.dtype, maps.shape) == (np.float16, (3, channels, SIDE // stride, SIDE // stride))
    assert_close(maps, seen_at(theirs, layer, normalised(*IMAGENET)), 2e-3)


def test_a_stride_that_the_network_lacks_gets_those_that_it_has():
    with pytest.raises(InputError, match=r"with stride 12.*its strides are 2, 4, 8, 16, 32"):
        Maps(stride=12).build(PIXELS.shape[1:])


def test_the_backbone_step_runs_a_published_file(shufflenet):
    theirs, folder = shufflenet
    with weights_from(folder):
        features = Backbone("shufflenet_v2_x1_0").build(PIXELS.shape[1:])(PIXELS)

    assert_close(features, seen_at(theirs, "fc", normalised(*IMAGENET), entering=True), 1e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda state: state.pop("conv5.0.weight"), "Missing key"),
        (lambda state: state.update(other=torch.zeros(1)), "Unexpected key"),
        (lambda state: state.update(other=Fraction(1, 2)), "weights_only"),
    ],
)
def test_a_file_with_less_or_more_than_the_weights_is_refused(change, cause, shufflenet, tmp_path):
    state = shufflenet[0].state_dict()
    change(state)
    torch.save(state, tmp_path / "weights.pth")

    with pytest.raises(InputError, match=cause):
        load_backbone("shufflenet_v2_x1_0", tmp_path / "weights.pth", SIDE)


def test_fine_tuning_starts_from_the_weights_trains_every_layer_and_exports():
    rng, labels = np.random.default_rng(0), np.arange(48) % 2
    x = rng.integers(128, size=(48, SIDE, SIDE, 3), dtype=np.uint8)
    x[labels == 1, :, :, 0] += 127
    step = FineTune(epochs=5, batch=8, learning_rate=1e-3)
    fitted = step.fit(Train(x[:40], labels[:40], np.arange(40)), rng)
    before = timm.create_model(step.name, checkpoint_path=weights_file(step.name)).conv1.weight

    assert 0 < (fitted.module.features.network.conv1.weight - before).norm() < 0.1 * before.norm()
    assert (fitted(x[40:]).argmax(axis=1) == labels[40:]).mean() > 0.8
    np.testing.assert_allclose(fitted.saved()(x[40:]), fitted(x[40:]), atol=1e-4)

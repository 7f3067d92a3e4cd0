"""Exact maps against the model's own logits, and occlusion against models whose workings are known."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldsafe.data.decode import decode
from foldsafe.explain import HeatMap, heat_map, overlay, remembering
from foldsafe.model.bundle import load_model
from foldsafe.model.calibration import Temperature
from foldsafe.stages.attention import Attention
from foldsafe.stages.backbone import Pool
from foldsafe.stages.base import Train, softmax, through
from foldsafe.stages.channels import Average, Channels
from foldsafe.stages.heads import KernelSoftmax, LinearSoftmax
from foldsafe.stages.network import Network
from foldsafe.stages.pixels import Flatten, Resize
from foldsafe.stages.scaling import Project, Rescale

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
SIDE = 6


@dataclass
class Patches:
    """Two blocks of tokens, one to a pixel, after some that stand for the whole picture."""

    extra: int = 1

    def __call__(self, pixels):
        patches = pixels.reshape(len(pixels), -1, 3) / 255
        tokens = np.concatenate([patches.mean(axis=1, keepdims=True)] * self.extra + [patches], axis=1)
        return np.stack([tokens, tokens**2], axis=1).astype(np.float16)


def with_spot(rng, label, row, column):
    """Noise, with one cell of a 6 x 6 grid in the class's colour. It is wider than it is high."""
    picture = rng.integers(0, 90, (60, 90, 3), dtype=np.uint8)
    picture[10 * row : 10 * row + 10, 15 * column : 15 * column + 15, label] = 255
    return picture


def peak(heat):
    return np.unravel_index(heat.values.argmax(), heat.values.shape)


def against_the_others(logits, label):
    return logits[label] - np.delete(logits, label).mean()


@pytest.fixture(scope="module")
def attention():
    rng = np.random.default_rng(0)
    labels = np.arange(90) % 3
    front = (Resize(SIDE), Patches())
    x = through(front, [with_spot(rng, label, *rng.integers(SIDE, size=2)) for label in labels])
    head = Attention(learning_rate=0.02).fit(Train(x, labels, np.arange(90)), rng)
    return front, head, head.saved()


@pytest.mark.parametrize(("label", "row", "column"), [(0, 0, 5), (1, 4, 1), (2, 2, 3)])
def test_attention_map_finds_the_spot_and_adds_up_to_the_mean_logit(attention, label, row, column):
    import torch

    front, head, saved = attention
    picture = with_spot(np.random.default_rng(1), label, row, column)
    heat = heat_map((*front, saved, Temperature(3.0)), picture, label)
    logits = head.module.embed(torch.tensor(through(front, [picture])))[0].mean(dim=1).detach().numpy()

    assert (heat.method, heat.reason, peak(heat)) == ("exact", None, (row, column))
    assert heat.values.sum() == pytest.approx(against_the_others(logits, label), abs=1e-3)
    np.testing.assert_allclose(heat_map((*front, head), picture, label).values, heat.values, atol=1e-4)
    assert heat_map((*front, saved), picture, (label + 1) % 3).values[row, column] < 0


@pytest.mark.parametrize("extra", [0, 5])  # a CNN's tokens, and a transformer's with registers
def test_attention_graph_is_exact_without_a_lone_class_token(extra):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6, 1, extra + SIDE**2, 3)).astype(np.float16)
    head = Attention(epochs=1).fit(Train(x, np.arange(6) % 2, np.arange(6)), rng).saved()
    heat = heat_map((lambda _: x[:1], head), None, 0)

    assert (heat.method, heat.values.shape) == ("exact", (SIDE, SIDE))
    assert heat.values.sum() == pytest.approx(against_the_others(np.log(head(x)[0]), 0), abs=1e-4)


def test_backbone_is_not_run_again_and_never_answers_for_another_picture(attention):
    @dataclass(frozen=True, eq=False)
    class Counting(Network):
        rows: list = field(default_factory=list)

        def __call__(self, x):
            self.rows.extend(x)
            return Patches()(x)

    front, _, saved = attention
    rng, backbone = np.random.default_rng(2), Counting(b"")
    pictures = [with_spot(rng, 0, row, row) for row in range(3)]
    stages = remembering((Resize(SIDE), backbone, saved))
    through(stages, pictures[:2])

    for picture, passes in zip(pictures, (2, 2, 3), strict=True):
        expected = heat_map((*front, saved), picture, 0).values
        np.testing.assert_array_equal(heat_map(stages, picture, 0).values, expected)
        assert len(backbone.rows) == passes


@given(st.integers(0, 1000), st.sampled_from([0, 1, 5]), st.integers(2, 4))
def test_pooled_map_moves_by_each_patch_exactly_as_the_logit_does(seed, extra, classes):
    rng = np.random.default_rng(seed)
    tokens = rng.normal(size=(1, 2, extra + SIDE**2, 3)).astype(np.float16)
    changed, (row, column) = tokens.copy(), rng.integers(SIDE, size=2)
    changed[:, :, extra + row * SIDE + column] += 2
    head = (
        Pool(),
        Rescale(rng.normal(size=12), rng.uniform(2, 4, 12)),
        Project(rng.normal(size=12), rng.normal(size=(12, 5)) / 4),
        LinearSoftmax(rng.normal(size=(5, classes)) / 4, rng.normal(size=classes)),
    )

    before, after = (heat_map((lambda _, x=x: x, *head), None, 1) for x in (tokens, changed))

    assert before.method == after.method == "exact"
    for heat, x in ((before, tokens), (after, changed)):
        assert heat.values.sum() == pytest.approx(
            against_the_others(np.log(through(head, x)[0]), 1), abs=1e-4
        )
    moved = after.values - before.values
    moved[row, column] = 0
    np.testing.assert_allclose(moved, 0, atol=1e-6)


def test_averaged_maps_give_the_class_activation_map():
    rng = np.random.default_rng(0)
    maps, weights = rng.normal(size=(1, 4, 3, 5)).astype(np.float16), rng.normal(size=(2, 2))
    stages = (lambda _: maps, Channels(np.array([3, 1])), Average(), LinearSoftmax(weights, np.zeros(2)))
    heat = heat_map(stages, None, 0)

    expected = np.einsum("chw,c->hw", maps[0, [3, 1]], weights[:, 0] - weights[:, 1]) / 15
    assert heat.method == "exact"
    np.testing.assert_allclose(heat.values, expected, atol=1e-6)


def test_head_that_reads_only_the_class_token_gets_occlusion():
    weights = np.zeros((12, 3))
    weights[0, 0] = 20
    stages = (Resize(SIDE), Patches(), Pool(), LinearSoftmax(weights, np.zeros(3)))
    heat = heat_map(stages, with_spot(np.random.default_rng(0), 0, 1, 1), 0)
    assert (heat.method, heat.reason) == ("occlusion", None)


def test_head_that_is_not_linear_gets_occlusion():
    rng = np.random.default_rng(0)
    svm = KernelSoftmax(rng.random((9, 12)), 5 * rng.normal(size=(9, 3)), np.zeros(3), "rbf", 1.0, 3)
    assert heat_map((Resize(SIDE), Patches(), Pool(), svm), with_spot(rng, 0, 1, 1), 0).method == "occlusion"


@pytest.mark.parametrize("shape", [(1, 4, 4), (1, 1, 4, 4), (1, 3, 4, 4)])
def test_spatial_attention_is_not_taken_for_a_class_map(shape):
    class Attending:
        has_maps = True

        def __call__(self, x):
            return softmax(x.mean(axis=(1, 2)) / 5)

        def maps(self, x):
            return np.random.default_rng(0).random(shape)

    picture = with_spot(np.random.default_rng(0), 0, 1, 1)
    assert heat_map((Resize(SIDE), Attending()), picture, 0).method == "occlusion"


@pytest.mark.parametrize("strength", [1, 60])  # at 60 the probability is 1 to machine precision
@pytest.mark.parametrize(("row", "column"), [(0, 0), (1, 4), (5, 2)])
def test_occlusion_finds_the_spot_even_when_the_model_is_certain(row, column, strength):
    def reddest(pixels):
        return softmax(pixels.max(axis=(1, 2)) / 255 * strength)

    picture = with_spot(np.random.default_rng(0), 0, row, column)
    before = picture.copy()
    heat = heat_map((Resize(24), reddest), picture, 0)

    assert (heat.method, heat.reason) == ("occlusion", None)
    np.testing.assert_allclose(
        (np.array(peak(heat)) + 0.5) / 7, (np.array([row, column]) + 0.5) / 6, atol=1 / 7
    )
    np.testing.assert_array_equal(picture, before)


def test_model_of_format_1_gets_occlusion():
    picture = decode(FORMAT_1 / "images" / "ring.jpg", 10).pixels
    heat = heat_map(load_model(FORMAT_1 / "run").stages, picture, 1)
    assert (heat.method, heat.reason) == ("occlusion", None)


@given(st.integers(1, 20), st.integers(1, 20))
def test_blank_picture_of_any_size_has_no_map_and_is_left_as_it_is(height, width):
    head = LinearSoftmax(np.random.default_rng(0).normal(size=(48, 2)), np.zeros(2))
    picture = np.full((height, width, 3), 77, np.uint8)
    heat = heat_map((Resize(4), Flatten(), head), picture, 0)

    assert "no part" in heat.reason
    np.testing.assert_array_equal(overlay(picture, heat), picture)


def test_map_that_only_speaks_against_the_class_says_so():
    assert "speaks for" in HeatMap(-np.arange(9.0).reshape(3, 3), "exact").reason


def test_overlay_colours_the_hot_place_in_the_pictures_own_proportions():
    values = np.zeros((8, 8))
    values[1, 6], values[6, 1] = 1, -5
    picture = np.full((80, 320, 3), 100, np.uint8)
    drawn = overlay(picture, HeatMap(values, "exact"))

    assert (drawn.shape, drawn.dtype) == (picture.shape, np.uint8)
    assert drawn[15, 260].sum() > 400
    changed = np.argwhere((abs(drawn - 100.0) > 3).any(axis=2))
    np.testing.assert_allclose([changed.min(axis=0), changed.max(axis=0)], [(5, 220), (25, 300)], atol=4)
    assert (picture == 100).all()

import itertools

import numpy as np
import pytest
import torch
from torch import nn

from foldsafe.core.errors import InputError, OutOfMemory
from foldsafe.imaging.augment import Augmentation
from foldsafe.nets import train as training
from foldsafe.nets.classifier import Classifier
from foldsafe.nets.hardware import training_device
from foldsafe.nets.losses import triplet_loss
from foldsafe.nets.schedule import Schedule
from foldsafe.nets.small import SectionCnn, SeparableCnn
from foldsafe.nets.train import Examples, train_network
from foldsafe.stages.base import Train
from foldsafe.stages.network import trained
from foldsafe.stages.small_networks import Cnn, Ldscnn, channel_statistics


class Linear(Classifier):
    def __init__(self, width=6):
        super().__init__()
        self.head = nn.Linear(width, 2)

    def embed(self, x):
        return x


@pytest.fixture
def in_float32(monkeypatch):
    monkeypatch.setenv("FOLDSAFE_DEVICE", "cpu")
    monkeypatch.setattr(training, "has_fast_bfloat16", lambda _: False)


def parameters(network):
    return sum(tensor.numel() for tensor in network.parameters())


@pytest.mark.parametrize(("separable", "count"), [(True, 148_612), (False, 1_012_644)])
def test_ldscnn_has_the_specified_parameters(separable, count):
    assert parameters(SeparableCnn(4, 0.3, separable)) == count


@pytest.mark.parametrize(("depth", "filters"), [(1, [16, 32, 64]), (2, [11, 11, 22, 22, 44, 44])])
def test_sections_double_in_width_and_narrow_with_depth(depth, filters):
    network = SectionCnn(np.zeros(3), np.ones(3), 4, depth, 16, False)
    assert [layer.out_channels for layer in network.body if isinstance(layer, nn.Conv2d)] == filters


def test_pixels_are_standardised_by_the_training_rows():
    x = (np.random.default_rng(0).random((70, 8, 8, 3)) * [50, 100, 250]).astype(np.uint8)

    standardised = SectionCnn(*channel_statistics(x), 2, 1, 8, False).body[0](torch.from_numpy(x))

    expected = (x - x.mean(axis=(0, 1, 2))) / x.std(axis=(0, 1, 2))
    np.testing.assert_allclose(standardised, expected.transpose(0, 3, 1, 2), atol=1e-5)


@pytest.mark.parametrize("labels", [[0, 0, 1, 1, 1, 2], [0, 1, 2, 3, 4, 5], [1] * 6, [0, 1, 0, 1, 0, 1]])
def test_triplet_loss_is_that_of_each_anchors_hardest_triplet(labels):
    embedding = torch.randn(6, 4, generator=torch.Generator().manual_seed(0), requires_grad=True)
    unit, hardest = nn.functional.normalize(embedding.detach()), {}
    for a, p, n in itertools.permutations(range(6), 3):
        if labels[a] == labels[p] != labels[n]:
            loss = torch.dist(unit[a], unit[p]) - torch.dist(unit[a], unit[n]) + 0.2
            hardest[a] = max(hardest.get(a, 0), loss.item())

    loss = triplet_loss(embedding, torch.tensor(labels))
    loss.backward()

    assert loss.item() == pytest.approx(np.mean([*hardest.values()] or 0), abs=1e-5)
    assert embedding.grad.isfinite().all()


def test_the_rate_drops_every_ten_epochs_or_once_in_a_short_run():
    long, short = Schedule(40, 32, 1.0), Schedule(20, 32, 1.0)
    assert [long.step_factor(done) for done in (9.9, 10, 39.9)] == pytest.approx([1, 0.1, 0.001])
    assert [short.step_factor(done) for done in (10, 14.9, 15, 19.9)] == [1, 1, 0.1, 0.1]


def test_sgd_with_class_weights_follows_the_update_written_out(in_float32):
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(10, 6)).astype(np.float32), (np.arange(10) < 3).astype(int)
    train, start = Train(x, labels, np.arange(10)), Linear()
    weights = np.c_[start.head.weight.detach(), start.head.bias.detach()]
    inputs, velocity = np.c_[x, np.ones(10)], 0
    for rate in (0.5, 0.5, 0.5, 0.05):
        odds = np.exp(inputs @ weights.T)
        errors = (odds / odds.sum(axis=1, keepdims=True) - np.eye(2)[labels]) * train.weights[:, None]
        velocity = 0.8 * velocity + errors.T @ inputs / 10 + 0.01 * weights
        weights = weights - rate * velocity

    schedule = Schedule(4, 10, 0.5, "sgd", weight_decay=0.01, momentum=0.8, course="steps", weighted=True)
    head = trained(lambda: start, train, schedule, rng).module.head

    np.testing.assert_allclose(np.c_[head.weight.detach(), head.bias.detach()], weights, atol=1e-5)


def test_after_a_single_step_batch_norm_holds_that_batchs_statistics(in_float32):
    rng = np.random.default_rng(0)
    x = rng.integers(256, size=(8, 8, 8, 3), dtype=np.uint8)

    body = Cnn(epochs=1, learning_rate=1e-9).fit(Train(x, np.arange(8) % 2, np.arange(8)), rng).module.body

    activations = body[:3](torch.from_numpy(x)).detach()
    np.testing.assert_allclose(body[3].running_var, activations.var(dim=(0, 2, 3)), rtol=1e-4)


def test_early_stopping_keeps_the_best_epoch_and_ends_after_its_patience(in_float32, monkeypatch):
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(60, 50)).astype(np.float32), np.arange(60) % 2  # nothing but overfitting
    train = Train(x, labels, np.arange(60) // 2)
    losses, mean_loss = [], training.mean_loss
    monkeypatch.setattr(training, "mean_loss", lambda *given: losses.append(mean_loss(*given)) or losses[-1])

    fitted = trained(lambda: Linear(50), train, Schedule(100, 16, 0.05, patience=3), rng)

    learning, watched = train.inner_split()
    kept = -np.log(fitted(watched.x[:])[np.arange(12), watched.labels]).mean()
    assert not set(learning.groups) & set(watched.groups)
    assert len(losses) == np.argmin(losses) + 4 < 100
    assert kept == pytest.approx(min(losses), abs=1e-5)


def test_the_inner_split_judges_by_original_images_alone():
    rows = np.arange(80)
    learning, judging = Train(rows, rows % 2, rows % 20, is_view=rows >= 20).inner_split()
    assert len(learning.labels) == 64
    assert len(judging.labels) == 4
    assert (judging.x[:] < 20).all()


def test_training_leaves_the_callers_generator_alone_and_says_when_it_diverges():
    x, before = np.full((8, 6), 1e30, np.float32), torch.get_rng_state()
    examples = Examples(x.__getitem__, np.arange(8) % 2, np.ones(8))

    with pytest.raises(InputError, match="diverged at a learning rate of 1e"):
        train_network(Linear, examples, Schedule(3, 4, 1e20, "sgd"), np.random.default_rng(0))

    assert torch.equal(before, torch.get_rng_state())


def test_a_network_too_large_for_memory_is_refused_with_a_remedy(in_float32):
    examples = Examples(np.zeros((8, 6), np.float32).__getitem__, np.arange(8) % 2, np.ones(8))
    with pytest.raises(OutOfMemory, match="--jobs 1"):
        train_network(lambda: Linear(2**50), examples, Schedule(1, 4, 0.1), np.random.default_rng(0))


def test_a_training_step_keeps_every_tensor_on_the_networks_device(monkeypatch):
    """The meta device stands for a GPU here: torch refuses to mix its tensors with the CPU's."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())  # meta has none
    network = SectionCnn(np.zeros(3), np.ones(3), 2, 1, 8, False).to("meta")
    examples = Examples(np.zeros((4, 8, 8, 3), np.uint8).__getitem__, np.arange(4) % 2, np.ones(4))

    training.batch_loss(network, examples, np.arange(4), Schedule(1, 4, 0.1, triplet=0.5)).backward()

    assert all(tensor.grad.is_meta for tensor in network.parameters())


@pytest.mark.parametrize(("cuda", "mps", "chosen"), [(1, 0, "cuda"), (0, 1, "mps"), (0, 0, "cpu")])
def test_a_gpu_is_used_where_present_unless_the_cpu_is_asked_for(cuda, mps, chosen, monkeypatch):
    monkeypatch.delenv("FOLDSAFE_DEVICE", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert training_device().type == chosen
    assert training_device(light=True).type == chosen.replace("mps", "cpu")
    monkeypatch.setenv("FOLDSAFE_DEVICE", "cpu")
    assert training_device().type == "cpu"
    monkeypatch.setenv("FOLDSAFE_DEVICE", "tpu")
    with pytest.raises(InputError, match="no device 'tpu'"):
        training_device()


@pytest.mark.parametrize(
    "step", [Cnn(epochs=12, learning_rate=0.03, triplet=0.5), Ldscnn(epochs=12)], ids=type
)
def test_a_small_network_learns_the_direction_of_stripes(step):
    from sklearn.linear_model import LogisticRegression

    rng, labels = np.random.default_rng(0), np.arange(160) % 2
    x = rng.integers(100, size=(160, 32, 32, 3), dtype=np.uint8)
    x[labels == 0, ::4] += 100
    x[labels == 1, :, ::4] += 100

    output = step.fit(Train(x[:128], labels[:128], np.arange(128)), rng)(x)

    assert LogisticRegression(C=1e4).fit(output[:128], labels[:128]).score(output[128:], labels[128:]) > 0.95


def test_views_stay_within_their_limits_and_half_are_mirrored():
    warps = Augmentation().warps(2000, np.array([101, 51]), np.random.default_rng(0))
    area = np.linalg.det(warps[:, :, :2])
    turns = np.degrees(np.arctan2(warps[:, 0, 1], warps[:, 1, 1]))
    shifts = (warps @ [50, 25, 1] - [50, 25]) / [101, 51]

    assert (area < 0).mean() == pytest.approx(0.5, abs=0.05)
    for values, limit in [(np.sqrt(abs(area)) - 1, 0.1), (turns, 20), (shifts, 0.1)]:
        assert (values.min(), values.max()) == pytest.approx((-limit, limit), rel=0.02)


def test_without_limits_a_view_is_the_picture_or_its_mirror_image():
    pictures = np.random.default_rng(0).integers(256, size=(8, 5, 7, 3), dtype=np.uint8)

    views = Augmentation(0, 0, 0, 0, 0)(pictures, np.random.default_rng(0))

    same, mirrored = ((views == each).all(axis=(1, 2, 3)) for each in (pictures, pictures[:, :, ::-1]))
    assert (same ^ mirrored).all()
    assert 0 < same.sum() < 8

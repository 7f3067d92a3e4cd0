import numpy as np
import pytest
import torch
from torch import nn

from foldsafe.nets.alexnet import AlexNetOnMaps, MixedPool, ResponseNorm
from foldsafe.stages.alexnet import EnhancedAlexNet
from foldsafe.stages.base import Train


def marked(count, shape, rng):
    labels, x = np.arange(count) % 3, rng.random((count, *shape)).astype(np.float16)
    x[np.arange(count), labels] += 4
    return Train(x, labels, np.arange(count))


@pytest.mark.parametrize("channels", [1, 3, 24])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("precision", "share"), [(torch.float32, 1e-5), (torch.bfloat16, 3e-2)])
def test_response_norm_and_its_gradient_are_torchs(channels, training, precision, share):
    torch.manual_seed(0)
    # At a spread of 1 the normalisation changes the fourth digit, and any formula would pass.
    x, upstream = 200 * torch.randn(2, channels, 3, 5), torch.randn(2, channels, 3, 5)
    ours, theirs = x.to(precision, copy=True).requires_grad_(), x.double().requires_grad_()
    actual, expected = ResponseNorm(channels).train(training)(ours), nn.LocalResponseNorm(5)(theirs)
    np.testing.assert_allclose(actual.detach().double(), expected.detach(), rtol=share)

    actual.backward(upstream.to(precision))
    expected.backward(upstream.double())
    np.testing.assert_allclose(ours.grad.double(), theirs.grad, rtol=share, atol=share)


@pytest.mark.parametrize("shape", [(4, 4), (7, 3), (1, 1)])
def test_mixed_pooling_is_the_mean_of_each_windows_maximum_and_mean(shape):
    x = np.random.default_rng(0).normal(size=shape)
    pooled = MixedPool()(torch.tensor(x)[None, None])[0, 0].numpy()

    assert pooled.shape == ((shape[0] + 1) // 2, (shape[1] + 1) // 2)
    for row, column in np.ndindex(pooled.shape):
        window = x[2 * row : 2 * row + 2, 2 * column : 2 * column + 2]
        assert pooled[row, column] == pytest.approx((window.max() + window.mean()) / 2)


@pytest.mark.parametrize("narrowing", [1, 4])
def test_the_settings_reach_every_layer(narrowing):
    network = AlexNetOnMaps(64, 3, narrowing, dropout=0.3, scale=1.5, shift=-0.25)

    def layers(kind):
        return [layer for layer in network.modules() if isinstance(layer, kind)]

    assert [layer.out_channels * narrowing for layer in layers(nn.Conv2d)] == [96, 256, 384, 384, 256, 256]
    assert [layer.out_features for layer in layers(nn.Linear)] == [512 // narrowing, 512 // narrowing, 3]
    assert [layer.p for layer in layers(nn.Dropout)] == [0.3, 0.3]
    assert [(*norm.weight.unique(), *norm.bias.unique()) for norm in layers(nn.BatchNorm2d)] == [
        (1.5, -0.25)
    ] * 6


@pytest.mark.parametrize("shape", [(64, 14, 14), (256, 2, 2)])
def test_it_learns_and_its_graph_agrees(shape):
    rng = np.random.default_rng(0)
    fitted = EnhancedAlexNet(narrowing=4, epochs=8, batch=16).fit(marked(96, shape, rng), rng)
    new = marked(30, shape, rng)

    assert (fitted(new.x).argmax(axis=1) == new.labels).mean() > 0.9
    np.testing.assert_allclose(fitted.saved()(new.x), fitted(new.x), atol=1e-4)

import numpy as np
import pytest
import torch
from scipy.signal import correlate
from scipy.special import expit

from foldsafe.nets.cbam import Cbam
from foldsafe.stages.base import Train
from foldsafe.stages.cbam import CbamDense, CbamFeatures


def spotted(count, rng):
    """Maps in which one place of the class's own channel stands out."""
    labels, x = np.arange(count) % 3, rng.random((count, 32, 4, 5)).astype(np.float16)
    x[np.arange(count), labels, rng.integers(4, size=count), rng.integers(5, size=count)] += 20
    return Train(x, labels, np.arange(count) // 2)


def test_it_has_the_published_number_of_parameters():
    assert sum(tensor.numel() for tensor in Cbam(512, 16).parameters()) == 32_866


@pytest.mark.parametrize("shape", [(32, 7, 7), (8, 3, 9), (20, 1, 1)])
def test_it_follows_the_papers_equations(shape):
    torch.manual_seed(0)
    cbam = Cbam(shape[0], 16)
    first, second, kernel = (tensor.detach().numpy() for tensor in cbam.parameters())
    x = np.random.default_rng(0).normal(size=(3, *shape)).astype(np.float16)

    with torch.no_grad():
        features, attention = cbam(torch.tensor(x))

    for row, maps in enumerate(x.astype(float)):
        summaries = maps.mean(axis=(1, 2)), maps.max(axis=(1, 2))
        maps = maps * expit(sum(second @ (first @ each).clip(0) for each in summaries))[:, None, None]
        planes = np.pad([maps.mean(axis=0), maps.max(axis=0)], [(0, 0), (3, 3), (3, 3)])
        by_place = expit(correlate(planes, kernel[0], mode="valid"))[0]
        np.testing.assert_allclose(attention[row], by_place, atol=1e-5)
        np.testing.assert_allclose(features[row], (maps * by_place).mean(axis=(1, 2)), atol=1e-5)


def test_the_dense_form_learns_and_its_graph_gives_the_same_probabilities_and_attention():
    rng = np.random.default_rng(0)
    fitted, new = CbamDense(learning_rate=2e-2).fit(spotted(120, rng), rng), spotted(30, rng)
    saved = fitted.saved()

    assert (fitted(new.x).argmax(axis=1) == new.labels).mean() > 0.9
    assert fitted.maps(new.x).shape == (30, 4, 5)
    np.testing.assert_allclose(saved(new.x), fitted(new.x), atol=1e-4)
    np.testing.assert_allclose(saved.maps(new.x), fitted.maps(new.x), atol=1e-4)


def test_only_the_dense_form_sees_the_inner_held_out_rows():
    train = spotted(60, np.random.default_rng(0))
    held = np.isin(train.groups, train.inner_split()[1].groups)
    changed = Train(np.where(held[:, None, None, None], -train.x, train.x), train.labels, train.groups)

    def outputs(step):
        return [step.fit(rows, np.random.default_rng(1))(train.x) for rows in (train, changed)]

    features = outputs(CbamFeatures(epochs=2))
    assert features[0].shape == (60, 32)
    assert np.array_equal(*features)
    assert not np.array_equal(*outputs(CbamDense(epochs=2)))

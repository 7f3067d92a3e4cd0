"""The RBMs beside sums over all their states, on machines small enough for that."""

import tomllib
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from scipy.optimize import approx_fprime
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

from foldsafe.core.errors import InputError
from foldsafe.model.bundle import load_stage, save_stage
from foldsafe.optim import OPTIMISERS
from foldsafe.recipe.parse import parse_recipe
from foldsafe.stages.base import Train
from foldsafe.stages.rbm import (
    ClassRbm,
    GenerativeRbm,
    Layout,
    Rbm,
    contrastive_divergence,
    descend,
    log_loss_gradient,
)
from foldsafe.stages.scaling import MinMax

TINY = Layout(features=4, hidden=3, classes=3)
QUICK = Rbm(hidden=3, steps=30, budget=40)


def states(units):
    return np.array(list(product([0.0, 1.0], repeat=units)))


def summed_over_hidden_states(x, weights, class_weights, hidden_bias, class_bias):
    """ln p(class | x), from the energy of every class and hidden state."""
    minus_energy = [
        [x @ weights @ h + hidden_bias @ h + towards @ h + bias for h in states(len(hidden_bias))]
        for towards, bias in zip(class_weights, class_bias, strict=True)
    ]
    joint = logsumexp(minus_energy, axis=1).T
    return joint - logsumexp(joint, axis=1, keepdims=True)


def train_set():
    labels = np.arange(90) % 3
    x = 0.8 * np.random.default_rng(0).random((90, 4)) + 0.2 * np.eye(4)[labels]
    return Train(x.astype(np.float32), labels, np.arange(90) // 2)


def fitted(step, train, seed=0):
    return step.fit(train, np.random.default_rng(seed))


def squared_error(stage, train):
    return ((stage(train.x[:]) - np.eye(3)[train.labels]) ** 2).mean()


@pytest.mark.parametrize("spread", [0.1, 2, 500])
def test_probabilities_are_the_sum_over_hidden_states(spread):
    rng = np.random.default_rng(0)
    parts, x = TINY.parts(rng.normal(0, spread, TINY.size)), rng.random((20, 4))

    expected = np.exp(summed_over_hidden_states(x, *parts))

    np.testing.assert_allclose(ClassRbm(*parts, None, None)(x), expected, atol=1e-10)


@pytest.mark.parametrize("l2", [0, 0.3])
def test_gradient_agrees_with_finite_differences(l2):
    rng = np.random.default_rng(0)
    theta, x, labels = rng.normal(size=TINY.size), rng.random((20, 4)), rng.integers(3, size=20)

    def loss(theta):
        parts = TINY.parts(theta)
        penalty = l2 / 2 * ((parts[0] ** 2).sum() + (parts[1] ** 2).sum())
        return penalty - summed_over_hidden_states(x, *parts)[np.arange(20), labels].mean()

    gradient = log_loss_gradient(theta, TINY, x, labels, l2)

    np.testing.assert_allclose(gradient, approx_fprime(theta, loss), atol=1e-6)


def test_descent_is_torchs_adam():
    theta = np.random.default_rng(0).normal(size=5)
    twin = torch.tensor(theta)
    adam = torch.optim.Adam([twin], lr=0.1)
    for _ in range(20):
        twin.grad = twin**3
        adam.step()

    descend(lambda: theta**3, theta, 20, 0.1)

    np.testing.assert_allclose(theta, twin, atol=1e-10)


@pytest.mark.parametrize("optimiser", sorted(OPTIMISERS))
def test_refining_never_raises_its_objective_and_reports_it_truly(optimiser):
    train = train_set()
    first, second = train.inner_split()
    unrefined = fitted(replace(QUICK, optimiser="none"), first)

    refined = fitted(replace(QUICK, optimiser=optimiser, budget=20), train)

    assert refined.loss_after <= refined.loss_before
    assert refined.loss_before == pytest.approx(squared_error(unrefined, second), abs=1e-6)
    assert refined.loss_after == pytest.approx(squared_error(refined, second), abs=1e-6)
    assert abs(refined.weights - unrefined.weights).max() <= 0.1 + 1e-6


def test_refining_lowers_its_objective():
    refined = fitted(replace(QUICK, budget=200), train_set())
    assert refined.loss_after < refined.loss_before - 1e-4  # far more than float32 rounds by


def test_optimiser_alone_learns_from_all_the_rows_within_its_bounds():
    train = train_set()

    stage = fitted(replace(QUICK, steps=0, budget=300), train)

    assert stage.loss_after == pytest.approx(squared_error(stage, train), abs=1e-6)
    assert stage.loss_after < min(stage.loss_before, 2 / 9)  # which is what an even guess scores
    assert 0.5 < abs(stage.weights).max() <= 1


@pytest.mark.parametrize("settings", [{}, {"optimiser": "none"}, {"steps": 0}])
def test_saved_machine_keeps_its_losses_and_treats_one_row_as_in_a_batch(settings, tmp_path):
    train = train_set()
    stage = fitted(replace(QUICK, **settings), train)

    loaded = load_stage(save_stage(stage, tmp_path, "stage"), tmp_path)

    assert (loaded.loss_before, loaded.loss_after) == (stage.loss_before, stage.loss_after)
    np.testing.assert_allclose([loaded(row[None])[0] for row in train.x], stage(train.x), atol=1e-12)


@pytest.mark.parametrize(
    ("settings", "message"),
    [('optimiser = "eoo"', "Did you mean 'eo'"), ('optimiser = "none", steps = 0', "nothing trains the RBM")],
)
def test_unusable_settings_are_refused_when_the_recipe_is_read(settings, message):
    text = f'stages = [{{ use = "resize" }}, {{ use = "flatten" }}, {{ use = "rbm", {settings} }}]'
    with pytest.raises(InputError, match=f"Stage 3: .*{message}"):
        parse_recipe(tomllib.loads(text), "mine", "mine.toml")


@pytest.mark.parametrize("optimiser", ["cmaes", "tpe"])
def test_optimiser_that_cannot_take_so_many_parameters_is_refused(optimiser):
    with pytest.raises(InputError, match=f"515 parameters, and {optimiser} is too slow"):
        fitted(Rbm(optimiser=optimiser), train_set())


@pytest.mark.parametrize("seed", range(3))
def test_contrastive_divergence_raises_the_exact_likelihood(seed):
    rng = np.random.default_rng(seed)
    patterns = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 0]], bool)
    x = (patterns[rng.integers(2, size=300)] ^ (rng.random((300, 6)) < 0.1)).astype(np.float32)

    def log_likelihood(steps):
        weights, visible_bias, hidden_bias = contrastive_divergence(x, 3, steps, 0.01, rng)

        def minus_energy(v):
            return v @ weights @ states(3).T + (v @ visible_bias)[:, None] + states(3) @ hidden_bias

        return logsumexp(minus_energy(x), axis=1).mean() - logsumexp(minus_energy(states(6)))

    on = x.mean(axis=0)
    best_without_hidden_units = (on * np.log(on) + (1 - on) * np.log(1 - on)).sum()
    assert log_likelihood(0) == pytest.approx(best_without_hidden_units, abs=0.01)
    assert log_likelihood(1000) > best_without_hidden_units + 0.5


def test_generative_defaults_find_what_an_untrained_machine_loses():
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 4
    x = np.maximum(rng.normal(size=(600, 512)) + 0.2 * rng.normal(size=(4, 512))[labels], 0)
    x = fitted(MinMax(), Train(x[:400], labels[:400], np.arange(400)))(x)

    def accuracy(step):
        hidden = fitted(step, Train(x[:400], labels[:400], np.arange(400)))(x)
        hidden = (hidden - hidden[:400].mean(axis=0)) / hidden[:400].std(axis=0)
        return LogisticRegression(C=0.01).fit(hidden[:400], labels[:400]).score(hidden[400:], labels[400:])

    assert accuracy(GenerativeRbm()) > accuracy(GenerativeRbm(steps=1, learning_rate=1e-9)) + 0.15


def test_generative_machine_shrinks_wider_features_to_the_unit_range():
    train, step = train_set(), GenerativeRbm(hidden=3, steps=20)
    unit = replace(train, x=fitted(MinMax(), train)(train.x))
    wide = replace(train, x=8 * unit.x - 3)

    np.testing.assert_allclose(fitted(step, wide)(wide.x), fitted(step, unit)(unit.x), atol=1e-4)

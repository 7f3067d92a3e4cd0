"""Registering a learner enrols it here."""

import numpy as np
import pytest
from recipes_for_tests import LEARNERS, brief_settings

from foldsafe.model.bundle import load_stage, save_stage
from foldsafe.stages.base import STEPS, Train, is_slow

# Networks take too long to learn here, and have tests of their own.
HEADS = [name for name in LEARNERS if STEPS[name].gives == "probabilities" and not is_slow(STEPS[name])]
# The papers' baselines are unweighted, or grown to pure leaves, on which class weights have little hold.
BALANCED_HEADS = [name for name in HEADS if name not in {"knn", "rbm", "tree", "forest", "extra-trees"}]
SHAPES = {
    "features": ((12,), np.float32),
    "tokens": ((2, 5, 12), np.float16),
    "maps": ((16, 4, 4), np.float16),
    "pixels": ((32, 32, 3), np.uint8),
}


def rows_for(name, labels, seed=0, apart=4.0):
    shape, dtype = SHAPES[STEPS[name].takes]
    x = np.random.default_rng(seed).normal(size=(len(labels), *shape))
    x[np.arange(len(labels)), ..., labels] += apart
    return (100 + 10 * x if dtype == np.uint8 else x).astype(dtype)


def fit(name, x, labels, seed=0):
    step = STEPS[name](**({} if name in HEADS else brief_settings(name)))
    return step.fit(Train(x, labels, np.arange(len(x))), np.random.default_rng(seed))


@pytest.mark.parametrize("name", LEARNERS)
def test_saved_stage_treats_one_row_as_the_study_treated_the_batch(name, tmp_path):
    labels = np.arange(65) % 3  # one more than whole batches
    fitted = fit(name, rows_for(name, labels), labels)
    saved = fitted.saved() if hasattr(fitted, "saved") else fitted
    loaded = load_stage(save_stage(saved, tmp_path, "stage"), tmp_path)
    held_out = rows_for(name, labels[:7], seed=1)

    one_by_one = np.concatenate([loaded(row[None]) for row in held_out])

    np.testing.assert_allclose(one_by_one, fitted(held_out), atol=1e-5)


@pytest.mark.parametrize("name", LEARNERS)
def test_same_seed_gives_same_stage_and_rows_are_left_alone(name):
    labels = np.arange(40) % 2
    x = rows_for(name, labels)

    first, second = fit(name, x, labels), fit(name, x, labels)

    np.testing.assert_array_equal(first(x), second(x))
    np.testing.assert_array_equal(x, rows_for(name, labels))


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", HEADS)
def test_head_learns_classes_that_lie_apart(name, classes):
    labels = np.arange(400) % classes

    probabilities = fit(name, rows_for(name, labels), labels)(rows_for(name, labels, seed=1))

    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert (probabilities.argmax(axis=1) == labels).mean() > 0.95


@pytest.mark.parametrize("name", BALANCED_HEADS)
def test_head_finds_a_rare_class(name):
    labels, balanced = (np.arange(1000) < 20).astype(int), np.arange(400) % 2

    fitted = fit(name, rows_for(name, labels, apart=2.0), labels)
    predicted = fitted(rows_for(name, balanced, seed=1, apart=2.0)).argmax(axis=1)

    assert predicted[balanced == 1].mean() > 0.4
    assert predicted[balanced == 0].mean() < 0.2

"""Nothing fitted or chosen sees a held-out image. Registering a learner enrols it here."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from recipes_for_tests import LEARNERS, SEARCHED, recipe_around, saved

import foldsafe

RECIPES = {name: recipe_around(name) for name in LEARNERS} | {"searched": SEARCHED}


def study(data, table, folder):
    table.to_csv(folder / "labels.csv", index=False)
    recipes = [saved(folder, name, text) for name, text in RECIPES.items()]
    options = {"random_split": False, "random_search": False, "pictures": False, "jobs": 1}
    return foldsafe.study(data, folder / "labels.csv", recipe=recipes, out=folder / "run", **options)


@pytest.fixture(scope="module")
def table(finished):
    return finished.usable[["file", "label", "group", "fold"]].reset_index(drop=True)


@pytest.fixture(scope="module")
def before(drawn, table, tmp_path_factory):
    return study(drawn.parent, table, tmp_path_factory.mktemp("before"))


@pytest.fixture(scope="module")
def tampered(table):
    first_fold = table.index[table["fold"] == "1"]
    return {"pixels": first_fold[:3], "label": first_fold[-3:]}


@pytest.fixture(scope="module")
def after(drawn, table, tampered, tmp_path_factory):
    folder = tmp_path_factory.mktemp("after")
    data = shutil.copytree(drawn.parent, folder / "data")
    rng = np.random.default_rng(0)
    for file in table["file"][tampered["pixels"]]:
        Image.fromarray(rng.integers(256, size=(90, 70, 3), dtype=np.uint8)).save(data / file)
    classes = sorted(set(table["label"]))
    changed = table.copy()
    changed.loc[tampered["label"], "label"] = table["label"].map(
        dict(zip(classes, np.roll(classes, 1), strict=True))
    )
    return study(data, changed, folder)


@pytest.mark.parametrize("recipe", RECIPES)
def test_changing_held_out_pixels_and_labels_leaves_that_folds_model_unchanged(
    recipe, before, after, table, tampered
):
    old, new = (
        run.predictions[run.predictions["recipe"] == recipe].set_index("file").filter(like="p_")
        for run in (before, after)
    )
    moved = (old - new).abs().max(axis=1)
    untouched = table.drop(tampered["pixels"])

    assert moved[untouched["file"][untouched["fold"] == "1"]].max() < 1e-7
    assert moved[untouched["file"][untouched["fold"] != "1"]].max() > 1e-3  # these folds trained on them


def test_that_folds_search_is_unchanged_too(before, after):
    old, new = (run.trials.query("fold == '1'").drop(columns="seconds") for run in (before, after))
    assert len(old) == 7
    pd.testing.assert_frame_equal(old, new)


@pytest.fixture(scope="module")
def shuffled(drawn, table, tmp_path_factory):
    labels = np.random.default_rng(0).permutation(table["label"])
    return study(drawn.parent, table.assign(label=labels), tmp_path_factory.mktemp("shuffled"))


@pytest.mark.parametrize("recipe", RECIPES)
def test_shuffled_labels_score_at_chance(recipe, shuffled, table):
    figure = shuffled.metrics.set_index(["recipe", "metric"])["value"].sort_index()
    three_errors = 3 * np.sqrt(2 / 9 / len(table))
    assert figure[recipe, "balanced_accuracy"].item() == pytest.approx(1 / 3, abs=three_errors)

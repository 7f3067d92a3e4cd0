from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

from foldsafe import InputError
from foldsafe.functions import mrmr
from foldsafe.recipe.parse import build
from foldsafe.stages.base import Train
from foldsafe.stages.channels import Average, Mrmr


def information(a, b):
    def spread(*columns):
        return entropy(np.unique(np.stack(columns), axis=1, return_counts=True)[1])

    return spread(a) + spread(b) - spread(a, b)


def naive(states, labels, keep):
    chosen, scores = [], []
    for _ in range(keep):
        score = {
            index: information(column, labels)
            - np.mean([information(column, states[:, other]) for other in chosen] or [0])
            for index, column in enumerate(states.T)
            if index not in chosen
        }
        chosen.append(max(score, key=lambda index: round(score[index], 11)))
        scores.append(score[chosen[-1]])
    return chosen, scores


def table(rows, columns, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(rows) % classes
    return rng.normal(size=(rows, columns)) + rng.normal(size=(classes, columns))[labels], labels


@pytest.mark.parametrize("discrete", [True, False])
def test_worked_example(discrete):
    columns = ["00012221", "00112211", "01001011", "01201200"]
    x = np.array([[int(digit) for digit in column] for column in columns]).T

    chosen, scores = mrmr(x, list("aaaabbbb"), 4, discrete=discrete)

    assert chosen.tolist() == [0, 2, 1, 3]
    assert scores == pytest.approx([0.519860, 0.088337, 0.065406, -0.324772], abs=1e-6)


@pytest.mark.parametrize("discrete", [True, False])
@pytest.mark.parametrize(("rows", "classes"), [(9, 2), (64, 3), (65, 5), (300, 2)])
def test_agrees_with_a_naive_version(rows, classes, discrete):
    x, labels = table(rows, 8, classes, seed=rows)
    x[:, 5], x[:, 6] = -x[:, 1], 0.1  # a tie, and a constant
    x = x.round() if discrete else x
    margin = x.std(axis=0) / 2
    states = x if discrete else 1 * (x > x.mean(axis=0) + margin) - (x < x.mean(axis=0) - margin)
    expected, scores = naive(states, labels, 6)

    found = mrmr(x, labels, 6, discrete=discrete)

    assert found.columns.tolist() == expected
    assert found.scores == pytest.approx(scores, abs=1e-10)


@pytest.mark.parametrize("rows", [256, 70_000])
def test_counts_do_not_overflow(rows):
    labels = (np.arange(rows) == 0).astype(int)

    found = mrmr(np.stack([labels * 0, labels], axis=1), labels, 2, discrete=True)

    assert found.scores == pytest.approx([entropy([1, rows - 1]), 0], abs=1e-10)


def test_any_kind_of_table_gives_the_same_choice():
    x, labels = table(100, 10)
    x = (x * 20).round()
    names = pd.Series(labels).map({0: "glioma", 1: "normal", 2: "other"})
    arrays = (x.astype(np.float16), x.astype(np.int16), x + 1e9, (x * 1e25).astype(np.float32))

    for same in (pd.DataFrame(x).convert_dtypes(), x.tolist(), *arrays):
        np.testing.assert_array_equal(mrmr(same, names, 5).columns, mrmr(x, labels, 5).columns)


X, Y = table(40, 3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": X[:, 0]}, "table of"),
        ({"features": X * [1, np.nan, 1]}, "missing or infinite values in column 1"),
        ({"features": pd.DataFrame(X).assign(sex="f")}, "hold text"),
        ({"features": X.astype(str)}, "must be numbers"),
        ({"labels": Y[1:]}, "one for each of the 40 rows"),
        ({"labels": Y * 0}, "1 distinct value"),
        ({"labels": X[:, 0]}, "Cut a measurement into classes"),
        ({"labels": np.where(Y, Y, np.nan)}, "labels are missing"),
        ({"labels": pd.Series(["a", None] * 20)}, "labels are missing"),
        ({"keep": 4}, "keep must be a whole number from 1 to 3"),
        ({"discrete": True}, "Column 0 has 40 distinct values"),
    ],
)
def test_unusable_input_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        mrmr(**{"features": X, "labels": Y, "keep": 2} | settings)


def maps_of(x):
    return (x[..., None, None] + np.array([[-1, 0, 1], [2, 0, -2]])).astype(np.float16)


def kept(x, labels, groups, **settings):
    return Mrmr(**settings).fit(Train(maps_of(x), labels, groups), np.random.default_rng(0)).kept.tolist()


def test_average_is_the_spatial_mean():
    maps = np.random.default_rng(0).normal(size=(13, 256, 14, 14)).astype(np.float16)

    assert Average()(maps).dtype == np.float32
    np.testing.assert_allclose(Average()(maps), maps.astype(float).mean(axis=(2, 3)), atol=1e-6)


@pytest.mark.parametrize("votes", ["each-group", 6, 50])
def test_each_group_is_left_out_of_one_vote_and_ties_go_to_the_better_mean_rank(votes):
    x, labels = table(48, 30)
    groups = np.arange(48) // 8
    means, ranks = Average()(maps_of(x)), defaultdict(list)
    for group in range(6):
        for rank, column in enumerate(mrmr(means[groups != group], labels[groups != group], 8).columns):
            ranks[column].append(rank)

    expected = sorted(ranks, key=lambda column: (-len(ranks[column]), np.mean(ranks[column]), column))

    assert kept(x, labels, groups, keep=8, votes=votes) == expected[:8]


@pytest.mark.parametrize("votes", [1, 5])
@pytest.mark.parametrize("patients", [2, 50])
def test_the_telling_channels_are_kept_even_with_one_patient_to_a_class(patients, votes):
    labels = np.arange(400) % 2
    x = np.random.default_rng(0).normal(size=(400, 20))
    x[:, [7, 13]] += 1.5 * labels[:, None]

    assert sorted(kept(x, labels, np.arange(400) % patients, keep=2, votes=votes)) == [7, 13]


def test_all_channels_are_kept_if_there_are_no_more():
    assert sorted(kept(X, Y, np.arange(40))) == [0, 1, 2]


@pytest.mark.parametrize("votes", [0, "all"])
def test_a_recipe_with_unusable_votes_is_refused(votes):
    with pytest.raises(InputError, match="each-group"):
        build(Mrmr, {"votes": votes})

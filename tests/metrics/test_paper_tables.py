import numpy as np
import pandas as pd
import pytest
from metrics.simulated import CLASSES, answers, figure, study, table_of
from scipy import stats
from sklearn.metrics import mean_absolute_error, mean_squared_error, precision_recall_fscore_support

from foldsafe.metrics import paper_tables
from foldsafe.metrics.compare import holm
from foldsafe.metrics.published import across_folds
from foldsafe.metrics.tables import comparisons_table, metrics_table

pytestmark = pytest.mark.filterwarnings("error")

PAPER = {
    "arms": ["one", "two", "three", "four"],
    "comparisons": [
        {"title": "Models", "arms": ["one", "two", "three"], "source": "Table 1", "note": ""},
        {"title": "Ablations", "arms": ["three", "four"], "source": "", "note": ""},
    ],
    "gains": {"accuracy": {"two": "5%", "three": "6%"}, "rmse": {"two": "7%"}},
    "shows": ["anova"],
}


def arms(*names):
    skills = {"one": 2.5, "two": 0.5, "three": 1.5, "four": 1.4, "default": 2.0}
    tables = [study(recipe=name, seed=len(name), skill=skills[name]) for name in names]
    return pd.concat(tables, ignore_index=True)


@pytest.mark.parametrize("seed", range(3))
def test_weighted_means_and_errors_agree_with_scikit_learn(seed):
    rows = study(31, seed=seed)
    table = metrics_table(rows, CLASSES)
    truth, stated = pd.get_dummies(rows["label"]).to_numpy(float), rows.filter(like="p_").to_numpy()
    q = stated[truth == 1]
    weighted = precision_recall_fscore_support(rows["label"], rows["predicted"], average="weighted")
    expected = dict(zip(("weighted_ppv", "weighted_sensitivity", "weighted_f1"), weighted, strict=False)) | {
        "mse": mean_squared_error(truth, stated),
        "rmse": mean_squared_error(truth, stated) ** 0.5,
        "mae": mean_absolute_error(truth, stated),
        "mape": np.mean(np.abs(1 - q) / 1),
        "smape": np.mean(np.abs(1 - q) / ((1 + q) / 2)),
    }
    for metric, oracle in expected.items():
        value, low, high = figure(table, metric)
        assert value == pytest.approx(oracle)
        assert low < value < high
    np.testing.assert_allclose(figure(table, "rmse") ** 2, figure(table, "mse"))


def test_errors_keep_some_doubt_at_both_ends_of_their_range():
    labels = np.arange(30) % 3
    right, wrong = (metrics_table(table_of(labels, np.eye(3)[(labels + by) % 3]), CLASSES) for by in (0, 1))
    for metric, worst in {"mse": 2 / 3, "rmse": (2 / 3) ** 0.5, "mae": 2 / 3, "mape": 1, "smape": 2}.items():
        value, low, high = figure(right, metric)
        assert value == low == 0 < high
        value, low, high = figure(wrong, metric)
        assert low < value == pytest.approx(worst) == high


def test_weighted_precision_is_undefined_if_a_class_is_never_named():
    table = metrics_table(answers([0, 0, 1, 1, 2, 2], [0, 0, 1, 1, 1, 0]), CLASSES)
    assert np.isnan(figure(table, "weighted_ppv")).all()
    assert figure(table, "weighted_f1")[0] == pytest.approx(1.6 / 3)


def test_holm_counts_only_the_tests_of_one_comparison():
    rows = arms("one", "two", "three", "four", "default")
    tests = paper_tables.tests_table(rows, CLASSES, PAPER, "accuracy")
    pairs = [("one", "two"), ("one", "three"), ("three", "four"), ("one", "default")]
    assert list(zip(tests["a"], tests["b"], strict=True)) == pairs
    every_pair = comparisons_table(rows, CLASSES, "accuracy").set_index(["a", "b"]).loc[pairs]
    columns = ["difference", "low", "high", "p"]
    np.testing.assert_allclose(tests[columns], every_pair[columns])
    np.testing.assert_allclose(tests["p_holm"], [*holm(tests["p"][:2]), *tests["p"][2:]])
    assert tests["verdict"].iloc[0] == "one is better"


def test_a_gain_is_positive_where_the_method_is_better():
    rows = arms("one", "two")
    table = metrics_table(rows, CLASSES)
    gains = paper_tables.gains_table(rows, CLASSES, PAPER).set_index("metric")
    ratios = {name: figure(table, name)[0] / figure(table, name, recipe="two")[0] for name in gains.index}
    np.testing.assert_allclose(gains["gain"], [ratios["accuracy"] - 1, 1 - ratios["rmse"]])
    assert ((gains["low"] > 0) & (gains["low"] < gains["gain"]) & (gains["gain"] < gains["high"])).all()


@pytest.mark.parametrize("names", [("one",), ("two",), ("default",), ("two", "default")])
def test_without_the_method_or_its_rivals_there_is_nothing_to_test(names):
    rows = arms(*names)
    assert paper_tables.tests_table(rows, CLASSES, PAPER, "accuracy").empty
    assert paper_tables.gains_table(rows, CLASSES, PAPER).empty
    assert not paper_tables.statistics_by_comparison(rows, CLASSES, PAPER)


def test_each_anova_takes_only_the_arms_of_its_comparison():
    rows = arms("one", "two", "three", "four")
    [(title, tables)] = paper_tables.statistics_by_comparison(rows, CLASSES, PAPER).items()
    right = (rows["label"] == rows["predicted"]).groupby([rows["recipe"], rows["fold"]]).mean()
    assert title == "Models"
    assert tables["anova"]["f"] == pytest.approx(
        stats.f_oneway(right["one"], right["two"], right["three"])[0]
    )


def test_the_interval_across_folds_is_students():
    values = pd.Series([0.98, 0.99, 0.97, 1.0, 0.985])
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    np.testing.assert_allclose(across_folds(values), [values.mean(), *expected])
    assert np.isnan(across_folds(pd.Series([0.9, np.nan, 0.8]))).all()

import numpy as np
import pandas as pd
import pytest
from metrics.interval_coverage import coverage
from metrics.simulated import CLASSES, answers, figure, study
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from foldsafe.metrics import bootstrap
from foldsafe.metrics.bootstrap import RESAMPLES, balanced_accuracy_interval
from foldsafe.metrics.tables import metrics_table


def test_intervals_equal_a_brute_force_bootstrap_of_groups_with_all_their_repeats():
    repeats = [study(90, seed=repeat, skill=1, repeat=repeat) for repeat in range(2)]
    labels = repeats[0]["label"].to_numpy(str)
    right = np.array([rows["predicted"] == labels for rows in repeats])
    scores = np.array([rows["p_a"] for rows in repeats])
    members = list(repeats[0].groupby("group").indices.values())
    draws = []
    for drawn in np.random.default_rng(7).integers(90, size=(RESAMPLES, 90)):
        rows = np.concatenate([members[group] for group in drawn])
        recalls = [right[:, rows[labels[rows] == name]].mean() for name in CLASSES]
        own, others = scores[:, rows[labels[rows] == "a"]], scores[:, rows[labels[rows] != "a"]]
        draws.append([right[:, rows].mean(), np.mean(recalls), (own[:, :, None] > others[:, None]).mean()])

    table = metrics_table(pd.concat(repeats), CLASSES, seed=7)

    found = np.array(
        [figure(table, "accuracy"), figure(table, "balanced_accuracy"), figure(table, "auc", "a")]
    )
    np.testing.assert_allclose(found[:, 1:], np.percentile(draws, [2.5, 97.5], axis=0).T)
    assert found[0, 0] == pytest.approx(right.mean())


def test_more_images_of_the_same_patients_do_not_narrow_an_interval():
    once = study()
    pd.testing.assert_frame_equal(metrics_table(pd.concat([once] * 5), CLASSES), metrics_table(once, CLASSES))


def test_the_block_size_changes_nothing(monkeypatch):
    whole = metrics_table(study(31), CLASSES)
    monkeypatch.setattr(bootstrap, "BLOCK_CELLS", 5000)
    pd.testing.assert_frame_equal(metrics_table(study(31), CLASSES), whole)


def test_a_perfect_score_gets_the_exact_binomial_bound_on_its_patients():
    groups = np.repeat(np.arange(12), 50)
    table = metrics_table(answers(groups % 3, groups % 3, groups), CLASSES)

    assert figure(table, "accuracy") == pytest.approx([1, *stats.binomtest(12, 12).proportion_ci()])
    assert figure(table, "sensitivity", "a") == pytest.approx([1, *stats.binomtest(4, 4).proportion_ci()])
    assert figure(table, "balanced_accuracy")[1] < figure(table, "accuracy")[1]
    assert (table["high"] - table["low"]).min() > 0.15


def test_a_mistake_never_raises_the_lower_bound():
    labels = np.arange(12) % 3
    tables = [
        metrics_table(answers(labels, (labels + (np.arange(12) < wrong)) % 3), CLASSES) for wrong in range(5)
    ]
    for metric in ("accuracy", "balanced_accuracy", "mcc", "f1"):
        assert (np.diff([figure(table, metric)[1] for table in tables]) < 0).all(), metric


def test_a_class_with_one_patient_is_unknown_and_widens_the_average():
    labels = np.array([0] * 100 + [1] * 100 + [2] * 30)
    table = metrics_table(answers(labels, labels, np.minimum(np.arange(230), 200)), CLASSES)

    assert figure(table, "sensitivity", "c") == pytest.approx([1, 0.025, 1])
    assert figure(table, "balanced_accuracy")[1] < 0.7


def test_many_rare_classes_get_intervals_though_every_resample_lacks_some():
    classes = [f"class {number}" for number in range(40)]
    table = metrics_table(study(50, skill=3, classes=classes), classes)

    value, low, high = figure(table, "balanced_accuracy")
    assert 0 < low < value < high < 1
    assert table[table["metric"] == "sensitivity"].notna().all(axis=None)


@pytest.mark.parametrize("seed", range(15))
def test_any_small_table_gives_ordered_intervals_or_nothing(seed):
    rng = np.random.default_rng(seed)
    size = 1 + seed
    labels, predicted = rng.integers(3, size=(2, size))
    table = metrics_table(answers(labels, predicted, rng.integers(size, size=size)), CLASSES)

    undefined = table["value"].isna()
    assert table.loc[undefined, ["low", "high"]].isna().all(axis=None)
    known = table[~undefined]
    assert ((known["low"] <= known["value"]) & (known["value"] <= known["high"])).all()
    assert (known["high"] <= np.where(known["metric"] == "smape", 2, 1)).all()
    assert (known["low"] < known["high"]).all()
    assert (known["low"] >= np.where(known["metric"].str.endswith("mcc"), -1, 0)).all()


def test_the_helper_on_integer_arrays_agrees_with_the_table():
    predictions = study()
    labels, predicted = (predictions[name].map(CLASSES.index).to_numpy() for name in ("label", "predicted"))

    found = balanced_accuracy_interval(labels, predicted, 10 * predictions["group"].to_numpy(), seed=3)

    assert found[0] == pytest.approx(balanced_accuracy_score(labels, predicted))
    assert found == pytest.approx(figure(metrics_table(predictions, CLASSES, seed=3), "balanced_accuracy"))


@pytest.mark.parametrize(("patients", "skill"), [(100, 1.2), (12, 2.6)])
def test_intervals_hold_the_true_figure_in_simulated_studies(patients, skill):
    shares = coverage(patients, skill, studies=150)
    assert min(shares.values()) >= 0.9, shares
    if patients == 100:
        assert shares["accuracy"] < 0.99  # nor are they needlessly wide

import numpy as np
import pytest
from crepes import ConformalClassifier
from scipy.special import softmax

from foldsafe import InputError
from foldsafe.experiment.confidence import answering_curve, cross_fitted
from foldsafe.model.calibration import fit_temperature
from foldsafe.model.conformal import Aims, Votes, fit_floors, groups_needed, plausible
from foldsafe.model.fit import Sample, inner_splits


def calibrated(count, rng):
    probabilities = softmax(rng.normal(size=(count, 3)) * 2 + [1, 0, -1], axis=1)
    return probabilities, rng.multinomial(1, probabilities).argmax(axis=1)


@pytest.mark.parametrize("distortion", [0.3, 1, 3])
def test_temperature_undoes_a_known_distortion(distortion):
    probabilities, labels = calibrated(20_000, np.random.default_rng(0))
    distorted = softmax(np.log(probabilities) * distortion, axis=1)
    assert fit_temperature(distorted, labels, np.arange(20_000)).temperature == pytest.approx(
        distortion, 0.04
    )


def test_eight_patients_without_a_mistake_do_not_make_a_model_certain():
    labels = np.arange(80) % 2
    probabilities = np.where(np.eye(2)[labels], 0.99, 0.01)
    temperature = fit_temperature(probabilities, labels, np.arange(80) % 8)
    assert temperature(probabilities).max() == pytest.approx(9 / 10, abs=1e-3)


def test_plausible_sets_cover_each_class():
    rng = np.random.default_rng(0)
    new, truth = calibrated(5000, rng)
    covered = np.mean(
        [
            plausible(new, fit_floors(*calibrated(200, rng), np.arange(200), rng))[np.arange(5000), truth]
            for _ in range(100)
        ],
        axis=0,
    )
    assert all(0.89 < covered[truth == label].mean() < 0.94 for label in range(3))


@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.9, 0.97])
@pytest.mark.parametrize("count", [25, 101, 400])
def test_the_sets_are_those_of_crepes_with_the_predicted_class_added(count, coverage):
    rng = np.random.default_rng(count)
    (probabilities, labels), (new, _) = calibrated(count, rng), calibrated(300, rng)
    oracle = ConformalClassifier().fit(1 - probabilities[np.arange(count), labels], bins=labels)
    p_values = [oracle.predict_p(1 - new, bins=np.full(300, c), smoothing=False)[:, c] for c in range(3)]
    expected = np.column_stack(p_values) > round(1 - coverage, 9)
    expected[np.arange(300), new.argmax(axis=1)] = True
    floors = fit_floors(probabilities, labels, np.arange(count), rng, coverage)
    np.testing.assert_array_equal(plausible(new, floors), expected)


@pytest.mark.parametrize("rate", [0.5, 0.8, 0.9, 0.93, 0.95, 0.99])
def test_groups_needed_is_where_a_floor_first_appears(rate):
    def floor(count):
        votes = np.full((count, 1), 0.7), np.zeros(count, int), np.arange(count)
        return fit_floors(*votes, np.random.default_rng(0), rate)[0]

    assert (floor(groups_needed(rate) - 1), floor(groups_needed(rate))) == (0, 0.7)


def votes_of(probabilities, labels):
    return Votes(probabilities, labels, np.arange(len(labels)), np.ones(len(labels), int))


def test_a_screen_reaches_its_sensitivity_on_folds_that_did_not_set_it():
    probabilities, labels = calibrated(6000, np.random.default_rng(0))
    folds, aims = np.arange(6000) % 5, Aims(0.8, {"b": 0.95})
    sets, flags = cross_fitted(votes_of(probabilities, labels), folds, "abc", aims, 0)
    assert flags["b"][labels == 1].mean() == pytest.approx(0.95, abs=0.005)
    assert flags["b"][labels != 1].mean() < 0.6

    relabelled = np.where(folds == 0, (labels + 1) % 3, labels)
    other_sets, other_flags = cross_fitted(votes_of(probabilities, relabelled), folds, "abc", aims, 0)
    np.testing.assert_array_equal(other_sets[folds == 0], sets[folds == 0])
    np.testing.assert_array_equal(other_flags["b"][folds == 0], flags["b"][folds == 0])
    assert (other_flags["b"] != flags["b"]).any()


def test_each_point_of_the_answering_curve_is_what_its_threshold_gives():
    probabilities, labels = calibrated(250, np.random.default_rng(0))
    probabilities = probabilities.round(1)  # with ties
    curve = answering_curve(votes_of(probabilities, labels))
    assert curve["answered"].iloc[-1] == 1
    for point in curve.itertuples():
        answered = probabilities.max(axis=1) >= point.least_probability
        right = probabilities.argmax(axis=1) == labels
        assert (point.answered, point.accuracy) == pytest.approx((answered.mean(), right[answered].mean()))


@pytest.mark.parametrize("typed", [" grade>=2 = .95", ["Grade>=2=0.95"], {"grade>=2": np.float64(0.95)}])
def test_a_sensitivity_is_read_as_people_type_it(typed):
    assert Aims.of(0.8, typed).among(["Grade>=2", "low"]) == Aims(0.8, {"Grade>=2": 0.95})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"coverage": 90}, "--coverage must be above 0 and below 1, not '90'"),
        ({"sensitivity": "Mpox=1"}, "for 'Mpox' must be above 0 and below 1"),
        ({"sensitivity": "Mpox=95%"}, "write 0.95"),
        ({"sensitivity": "0.95"}, "names no class"),
        ({"sensitivity": ["Mpox=0.9", "mpox=0.8"]}, "twice"),
        ({"sensitivity": "Mpoks=0.9"}, "Did you mean 'Mpox'"),
    ],
)
def test_an_aim_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Aims.of(**options).among(["Mpox", "Others"])


@pytest.mark.parametrize(("patients", "floor"), [(8, 0), (9, 0.8)])
def test_a_class_with_under_nine_patients_is_never_ruled_out(patients, floor):
    labels, groups = np.zeros(100, int), np.arange(100) % patients
    floors = fit_floors(np.tile([0.8, 0.2], (100, 1)), labels, groups, np.random.default_rng(0))
    assert floors.tolist() == [floor, 0]


@pytest.mark.parametrize(("images", "splits"), [(30, 4), (300, 2), (1000, 1)])
def test_inner_splits_keep_groups_whole_and_leave_every_class_to_learn(images, splits):
    groups = np.arange(images) // 3
    labels = np.where(groups == 0, 2, groups % 2)  # one class has a single patient
    masks = inner_splits(Sample(np.arange(images), labels, groups), np.random.default_rng(0))
    assert len(masks) == splits
    for held in masks:
        assert not set(groups[held]) & set(groups[~held])
        assert set(labels[~held]) == {0, 1, 2}

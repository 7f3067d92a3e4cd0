import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from sklearn.metrics import balanced_accuracy_score, recall_score

import foldsafe
from foldsafe import InputError
from foldsafe.data.synthetic import draw_dataset
from foldsafe.experiment.external import drop_table
from foldsafe.experiment.matching import match_classes
from foldsafe.report.evaluation import write_evaluation_report

MSID = ["Chickenpox", "Measles", "Monkeypox"]
RELEASED = Path(__file__).parents[1] / "fixtures" / "format-1"


def evaluate(model, labels, out, **options):
    return foldsafe.evaluate(model, labels.parent, labels, out=out, **options)


@pytest.fixture(scope="module")
def elsewhere(drawn, tmp_path_factory):
    """New patients, of whom one has a mirrored training image. One file is noise, and one is empty."""
    labels = draw_dataset(tmp_path_factory.mktemp("data") / "elsewhere", patients=9, side=128, seed=5)
    table, trained = pd.read_csv(labels), pd.read_csv(drawn).iloc[0]
    ImageOps.mirror(Image.open(drawn.parent / trained["file"])).save(labels.parent / "mirrored.png")
    noise = np.random.default_rng(0).integers(256, size=(99, 99, 3), dtype=np.uint8)
    Image.fromarray(noise).save(labels.parent / "noise.png")
    (labels.parent / "empty.png").touch()
    patient = table["patient"][table["label"] == trained["label"]].iloc[0]
    more = {"file": ["mirrored.png", "noise.png", "empty.png"], "patient": [patient, "N", "E"], "site": "x"}
    pd.concat([table, pd.DataFrame(more).assign(label=trained["label"])]).to_csv(labels, index=False)
    return labels


def relabelled(labels, name, names):
    table = pd.read_csv(labels)
    table.assign(label=table["label"].replace(names)).to_csv(labels.with_name(name), index=False)
    return labels.with_name(name)


def test_the_figures_are_those_of_predict_on_the_images_that_count(finished, drawn, elsewhere, tmp_path):
    test = evaluate(finished.model, elsewhere, tmp_path / "out", against=drawn.parent)

    rows = pd.read_csv(elsewhere).merge(foldsafe.predict(finished.model, elsewhere.parent))
    tainted = rows["patient"] == rows["patient"][rows["file"] == "mirrored.png"].item()
    assert set(rows["file"][tainted]) <= set(test.overlap["file"])
    assert test.overlap.set_index("file")["other"]["mirrored.png"] == pd.read_csv(drawn)["file"][0]
    status = test.images.set_index("file")["status"]
    assert status[["noise.png", "empty.png"]].tolist() == ["unfamiliar", "an empty file"]
    fair = rows[~rows["file"].isin([*test.overlap["file"], "empty.png"])]
    answered = fair[fair["status"] != "unfamiliar"]
    assert len(answered) > len(rows) / 2
    assert set(test.predictions["file"]) == set(answered["file"])
    assert test.headline.value == pytest.approx(
        balanced_accuracy_score(answered["label"], answered["predicted"])
    )
    strict = recall_score(fair["label"], fair["predicted"], labels=finished.classes, average="macro")
    assert test.scores("with_declined_balanced_accuracy").value == pytest.approx(strict)
    assert test.scores("declined").value == pytest.approx(1 - len(answered) / len(fair))
    own = finished.headline_rows
    internal = balanced_accuracy_score(own["label"], own["predicted"])
    assert test.drops("balanced_accuracy").value == pytest.approx(internal - test.headline.value, abs=1e-6)
    assert all(test.headline.text in text for text in (str(test), test._repr_html_()))
    page = test.report.read_bytes()
    assert write_evaluation_report(test.folder).read_bytes() == page


def test_merged_classes_are_merged_in_the_internal_figure_too(finished, elsewhere, tmp_path):
    labels = relabelled(elsewhere, "two.csv", {"ring": "<b>x", "spots": "<b>x"})
    test = evaluate(finished.folder, labels, tmp_path, rename=["ring=<b>x", "Spots=<b>x"], pictures=False)
    own = finished.headline_rows[["label", "predicted"]] == "patch"
    assert test.internal("balanced_accuracy").value == pytest.approx(balanced_accuracy_score(*own.T.values))
    np.testing.assert_allclose(test.predictions[["p_patch", "p_<b>x"]].sum(axis=1), 1, atol=1e-6)
    assert test.overlap.set_index("file")["kind"]["mirrored.png"] == "fingerprint"
    page = test.report.read_text(encoding="utf-8")
    assert "<b>x" not in page + test._repr_html_()
    assert "&lt;b&gt;x" in page
    assert "<img" not in page


def test_classes_on_one_side_only_are_named_and_one_class_gives_a_sensitivity(finished, elsewhere, tmp_path):
    test = evaluate(finished.model, relabelled(elsewhere, "odd.csv", {"ring": "a", "patch": "a"}), tmp_path)
    assert 'The model has no class for "a"' in str(test)
    assert 'The data has no "patch", "ring"' in str(test)
    assert test.headline.name == "sensitivity"
    assert test.headline.value == pytest.approx((test.predictions["predicted"] == "spots").mean())


def test_the_training_data_itself_gives_no_figure(finished, drawn, tmp_path):
    test = evaluate(finished.model, drawn, tmp_path)
    assert not test.headline.defined
    assert len(test.overlap) == len(pd.read_csv(drawn))
    assert "No image is left to score" in test.report.read_text(encoding="utf-8")


def test_a_model_of_format_1_takes_its_internal_figure_from_its_study(elsewhere, tmp_path):
    assert evaluate(RELEASED / "run", elsewhere, tmp_path / "out").drops("balanced_accuracy").bounded
    alone = evaluate(
        shutil.copytree(RELEASED / "run" / "model", tmp_path / "model"), elsewhere, tmp_path / "out"
    )
    assert "format 1" in str(alone)
    assert "no internal figure" in str(alone)


def test_a_study_or_a_model_is_never_overwritten(finished, elsewhere):
    for out in (finished.folder, finished.model):
        with pytest.raises(InputError, match="holds a model or another kind of run"):
            evaluate(finished.model, elsewhere, out)


def test_another_models_evaluation_is_not_replaced(finished, elsewhere, tmp_path):
    evaluate(RELEASED / "run", elsewhere, tmp_path, pictures=False)
    with pytest.raises(InputError, match="the test of another model"):
        evaluate(finished.model, elsewhere, tmp_path)


def test_labels_that_are_shifted_need_a_side():
    model, data, shifts = ["0", "1", "2"], ["1", "2", "3"], ["1=0", "2=1", "3=2"]
    with pytest.raises(InputError, match="Write data:1=0 or model:1=0"):
        match_classes(model, data, shifts)

    matching = match_classes(model, data, [f"data:{shift}" for shift in shifts])

    assert list(matching.data.values()) == list(matching.model.values()) == model


def test_the_drops_interval_is_newcombes():
    """His example (a) of 1998, method 10: 56/70 less 48/80, from Wilson's intervals."""
    from scipy.stats import binomtest

    def table(hits, cases):
        low, high = binomtest(hits, cases).proportion_ci(method="wilson")
        row = {
            "recipe": "r",
            "metric": "accuracy",
            "class": "",
            "value": hits / cases,
            "low": low,
            "high": high,
        }
        return pd.DataFrame([row])

    drop = drop_table(table(56, 70), table(48, 80)).loc[0, ["value", "low", "high"]]
    assert drop.tolist() == pytest.approx([0.2, 0.0524, 0.3339], abs=1e-4)


@pytest.mark.parametrize(
    ("model", "data", "rename", "scored_as"),
    [
        (MSID, ["monkey_pox", "Chicken Pox", "Cowpox"], None, ["Monkeypox", "Chickenpox", "Cowpox"]),
        (MSID, ["Mpox", "Rest"], {"mpox": "Monkeypox", "Measles": "rest"}, ["Monkeypox", "rest"]),
        (["Mpox", "Rest"], MSID, ["Chickenpox=Rest", "Measles = Rest"], ["Rest", "Rest", "Monkeypox"]),
        (["0", "1"], ["0", "1", "2"], "2=1", ["0", "1", "1"]),
        (["HER2-", "HER2+", "1-2"], ["HER2", "her2+", "12"], None, ["HER2", "HER2+", "12"]),
        (["a b", "ab"], ["AB", "a_b"], None, ["ab", "a_b"]),
        (["low", "high"], ["grade>=2"], "grade>=2=high", ["high"]),
    ],
)
def test_classes_are_matched_by_name_or_as_renamed(model, data, rename, scored_as):
    assert list(match_classes(model, data, rename).data.values()) == scored_as


@pytest.mark.parametrize(
    ("rename", "message"),
    [
        (None, "no name in common"),
        ("Mpox", "needs two names"),
        ("Mpoks=Monkeypox", "Did you mean 'Mpox'"),
        (["Rest=Measles", "Rest=Chickenpox"], "rename each of those to 'Rest'"),
        ([f"{name}=Rest" for name in MSID], "could never be wrong"),
    ],
)
def test_a_matching_that_cannot_work_is_refused(rename, message):
    with pytest.raises(InputError, match=message):
        match_classes(MSID, ["Mpox", "Rest"], rename)

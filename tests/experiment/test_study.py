import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from recipes_for_tests import THUMBNAILS, saved
from sklearn.metrics import accuracy_score, balanced_accuracy_score

import foldsafe
from foldsafe import InputError
from foldsafe.core.cache import digest_of
from foldsafe.data.store import store_pixels
from foldsafe.experiment.memory import blank_pictures
from foldsafe.model.fit import shared_steps
from foldsafe.recipe.catalogue import load_recipe
from foldsafe.stages import features


def figure(metrics, recipe, metric):
    return metrics[(metrics["recipe"] == recipe) & (metrics["metric"] == metric)]["value"].item()


def test_the_run_folder_keeps_its_contract(finished, drawn):
    def header(name):
        return (finished.folder / name).read_text().partition("\n")[0]

    assert header("images.csv") == "file,label,group,fold,status,leaks"
    assert header("predictions.csv") == "recipe,repeat,fold,file,group,label,predicted,p_patch,p_ring,p_spots"
    assert header("metrics.csv") == "recipe,metric,class,value,low,high"
    assert header("copies.csv") == "a,b,kind,score"
    assert set(finished.images["file"]) == set(pd.read_csv(drawn)["file"])
    assert finished.info["finished"]
    assert str(drawn.parent) not in (finished.folder / "run.json").read_text()


def test_every_image_is_predicted_once_and_no_patient_or_copy_spans_folds(finished, drawn):
    patient = pd.read_csv(drawn).set_index("file")["patient"]
    for _, rows in finished.predictions.groupby("recipe"):
        fold = rows.set_index("file")["fold"]
        assert sorted(fold.index) == sorted(patient.index)
        assert fold.groupby(patient).nunique().max() == 1
        assert fold[finished.copies["a"]].tolist() == fold[finished.copies["b"]].tolist()
    assert len(finished.copies) > 0


def test_figures_follow_from_the_predictions_and_pick_the_winner(finished):
    scores = {
        recipe: balanced_accuracy_score(rows["label"], rows["predicted"])
        for recipe, rows in finished.predictions.groupby("recipe")
    }
    for recipe, score in scores.items():
        assert figure(finished.metrics, recipe, "balanced_accuracy") == pytest.approx(score)
    assert scores[finished.winner] == max(scores.values()) > 0.5


def test_the_random_split_divides_patients_and_stays_in_its_own_table(finished):
    leaky = finished.leaky_predictions
    assert set(leaky["recipe"]) == {finished.winner}
    assert leaky.groupby("group")["fold"].nunique().max() > 1
    assert len(finished.predictions) == 2 * len(leaky)


def test_a_second_study_computes_no_features_again(finished, drawn, tmp_path, monkeypatch):
    features.features(map(store_pixels, blank_pictures()), shared_steps(load_recipe(Path("fast")).chain({})))
    monkeypatch.setattr(features, "compute", lambda *_: pytest.fail("features were computed again"))
    renamed = shutil.copytree(drawn.parent, tmp_path / "moved")
    run = foldsafe.study(renamed, drawn, recipe="fast", folds=3, out=tmp_path / "run")
    expected = finished.predictions.query("recipe == 'fast'").reset_index(drop=True)
    pd.testing.assert_frame_equal(run.predictions, expected)


def test_a_broken_file_is_listed_and_an_output_inside_the_data_is_not_read(drawn, tmp_path):
    data = shutil.copytree(drawn.parent, tmp_path / "data")
    (data / "ring" / "cut.jpg").write_bytes(next(data.rglob("*.jpg")).read_bytes()[:900])
    (data / drawn.name).unlink()
    before = {path: digest_of(path) for path in data.rglob("*.jpg")}
    options = {"recipe": saved(tmp_path, "tiny", THUMBNAILS), "folds": 2, "repeats": 2, "out": data / "run"}

    foldsafe.study(data, **options)
    run = foldsafe.study(data, augment_then_split=True, **options)

    assert run.left_out["file"].tolist() == ["ring/cut.jpg"]
    assert len(run.images) == len(before)
    assert before == {path: digest_of(path) for path in before}
    assert run.predictions.pivot(index="file", columns="repeat", values="fold").value_counts().size == 4
    rows = run.leaky_predictions["protocol"].value_counts()
    assert rows.to_dict() == {"augment-then-split": 4 * len(run.usable), "random-split": len(run.usable)}


def test_given_folds_are_kept_and_the_headline_leaves_out_what_leaks(finished, drawn, tmp_path):
    table = finished.usable[["file", "label", "group", "fold"]].copy()
    divided = table.index[table["group"] == table["group"].mode()[0]]
    table.loc[divided, "fold"] = np.resize(["1", "2"], len(divided))
    table.to_csv(tmp_path / "labels.csv", index=False)
    recipe = saved(tmp_path, "tiny", THUMBNAILS)

    run = foldsafe.study(drawn.parent, tmp_path / "labels.csv", recipe=recipe, out=tmp_path / "run")

    rows = run.predictions.set_index("file").loc[table["file"]]
    honest = rows.drop(table["file"][divided])
    assert rows["fold"].tolist() == table["fold"].tolist()
    for metric, scored in {"accuracy": honest, "with_leaks_accuracy": rows}.items():
        assert figure(run.metrics, "tiny", metric) == pytest.approx(
            accuracy_score(scored.label, scored.predicted)
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": "no-such-folder"}, "no-such-folder"),
        ({"classes": ["ring"]}, "two classes"),
        ({"folds": 20}, "cannot fill 20 folds"),
        ({"folds": 1}, "--folds must be at least 2"),
        ({"recipe": "defualt"}, "Did you mean 'default'"),
        ({"recipe": "mine.toml"}, "no recipe file mine.toml"),
        ({"recipe": ["fast", "fast"]}, "2 recipes are named 'fast'"),
        ({"optimiser": "gwoo"}, "Did you mean 'gwo'"),
        ({"metric": "acuracy"}, "Did you mean 'accuracy'"),
        ({"against": "no-such-folder"}, "no-such-folder"),
    ],
)
def test_unusable_input_stops_before_any_features(options, message, drawn, tmp_path, monkeypatch):
    monkeypatch.setattr(features, "shelf_of", lambda *_: pytest.fail("features were asked for"))
    with pytest.raises(InputError, match=message):
        foldsafe.study(**{"data": drawn.parent, "labels": drawn, "out": tmp_path / "run"} | options)
    assert not list(tmp_path.iterdir())


def test_an_audit_gives_the_studys_folds_and_a_study_may_follow_it(finished, drawn, tmp_path):
    audited = foldsafe.audit(drawn.parent, drawn, folds=3, out=tmp_path / "run")
    pd.testing.assert_frame_equal(audited.images, finished.images)
    assert audited.predictions.empty

    studied = foldsafe.study(drawn.parent, drawn, recipe="fast", folds=3, out=tmp_path / "run")
    assert "<div" in studied._repr_html_()
    with pytest.raises(InputError, match="the command is now audit"):
        foldsafe.audit(drawn.parent, drawn, folds=3, out=tmp_path / "run")


def test_overlap_with_another_set_is_listed_and_shown_from_both_sides(drawn, tmp_path):
    (tmp_path / "other").mkdir()
    ours = min((drawn.parent / "ring").iterdir())
    Image.open(ours).resize((100, 100)).save(tmp_path / "other" / "theirs.png")
    run = foldsafe.audit(drawn.parent, drawn, folds=3, against=tmp_path / "other", out=tmp_path / "run")
    assert f"ring/{ours.name}" in set(run.overlap["file"])
    assert 'alt="other set: theirs.png"' in run.report.read_text(encoding="utf-8")


def test_a_runs_own_table_is_not_overwritten_when_it_is_given_as_input(finished, drawn, tmp_path):
    table = shutil.copytree(finished.folder, tmp_path / "run") / "copies.csv"
    table.write_text("a,b,verdict\n")
    with pytest.raises(InputError, match="would overwrite"):
        foldsafe.audit(drawn.parent, drawn, overrule=table, out=tmp_path / "run")
    assert table.read_text() == "a,b,verdict\n"


def test_numpy_arguments_work_and_a_test_folder_that_lacks_a_class_says_so(drawn, tmp_path):
    table = pd.read_csv(drawn)
    in_test = table["patient"] == table.query("label == 'ring'")["patient"].iloc[0]
    table.assign(split=np.where(in_test, "test", "train")).to_csv(tmp_path / "labels.csv", index=False)
    options = {"classes": np.array(["ring", "spots"]), "folds": np.int64(2), "out": tmp_path / "run"}
    run = foldsafe.study(
        drawn.parent, tmp_path / "labels.csv", recipe=saved(tmp_path, "tiny", THUMBNAILS), **options
    )
    assert 'That covers 1 of the 2 classes, without "spots".' in str(run)

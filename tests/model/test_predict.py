import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from recipes_for_tests import SEARCHED, saved

import foldsafe
from foldsafe import InputError
from foldsafe.core.tables import read_table
from foldsafe.data.synthetic import draw_dataset


@pytest.mark.parametrize("recipe", ["default", "fast", SEARCHED], ids=["default", "fast", "searched"])
def test_predict_agrees_with_the_studys_own_model_on_its_test_folder(recipe, drawn, tmp_path):
    table = pd.read_csv(drawn)
    in_test = table["patient"].isin(table.groupby("label")["patient"].first())
    table.assign(split=np.where(in_test, "test", "train")).to_csv(tmp_path / "labels.csv", index=False)
    recipe = saved(tmp_path, "own", recipe) if recipe is SEARCHED else recipe
    run = foldsafe.study(
        drawn.parent,
        tmp_path / "labels.csv",
        recipe=recipe,
        folds=2,
        random_split=False,
        out=tmp_path / "run",
    )

    expected = run.test_predictions.set_index("file")
    predicted = foldsafe.predict(run.model, drawn.parent).set_index("file")

    assert set(expected.index) == set(table["file"][in_test])
    assert not set(expected.index) & set(run.predictions["file"])
    columns = [f"p_{name}" for name in run.classes]
    answered = expected.index[predicted["status"][expected.index] != "unfamiliar"]
    assert len(answered) >= 0.75 * len(expected)
    np.testing.assert_allclose(predicted.loc[answered, columns], expected.loc[answered, columns], atol=1e-3)
    assert set(predicted["status"][table["file"][~in_test]]) == {"seen"}
    honest = run.without_leaks(run.test_predictions)["file"]
    assert set(predicted["status"][honest]) <= {"ok", "unsure", "unfamiliar"}


def test_a_bad_file_gets_its_reason_and_the_rest_their_results(finished, tmp_path):
    (tmp_path / "new" / "deep").mkdir(parents=True)
    others = draw_dataset(tmp_path / "others", patients=9, side=128, seed=5).parent
    for number, source in enumerate(sorted(others.rglob("*.jpg"))[:9]):
        Image.open(source).save(tmp_path / "new" / "deep" / f"{number}.png")
    (tmp_path / "new" / "=1+1.jpg").touch()

    foldsafe.predict(finished.folder, tmp_path / "new", out=tmp_path / "out.csv")

    table = read_table(tmp_path / "out.csv")
    assert list(table) == ["file", "predicted", *(f"p_{c}" for c in finished.classes), "plausible", "status"]
    assert table["file"].tolist() == ["=1+1.jpg", *(f"deep/{number}.png" for number in range(9))]
    assert table.loc[0, ["predicted", "status"]].tolist() == ["", "an empty file"]
    answered = table[1:].query("status != 'unfamiliar'")
    assert len(answered) >= 7
    for _, row in answered.iterrows():
        assert row["predicted"] in row["plausible"].split("|")
        assert row["status"] == ("unsure" if "|" in row["plausible"] else "ok")
    np.testing.assert_allclose(answered.filter(like="p_").sum(axis=1), 1)


def test_predicting_needs_neither_torch_nor_the_cache(finished, drawn, tmp_path, monkeypatch):
    model = shutil.copytree(finished.model, tmp_path / "handed-over")
    monkeypatch.setenv("FOLDSAFE_CACHE", str(tmp_path / "cache"))
    program = (
        "import sys, foldsafe; print(len(foldsafe.predict(*sys.argv[1:])), "
        "{'torch', 'timm', 'sklearn', 'huggingface_hub'} & set(sys.modules))"
    )
    image = tmp_path / "cropped.png"
    Image.open(next(drawn.parent.rglob("*.jpg"))).crop((9, 9, 120, 120)).save(image)
    assert subprocess.check_output([sys.executable, "-c", program, model, image], text=True) == "1 set()\n"
    assert not (tmp_path / "cache").exists()


def test_the_model_is_plain_data_without_names_or_paths(finished, drawn):
    table = pd.read_csv(drawn)
    manifest = (finished.model / "model.json").read_text()
    assert {path.suffix for path in finished.model.iterdir()} <= {".json", ".npz", ".onnx", ".md", ""}
    assert not [name for name in [*table["file"], *table["patient"], str(drawn.parent)] if name in manifest]


def test_a_damaged_newer_or_missing_model_is_refused(finished, drawn, tmp_path):
    model = shutil.copytree(finished.model, tmp_path / "model")
    graph = next(model.glob("*.onnx"))
    graph.write_bytes(graph.read_bytes()[:-1])
    with pytest.raises(InputError, match=f"damaged.*{graph.name}"):
        foldsafe.predict(model, drawn.parent)
    (model / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Upgrade foldsafe"):
        foldsafe.predict(model, drawn.parent)
    with pytest.raises(InputError, match="There is no model in"):
        foldsafe.predict(drawn.parent, drawn.parent)


def test_predictions_never_replace_another_file(finished, drawn):
    before = drawn.read_bytes()
    with pytest.raises(InputError, match="not a table of predictions"):
        foldsafe.predict(finished.model, drawn.parent, out=drawn)
    assert drawn.read_bytes() == before


def test_one_name_in_two_folders_is_told_apart(finished, drawn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("monday", "tuesday"):
        (tmp_path / folder).mkdir()
        shutil.copy(next(drawn.parent.rglob("*.jpg")), tmp_path / folder / "1.jpg")
    table = foldsafe.predict(finished.model, ["monday", "tuesday"])
    assert table["file"].tolist() == ["monday/1.jpg", "tuesday/1.jpg"]

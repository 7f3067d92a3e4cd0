import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from recipes_for_tests import THUMBNAILS, saved
from sklearn.datasets import load_sample_image

import foldsafe
from foldsafe.core.files import read_json, write_json
from foldsafe.experiment.confidence import describe_model
from foldsafe.model.bundle import load_model, save_model
from foldsafe.model.predict import predict_files
from foldsafe.report.card import as_text
from foldsafe.report.confidence import confidence, too_few
from foldsafe.report.rendering import render
from foldsafe.report.run import Run


@pytest.fixture(scope="module")
def visitors(drawn, tmp_path_factory):
    folder = tmp_path_factory.mktemp("visitors")
    trained = Image.open(drawn.parent / pd.read_csv(drawn)["file"][0])
    ImageOps.mirror(trained).resize((100, 100)).save(folder / "copy.jpg")
    Image.new("RGB", (300, 200), "white").save(folder / "blank.png")
    Image.fromarray(load_sample_image("china.jpg")).save(folder / "china.jpg")
    noise = np.random.default_rng(3).integers(256, size=(150, 150, 3), dtype=np.uint8)
    Image.fromarray(noise).save(folder / "noise.png")
    return folder


@pytest.mark.parametrize("recipe", ["winner", "thumbnails"])
def test_any_recipe_declines_strangers_and_marks_a_copy(recipe, finished, drawn, visitors, tmp_path):
    run = finished
    if recipe == "thumbnails":
        own = saved(tmp_path, recipe, THUMBNAILS)
        run = foldsafe.study(
            drawn.parent, drawn, recipe=own, folds=2, random_split=False, out=tmp_path / "run"
        )
    model, drawn_for = load_model(run.model), []
    table = predict_files(model, [visitors], 250, lambda name, *_: drawn_for.append(name)).set_index("file")

    assert bool(model.memory.stages) == (recipe == "thumbnails")  # else it has no second network
    assert table["status"]["copy.jpg"] == "seen"
    assert drawn_for == ["copy.jpg"]
    strangers = table.drop("copy.jpg")
    assert set(strangers["status"]) == {"unfamiliar"}
    assert set(strangers["predicted"]) | set(strangers["plausible"]) == {""}
    assert strangers.filter(like="p_").isna().all(axis=None)


@pytest.fixture(scope="module")
def screening(finished, tmp_path_factory):
    """The finished study, with a model that screens for rings."""
    run = Run(shutil.copytree(finished.folder, tmp_path_factory.mktemp("runs") / "screening"))
    model = load_model(run.folder)
    about = model.about | {"coverage": 0.99, "sensitivities": {"ring": 0.8}}
    save_model(replace(model, screens={"ring": 0.3}, about=about), run.folder / "model")
    info = read_json(run.folder / "run.json")
    write_json(run.folder / "run.json", info | {"data": info["data"] | {"name": "<b>[x](y)"}})
    describe_model(run.folder)
    return run


def test_a_screen_adds_a_column_which_is_empty_without_a_diagnosis(screening, drawn, visitors):
    files = [*sorted(drawn.parent.rglob("*.jpg"))[::9], visitors / "noise.png"]
    table = foldsafe.predict(screening.folder, files)
    assert list(table)[-2:] == ["status", "screen_ring"]
    expected = np.where(table["p_ring"][:-1] >= 0.3, "positive", "negative")
    assert table["screen_ring"].tolist() == [*expected, ""]
    assert len(set(expected)) == 2


def test_the_card_and_the_report_say_why_a_class_is_never_ruled_out(screening):
    card = (screening.folder / "model" / "card.md").read_text(encoding="utf-8")
    section = render("confidence.html", run=screening, confidence=confidence(screening))
    groups = screening.headline_rows.query("label == 'ring'")["group"].nunique()
    for text in (card, section):
        assert f"“ring” is never ruled out: it has {groups} groups, and a coverage of 99% needs 99." in text
    assert "It flags “ring” from a probability of 0.3, for a sensitivity of 80%" in card
    assert card.startswith(r"# Model card: \<b\>\[x\](y)")
    assert not [file for file in screening.images["file"] if file in card]


@pytest.mark.parametrize(("groups", "words"), [(8, "is never ruled out"), (10, "more cautious"), (12, None)])
def test_just_enough_groups_for_the_model_but_not_for_its_folds_is_said(groups, words):
    thresholds = {"coverage": 0.9, "groups_needed": 9, "screens": {}}
    reasons = too_few(thresholds | {"groups": {"a": groups}, "groups_without_a_fold": {"a": groups - 2}})
    assert [words in reason for reason in reasons] == [True] * bool(words)


def test_a_study_resumes_with_other_aims_and_its_model_follows_them(drawn, tmp_path):
    own = saved(tmp_path, "thumbnails", THUMBNAILS)
    options = {"recipe": own, "folds": 2, "random_split": False, "pictures": False, "out": tmp_path / "run"}
    before = load_model(foldsafe.study(drawn.parent, drawn, **options).model)

    run = foldsafe.study(drawn.parent, drawn, coverage=0.5, sensitivity={"Ring": 0.6}, **options)

    model, rings = load_model(run.model), run.headline_rows.query("label == 'ring'")["p_ring"]
    assert not before.screens
    assert (model.floors > before.floors).all()
    assert np.isclose(rings, model.screens["ring"]).any()  # one of the held-out votes
    assert "for a sensitivity of 60%" in (run.model / "card.md").read_text(encoding="utf-8")


def test_heat_maps_are_drawn_for_diagnoses_only_and_never_into_a_model(finished, visitors, tmp_path):
    table = foldsafe.predict(finished.model, visitors, explain=tmp_path / "maps")

    assert [path.name for path in (tmp_path / "maps").glob("*.png")] == ["copy.jpg.png"]
    assert table.set_index("file")["heat_map"]["copy.jpg"] == "copy.jpg.png"
    with pytest.raises(foldsafe.InputError, match="is a model's folder"):
        foldsafe.predict(finished.model, visitors, explain=finished.model / "maps")


def test_the_page_declines_and_marks_as_predict_does(finished, visitors):
    import httpx

    files = [("files", (path.name, path.read_bytes())) for path in sorted(visitors.iterdir())]
    with foldsafe.serve(finished.folder, port=0, browser=False) as server:
        answer = httpx.post(f"{server.url}api/predict?explain=true", files=files, trust_env=False, timeout=60)

    served, expected = pd.DataFrame(answer.json()["results"]), foldsafe.predict(finished.model, visitors)
    pd.testing.assert_frame_equal(served[list(expected)], expected, check_dtype=False, atol=1e-3)
    assert served["heat_map"].notna().tolist() == (expected["status"] == "seen").tolist()


@pytest.mark.parametrize("name", ["<img src=x>", "a | b", "*a* `b` ![c](d)", "&amp; \\", "http://a.b"])
def test_a_name_in_the_card_stays_text(name):
    from markdown_it import MarkdownIt

    [_, inline, _] = MarkdownIt().parse(f"Class {as_text(name)}")
    assert [(token.type, token.content) for token in inline.children] == [("text", f"Class {name}")]

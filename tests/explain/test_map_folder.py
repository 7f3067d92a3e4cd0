"""What `predict --explain` writes, and what it leaves alone."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from foldsafe.core.errors import InputError
from foldsafe.core.files import OUTPUT_MARKER
from foldsafe.explain.folder import explain_files
from foldsafe.model.bundle import load_model
from foldsafe.model.predict import predict_files

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def images(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with Image.open(FORMAT_1 / "images" / "ring.jpg") as image:
            image.resize((120, 80)).save(name)


def explained(*inputs, folder="maps"):
    return explain_files(load_model(FORMAT_1 / "run"), [*map(Path, inputs)], 10, Path(folder))


def files(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_each_image_with_a_class_gets_a_map_under_its_name_and_the_verdicts_stay():
    images("in/a.jpg", "in/a.png", "in/ward 2/é.jpg")
    Path("in/broken.jpg").write_text("not an image")
    before = files("in")
    table = explained("in")

    assert table["heat_map"].tolist() == ["a.jpg.png", "a.png.png", "", "ward 2/é.jpg.png"]
    assert table["heat_map_method"].tolist() == ["occlusion", "occlusion", "", "occlusion"]
    assert set(files("maps")) == {OUTPUT_MARKER, *table["heat_map"]} - {""}
    assert table.iloc[:, :-2].equals(predict_files(load_model(FORMAT_1 / "run"), [Path("in")], 10))
    assert files("in") == before
    with Image.open("maps/a.png.png") as drawn, Image.open("in/a.png") as original:
        assert drawn.size == original.size
        assert 0.02 < (np.array(drawn) != np.array(original)).mean() < 0.7


def test_paths_from_elsewhere_stay_inside_the_folder(tmp_path, monkeypatch):
    images("x/a.jpg", "y/a.jpg", "here/b.jpg")
    monkeypatch.chdir("here")
    outside = files(tmp_path)

    assert explained(tmp_path / "x/a.jpg")["heat_map"].tolist() == ["a.jpg.png"]
    assert explained("../x", "../y")["heat_map"].tolist() == ["x/a.jpg.png", "y/a.jpg.png"]
    assert explained("../x/a.jpg", "b.jpg", tmp_path / "y/a.jpg")["heat_map"].nunique() == 3
    assert all(name.startswith("here/maps/") for name in files(tmp_path).keys() - outside.keys())


def test_names_that_a_file_system_could_confuse_get_a_map_each():
    images("a.jpg", "A.JPG")
    assert explained("a.jpg", "A.JPG", "a.jpg")["heat_map"].tolist() == [
        "a.jpg.png",
        "A.JPG-2.png",
        "a.jpg-3.png",
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="paths are shorter there")
def test_longest_name_still_fits():
    images(f"in/{'é' * 125}.jpg")
    assert Path("maps", explained("in")["heat_map"][0]).is_file()


def test_second_run_replaces_our_maps_and_nothing_else():
    images("in/a.jpg", "in/b.jpg", "in/c.jpg", "in/d.jpg")
    explained("in")
    images("maps/b.jpg.png", "maps/d.jpg.png")  # the user's own
    before = files("maps")
    Path("in/c.jpg").write_text("no longer an image")
    Path("in/d.jpg").write_text("no longer an image")

    assert explained("in")["heat_map"].tolist() == ["a.jpg.png", "b.jpg-2.png", "", ""]
    after = files("maps")
    assert before.keys() - after.keys() == {"c.jpg.png"}
    assert all(after[name] == before[name] for name in ("b.jpg.png", "d.jpg.png"))


def test_maps_inside_the_images_folder_are_not_read_as_images():
    images("in/a.jpg")
    explained("in", folder="in/maps")
    assert explained("in", folder="in/maps")["file"].tolist() == ["a.jpg"]


@pytest.mark.parametrize(
    ("given", "folder", "message"),
    [
        ("in", "in", "among the images"),
        ("in", ".", "among the images"),
        ("maps/a.jpg.png", "maps", "among the images"),
        ("in", "other", "did not write"),
        ("in", "other/b.jpg", "is a file"),
        ("in", "other/b.jpg/maps", "Cannot write"),
        ("missing", "new", "no file or folder"),
    ],
)
def test_refusal_changes_nothing(given, folder, message):
    images("in/a.jpg", "other/b.jpg")
    explained("in")
    before = files(".")
    with pytest.raises(InputError, match=message):
        explained(given, folder=folder)
    assert files(".") == before


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
def test_link_in_the_folder_is_not_followed_out_of_it(tmp_path):
    images("in/a.jpg")
    explained("in")
    images("in/ward/b.jpg")
    Path("maps/ward").symlink_to(tmp_path / "in/ward")
    with pytest.raises(InputError, match="leads out"):
        explained("in")
    assert list(files("in/ward")) == ["b.jpg"]


def test_image_without_a_useful_map_is_saved_plain_with_the_reason():
    Image.new("RGB", (30, 20), "grey").save("blank.png")
    assert explained("blank.png")["heat_map_method"][0].startswith("none: no part")
    with Image.open("maps/blank.png.png") as drawn:
        assert len(drawn.getcolors()) == 1


def test_explaining_imports_no_torch():
    script = f"""
import sys
from pathlib import Path
from foldsafe.explain.folder import explain_files
from foldsafe.model.bundle import load_model
fixtures = Path({str(FORMAT_1)!r})
explain_files(load_model(fixtures / "run"), [fixtures / "images"], 10, Path("maps"))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(files("maps")) == 4

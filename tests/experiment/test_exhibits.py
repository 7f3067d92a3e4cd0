import shutil
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
from PIL import Image
from report.reproductions import write_reproduction
from report.test_page import Page

from foldsafe.core.files import read_json, write_json
from foldsafe.core.tables import read_table
from foldsafe.data.store import pixels_of, store_pixels
from foldsafe.experiment.crossval import Cohort
from foldsafe.experiment.exhibits import write_exhibits
from foldsafe.model.fit import Sample
from foldsafe.recipe.recipe import Recipe
from foldsafe.report.page import write_report
from foldsafe.stages.base import STEPS

HELD = np.arange(30) < 9


@dataclass(frozen=True)
class CoarsePixels:
    """Stands in for a frozen network's maps."""

    takes: ClassVar = "pixels"
    gives: ClassVar = "maps"

    def __call__(self, x):
        return np.tile(x[:, ::8, ::8].transpose(0, 3, 1, 2) / 255, (1, 6, 1, 1)).astype(np.float16)


@pytest.fixture(scope="module")
def cohort():
    rng, labels = np.random.default_rng(0), np.arange(30) % 3
    coarse = [rng.integers(60 * label, 60 * label + 120, (4, 4, 3), np.uint8) for label in labels]
    pictures = [np.array(Image.fromarray(each).resize((32, 32))) for each in coarse]
    pictures[-1][:] = 7  # one grey level, which no threshold can divide
    sample = Sample(np.array([store_pixels(each) for each in pictures], object), labels, np.arange(30))
    return Cohort(sample, np.array([f"{at}.png" for at in range(30)], object), ["a", "b", "c"])


def exhibit(folder, cohort, steps, pictures=True):
    made = {use: STEPS[use](**settings) for use, settings in {"resize": {"side": 32}, **steps}.items()}
    write_exhibits(folder, Recipe("ours", "", made), cohort, HELD, np.random.default_rng(0), pictures)


MASI = {"grey": {}, "masi": {"budget": 20}, "flatten": {}, "logistic": {}}


@pytest.fixture(scope="module")
def thresholded(cohort, tmp_path_factory):
    folder = write_reproduction(tmp_path_factory.mktemp("masi"), "masi-vgg-alexnet", ["masi-vgg-alexnet"])
    exhibit(folder, cohort, MASI)
    return folder


def test_one_image_of_each_class_is_shown_after_each_step(thresholded, cohort):
    rows = read_json(thresholded / "exhibits.json")["stages"]
    assert [row["label"] for row in rows] == ["a", "b", "c"]
    assert [picture["title"] for picture in rows[0]["pictures"]] == ["resize", "grey", "masi"]
    original = Image.fromarray(pixels_of(cohort.sample.digests[cohort.files == rows[0]["file"]][0]))
    for picture, mode in zip(rows[0]["pictures"], ("RGB", "L"), strict=False):
        with Image.open(thresholded / "exhibits" / picture["name"]) as saved:
            expected = original.convert(mode).convert("RGB").resize(saved.size)
            assert np.abs(np.asarray(saved, float) - np.asarray(expected)).mean() < 2


def test_the_page_shows_the_stages_and_the_entropy_gap(thresholded):
    gaps = read_table(thresholded / "entropy-gap.csv")["gap"]
    page = Page(write_report(thresholded))
    assert gaps.min() > -1e-9 and gaps.max() > 0
    assert f"for {(gaps < 1e-6).sum()} of 29 random images" in page["exhibits"]
    assert "1 more image had too few grey levels" in page["exhibits"]
    assert f"Gap {gaps.mean():.4f}" in page["exhibits"]
    assert "Gap of random search" in page["exhibits"]
    assert len(page.named("img")) == 9
    assert "This page holds patients' pictures" in page[""]


def test_without_pictures_earlier_ones_go_and_a_users_file_stays(thresholded, cohort, tmp_path):
    folder = shutil.copytree(thresholded, tmp_path / "run")
    info = read_json(folder / "run.json")
    write_json(folder / "run.json", info | {"settings": info["settings"] | {"pictures": False}})
    assert not Page(write_report(folder)).named("img")
    (folder / "exhibits" / "mine.jpg").touch()
    exhibit(folder, cohort, MASI, pictures=False)
    assert [path.name for path in (folder / "exhibits").iterdir()] == ["mine.jpg"]
    assert not (folder / "exhibits.json").exists()
    assert (folder / "entropy-gap.csv").exists()


def test_resizing_alone_has_no_exhibit(cohort, tmp_path):
    exhibit(tmp_path, cohort, {"flatten": {}, "logistic": {}})
    assert not any(tmp_path.iterdir())


def test_attention_is_shown_on_held_out_images_by_a_network_that_never_saw_them(
    cohort, tmp_path, monkeypatch
):
    monkeypatch.setitem(STEPS, "coarse", CoarsePixels)
    trained_on, fit = [], STEPS["cbam"].fit
    monkeypatch.setattr(
        STEPS["cbam"],
        "fit",
        lambda step, train, rng: trained_on.extend(train.groups) or fit(step, train, rng),
    )
    exhibit(tmp_path, cohort, {"coarse": {}, "cbam": {"epochs": 1}, "logistic": {}})
    rows = read_json(tmp_path / "exhibits.json")["attention"]
    assert sorted(trained_on) == list(cohort.sample.groups[~HELD])
    assert len(rows) == 8
    assert {row["file"] for row in rows} <= set(cohort.files[HELD])
    assert {row["label"] for row in rows} == {"a", "b", "c"}
    plain, coloured = ((tmp_path / "exhibits" / each["name"]).read_bytes() for each in rows[0]["pictures"])
    assert plain != coloured

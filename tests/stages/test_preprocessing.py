import zlib

import numpy as np
import pytest

from foldsafe import InputError
from foldsafe.functions import masi_entropy, masi_thresholds, segment
from foldsafe.model.bundle import load_stage, save_stage
from foldsafe.recipe.parse import build
from foldsafe.stages.base import STEPS
from foldsafe.stages.preprocessing import Masi

# Made without randomness, as the pinned values must not depend on it.
ROW, COLUMN = np.ogrid[:48, :48]
GREYS = np.stack([ROW * COLUMN // 9, (ROW**2 + 3 * COLUMN) % 200, (ROW - 20) ** 2 // 6 + COLUMN // 2])
PIXELS = np.stack([GREYS] * 3, axis=-1).astype(np.uint8)


@pytest.mark.parametrize("name", ["grey", "contrast", "clahe", "denoise", "masi", "cooccurrence"])
def test_saved_stage_treats_one_image_as_the_study_treated_the_batch(name, tmp_path):
    colour = np.random.default_rng(0).integers(50, 200, PIXELS[:1].shape, dtype=np.uint8)
    x = np.concatenate([PIXELS, colour, np.zeros_like(colour)])
    x.flags.writeable = False
    stage = STEPS[name]()
    loaded = load_stage(save_stage(stage, tmp_path, "stage"), tmp_path)

    batch = stage(x)

    np.testing.assert_array_equal(np.concatenate([loaded(image[None]) for image in x]), batch)
    expected = (x.shape, np.uint8) if stage.gives == "pixels" else ((5, 16), np.float32)
    assert (batch.shape, batch.dtype) == expected
    assert np.isfinite(batch).all()


def test_searched_thresholds_never_change():
    """Saved models hold the settings and not the thresholds. The short searches end far from the optimum,
    so they show any change in the optimiser or in NumPy's random numbers."""

    def found(**settings):
        stage = Masi(**settings)
        return [stage.thresholds_of(image, stage.optimiser).tolist() for image in PIXELS]

    assert found() == [[46, 97, 152], [48, 98, 148], [39, 77, 110]]
    assert found(budget=60) == [[31, 86, 151], [35, 74, 132], [20, 55, 98]]
    assert found(optimiser="sunflower-printed") == [[47, 96, 143], [49, 98, 144], [39, 77, 112]]
    assert zlib.crc32(Masi()(PIXELS).tobytes()) == 3561270455


def test_masi_segments_by_its_settings():
    result = Masi(thresholds=2, r=0.8, optimiser="exact")(PIXELS)

    for image, segmented in zip(GREYS, result, strict=True):
        assert (segmented == segment(image, masi_thresholds(image, 2, 0.8))[..., None]).all()
        assert len(np.unique(segmented)) == 3


def test_entropies_are_those_reached_and_the_optimum():
    reached, optimum = Masi(budget=12).entropies(PIXELS).T

    searched = masi_thresholds(GREYS[0], optimiser="sunflower-repaired", budget=12)
    assert reached[0] == masi_entropy(GREYS[0], searched)
    assert optimum[0] == masi_entropy(GREYS[0], masi_thresholds(GREYS[0]))
    assert (reached < optimum).all()


def test_an_image_with_too_few_levels_passes_through():
    x = PIXELS[:1] % 3 * 90

    np.testing.assert_array_equal(Masi()(x), x)
    np.testing.assert_array_equal(Masi().entropies(x), [[np.nan, np.nan]])


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("masi", {"optimiser": "sunflower"}, "Did you mean 'sunflower-repaired'"),
        ("masi", {"r": 1.2}, "less than 1.18"),
        ("denoise", {"window": 20}, "window must be an odd number"),
    ],
)
def test_a_recipe_with_unusable_settings_is_refused_before_it_runs(name, settings, message):
    with pytest.raises(InputError, match=message):
        build(STEPS[name], settings)

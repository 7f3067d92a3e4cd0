import numpy as np
import pytest
from PIL import Image
from skimage.color import rgb2lab
from skimage.exposure import equalize_hist, rescale_intensity
from skimage.feature import graycomatrix, graycoprops

from foldsafe import InputError
from foldsafe.functions import clahe, cooccurrence, denoise, grey, segment, stretch_contrast

FUNCTIONS = [grey, clahe, denoise, stretch_contrast, cooccurrence, lambda image: segment(image, [100])]


def noise(*shape, low=0, high=256):
    return np.random.default_rng(0).integers(low, high, shape, dtype=np.uint8)


def test_grey_agrees_with_pillow():
    image = noise(20, 30, 3)

    np.testing.assert_allclose(grey(image).astype(int), Image.fromarray(image).convert("L"), atol=1)


def test_clahe_with_one_tile_and_no_limit_is_histogram_equalisation():
    image = noise(40, 50, low=90, high=130)

    np.testing.assert_allclose(clahe(image, clip=1e12, tiles=1), 255 * equalize_hist(image), atol=0.51)
    assert image.std() < clahe(image, clip=2, tiles=1).std() < clahe(image, clip=4, tiles=1).std()


def test_clahe_changes_lightness_and_leaves_colour():
    image = noise(128, 128, 1, high=30) + np.array([140, 110, 100], np.uint8)

    before, after = rgb2lab(image), rgb2lab(clahe(image))

    assert after[..., 0].std() > 1.5 * before[..., 0].std()
    assert np.abs(after[..., 1:] - before[..., 1:]).max() < 2


def test_contrast_stretches_the_luminance_and_keeps_the_chroma():
    image = noise(30, 30, 3, low=60, high=120) + np.array([20, 0, 0], np.uint8)
    luminance = grey(image)
    stretched = rescale_intensity(luminance, tuple(np.percentile(luminance, (1, 99))), (0, 255))
    expected = (image + (stretched - luminance)[..., None]).clip(0, 255)

    np.testing.assert_allclose(stretch_contrast(image), expected, atol=0.51)
    assert (stretch_contrast(np.full((9, 9), 70)) == 70).all()


def test_denoising_agrees_with_non_local_means_written_out():
    image = noise(24, 24, low=100, high=130)
    image[:, 12:] += 80
    patches = np.lib.stride_tricks.sliding_window_view(image.astype(float), (3, 3))
    result = denoise(image, patch=3, window=7, strength=12)

    for row, column in [(8, 6), (10, 11), (12, 12), (15, 17)]:
        near = patches[row - 4 : row + 3, column - 4 : column + 3]
        weights = np.exp(-((near - near[3, 3]) ** 2).mean(axis=(2, 3)) / 12**2)
        assert result[row, column] == pytest.approx(np.average(near[..., 1, 1], weights=weights), abs=1)
    assert result[:, :10].std() < image[:, :10].std() / 2


@pytest.mark.parametrize("channels", [[0, 0, 0], [0, 0, 1], [0, 1, 2]])
def test_each_channel_is_denoised_as_if_alone(channels):
    image = noise(16, 16, 3, high=30)[..., channels]

    np.testing.assert_array_equal(denoise(image), np.dstack([denoise(image[..., c]) for c in range(3)]))


@pytest.mark.parametrize(
    "image", [noise(20, 31), noise(20, 31, high=8).cumsum(axis=1, dtype=np.uint8), noise(5, 5, low=7, high=8)]
)
def test_cooccurrence_agrees_with_scikit_image(image):
    matrix = graycomatrix(image, [1], np.radians([0, 45, 90, 135]), symmetric=True, normed=True)
    expected = [graycoprops(matrix, name) for name in ("contrast", "correlation", "energy", "homogeneity")]

    np.testing.assert_allclose(cooccurrence(image), np.ravel(expected), atol=1e-10)


@pytest.mark.parametrize("shape", [(2, 2), (13, 18), (13, 18, 3)])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_any_way_of_holding_an_image_gives_the_same_result_and_leaves_it_alone(function, shape):
    image = noise(*shape)
    expected = function(image)

    for same in (image.tolist(), Image.fromarray(image), np.asfortranarray(image), image.astype(">u2")):
        np.testing.assert_array_equal(function(same), expected)
    np.testing.assert_array_equal(image, noise(*shape))
    assert not np.shares_memory(image, expected)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ("scan.png", "Read a file first"),
        (np.full((4, 4), 0.5), "float64 values from 0.5 to 0.5"),
        (np.full((4, 4), 4095, np.uint16), "Scale it first"),
        (np.full((4, 4), -1000), "Scale it first"),
        (noise(4, 4, 4), "no alpha channel"),
        (noise(3, 8, 8), "channels last"),
        (noise(2, 8, 8, 3), "one image at a time"),
        (noise(0, 8), r"shape \(0, 8\)"),
        (Image.new("P", (4, 4)), "neither grey levels nor RGB"),
    ],
)
def test_unusable_images_are_refused_with_a_remedy(image, message):
    for function in FUNCTIONS:
        with pytest.raises(InputError, match=message):
            function(image)


@pytest.mark.parametrize(
    ("function", "name", "value"),
    [
        (clahe, "clip", 0),
        (clahe, "tiles", (8, 8)),
        (denoise, "patch", 6),
        (denoise, "window", 1001),
        (denoise, "strength", np.nan),
    ],
)
def test_unusable_settings_are_named(function, name, value):
    with pytest.raises(InputError, match=f"{name} must be"):
        function(noise(8, 8), **{name: value})

"""The papers' saved models, on each kind of file."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pydicom
import pytest
from PIL import Image
from recipes_for_tests import tiny_scale
from scipy.io import savemat

import foldsafe

WITHOUT_TORCH = """
import sys, foldsafe
foldsafe.predict(sys.argv[1], sys.argv[2], out=sys.argv[3])
assert "torch" not in sys.modules
"""


@pytest.mark.parametrize("recipe", ["cbam-rbm-eo", "masi-vgg-alexnet"])
def test_jpeg_dicom_and_mat_files_get_the_studys_probabilities_without_torch(recipe, drawn, tmp_path):
    table = pd.read_csv(drawn)
    table["fold"] = np.take(["test", "1", "2", "1", "2"], table["patient"].factorize()[0] % 5)
    table.to_csv(tmp_path / "labels.csv", index=False)
    options = {
        "stand_ins": True,
        "jobs": 1,
        "random_split": False,
        "pictures": False,
        "out": tmp_path / "run",
    }
    with tiny_scale():
        run = foldsafe.study(drawn.parent, tmp_path / "labels.csv", recipe=recipe, **options)
    expected, folder = run.test_predictions.head(5), tmp_path / "new"
    folder.mkdir()
    for number, file in enumerate(expected["file"]):
        pixels = np.asarray(Image.open(shutil.copy(drawn.parent / file, folder / f"{number}.jpg")))
        savemat(folder / f"{number}.mat", {"image": pixels})
        scan = pydicom.Dataset()
        scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
        scan.set_pixel_data(pixels, "RGB", 8)
        scan.save_as(folder / f"{number}.dcm", enforce_file_format=True)

    subprocess.run([sys.executable, "-c", WITHOUT_TORCH, run.model, folder, tmp_path / "out.csv"], check=True)

    predicted = pd.read_csv(tmp_path / "out.csv")
    answered = (predicted["status"] != "unfamiliar").to_numpy()
    assert answered.sum() >= 9
    np.testing.assert_allclose(
        predicted.filter(like="p_")[answered],
        expected.filter(like="p_").to_numpy().repeat(3, axis=0)[answered],
        atol=1e-3,
    )

"""Train on four folds of MSID, and see what the saved model says of the fifth.

FOLDSAFE_DATA=... python benchmarks/models_coverage.py RUN_FOLDER [RECIPE]
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import foldsafe

DATA = Path(os.environ["FOLDSAFE_DATA"])


def main(out, recipe="default"):
    table = pd.read_csv(DATA / "tables" / "msid.csv")
    fifth = table[table["fold"] == 5]
    with tempfile.TemporaryDirectory() as scratch:
        labels = Path(scratch) / "four-folds.csv"
        table[table["fold"] != 5].to_csv(labels, index=False)
        run = foldsafe.study(DATA / "msid", labels, recipe=recipe, random_split=False, out=out)
    said = foldsafe.predict(run.model, [DATA / "msid" / file for file in fifth["file"]])
    print(said["status"].value_counts().to_string())
    answered = said["predicted"].to_numpy() != ""
    sets = said["plausible"][answered].str.split("|")
    labels = fifth["label"].to_numpy()[answered]
    covered = pd.Series([label in members for label, members in zip(labels, sets, strict=True)])
    error = 1.96 * np.sqrt(0.9 * 0.1 / fifth["group"].nunique())
    print(
        f"Coverage {covered.mean():.1%} (sampling error ±{error:.1%}), mean size {sets.map(len).mean():.2f}"
    )
    print(covered.groupby(labels).agg(["sum", "size"]).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])

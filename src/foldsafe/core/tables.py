"""The CSV files that foldsafe writes. Users' text stays text when a spreadsheet opens them."""

import csv
import re
from functools import partial
from pathlib import Path

import pandas as pd

from foldsafe.core.files import replacing

# What a spreadsheet would evaluate, but for plain numbers and a lone sign. Text that only looks
# escaped is escaped again, so that reading back is exact.
FORMULA = re.compile(r"'*(?![+-]?[\d.]*$)[=+\-@\t\r]")

# Never numbers, however they are spelled: "007" is not "7", and "NA" can be a class.
TEXT_COLUMNS = (
    *("file", "label", "predicted", "plausible", "class", "recipe"),
    *("fold", "a", "b", "other", "column", "level"),
)


def as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def from_text(cell: object) -> object:
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and FORMULA.match(cell) else cell


def csv_text(table: pd.DataFrame) -> str:
    escaped = table.apply(lambda cells: cells if pd.api.types.is_numeric_dtype(cells) else cells.map(as_text))
    write = partial(
        escaped.rename(columns=as_text).to_csv, index=False, float_format="%.8g", lineterminator="\n"
    )
    text = write()
    return write(quoting=csv.QUOTE_ALL) if "\r" in text else text  # Python before 3.13 leaves it unquoted


def write_table(path: Path, table: pd.DataFrame) -> None:
    with replacing(path) as scratch:
        scratch.write_text(csv_text(table), encoding="utf-8", errors="backslashreplace", newline="")


def read_table(path: Path) -> pd.DataFrame:
    """Read back what `write_table` wrote. Empty text is "", and an empty number is NaN."""
    table = pd.read_csv(
        path, converters=dict.fromkeys(TEXT_COLUMNS, from_text), keep_default_na=False, na_values=[""]
    )
    text = table.columns.intersection(TEXT_COLUMNS)
    table[text] = table[text].astype("str").fillna("")
    return table.rename(columns=from_text)

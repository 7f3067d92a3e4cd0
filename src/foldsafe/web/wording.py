"""A row of predictions in plain words."""

from collections.abc import Mapping, Sequence
from typing import Any

IGNORED = "ignored"


def either(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def plausible_classes(row: Mapping[str, Any], classes: Sequence[str]) -> list[str]:
    """Most probable first."""
    members = [name for name in classes if f"|{name}|" in f"|{row['plausible']}|"]
    return sorted(members, key=lambda name: -row[f"p_{name}"])


def in_words(row: Mapping[str, Any], classes: Sequence[str]) -> tuple[str, str]:
    """A headline, and what it means."""
    status = row["status"]
    if status == IGNORED:
        return "Ignored", "This is a hidden or system file, or it is not an image."
    if status == "unfamiliar":
        return "No answer", "This image is unlike those that the model learned from, so it names no class."
    if not row["predicted"]:
        return "Could not be read", f"{status[:1].upper()}{status[1:]}."
    if status == "seen":
        return row["predicted"], (
            "The model was trained on this image, or on a copy of it. "
            "Its answer here says nothing about how it does on new patients."
        )
    if status == "ok":
        return row[
            "predicted"
        ], "This is the only class that the model finds plausible. It can still be wrong."
    members = plausible_classes(row, classes)
    if len(members) < 2:
        return "Unsure", f"The model leans to {row['predicted']}, but not enough to name it."
    others = either([name for name in members if name != row["predicted"]])
    return f"{either(members)}?", f"The model leans to {row['predicted']}, but cannot rule out {others}."

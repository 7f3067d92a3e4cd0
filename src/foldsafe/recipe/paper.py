"""A paper's experiment: its arms, its comparisons, and what it claims, exactly as published."""

import tomllib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from foldsafe.core.errors import InputError, unknown

FOLDER = Path(__file__).parent / "papers"
PAPERS = tuple(sorted(path.stem for path in FOLDER.glob("*.toml")))


@dataclass(frozen=True)
class Comparison:
    """One table. The first arm is tested against each of the others."""

    title: str
    arms: list[str]
    source: str = ""  # where the paper has it; ours have none
    note: str = ""
    statistics_claim: str = ""  # what the paper's own tests gave


@dataclass(frozen=True)
class Claim:
    """Figures of one arm. They are text, so that they keep the paper's digits."""

    arm: str
    title: str
    figures: dict[str, str]  # by metric
    intervals: dict[str, list[str]] = field(default_factory=dict)
    protocol: str = "paper"  # the predictions of ours that answer it
    label: list[str] = field(default_factory=list)  # for a claim on one class: the names it goes by


@dataclass(frozen=True)
class Paper:
    name: str
    citation: str
    data: str  # that the claims were made on
    protocol: str
    protocol_words: str
    metrics: dict[str, str]  # the paper's name for each
    metrics_note: str
    titles: dict[str, str]  # the paper's name for each arm, the method first
    comparisons: tuple[Comparison, ...]
    shows: list[str]  # the kinds of table and plot that the paper has, beyond its comparisons
    claims: tuple[Claim, ...] = ()
    gains: dict[str, dict[str, str]] = field(default_factory=dict)  # the method's, by metric and rival
    milliseconds: dict[str, str] = field(default_factory=dict)  # the method's per image, by data set
    search_claim: str = ""  # what its search is said to have found
    remarks: list[str] = field(default_factory=list)  # on how to read the claims

    @property
    def arms(self) -> tuple[str, ...]:
        """Every recipe of the experiment, the method first."""
        return tuple(self.titles)

    def record(self) -> dict[str, Any]:
        """All of the above as JSON, for a report that reads only its run folder."""
        record = asdict(self) | {"arms": self.arms}
        return {key: list(value) if isinstance(value, tuple) else value for key, value in record.items()}


def load_paper(name: str) -> Paper:
    if name not in PAPERS:
        raise InputError(unknown("paper", name, PAPERS))
    fields = tomllib.loads((FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
    fields["comparisons"] = tuple(Comparison(**each) for each in fields["comparisons"])
    fields["claims"] = tuple(Claim(**each) for each in fields.get("claims", ()))
    return Paper(name, **fields)

"""How a study's model fares when it may say "unsure": the run folder's files on that, and the model's card.

Each fold is judged by thresholds from the other folds' votes.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foldsafe.core.files import read_json, write_json
from foldsafe.core.tables import write_table
from foldsafe.metrics.bootstrap import Interval, balanced_accuracy_interval
from foldsafe.model.bundle import MANIFEST
from foldsafe.model.conformal import Aims, Votes, groups_needed, plausible
from foldsafe.report.card import write_card
from foldsafe.report.confidence import CURVE, FIGURES, THRESHOLDS
from foldsafe.report.run import Run

CURVE_POINTS = 100


def describe_model(folder: Path) -> None:
    """Call it once the run folder has its winner, its metrics and its model."""
    run = Run(folder)
    manifest = read_json(folder / "model" / MANIFEST)
    aims = Aims(manifest["about"]["coverage"], manifest["about"]["sensitivities"])
    recipe = manifest["about"]["recipe"]["name"]
    rows, seed = run.without_leaks(run.predictions, recipe), run.info["settings"]["seed"]
    votes = Votes.of(rows, run.classes)
    sets, flags = cross_fitted(votes, rows["fold"].to_numpy(), run.classes, aims, seed)
    screens = [
        row
        for name, flagged in flags.items()
        for row in screen_figures(name, flagged, votes.labels == run.classes.index(name), votes.groups, seed)
    ]
    figures = [*set_figures(votes, sets, run.classes, seed), *screens]
    table = pd.DataFrame(figures, columns=["metric", "class", "value", "low", "high"])
    table.insert(0, "recipe", recipe)
    write_table(folder / FIGURES, table)
    write_table(folder / CURVE, answering_curve(votes))
    groups = rows.groupby("label")["group"].nunique()
    without_one = [rows[rows["fold"] != fold].query("repeat == 1") for fold in set(rows["fold"])]
    thresholds = {
        "recipe": recipe,
        "coverage": aims.coverage,
        "groups_needed": groups_needed(aims.coverage),
        "groups": {name: int(groups.get(name, 0)) for name in run.classes},
        "groups_without_a_fold": {
            name: min(part["group"][part["label"] == name].nunique() for part in without_one)
            for name in run.classes
        },
        "floors": dict(zip(run.classes, manifest["floors"], strict=True)),
        "screens": {
            name: {"aim": rate, "threshold": manifest["screens"][name], "groups_needed": groups_needed(rate)}
            for name, rate in aims.sensitivities.items()
        },
        "declined": manifest["about"]["declined"],
    }
    write_json(folder / THRESHOLDS, thresholds)
    write_card(Run(folder), manifest)


def cross_fitted(
    votes: Votes, folds: NDArray, classes: Sequence[str], aims: Aims, seed: int
) -> tuple[NDArray, dict[str, NDArray]]:
    """Each row's plausible set, and whether each screen flags it."""
    sets = np.zeros(votes.probabilities.shape, dtype=bool)
    flags = {name: np.zeros(len(sets), dtype=bool) for name in aims.sensitivities}
    for repeat in np.unique(votes.repeats):
        in_repeat = votes.repeats == repeat
        for fold in set(folds[in_repeat]):
            held = in_repeat & (folds == fold)
            floors, screens = votes.only(in_repeat & ~held).thresholds(classes, aims, seed)
            sets[held] = plausible(votes.probabilities[held], floors)
            for name, threshold in screens.items():
                flags[name][held] = votes.probabilities[held, classes.index(name)] >= threshold
    return sets, flags


def share(hits: NDArray, groups: NDArray, seed: int) -> Interval:
    """The share of hits, with the interval that the sensitivity of a single class would have."""
    if not len(hits):
        return np.nan, np.nan, np.nan
    return balanced_accuracy_interval(np.zeros(len(hits), int), ~hits, groups, seed)


def set_figures(votes: Votes, sets: NDArray, classes: Sequence[str], seed: int) -> Iterator[tuple]:
    covered, sizes = sets[np.arange(len(sets)), votes.labels], sets.sum(axis=1)
    parts = {name: votes.labels == label for label, name in enumerate(classes)}
    for name, rows in {"": np.ones(len(sets), dtype=bool), **parts}.items():
        if rows.any():
            single = rows & (sizes == 1)
            yield "coverage", name, *share(covered[rows], votes.groups[rows], seed)
            yield "set_size", name, sizes[rows].mean(), np.nan, np.nan
            yield "sure", name, *share(single[rows], votes.groups[rows], seed)
            yield "sure_accuracy", name, *share(covered[single], votes.groups[single], seed)


def screen_figures(
    name: str, flagged: NDArray, has_it: NDArray, groups: NDArray, seed: int
) -> Iterator[tuple]:
    yield "screen_sensitivity", name, *share(flagged[has_it], groups[has_it], seed)
    yield "screen_specificity", name, *share(~flagged[~has_it], groups[~has_it], seed)


def answering_curve(votes: Votes) -> pd.DataFrame:
    """The accuracy if only answers of at least some probability were given. Equal ones go together."""
    stated = votes.probabilities.max(axis=1)
    order = np.argsort(-stated, kind="stable")
    right = np.cumsum((votes.probabilities.argmax(axis=1) == votes.labels)[order])
    wanted = np.ceil(np.arange(1, CURVE_POINTS + 1) * len(order) / CURVE_POINTS).astype(int)
    counts = np.unique(np.searchsorted(-stated[order], -stated[order][wanted - 1], side="right"))
    return pd.DataFrame(
        {
            "answered": counts / len(order),
            "accuracy": right[counts - 1] / counts,
            "least_probability": stated[order][counts - 1],
        }
    )

"""The tables of a reproduction. `paper` is the record that run.json keeps of the paper."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from foldsafe.metrics.bootstrap import percentiles
from foldsafe.metrics.published import published_statistics
from foldsafe.metrics.scores import ERRORS
from foldsafe.metrics.tables import differences_table, draws_by_recipe, with_verdicts

Paper = Mapping[str, Any]

OURS = "default"  # the recipe that stands beside every paper's
AGAINST_OURS = "Against foldsafe's default"


def comparisons_of(paper: Paper, ran: Collection[str]) -> list[dict[str, Any]]:
    """The paper's comparisons and ours, cut to the arms that ran. One with no rival left is dropped.

    `reference` is the arm that is tested against the others, whether or not it ran.
    """
    ours = {"title": AGAINST_OURS, "arms": [paper["arms"][0], OURS], "source": "", "note": ""}
    return [
        each | {"reference": each["arms"][0], "arms": [arm for arm in each["arms"] if arm in ran]}
        for each in (*paper["comparisons"], ours)
        if any(arm in ran for arm in each["arms"][1:])
    ]


def tests_table(
    predictions: pd.DataFrame,
    classes: Sequence[str],
    paper: Paper,
    metric: str,
    leaking: Collection[str] = (),
    seed: int = 0,
) -> pd.DataFrame:
    """Each comparison's reference against its other arms, with Holm's correction within the comparison."""
    contests = [
        (each["title"], each["reference"], arm)
        for each in comparisons_of(paper, set(predictions["recipe"].unique()))
        if each["reference"] in each["arms"]
        for arm in each["arms"][1:]
    ]
    table = differences_table(predictions, classes, metric, [pair[1:] for pair in contests], leaking, seed)
    table.insert(0, "comparison", [title for title, *_ in contests])
    families = [rows for _, rows in table.groupby("comparison", sort=False)] or [table]
    return pd.concat(map(with_verdicts, families))


def gains_table(
    predictions: pd.DataFrame,
    classes: Sequence[str],
    paper: Paper,
    leaking: Collection[str] = (),
    seed: int = 0,
) -> pd.DataFrame:
    """The method's gain as a share of each rival's figure, wherever the paper claims one.

    A gain is positive where the method is better: lower on an error, higher on the rest.
    """
    method, claimed = paper["arms"][0], paper["gains"]
    arms = [method, *(rival for rivals in claimed.values() for rival in rivals)]
    draws = draws_by_recipe(predictions[predictions["recipe"].isin(arms)], classes, claimed, leaking, seed)
    rows = []
    for metric, rivals in claimed.items():
        for rival in (rival for rival in rivals if {method, rival} <= draws.keys()):
            own, other = draws[method][metric], draws[rival][metric]
            lead = other - own if metric in ERRORS else own - other
            rows.append((metric, method, rival, *percentiles(lead / np.where(other > 0, other, np.nan))))
    return pd.DataFrame(rows, columns=["metric", "a", "b", "gain", "low", "high"])


def statistics_by_comparison(
    predictions: pd.DataFrame, classes: Sequence[str], paper: Paper, leaking: Collection[str] = ()
) -> dict[str, Any]:
    """The ANOVA, Wilcoxon tests and descriptives of each comparison for which the paper has them."""
    return {
        each["title"]: published_statistics(
            predictions[predictions["recipe"].isin(each["arms"])], classes, leaking
        )
        for each in comparisons_of(paper, set(predictions["recipe"].unique()))
        if "anova" in paper["shows"] and each["source"] and len(each["arms"]) > 1
    }

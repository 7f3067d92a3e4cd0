"""From a predictions table to the tables of the run folder, which `docs/run-folder.md` describes.

`leaking` names the files whose group was trained on. Only the `with_leaks_` figures count them.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from foldsafe.core.errors import InputError, counted, unknown
from foldsafe.core.findings import Finding
from foldsafe.metrics.bootstrap import (
    Resampled,
    intervals,
    overall_draws,
    percentiles,
    resample,
    unseen_share,
)
from foldsafe.metrics.compare import corrected_t_test, holm, wilcoxon
from foldsafe.metrics.levels import levels_of
from foldsafe.metrics.scores import METRICS, PAPERS_METRICS, PER_CLASS, Cases, figures

PRIMARY_METRICS = ("balanced_accuracy", "accuracy", "mcc", "f1", "auc")  # higher is better in all
SIGNIFICANCE = 0.05
NO_DIFFERENCE = "no detectable difference"
UNDEFINED_TEST = "the test is undefined"

METRICS_COLUMNS = ["recipe", "metric", "class", "value", "low", "high"]
SUBGROUPS_COLUMNS = ["recipe", "column", "level", "images", "groups", "metric", "value", "low", "high"]


def metrics_table(
    predictions: pd.DataFrame, classes: Sequence[str], leaking: Collection[str] = (), seed: int = 0
) -> pd.DataFrame:
    """Every figure of every recipe, with its 95% interval."""
    counts = _counts(predictions, leaking)
    with_leaks = None if counts.all() else _repeats(predictions, classes)
    rows: list[tuple] = []
    for recipe, repeats in _repeats(predictions, classes, counts).items():
        votes = [cases.by_patient() for cases in repeats]
        metrics = (*METRICS, "majority_accuracy", *PAPERS_METRICS)
        scored = resample([*repeats, *votes], metrics, seed)
        rows += _metric_rows(recipe, "", scored[: len(repeats)], metrics, classes)
        rows += _metric_rows(recipe, "patient_", scored[len(repeats) :], METRICS, classes)
        if with_leaks:
            scored = resample(with_leaks[recipe], METRICS, seed)
            rows += _metric_rows(recipe, "with_leaks_", scored, METRICS, classes)
    return pd.DataFrame(rows, columns=METRICS_COLUMNS)


def fold_metrics_table(
    predictions: pd.DataFrame,
    classes: Sequence[str],
    leaking: Collection[str] = (),
    *,
    metrics: Collection[str] = (*METRICS, *PAPERS_METRICS),
) -> pd.DataFrame:
    """The overall figures of each fold, per image."""
    rows = []
    for (recipe, repeat, fold), held_out in predictions.groupby(["recipe", "repeat", "fold"], sort=False):
        [cases] = _repeats(held_out, classes, _counts(held_out, leaking))[recipe]
        rows += [(recipe, repeat, fold, *figure) for figure in figures(cases, metrics).items()]
    return pd.DataFrame(rows, columns=["recipe", "repeat", "fold", "metric", "value"])


def subgroups_table(
    predictions: pd.DataFrame,
    classes: Sequence[str],
    columns: pd.DataFrame,
    leaking: Collection[str] = (),
    seed: int = 0,
) -> tuple[pd.DataFrame, tuple[Finding, ...]]:
    """The primary metrics for each level of each column. `columns` holds text and is indexed by file."""
    kept = predictions[_counts(predictions, leaking)].reset_index(drop=True)
    groups = kept.groupby("file", sort=False)["group"].first()
    rows, unused = [], []
    for column, cells in columns.reindex(groups.index).items() if len(kept) else ():
        levels = levels_of(str(column), cells, groups)
        if isinstance(levels, str):
            unused.append(f"{column!r} ({levels})")
            continue
        for level, members in kept.groupby(levels.reindex(kept["file"]).array, observed=True):
            sizes = members.groupby("recipe")[["file", "group"]].nunique()
            for recipe, repeats in _repeats(members, classes).items():
                scored = resample(repeats, PRIMARY_METRICS, seed)
                subgroup = (recipe, column, level, *sizes.loc[recipe])
                rows += [(*subgroup, metric, *intervals(scored, metric)[0]) for metric in PRIMARY_METRICS]
    message = f"No subgroups are reported for {counted(len(unused), 'column')} of the label table: "
    findings = (Finding("subgroup-columns-unused", "note", f"{message}{', '.join(unused)}."),)
    return pd.DataFrame(rows, columns=SUBGROUPS_COLUMNS), findings if unused else ()


def comparisons_table(
    predictions: pd.DataFrame,
    classes: Sequence[str],
    metric: str,
    leaking: Collection[str] = (),
    seed: int = 0,
) -> pd.DataFrame:
    """Every pair of recipes on the primary metric. `difference` is a's figure less b's."""
    pairs = combinations(predictions["recipe"].unique(), 2)
    return with_verdicts(differences_table(predictions, classes, metric, pairs, leaking, seed))


def draws_by_recipe(
    predictions: pd.DataFrame,
    classes: Sequence[str],
    metrics: Collection[str],
    leaking: Collection[str],
    seed: int,
) -> dict[str, dict[str, np.ndarray]]:
    """Each recipe's figures by metric, observed and then resampled. All take the same resamples."""
    draws = {}
    for recipe, repeats in _repeats(predictions, classes, _counts(predictions, leaking)).items():
        scored = resample(repeats, metrics, seed)
        draws[recipe] = {metric: overall_draws(scored, metric) for metric in metrics}
    return draws


def differences_table(
    predictions: pd.DataFrame,
    classes: Sequence[str],
    metric: str,
    pairs: Iterable[tuple[str, str]],
    leaking: Collection[str],
    seed: int,
) -> pd.DataFrame:
    """Each pair's difference with its interval and tests, before any correction for their number."""
    _require_primary(metric)
    counts = _counts(predictions, leaking)
    draws = draws_by_recipe(predictions, classes, [metric], leaking, seed)
    by_fold = fold_metrics_table(predictions, classes, leaking, metrics=[metric]).pivot(
        index=["repeat", "fold"], columns="recipe", values="value"
    )
    if predictions.groupby("file")["fold"].nunique().max() == 1:
        by_fold = by_fold.groupby("fold").mean()  # repeating the same folds brings no new patients
    fold_count = predictions.groupby("repeat")["fold"].nunique().max()
    test_to_train = 1 / (fold_count - 1) if fold_count > 1 else np.nan
    unseen = unseen_share(predictions["group"][counts].nunique())

    rows = []
    for a, b in pairs:
        difference, low, high = percentiles(draws[a][metric] - draws[b][metric])
        if np.isclose(low, high):  # agreeing on these patients is not agreeing on all
            low, high = np.clip([difference - unseen, difference + unseen], -1, 1)
        paired = (by_fold[a] - by_fold[b]).dropna()
        tests = (*corrected_t_test(paired, test_to_train), wilcoxon(paired))
        rows.append((metric, a, b, difference, low, high, *tests))
    return pd.DataFrame(
        rows, columns=["metric", "a", "b", "difference", "low", "high", "t", "p", "p_wilcoxon"]
    )


def with_verdicts(differences: pd.DataFrame) -> pd.DataFrame:
    """Add Holm's correction over these rows, and what each then shows."""
    table = differences.copy()
    table.insert(len(table.columns) - 1, "p_holm", holm(table["p"]))
    return table.assign(verdict=[_verdict(row) for _, row in table.iterrows()])


def winner(
    predictions: pd.DataFrame, classes: Sequence[str], metric: str, leaking: Collection[str] = ()
) -> str:
    """The recipe with the best primary metric; of equals, the first.

    If every image leaks there is no honest figure, yet a model must be chosen: they all count then.
    """
    _require_primary(metric)
    counts = _counts(predictions, leaking)
    recipes = _repeats(predictions, classes, counts if counts.any() else None)
    values = [
        np.mean([figures(cases, [metric])[metric] for cases in repeats]) for repeats in recipes.values()
    ]
    return list(recipes)[int(_best(np.array(values)))]


def selection_corrected(
    predictions: pd.DataFrame,
    classes: Sequence[str],
    metric: str,
    leaking: Collection[str] = (),
    seed: int = 0,
) -> pd.DataFrame:
    """The winner's primary metric less the luck of having picked it, as one row of the metrics table.

    Bootstrap bias-corrected cross-validation (Tsamardinos et al. 2018), by groups: each resample picks its
    own winner, which is scored on the groups that the resample left out.
    """
    best = winner(predictions, classes, metric, leaking)
    recipes = _repeats(predictions, classes, _counts(predictions, leaking))
    drawn = {recipe: resample(repeats, [metric], seed) for recipe, repeats in recipes.items()}
    left_out = [resample(repeats, [metric], seed, out_of_bag=True) for repeats in recipes.values()]
    picked = _best(np.array([overall_draws(scored, metric) for scored in drawn.values()]))
    draws = np.array([overall_draws(scored, metric) for scored in left_out])[picked, np.arange(len(picked))]

    value, low, high = intervals(drawn[best], metric)[0]
    luck = np.maximum(value - draws[1:].mean(), 0)  # below 0 only by the noise of resampling
    # Having had a choice never makes a figure surer: the interval covers the winner's own, moved down.
    _, picked_low, picked_high = percentiles(draws)
    low = np.minimum(picked_low, np.maximum(low - luck, -1 if metric == "mcc" else 0))
    row = (best, f"selection_corrected_{metric}", "", value - luck, low, np.maximum(picked_high, high - luck))
    return pd.DataFrame([row], columns=METRICS_COLUMNS)


def _counts(predictions: pd.DataFrame, leaking: Collection[str]) -> np.ndarray:
    """Which rows count towards the headline."""
    return ~predictions["file"].isin(list(leaking)).to_numpy()


def _repeats(
    predictions: pd.DataFrame, classes: Sequence[str], counts: np.ndarray | None = None
) -> dict[str, list[Cases]]:
    """Each recipe's cases, a set for each repeat, in the table's order. Sets may be empty."""
    if counts is None:
        counts = np.ones(len(predictions), dtype=bool)
    labels, predicted = (pd.Index(classes).get_indexer(predictions[name]) for name in ("label", "predicted"))
    if (labels < 0).any() or (predicted < 0).any():
        raise ValueError(f"The predictions name a class that is not one of {list(classes)}.")
    probabilities = predictions[[f"p_{name}" for name in classes]].to_numpy(dtype=float)
    names = pd.Index(predictions["group"][counts].unique()).sort_values()
    groups = names.get_indexer(predictions["group"])

    recipes: dict[str, list[Cases]] = {recipe: [] for recipe in predictions["recipe"].unique()}
    for (recipe, _), rows in predictions.groupby(["recipe", "repeat"]).indices.items():
        kept = rows[counts[rows]]
        cases = Cases(
            labels[kept], predicted[kept], groups[kept], len(classes), len(names), probabilities[kept]
        )
        recipes[recipe].append(cases)
    return recipes


def _metric_rows(
    recipe: str, prefix: str, repeats: Sequence[Resampled], metrics: Sequence[str], classes: Sequence[str]
) -> Iterator[tuple]:
    for metric in metrics:
        whole, each = intervals(repeats, metric)
        yield (recipe, prefix + metric, "", *whole)
        if metric in PER_CLASS:
            yield from (
                (recipe, prefix + metric, name, *row) for name, row in zip(classes, each, strict=True)
            )


def _best(values: np.ndarray) -> np.ndarray:
    """The first of the highest along axis 0. An undefined figure loses."""
    return np.nan_to_num(values.round(12), nan=-np.inf).argmax(axis=0)


def _verdict(row: pd.Series) -> str:
    if np.isnan(row["p_holm"]):
        return UNDEFINED_TEST
    # With very unequal folds, their mean and the pooled difference can point different ways.
    if row["p_holm"] < SIGNIFICANCE and row["t"] * row["difference"] > 0:
        return f"{row['a'] if row['t'] > 0 else row['b']} is better"
    return NO_DIFFERENCE


def _require_primary(metric: str) -> None:
    if metric not in PRIMARY_METRICS:
        raise InputError(unknown("primary metric", metric, PRIMARY_METRICS))

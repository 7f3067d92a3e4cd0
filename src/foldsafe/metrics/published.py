"""Statistics as papers publish them: one-way ANOVA, one-sample Wilcoxon, descriptives and fold intervals.

They are for setting beside the paper, and support no conclusion; `docs/statistics.md` says why.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from foldsafe.metrics.bootstrap import TAIL, Interval
from foldsafe.metrics.compare import DECIMALS
from foldsafe.metrics.tables import SIGNIFICANCE, fold_metrics_table


def published_statistics(
    predictions: pd.DataFrame, classes: Sequence[str], leaking: Collection[str] = ()
) -> dict[str, Any]:
    """The paper's tables on accuracy, ready for JSON. An undefined figure is None.

    `unit` is "run" with repeats, else "fold". `values`, `wilcoxon` and `descriptives` are keyed by recipe.
    """
    by_run = predictions["repeat"].nunique() > 1
    units = predictions.assign(fold="all") if by_run else predictions
    accuracies = fold_metrics_table(units, classes, leaking, metrics=["accuracy"])
    values = {
        recipe: rows["value"].dropna().to_numpy() for recipe, rows in accuracies.groupby("recipe", sort=False)
    }
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "metric": "accuracy",
            "unit": "run" if by_run else "fold",
            "values": {recipe: own.tolist() for recipe, own in values.items()},
            "anova": _plain(_anova([own for own in values.values() if len(own)])),
            "wilcoxon": {recipe: _plain(_against_zero(own)) for recipe, own in values.items()},
            "descriptives": {recipe: _plain(_descriptives(own)) for recipe, own in values.items()},
        }


def across_folds(values: pd.Series) -> Interval:
    """The mean of the folds' figures with Student's 95% interval, as if the folds were independent."""
    mean = values.mean(skipna=False)
    reach = stats.t.isf(TAIL, len(values) - 1) * values.sem(skipna=False)
    return float(mean), float(mean - reach), float(mean + reach)


def _anova(samples: Sequence[NDArray]) -> dict[str, Any]:
    pooled = np.concatenate([[], *samples])
    between = np.sum([len(own) * (own.mean() - pooled.mean()) ** 2 for own in samples]).round(2 * DECIMALS)
    within = np.sum([len(own) * own.var() for own in samples]).round(2 * DECIMALS)
    df_between, df_within = max(len(samples) - 1, 0), len(pooled) - len(samples)
    f = (between / df_between) / (within / df_within) if within else np.nan
    return {
        "treatment": {"ss": between, "df": df_between, "ms": between / df_between},
        "residual": {"ss": within, "df": df_within, "ms": within / df_within},
        "total": {"ss": between + within, "df": df_between + df_within},
        "f": f,
        "p": stats.f.sf(f, df_between, df_within),
    }


def _against_zero(values: NDArray) -> dict[str, Any]:
    """No accuracy is negative, so every rank is positive, and the exact p depends on the count alone."""
    count = int(np.count_nonzero(values))
    ranks = count * (count + 1) // 2
    p = min(2.0 ** (1 - count), 1.0) if len(values) else np.nan
    median = pd.Series(values).median()
    return {
        "theoretical_median": 0,
        "actual_median": median,
        "n": len(values),
        "w": ranks,
        "positive_ranks": ranks,
        "negative_ranks": 0,
        "p": p,
        "significant": p < SIGNIFICANCE,
        "discrepancy": median,
    }


def _descriptives(values: NDArray) -> dict[str, Any]:
    series = pd.Series(values)
    logs = np.log(series)
    # The paper's quartiles lie at rank (n + 1) q.
    q1, q3 = np.quantile(values, [0.25, 0.75], method="weibull") if len(values) else (np.nan, np.nan)
    return {
        "n": len(values),
        "minimum": series.min(),
        "percentile_25": q1,
        "median": series.median(),
        "percentile_75": q3,
        "maximum": series.max(),
        "range": series.max() - series.min(),
        "mean": series.mean(),
        "std": series.std(),
        "sem": series.sem(),
        "geometric_mean": np.exp(logs.mean()),
        "geometric_sd_factor": np.exp(logs.std()),
        "sum": series.sum(),
    }


def _plain(figure: Any) -> Any:
    if isinstance(figure, dict):
        return {name: _plain(inner) for name, inner in figure.items()}
    return np.asarray(figure).item() if np.isfinite(figure) else None

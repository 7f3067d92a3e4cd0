"""Figures of searches, from rows of `Run.trials` and entries of `searches.json`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from foldsafe.report.drawing import (
    BLUE,
    INK,
    ORANGE,
    PALE,
    add_legend,
    canvas,
    legend_room,
    look_of,
    room_for,
    short,
    styled,
)

MOST_DOTS = 1000
MOST_SETTINGS = 12


def best_so_far(trials: pd.DataFrame) -> pd.DataFrame:
    """The lowest loss up to each trial (rows) in each search (columns); NaN until one has succeeded."""
    losses = trials.groupby(["trial", "repeat", "fold"])["loss"].min().unstack(["repeat", "fold"])
    return losses.cummin().ffill()


def beside_baseline(trials: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """`best_so_far` by role, on the folds that have both, so that like is compared with like."""
    curves = {str(role): best_so_far(rows) for role, rows in trials.groupby("role")}
    if "baseline" not in curves:
        return curves
    shared = curves["search"].columns.intersection(curves["baseline"].columns)
    return {role: curves[role][shared] for role in ("search", "baseline")}


@styled
def convergence_figure(trials: pd.DataFrame) -> Figure:
    """The best loss so far, averaged over the searches, beside random search at the same budget."""
    figure, axes = canvas("Trial", "Best loss so far", height=2.3, left=0.75, below=legend_room(2))
    lines, names = [], []
    for role, curves in beside_baseline(trials).items():
        look: dict[str, Any] = {"color": BLUE} if role == "search" else {"color": ORANGE, "dashes": (5, 1.5)}
        mean = curves.mean(axis=1, skipna=False)
        lines += axes.plot(mean.index + 1, mean, drawstyle="steps-post", marker="o", markevery=[-1], **look)
        optimiser = trials.loc[trials["role"] == role, "optimiser"].iloc[0]
        names.append(short(optimiser) if role == "search" else "random search, same budget")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    add_legend(figure, lines, names)
    return figure


@styled
def history_figure(trials: pd.DataFrame) -> Figure:
    """Every trial of one search, and the best so far."""
    trials = trials.sort_values("trial")
    failed = trials["loss"].isna()
    figure, axes = canvas("Trial", "Loss", height=2.3, left=0.75, below=legend_room(2 + failed.any()))
    dots = trials.iloc[:: -(-len(trials) // MOST_DOTS)]
    lines = axes.plot(dots["trial"] + 1, dots["loss"], "o", color=BLUE, alpha=0.55, markersize=4, mew=0)
    best = trials["loss"].cummin().ffill()
    lines += axes.plot(trials["trial"] + 1, best, color=INK, linewidth=1.1, drawstyle="steps-post")
    if failed.any():
        at = trials.loc[failed, "trial"].head(MOST_DOTS) + 1
        top = axes.get_xaxis_transform()
        lines += axes.plot(
            at, np.ones(len(at)), "x", color=ORANGE, transform=top, clip_on=False, markersize=5
        )
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    add_legend(figure, lines, ["A trial", "Best so far", "Failed"][: len(lines)])
    return figure


def importances(searches: list[dict[str, Any]]) -> pd.DataFrame:
    """Each setting's share (columns, the greatest first) in each search that could tell (rows)."""
    shares = pd.DataFrame([search["importance"] for search in searches if search["importance"]], dtype=float)
    shares = shares.fillna(0)
    return shares[shares.mean().nlargest(MOST_SETTINGS).index]


@styled
def importance_figure(searches: list[dict[str, Any]]) -> Figure:
    shares = importances(searches)
    names = [short(name, 20) for name in shares]
    rows, height = np.arange(len(names)), min(2.3, 0.5 + 0.4 * len(names))
    figure, axes = canvas("Importance", "", height=height, left=room_for(names), below=legend_room(2))
    bars = axes.barh(rows, shares.mean(), height=0.55, color=PALE)
    (dots,) = axes.plot(shares.to_numpy().ravel(), np.tile(rows, len(shares)), "o", color=INK, markersize=2.5)
    axes.set_yticks(rows, names, color=INK)
    axes.set(xlim=(-0.015, 1.015), ylim=(len(names) - 0.5, -0.5), xticks=(0, 0.5, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(False, axis="y")
    add_legend(figure, [bars[0], dots], ["Mean", "One search"])
    return figure


@styled
def optimisers_figure(trials: Mapping[str, pd.DataFrame]) -> Figure:
    """The best loss so far of several recipes that search the same space, each averaged over its folds."""
    names = [short(name, 40) for name in trials]
    beside = 0.8 + room_for(names)
    figure, axes = canvas(
        "Trial", "Best loss so far", width=5.8 + beside, height=2.9, left=0.75, right=beside
    )
    lines = []
    for place, rows in enumerate(trials.values()):
        mean = best_so_far(rows).mean(axis=1, skipna=False)
        lines += axes.plot(mean.index + 1, mean, drawstyle="steps-post", **look_of(place))
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1.02, 1), handlelength=3, borderaxespad=0)
    return figure

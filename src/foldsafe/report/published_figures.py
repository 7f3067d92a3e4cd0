"""The plots that accompany each comparison in the BERSFS-CNN paper. `values` has each recipe's accuracies."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from scipy.stats import probplot
from sklearn.metrics import roc_curve

from foldsafe.report.drawing import (
    BLUE,
    COLOURS,
    FAINT,
    INK,
    PALE,
    SHADES,
    add_legend,
    canvas,
    legend_room,
    look_of,
    room_for,
    short,
    styled,
)
from foldsafe.report.prediction_figures import in_percent, one_against_rest

Values = Mapping[str, Sequence[float]]
HEIGHT = 1.9


def fitted_and_residuals(values: Values) -> tuple[NDArray, NDArray]:
    """One-way ANOVA fits each value with its recipe's mean."""
    fitted = np.concatenate([np.full(len(own), np.mean(own)) for own in values.values()])
    return fitted, np.concatenate(list(values.values())) - fitted


def scatter(x: NDArray, y: NDArray, across: str, up: str) -> tuple[Figure, Axes]:
    figure, axes = canvas(across, up, height=HEIGHT, left=0.75)
    axes.plot(x, y, "o", color=BLUE, alpha=0.7, markersize=4.5, mew=0, zorder=3)
    axes.locator_params(nbins=4)
    return figure, axes


@styled
def residual_figure(values: Values) -> Figure:
    figure, axes = scatter(*fitted_and_residuals(values), "Recipe's mean accuracy", "Residual")
    axes.axhline(0, color=FAINT, linewidth=1)
    return figure


@styled
def homoscedasticity_figure(values: Values) -> Figure:
    fitted, residuals = fitted_and_residuals(values)
    return scatter(fitted, np.abs(residuals), "Recipe's mean accuracy", "Absolute residual")[0]


@styled
def qq_figure(values: Values) -> Figure:
    quantiles, residuals = probplot(fitted_and_residuals(values)[1], fit=False)
    figure, axes = scatter(quantiles, residuals, "Normal quantile", "Residual")
    axes.plot(quantiles, quantiles * residuals.std(), color=FAINT, linewidth=1)
    return figure


def by_recipe(values: Values, across: str) -> tuple[Figure, Axes]:
    """A plot with row i, counted from the top, for recipe i."""
    names = [[short(line, 18) for line in name.split("\n")] for name in values]
    height = max(HEIGHT, len(names) * (0.1 + 0.1 * max(map(len, names))))
    figure, axes = canvas(across, "", height=height, left=max(map(room_for, names)))
    axes.set_yticks(range(len(names)), ["\n".join(lines) for lines in names], color=INK, linespacing=0.95)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(False, axis="y")
    return figure, axes


@styled
def heat_map_figure(values: Values, unit: str) -> Figure:
    grid = pd.DataFrame(values.values()).to_numpy()
    low, high = np.nanmin(grid), np.nanmax(grid)
    figure, axes = by_recipe(values, f"{unit.capitalize()} (pale {low:.3f}, dark {high:.3f})")
    units, recipes = np.arange(grid.shape[1] + 1) + 0.5, np.arange(len(grid) + 1) - 0.5
    axes.pcolormesh(units, recipes, grid, cmap=SHADES, edgecolors="white", linewidth=1)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(False)
    axes.spines[:].set_visible(False)
    return figure


@styled
def box_figure(values: Values) -> Figure:
    figure, axes = by_recipe(values, "Accuracy")
    axes.boxplot(
        list(values.values()),
        positions=range(len(values)),
        orientation="horizontal",
        widths=0.45,
        whis=(0, 100),
        manage_ticks=False,
        patch_artist=True,
        boxprops={"facecolor": PALE, "edgecolor": PALE},
        medianprops={"color": INK, "linewidth": 1.5},
        whiskerprops={"color": BLUE},
        capprops={"color": BLUE},
    )
    axes.locator_params("x", nbins=4)
    return figure


@styled
def histogram_figure(values: Values, unit: str) -> Figure:
    """Stacked by recipe, as long as there are colours enough to tell them apart."""
    if len(values) > len(COLOURS):
        values = {"All recipes": [value for own in values.values() for value in own]}
    figure, axes = canvas("Accuracy", f"{unit.capitalize()}s", height=HEIGHT, below=legend_room(len(values)))
    edges = np.histogram_bin_edges(np.concatenate(list(values.values())).round(9), 10)
    stacked, steps = np.zeros(len(edges) - 1), []
    for own, colour in zip(values.values(), COLOURS, strict=False):
        counts = np.histogram(np.round(own, 9), edges)[0]
        steps.append(axes.stairs(stacked + counts, edges, baseline=stacked, fill=True, color=colour))
        stacked = stacked + counts
    axes.locator_params("x", nbins=4)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    add_legend(figure, steps, [short(name, 40) for name in values])
    return figure


@styled
def arms_roc_figure(arms: Mapping[str, pd.DataFrame], classes: Sequence[str]) -> Figure:
    """For each arm's predictions, the classes' mean sensitivity at each rate of false alarms."""
    figure, axes = canvas(
        "False alarms (1 − specificity)", "Sensitivity", height=2.2, below=legend_room(len(arms))
    )
    alarms = np.linspace(0, 1, 101) ** 2  # finest where the curves bend
    lines = []
    for place, rows in enumerate(arms.values()):
        curves = [roc_curve(*pair)[:2] for pair in one_against_rest(rows, classes).values()]
        mean = np.mean([np.interp(alarms, *curve) for curve in curves], axis=0)
        lines += axes.plot([0, *alarms], [0, *mean], **look_of(place))
    axes.plot([0, 1], [0, 1], color=FAINT, linewidth=1)
    add_legend(figure, lines, [short(name, 40) for name in arms])
    in_percent(figure)
    return figure

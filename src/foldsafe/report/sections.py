"""The counts, selections and figures that each part of the page lays out.

Matplotlib is imported only by the parts that draw, so an audit's page does without it.
"""

import json
from typing import Any

import pandas as pd

from foldsafe.report.run import Run

DEPARTURE = ("paper", "here", "why")
MOST_MISTAKES = 16
MOST_SEARCHED_RECIPES = 8  # with figures; every recipe's settings are listed


def sizes(rows: pd.DataFrame, by: str) -> pd.DataFrame:
    return rows.groupby(by).agg(images=("file", "nunique"), groups=("group", "nunique"))


def performance(run: Run) -> dict[str, Any]:
    rows = run.headline_rows
    if rows.empty:
        return {}
    from foldsafe.report import prediction_figures as figures
    from foldsafe.report.drawing import inline_svg

    wrong = rows[rows["label"] != rows["predicted"]]
    worst = wrong.assign(stated=figures.probability_of(wrong, "predicted"))
    worst = worst.sort_values("stated", ascending=False, kind="stable").drop_duplicates("group")
    classes = sizes(rows, "label").reindex(run.classes, fill_value=0)
    return {
        "classes": list(classes.itertuples()),
        "largest": classes["images"].idxmax(),
        "images": rows["file"].nunique(),
        "votes": len(rows[["group", "label"]].drop_duplicates()),
        "repeats": rows["repeat"].nunique(),
        "wrong": wrong["file"].nunique(),
        "mistakes": list(worst.head(MOST_MISTAKES).itertuples()),
        "confusions": list(wrong.value_counts(["label", "predicted"]).head(5).items()),
        "most_classes": figures.MOST_CLASSES,
        "most_colours": len(figures.COLOURS),
        "confusion": inline_svg(figures.confusion_figure(rows, run.classes), "Confusion matrix"),
        "roc": inline_svg(figures.roc_figure(rows, run.classes), "ROC curves"),
        "precision": inline_svg(
            figures.precision_recall_figure(rows, run.classes), "Precision-recall curves"
        ),
        "reliability": inline_svg(figures.reliability_figure(rows), "Reliability plot"),
    }


def data(run: Run) -> dict[str, Any]:
    group_sizes = run.usable["group"].value_counts()
    folds = sizes(run.usable[run.usable["fold"] != ""], "fold")
    folds["leaks"] = run.usable.groupby("fold")["leaks"].sum().astype(int)
    return {
        "classes": list(sizes(run.usable, "label").reindex(run.classes, fill_value=0).itertuples()),
        "folds": sorted(folds.itertuples(), key=lambda fold: (fold.Index == "test", fold.Index.zfill(9))),
        "groups": len(group_sizes),
        "single": int((group_sizes == 1).sum()),
        "largest": int(group_sizes.max()),
    }


def searches(run: Run) -> list[dict[str, Any]]:
    """One entry for each recipe that searched, the featured one first."""
    if not run.searches:
        return []
    from foldsafe.report import search_figures as figures
    from foldsafe.report.drawing import inline_svg

    recipes = dict.fromkeys(search["recipe"] for search in run.searches)
    plans = {recipe["name"]: recipe["search"] or {} for recipe in run.info["recipes"]}
    entries = []
    for place, recipe in enumerate(sorted(recipes, key=lambda name: name != run.featured)):
        chosen = [search for search in run.searches if search["recipe"] == recipe]
        trials = run.grouped_trials[run.grouped_trials["recipe"] == recipe]
        searched = trials[trials["role"] == "search"]
        shown = next((search for search in chosen if search["fold"] == "all"), chosen[0])
        one = searched[searched["fold"] == str(shown["fold"])]
        one = (
            one.drop_duplicates("trial") if shown["fold"] == "all" else one[one["repeat"] == shown["repeat"]]
        )
        drawn = {}
        if place < (1 if run.paper else MOST_SEARCHED_RECIPES) and len(one):
            drawn["convergence"] = inline_svg(figures.convergence_figure(trials), "Convergence")
            drawn["history"] = inline_svg(figures.history_figure(one), "Optimisation history")
            if any(search["importance"] for search in chosen):
                drawn["importance"] = inline_svg(figures.importance_figure(chosen), "Parameter importance")
        final = {role: curves.iloc[-1] for role, curves in figures.beside_baseline(trials).items()}
        gaps = final["search"] - final["baseline"] if "baseline" in final else pd.Series(dtype=float)
        failed = trials[trials["loss"].isna()]
        entries.append(
            {
                "recipe": recipe,
                "objective": plans[recipe].get("objective"),
                "chosen": chosen,
                "shown": shown,
                "names": list(dict.fromkeys(name for search in chosen for name in search["settings"])),
                "figures": drawn,
                "contests": len(gaps),
                "wins": int((gaps < 0).sum()),
                "losses": int((gaps > 0).sum()),
                "trials": len(trials),
                "failed": len(failed),
                "errors": list(failed["error"].value_counts().items()),
            }
        )
    return entries


def optimisers(run: Run) -> list[str]:
    """A plot of convergence for each set of recipes that differ only in how they search."""
    # Only the winner searches for a final model, and like must be compared with like.
    trials = run.grouped_trials[
        (run.grouped_trials["role"] == "search") & (run.grouped_trials["fold"] != "all")
    ]
    rivals: dict[str, dict[str, pd.DataFrame]] = {}
    for recipe in run.info.get("recipes") or []:
        own = trials[trials["recipe"] == recipe["name"]]
        if recipe["search"] and len(own):
            problem = [recipe["stages"], *map(recipe["search"].get, ("ranges", "objective"))]
            rivals.setdefault(json.dumps(problem), {})[run.plot_name(recipe["name"])] = own
    contests = [each for each in rivals.values() if len(each) > 1]
    if not contests:
        return []
    from foldsafe.report.drawing import inline_svg
    from foldsafe.report.search_figures import optimisers_figure

    return [inline_svg(optimisers_figure(each), "Convergence of the optimisers") for each in contests]


def departures(run: Run) -> dict[str, list[dict[str, str]]]:
    """Each departure once, under a heading that says whose it is. The most widely shared come first."""
    recipes = [recipe for recipe in run.info.get("recipes") or [] if recipe.get("departures")]
    owners: dict[tuple[str, ...], list[str]] = {}
    for recipe in recipes:
        for words in dict.fromkeys(tuple(each[part] for part in DEPARTURE) for each in recipe["departures"]):
            owners.setdefault(words, []).append(recipe["name"])
    arms = [name for name in run.paper.get("arms", []) if name in run.scored]
    listed: dict[str, list[dict[str, str]]] = {}
    for words, names in sorted(owners.items(), key=lambda entry: -len(entry[1])):
        others = [arm for arm in arms if arm not in names]
        whose = ", ".join(map(run.named, names))
        if set(names) <= set(arms) and len(names) > max(2 * len(others), 1):
            whose = "Every arm" + (f" but {', '.join(others)}" if others else "")
        listed.setdefault(whose, []).append(dict(zip(DEPARTURE, words, strict=True)))
    return listed


def published(run: Run, statistics: dict[str, Any]) -> dict[str, str]:
    """The plots of the papers' statistics, by title."""
    values = {run.plot_name(recipe): own for recipe, own in statistics.get("values", {}).items() if own}
    if not values:
        return {}
    from foldsafe.report import published_figures as figures
    from foldsafe.report.drawing import inline_svg

    unit = statistics["unit"]
    plots = {
        "Residuals": figures.residual_figure(values),
        "Homoscedasticity": figures.homoscedasticity_figure(values),
        "QQ plot": figures.qq_figure(values),
        "Heat map": figures.heat_map_figure(values, unit),
        "Box plot": figures.box_figure(values),
        "Histogram": figures.histogram_figure(values, unit),
    }
    return {title: inline_svg(figure, f"{title}, as published") for title, figure in plots.items()}

"""The figures of an external test, and how far they fall below the model's own."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from foldsafe.experiment.confidence import screen_figures, share
from foldsafe.experiment.matching import Matching
from foldsafe.metrics.bootstrap import intervals, resample
from foldsafe.metrics.scores import Cases
from foldsafe.metrics.tables import METRICS_COLUMNS, metrics_table
from foldsafe.model.bundle import Model
from foldsafe.model.conformal import Votes, plausible

EXTERNAL = "external"  # in place of a fold's name


def predictions_of(rows: pd.DataFrame, model: Model, matching: Matching, recipe: str) -> pd.DataFrame:
    """`rows` are answered images: their verdicts, with `file`, `group` and the matched `label`."""
    answers = matching.answers(rows[[f"p_{name}" for name in model.classes]].to_numpy(float))
    facts = rows.assign(recipe=recipe, repeat=1, fold=EXTERNAL)
    return facts[["recipe", "repeat", "fold", "file", "group", "label"]].join(answers.set_axis(rows.index))


def with_declined(rows: pd.DataFrame, matching: Matching, seed: int) -> Iterator[tuple]:
    """The share that was declined, and the figures if each such image counts as wrong."""
    classes = pd.Index(matching.classes)
    labels, groups = classes.get_indexer(rows["label"]), pd.factorize(rows["group"])[0]
    declined = (rows["predicted"] == "").to_numpy()
    predicted = np.where(declined, len(classes), classes.get_indexer(rows["predicted"].map(matching.model)))
    cases = Cases(labels, predicted, groups, len(classes) + 1, groups.max() + 1)
    metrics = ("balanced_accuracy", "accuracy", "sensitivity")
    scored = resample([cases], metrics, seed)
    yield "declined", "", *share(declined, groups, seed)
    for metric in metrics:
        yield f"with_declined_{metric}", "", *intervals(scored, metric)[0]
    sensitivities = intervals(scored, "sensitivity")[1]
    for label in np.unique(labels):
        yield "with_declined_sensitivity", classes[label], *sensitivities[label]


def promises(rows: pd.DataFrame, model: Model, matching: Matching, seed: int) -> Iterator[tuple]:
    """Whether the plausible sets and the screens hold here, on the images that were answered."""
    sets = plausible(rows[[f"p_{name}" for name in model.classes]].to_numpy(float), model.floors)
    labels, groups = rows["label"].to_numpy(), rows["group"].to_numpy()
    names = np.array(list(matching.model.values()), dtype=object)
    covered = (sets & (labels[:, None] == names)).any(axis=1)
    yield "coverage", "", *share(covered, groups, seed)
    yield "sure", "", *share(sets.sum(axis=1) == 1, groups, seed)
    for name in sorted(set(labels)):
        yield "coverage", name, *share(covered[labels == name], groups[labels == name], seed)
    for own in model.screens:
        name = matching.model[own]
        if (names == name).sum() == 1:  # merged with others, the labels no longer say who has it
            flagged = (rows[f"screen_{own}"] == "positive").to_numpy()
            yield from screen_figures(name, flagged, labels == name, groups, seed)


def external_metrics(
    rows: pd.DataFrame, model: Model, matching: Matching, recipe: str, seed: int
) -> pd.DataFrame:
    """`rows` are the verdicts on every image of a class that the model has, with whether it `leaks`."""
    answered, fair = rows["predicted"] != "", rows["leaks"] == 0
    predictions = predictions_of(rows[answered], model, matching, recipe)
    figures = metrics_table(predictions, matching.classes, rows["file"][~fair], seed).to_numpy().tolist()
    further = [*with_declined(rows[fair], matching, seed)] if fair.any() else []
    further += promises(rows[fair & answered], model, matching, seed)
    return pd.DataFrame(figures + [[recipe, *row] for row in further], columns=METRICS_COLUMNS)


def internal_metrics(
    votes: Votes, matching: Matching, scored: set[str], recipe: str, seed: int
) -> pd.DataFrame:
    """The model's cross-validation, scored again on the same classes under the same names."""
    labels = np.array(list(matching.model.values()), dtype=object)[votes.labels]
    predictions = matching.answers(votes.probabilities).assign(
        recipe=recipe, repeat=votes.repeats, file="", group=votes.groups, label=labels
    )
    return metrics_table(predictions[predictions["label"].isin(scored)], matching.classes, (), seed)


def drop_table(internal: pd.DataFrame, external: pd.DataFrame) -> pd.DataFrame:
    """The internal figure less the external one.

    The two samples are independent, so their intervals combine by squaring and adding (Newcombe 1998).
    """
    both = internal.merge(external, on=["recipe", "metric", "class"], suffixes=("", "_new"))
    both = both[both["metric"] != "majority_accuracy"].dropna()
    ours, theirs = (
        both[[f"{name}{side}" for name in ("value", "low", "high")]].to_numpy(float).T
        for side in ("", "_new")
    )
    drop = ours[0] - theirs[0]
    low = drop - np.hypot(ours[0] - ours[1], theirs[2] - theirs[0])
    high = drop + np.hypot(ours[2] - ours[0], theirs[0] - theirs[1])
    return both.assign(value=drop, low=low, high=high)[METRICS_COLUMNS]

"""A paper's claim beside our results, and in words how they compare.

The page, the command's last lines and the notebook view all take them from here.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from foldsafe.core.errors import counted
from foldsafe.metrics.paper_tables import OURS
from foldsafe.report.run import Run
from foldsafe.report.scores import Score, Scores, primary_metric

HEADLINE = "accuracy"  # the one metric that every paper reports
LEAKY = {"paper": "test set", "paper-folds": "five folds"}
CLASS_METRICS = {"ppv": "Precision", "sensitivity": "Recall", "f1": "F1"}  # of a claim on one class


@dataclass(frozen=True)
class Result:
    """One set of our figures. Its scores are empty where it was not run."""

    kind: Literal["leaky", "grouped", "ours"]
    title: str
    recipe: str
    scores: Scores

    @property
    def headline(self) -> Score:
        return self.scores(HEADLINE)


@dataclass(frozen=True)
class Sheet:
    """Claims and results as the columns of one table."""

    label: str  # the class, or "" for all of them
    metrics: dict[str, str]  # the name of each
    claims: list[dict[str, Any]]
    results: list[Result]


@dataclass(frozen=True)
class SideBySide:
    quotes: list[tuple[str, str]]  # each claimed figure, and what it is
    results: list[Result]  # under the paper's protocol, on grouped folds, and our default
    sheets: list[Sheet]
    verdicts: list[str]  # on the claims
    context: list[str]


def claimed_value(text: str) -> float:
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


def side_of(claim: str, low: float, high: float) -> str | None:
    """Where a claim lies from an interval. It stands for every figure that rounds to its digits."""
    if not low <= high:
        return None
    digits = len(claim.removesuffix("%").partition(".")[2]) + 2 * claim.endswith("%")
    value, slack = claimed_value(claim), 0.5 * 10**-digits
    return "above" if value - slack > high else "below" if value + slack < low else "within"


def claimed_class(run: Run) -> str | None:
    """The class of this data that the paper's claims on one class are about."""
    names = {name.casefold() for claim in run.paper["claims"] for name in claim["label"]}
    return next((name for name in run.classes if re.sub(r"[\W_]", "", name).casefold() in names), None)


def side_by_side(run: Run) -> SideBySide | None:
    if not run.paper or run.metrics.empty:
        return None
    paper, method = run.paper, run.paper["arms"][0]
    claims = [claim for claim in paper["claims"] if claim["arm"] == method]
    overall = [claim for claim in claims if not claim["label"]]
    of_class = [claim for claim in claims if claim["label"]]
    grouped = Result("grouped", "Grouped folds", method, Scores(run.metrics, method, decimal=True))
    ours = Result("ours", "foldsafe's default", OURS, Scores(run.metrics, OURS, decimal=True))
    leaky = leaky_result(run, overall[0]["protocol"] if overall else "paper")

    metrics = paper["metrics"] | {
        name: Score(name).title for name in [primary_metric(run)] if name not in paper["metrics"]
    }
    every_leaky = [leaky_result(run, protocol) for protocol in reversed(LEAKY)]
    sheets = [Sheet("", metrics, overall, those_run([*every_leaky, grouped, ours]))]
    verdicts = [claim_line(claim, leaky, grouped) for claim in overall if grouped.scores]
    if label := claimed_class(run):
        results = [leaky_result(run, of_class[0]["protocol"]), grouped, ours]
        sheets.append(Sheet(label, CLASS_METRICS, of_class, those_run(results)))
    verdicts += gain_lines(run)
    if not grouped.scores:
        verdicts = [f"The paper's method, “{method}”, was not run, so its claim is not tested."]
    elif verdicts:
        verdicts.append("If this is not the paper's data, that alone can explain a gap.")
    elif not (claims or paper["gains"]):
        verdicts = ["There is no published figure to set ours against."]
    context = context_lines(run, leaky, grouped)
    if of_class and not label:
        context.append(
            f"No class is named {' or '.join(of_class[0]['label'])}, so the claims on it are left out."
        )
    return SideBySide(quotes(paper, overall), [leaky, grouped, ours], sheets, verdicts, context)


def those_run(results: Sequence[Result]) -> list[Result]:
    return [result for result in results if result.scores]


def leaky_result(run: Run, protocol: str) -> Result:
    method, metrics = run.paper["arms"][0], run.leaky_metrics
    which = f", {LEAKY[protocol]}" if "paper-folds" in set(metrics["protocol"]) else ""
    scores = Scores(metrics[metrics["protocol"] == protocol], method, decimal=True)
    return Result("leaky", f"The paper's protocol{which}", method, scores)


def quotes(paper: dict[str, Any], overall: Sequence[dict[str, Any]]) -> list[tuple[str, str]]:
    found = [(claim["figures"][HEADLINE], f"accuracy ({claim['title']})") for claim in overall]
    if gains := sorted(paper["gains"].get(HEADLINE, {}).values(), key=claimed_value):
        rivals = counted(len(gains), "other model")
        found.append((f"{gains[0]} to {gains[-1]}", f"higher accuracy than {rivals}"))
    return found


def claim_line(claim: dict[str, Any], leaky: Result, grouped: Result) -> str:
    figure = claim["figures"][HEADLINE]
    places = [
        f"{side} our interval {where} ({score.interval})"
        for score, where in ((leaky.headline, "under its protocol"), (grouped.headline, "on grouped folds"))
        if (side := side_of(figure, score.low, score.high))
    ]
    place = f"lies {', and '.join(places)}" if places else "has no interval of ours to be set against"
    return f"The claimed accuracy of {figure} ({claim['title']}) {place}."


def gain_lines(run: Run) -> list[str]:
    sides = [
        (row["metric"], side_of(run.paper["gains"][row["metric"]][row["b"]], row["low"], row["high"]))
        for _, row in run.paper_gains.iterrows()
    ]
    lines = []
    for metrics, words in (([HEADLINE], "in accuracy"), (run.paper["gains"], "in all metrics")):
        counts = Counter(side for metric, side in sides if side and metric in metrics)
        if counts:
            within = f"{counts['within']} {'lies' if counts['within'] == 1 else 'lie'} within"
            lines.append(
                f"Of {counted(counts.total(), 'claimed gain')} {words}, {within} our intervals on grouped "
                f"folds, {counts['above']} above them and {counts['below']} below."
            )
    return lines


def context_lines(run: Run, leaky: Result, grouped: Result) -> list[str]:
    lines, metric = [], Score(primary_metric(run))
    if leaky.headline.defined and grouped.headline.defined:
        gap = round(leaky.headline.value, 3) - round(grouped.headline.value, 3)  # as written
        side = f"{abs(gap):.3f} {'above' if gap > 0 else 'below'}" if gap else "the same as"
        lines.append(f"Under the paper's protocol, accuracy reads {side} that on grouped folds.")
    majority = Scores(run.metrics, run.featured, decimal=True)("majority_accuracy")
    lines.append(f"Always naming the largest class would score {majority.text}.")
    for _, test in run.paper_comparisons[run.paper_comparisons["b"] == OURS].iterrows():
        lines.append(f"Between “{test['a']}” and “{OURS}” on {metric.name}: {test['verdict']}.")
    if run.winner != grouped.recipe:
        lines.append(f"The saved model is that of “{run.named(str(run.winner))}”, which scored best.")
    if on_test := Scores(run.test_metrics, run.winner, decimal=True):
        lines.append(f"On the test folder, scored once, “{run.winner}” has accuracy {on_test(HEADLINE)}.")
    return lines

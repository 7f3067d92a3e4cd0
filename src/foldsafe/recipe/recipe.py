"""A recipe that has been read and checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from annotated_types import Ge, Interval

from foldsafe.data.folds import INNER_FOLDS
from foldsafe.optim import DEFAULT_METHOD, Choice, Range
from foldsafe.stages.base import Chain, HasWeights, Step, is_slow
from foldsafe.stages.features import describe

USUAL_BUDGET = 20  # trials per fold, when a search is asked for without a number

Objective = Literal["balanced-error", "error", "log-loss"]


@dataclass(frozen=True)
class Search:
    optimiser: str = DEFAULT_METHOD
    budget: Annotated[int, Ge(0)] = 0  # with none, every range stands at its default
    objective: Objective = "balanced-error"
    inner_folds: Annotated[int, Interval(ge=2, le=20)] = INNER_FOLDS
    inner_splits: Annotated[int, Ge(1)] | None = None  # by default, as many as hold out enough images
    population: Annotated[int, Ge(2)] | None = None  # by default, from the budget
    target: float | None = None  # a loss at which to stop
    patience: Annotated[int, Ge(1)] | None = None  # trials without a lower loss, after which to stop
    random_beside: bool = True
    trial: dict[str, dict[str, Any]] = field(default_factory=dict)  # cheaper settings, by stage


@dataclass(frozen=True)
class Recipe:
    name: str
    description: str
    steps: Mapping[str, Step]  # by their titles, such as "pca" and "pca2", with every default in place
    ranges: Mapping[str, Range] = field(default_factory=dict)  # by "title.setting"
    conditions: Mapping[str, tuple[str, tuple[Any, ...]]] = field(default_factory=dict)
    search: Search = field(default_factory=Search)
    departures: tuple[dict[str, str], ...] = ()
    stand_ins: Mapping[str, str] = field(default_factory=dict)  # by the network that the recipe names

    @property
    def searches(self) -> bool:
        return bool(self.ranges) and self.search.budget > 0

    @property
    def defaults(self) -> dict[str, Any]:
        names = {name: name.split(".") for name in self.ranges}
        return {name: getattr(self.steps[title], setting) for name, (title, setting) in names.items()}

    @property
    def networks_trained(self) -> Chain:
        """The steps up to the last one that trains a network. Recipes that agree in them share its fits."""
        chain = self.chain({})
        return chain[: max((count for count, step in enumerate(chain, 1) if is_slow(step)), default=0)]

    def chain(self, settings: Mapping[str, Any]) -> Chain:
        """The steps, with some ranges set to other values than their defaults."""
        steps: dict[str, Any] = dict(self.steps)
        for name, value in settings.items():
            title, setting = name.split(".")
            steps[title] = replace(steps[title], **{setting: value})
        return tuple(steps.values())

    def trial_chain(self, settings: Mapping[str, Any]) -> Chain:
        """The steps as a search tries them."""
        cheaper = self.search.trial.items()
        return self.chain(
            {f"{title}.{key}": each[key] for title, each in cheaper for key in each} | {**settings}
        )

    def with_search(self, optimiser: str | None, budget: int | None) -> "Recipe":
        if budget is None:
            budget = self.search.budget or (USUAL_BUDGET if optimiser else 0)
        search = replace(self.search, optimiser=optimiser or self.search.optimiser, budget=budget)
        return replace(self, search=search)

    def record(self) -> dict[str, Any]:
        """All that decides the recipe's results, as JSON. This fetches any weights that are missing."""
        choices = {
            name: each for name, each in self.ranges.items() if isinstance(each, Choice) and self.searches
        }
        variants = [{}, *({name: option} for name, each in choices.items() for option in each.options)]
        steps = [step for settings in variants for step in self.chain(settings)]
        weights = {step.name: step.fingerprint() for step in steps if isinstance(step, HasWeights)}
        search = vars(self.search) | {
            "ranges": {name: repr(each) for name, each in self.ranges.items()},
            "conditions": dict(self.conditions),
        }
        return {
            "name": self.name,
            "description": self.description,
            "stages": [describe(step) for step in self.steps.values()],
            "networks": list(weights),
            "weights": list(weights.values()),
            "search": search if self.searches else None,
            "inner_folds": self.search.inner_folds,
            "inner_splits": self.search.inner_splits,
            "stand_ins": dict(self.stand_ins),
            "departures": list(self.departures),
        }

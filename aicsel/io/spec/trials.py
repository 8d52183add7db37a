"""The binomial trials of each measurement, from which all models of a dataset get one N."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from aicsel.core.collection import Assumption, Choice, ChoiceSpace
from aicsel.core.dataset import Dataset
from aicsel.core.errors import Location
from aicsel.core.formula import TIME
from aicsel.core.model import Model
from aicsel.io.spec.blocks import BlockEntry, BlockSection
from aicsel.io.spec.checks.partial_evaluation import PartialEvaluator


def declares_trials(entry: BlockEntry) -> bool:
    if entry.section is BlockSection.OBSERVE:
        return entry.value is not None and "trials" in entry.value.noise
    return entry.section is BlockSection.NOISE and entry.name == "trials"


def iter_covering_choices(space: ChoiceSpace) -> Iterator[Choice]:
    """Yield choices that include every option, without enumerating the space."""

    def iter_paths(parent: Choice, assumptions: Sequence[Assumption]) -> Iterator[Choice]:
        yield parent
        for assumption in assumptions:
            for option, nested in assumption.options.items():
                yield from iter_paths({**parent, assumption.name: option}, nested)

    choices = map(space.complete_choice, iter_paths({}, space.assumptions))
    yield from (choice for choice in choices if choice is not None)


def attach_trials(dataset: Dataset, models: Sequence[Model], location: Location) -> Dataset:
    """Give each row the fewest trials that one of `models` states for it, or 1 if none does."""
    columns = replace(dataset.columns, numbers={**dataset.columns.numbers, TIME.name: dataset.time})
    trials = np.full(len(dataset), np.nan)
    for model in models:
        evaluator = PartialEvaluator(model, columns, len(dataset), lambda _: location)
        for name, observable in model.observables.items():
            if observable.noise.family.has_trials:
                stated = evaluator.evaluate_or_nan(observable.noise.trials)
                trials = np.where(dataset.observable == name, np.fmin(trials, stated), trials)
    if np.isnan(trials).all():
        return dataset
    return replace(dataset, trials=np.nan_to_num(trials, nan=1))

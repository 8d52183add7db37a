"""The islands of a few long searches, as tasks for all the workers."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from itertools import batched, chain
from typing import Any

from aicsel.core.dataset import Dataset
from aicsel.core.model import Model
from aicsel.core.options import SearchOptions
from aicsel.core.results import Optimum
from aicsel.execution.executor import Task, TaskFailure
from aicsel.execution.runner import TaskRunner
lazy from aicsel.estimation.centered_fit import find_centered_optimum, is_searched_directly
lazy from aicsel.estimation.islands import Trial, TrialResult, merge_generation, plan_generation
lazy from aicsel.estimation.multistart import Multistart, run_trial
lazy from aicsel.estimation.problem import get_problem
lazy from aicsel.estimation.search_state import SearchState

# In microseconds. Shorter trials share a task, which then outweighs sending the model to a worker.
MIN_TASK_COST = 1e5


def start_search(model: Model, dataset: Dataset, options: SearchOptions) -> Optimum | SearchState:
    """As `tasks.run_search`, but return the state of a search that goes on to the islands."""
    if not is_searched_directly(model, dataset, options):
        return find_centered_optimum(model, dataset, options)
    search = Multistart(get_problem(model, dataset, options), options)
    return search.build_optimum() if search.run_starts() else search.state


def finish_searches(
    runner: TaskRunner,
    options: SearchOptions,
    searches: Sequence[tuple[Model, Dataset, SearchState]],
) -> list[Optimum | TaskFailure]:
    """Continue each suspended search to the result that `tasks.run_search` gives."""
    states = [deepcopy(state) for _, _, state in searches]  # the cache holds the originals
    failures: dict[int, TaskFailure] = {}

    def create_task(index: int, step: Callable[..., Any], argument: object) -> Task:
        model, dataset, _ = searches[index]
        return Task(partial(step, model, dataset, options, argument), model.fingerprint)

    active_indices = list(range(len(states)))
    while active_indices:
        batches = [
            (index, batch)
            for index in active_indices
            for batch in batched(
                plan_generation(states[index]), _choose_batch_size(states[index]), strict=False
            )
        ]
        outcomes = runner.run_tasks(
            "searching further",
            [create_task(index, _run_trials, batch) for index, batch in batches],
        )
        results: dict[int, list[Any]] = {index: [] for index in active_indices}
        for (index, _), outcome in zip(batches, outcomes, strict=True):
            results[index].append(outcome)
            if isinstance(outcome, TaskFailure):
                failures.setdefault(index, outcome)
        for index in results.keys() - failures.keys():
            merge_generation(states[index], options, chain.from_iterable(results[index]))
        active_indices = [
            index
            for index in active_indices
            if index not in failures and not states[index].is_finished(options)
        ]
    conclusions = [create_task(i, _conclude_search, state) for i, state in enumerate(states)]
    optima = runner.run_tasks("searching further", conclusions)
    return [failures.get(index, optimum) for index, optimum in enumerate(optima)]


def _run_trials(
    model: Model, dataset: Dataset, options: SearchOptions, trials: Sequence[Trial]
) -> list[TrialResult]:
    problem = get_problem(model, dataset, options)
    return [run_trial(problem, options, trial) for trial in trials]


def _conclude_search(
    model: Model, dataset: Dataset, options: SearchOptions, state: SearchState
) -> Optimum:
    return Multistart(get_problem(model, dataset, options), options, state).build_optimum()


def _choose_batch_size(state: SearchState) -> int:
    return math.ceil(MIN_TASK_COST * state.search_count / state.cost)

"""The islands: independence of their hits, their stopping rule, and equal results in parallel."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize

from aicsel.core.options import Effort, SearchOptions
from aicsel.estimation import islands, search_state
from aicsel.estimation.islands import TrialKind, TrialResult
from aicsel.estimation.multistart import find_optimum
from aicsel.estimation.search_state import SEARCH_BUDGETS, Member, SearchState
from aicsel.estimation.tracker import LocalResult
from aicsel.execution.executor import SerialExecutor
from aicsel.execution.runner import TaskRunner
from aicsel.model_search.candidate import Candidate
from aicsel.model_search.stages import FitStages

OPTIONS = SearchOptions()
MAX_COST = SEARCH_BUDGETS[Effort.NORMAL].max_cost
TIMES = np.linspace(0, 10, 30)
Y = 5 * np.exp(-2 * TIMES) + 2 * np.exp(-0.2 * TIMES) + np.random.default_rng(0).normal(0, 0.05, 30)
SPEC = """
parameters: {a: positive, b: positive, k: positive, m: positive}
observe: {y: a*exp(-k*t) + b*exp(-m*t)}
"""


def create_state(start_deviances):
    starts = [Member(value, np.ones(1), index) for index, value in enumerate(start_deviances)]
    best = min(starts, key=lambda member: member.deviance)
    state = SearchState(
        best=LocalResult(best.deviance, best.values),
        dimension=10,
        step_limit=1,
        search_count=len(starts),
        start_deviances=list(start_deviances),
    )
    islands.create_islands(state, starts, best)
    return state


def run_scripted_trials(state, get_deviance):
    """Run the islands, where each trial costs 1% of the budget and ends at `get_deviance`."""

    def run_trial(trial):
        branch = replace(trial.branch, cost=MAX_COST / 100, candidates=[])
        deviance = get_deviance(trial)
        branch.record_result(LocalResult(deviance, np.ones(1)))
        return TrialResult(trial, deviance, np.ones(1), branch)

    while not state.is_finished(OPTIONS):
        islands.merge_generation(state, OPTIONS, map(run_trial, islands.plan_generation(state)))


def test_descendants_on_one_island_are_one_hit():
    state = create_state([10, 20, 30, 40, 50, 60])
    run_scripted_trials(
        state, lambda trial: 0 if trial.index % 3 == 0 and trial.kind != TrialKind.RANDOM else 70
    )
    assert state.best.deviance == 0
    assert state.start_deviances.count(0) == 1
    assert state.cost > MAX_COST  # nothing confirms it, so the whole budget is used


def test_agreeing_islands_end_the_search_early():
    state = create_state([10, 20, 30, 40, 50, 60])
    run_scripted_trials(state, lambda trial: 70 if trial.kind is TrialKind.RANDOM else 0)
    assert state.start_deviances.count(0) == islands.ISLAND_COUNT
    assert state.cost < MAX_COST / 5


def test_late_improvement_doubles_the_search():
    state = create_state([10, 20, 30, 40, 50, 60])
    run_scripted_trials(state, lambda trial: 70 if trial.index < 39 else 0)
    assert state.cost == pytest.approx(0.8 * MAX_COST)


class SplittingExecutor(SerialExecutor):
    """Runs copies of the tasks in reverse order, as workers might."""

    def has_spare_workers(self, task_count):
        return True

    def run(self, tasks):
        for index, outcome in super().run(pickle.loads(pickle.dumps(tasks[::-1]))):
            yield len(tasks) - 1 - index, outcome


def test_split_search_equals_serial_search(load_model, monkeypatch):
    # A small budget sends this small model to the islands.
    budget = replace(SEARCH_BUDGETS[Effort.NORMAL], max_cost=1e6)
    monkeypatch.setattr(search_state, "SEARCH_BUDGETS", {Effort.NORMAL: budget})
    model, dataset = load_model(SPEC, t=TIMES, y=Y)
    labels = []
    runner = TaskRunner(SplittingExecutor(), progress=lambda label, *_: labels.append(label))
    stages, candidate = FitStages(runner, OPTIONS), Candidate(model, dataset)
    stages.search_optima([candidate])
    assert "searching further" in labels
    assert candidate.optimum == find_optimum(model, dataset, OPTIONS)

    def compute_residuals(x):
        return x[0] * np.exp(-x[1] * TIMES) + x[2] * np.exp(-x[3] * TIMES) - Y

    variance = 2 * optimize.least_squares(compute_residuals, [5, 2, 2, 0.2]).cost / len(Y)
    expected = len(Y) * (math.log(2 * math.pi * variance) + 1)
    assert candidate.deviance == pytest.approx(expected, abs=1e-3)

    labels.clear()
    stages.search_optima([Candidate(model, dataset)])
    assert not labels  # the cache holds the finished search

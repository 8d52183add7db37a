"""The global search of one model: local searches from random starts, until the best recurs."""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
lazy from statistics import mode

import numpy as np

from aicsel.core.dataset import Dataset, Floats
from aicsel.core.model import Model
from aicsel.core.options import Effort, Optimizer, SearchOptions
from aicsel.core.results import OPTIMUM_TOLERANCE, Optimum
from aicsel.estimation import islands
from aicsel.estimation.block_search import BlockSearch
from aicsel.estimation.centering import Centering
from aicsel.estimation.guesses import UNDEFINED_LIKELIHOOD_REASON, evaluate_guesses
from aicsel.estimation.local_search import REFINEMENT_ACCURACY, SEARCH_ACCURACY, minimize_deviance
from aicsel.estimation.nesting import embed_estimates
from aicsel.estimation.objective import OPTIMUM_INSET
from aicsel.estimation.optimizers import EXPLORERS, Explorer
from aicsel.estimation.problem import FitProblem, get_problem
from aicsel.estimation.rugged.aliases import select_slowest_alias
from aicsel.estimation.rugged.equations import analyze_structure
from aicsel.estimation.rugged.guided_search import has_residual_signal, run_guided_search
from aicsel.estimation.search_state import SEARCH_BUDGETS, Member, SearchState
from aicsel.estimation.subset_fits import SubsetFitter
from aicsel.estimation.tracker import LocalResult, ObjectiveTracker
from aicsel.simulation.kernel.arguments import STATUS_MESSAGES, Accuracy, SolverStatus
lazy from aicsel.estimation.mixed import search as mixed_search

# After so many random starts a rugged objective gets guided ones, for this share of `max_cost`.
FIRST_ROUND_STARTS, GUIDED_COST_FRACTION = 30, 0.1

# Successive starts cycle through these, because no one kind suits every problem: the spread of
# the draw around the typical point in decades (inf is uniform over the range), and whether the
# start is first fitted to the early measurements.
START_SCHEDULE = (
    (0.5, True), (1.0, True), (0.5, False), (2.0, True), (0.3, True),
    (1.0, False), (0.5, True), (math.inf, True), (1.0, True), (2.0, False),
)  # fmt: skip
BLOCK_START_FACTOR = 3  # times `required_hits`: the starts of a search block by block
MAX_DRAWS_PER_START = 20  # attempts to draw a point at which the model has a solution
RESTART_INTERVAL = 4  # after so many starts, a few coordinates of the best point are redrawn

# A limit on integrator steps rejects extreme points early. It is at least a multiple of the steps
# at the best point, is raised if no start succeeds, and is periodically relaxed in case it
# excludes the optimum.
STEP_LIMIT_HEADROOM, STEP_LIMIT_GROWTH = 4, 3
STEP_LIMIT_RELAXATION, STEP_LIMIT_RELAXATION_INTERVAL = 10, 16

REFINEMENT_MARGIN = 1  # a coarse result within this of the best deviance is refined
BIAS_SAFETY_FACTOR = 3  # the margin grows by this multiple of the coarse integration's bias
DUPLICATE_TOLERANCE = OPTIMUM_TOLERANCE / 5  # within this it is the best optimum, already refined
REFINEMENT_TOLERANCE = 1e-4
# Of `max_cost`: the most that one descent may use, and one refinement before the last.
DESCENT_COST_FRACTION, REFINEMENT_COST_FRACTION = 0.6, 0.02
# Results within this deviance of the best, the penalty of one parameter, are alternatives.
ALTERNATIVE_MARGIN, MAX_ALTERNATIVES = 2, 6


@np.errstate(all="ignore")
def find_optimum(model: Model, dataset: Dataset, options: SearchOptions) -> Optimum:
    problem = get_problem(model, dataset, options)
    if options.starts == 0 or not problem.parameters:
        return evaluate_guesses(problem)
    return run_multistart(problem, options)


@np.errstate(all="ignore")
def run_multistart(problem: FitProblem, options: SearchOptions) -> Optimum:
    """Search `problem.objective`. The result depends only on the arguments."""
    if problem.model.random:
        return mixed_search.run_mixed_search(problem, options)
    search = Multistart(problem, options)
    if not search.run_starts():
        while not search.state.is_finished(options):
            trials = islands.plan_generation(search.state)
            results = (run_trial(problem, options, trial) for trial in trials)
            islands.merge_generation(search.state, options, results)
    return search.build_optimum()


@np.errstate(all="ignore")
def run_trial(
    problem: FitProblem, options: SearchOptions, trial: islands.Trial
) -> islands.TrialResult:
    """The result depends only on the arguments."""
    branch = deepcopy(trial.branch)
    return Multistart(problem, options, branch, trial.index).run_trial(trial)


@np.errstate(all="ignore")
def refine_from_donor(
    model: Model,
    dataset: Dataset,
    options: SearchOptions,
    donor: Model,
    estimates: Mapping[str, float],
    centering: Centering | None = None,
) -> Optimum:
    """Run local searches of `model` from the `estimates` of another model, `donor`.

    If `model` is centered, `centering` converts the estimates to its parameters.
    """
    problem = get_problem(model, dataset, options)
    if not problem.parameters:
        return Optimum()
    rng = problem.create_rng(options, sorted(estimates.items()))
    search = Multistart(problem, options)
    embeddings, starts = embed_estimates(problem, donor, estimates, rng, centering)
    for values in embeddings:  # so that a model never fits worse than one nested in it
        deviance = problem.compute_deviance(values, REFINEMENT_ACCURACY)
        search.state.record_result(LocalResult(deviance, values))
    for values in starts:
        search.search_from_point(problem.to_point(values))
    optimum = search.build_optimum()
    return replace(optimum, start_deviances=(), seeded_deviances=(optimum.deviance,))


def _search_without_islands(problem: FitProblem, options: SearchOptions) -> SearchState:
    search = Multistart(problem, options)
    search.run_starts()
    return search.state


class Multistart:
    """Runs the local searches of one global search, and owns the workspaces that they share."""

    def __init__(
        self,
        problem: FitProblem,
        options: SearchOptions,
        state: SearchState | None = None,
        *stream_key: object,
    ) -> None:
        """`state` continues an earlier search, and `stream_key` selects the random numbers."""
        self._problem, self._options = problem, options
        self._workspace = problem.objective.create_workspace()
        self._subset_fitter = SubsetFitter(problem)
        self._rng = problem.create_rng(options, *stream_key)
        self.state = state or SearchState(
            best=LocalResult(math.inf, np.full(len(problem.parameters), math.nan)),
            dimension=len(problem.searched_indices),
            step_limit=SEARCH_ACCURACY.max_steps,
        )
        self._max_cost = SEARCH_BUDGETS[options.effort].max_cost
        self._last_values = self.state.best.values  # where the last local search ended
        self._members: list[Member] = []  # for the islands: the optimum of each start
        self._best_start_index = 0  # the start from which the best point descends

    @np.errstate(all="ignore")
    def run_starts(self) -> bool:
        """Return whether the search is finished. If not, its state is ready for the islands."""
        state, options = self.state, self._options
        if not state.dimension:
            for _ in range(options.starts or 1):
                state.start_deviances.append(self.search_from_point(np.empty(0)))
            return True
        guess = self._build_guess_point()
        if guess is not None:
            self._record_start(self.search_from_point(guess, target_deviance=math.inf))
        if self._run_block_starts(guess):
            return True
        self._run_random_starts(guess, FIRST_ROUND_STARTS)
        if self._run_guided_starts():
            return True
        self._run_random_starts(guess)
        if state.is_finished(options):
            return True
        best = Member(state.best.deviance, state.best.values, self._best_start_index)
        islands.create_islands(state, self._members, best)
        return False

    def run_trial(self, trial: islands.Trial) -> islands.TrialResult:
        search = partial(self.search_from_point, target_deviance=trial.island_deviance)
        if trial.kind is islands.TrialKind.RANDOM:
            deviance = self._run_random_start(trial.index // len(islands.TrialKind), search)
        else:
            start = islands.create_start(trial.kind, trial.members, self._problem.space, self._rng)
            deviance = self._search_with_subsets(start, search)
        return islands.TrialResult(trial, deviance, self._last_values, self.state)

    def search_from_point(
        self, start: Floats, explorer: Explorer | None = None, target_deviance: float | None = None
    ) -> float:
        """Search at coarse accuracy, refine a promising result, and return the final deviance.

        The search is abandoned if it cannot reach `target_deviance`, by default the best one.
        """
        self.state.search_count += 1
        step_limit = max(self.state.step_limit, STEP_LIMIT_HEADROOM * self.state.best.step_count)
        if self.state.search_count % STEP_LIMIT_RELAXATION_INTERVAL == 1:
            step_limit *= STEP_LIMIT_RELAXATION
        coarse_accuracy = replace(SEARCH_ACCURACY, max_steps=step_limit)
        tracker = self._create_tracker(coarse_accuracy)
        if explorer and tracker.compute_deviance(start) < math.inf:
            start = explorer(tracker, start, self._rng)
        best_deviance, bias = self.state.best.deviance, self.state.coarse_bias
        target_deviance = best_deviance if target_deviance is None else target_deviance
        result = minimize_deviance(
            tracker,
            start,
            deviance_cutoff=target_deviance + abs(bias) + REFINEMENT_MARGIN,
            scale_by_jacobian=self.state.search_count % 2 == 0,
            max_cost=DESCENT_COST_FRACTION * self._max_cost,
        )
        self.state.cost += tracker.cost
        if result.deviance == math.inf:
            self.state.failure_statuses.append(result.status)
            return math.inf
        deviance, self._last_values = result.deviance - bias, result.values
        if abs(deviance - best_deviance) < DUPLICATE_TOLERANCE:
            self.state.candidates.append(replace(result, deviance=deviance))
            return max(best_deviance, deviance)
        if deviance - best_deviance > REFINEMENT_MARGIN + BIAS_SAFETY_FACTOR * abs(bias):
            return deviance
        return self._refine_point(tracker.best_point, result.step_count, coarse_accuracy)

    @np.errstate(all="ignore")
    def build_optimum(self) -> Optimum:
        if not self.state.is_best_converged:
            self._finish_refinement()
        problem, best, start_deviances = (
            self._problem,
            self.state.best,
            tuple(self.state.start_deviances),
        )
        if best.deviance == math.inf:
            status = SolverStatus(mode(self.state.failure_statuses or [SolverStatus.SUCCESS]))
            cause = STATUS_MESSAGES.get(status, UNDEFINED_LIKELIHOOD_REASON)
            return Optimum(reason=f"at every point tried, {cause}", start_deviances=start_deviances)
        alternatives = [
            result.values
            for result in self.state.candidates
            if result.deviance < best.deviance + ALTERNATIVE_MARGIN
        ]
        alternatives.sort(
            key=lambda values: -problem.full_transform.compute_distance(values, best.values)
        )
        optimum = Optimum(
            deviance=best.deviance,
            estimates=problem.to_estimates(best.values),
            start_deviances=start_deviances,
            alternative_optima=tuple(map(problem.to_estimates, alternatives[:MAX_ALTERNATIVES])),
            has_residual_signal=self.state.doubtful_deviance < math.inf
            and has_residual_signal(problem, best.values),
        )
        return select_slowest_alias(problem, self._options, optimum)

    def _finish_refinement(self) -> None:
        best = self.state.best
        point = self._problem.to_point(best.values, OPTIMUM_INSET)
        self._refine_point(point, best.step_count, SEARCH_ACCURACY, DESCENT_COST_FRACTION)

    def _run_random_starts(self, guess: Floats | None, max_starts: float = math.inf) -> None:
        state, options = self.state, self._options
        search = partial(self.search_from_point, explorer=EXPLORERS.get(options.optimizer))
        while (start_count := len(state.start_deviances)) < max_starts:
            if state.is_finished(options) or state.needs_islands(options):
                break
            self._record_start(self._run_random_start(start_count, search))
            is_restart_due = len(self.state.start_deviances) % RESTART_INTERVAL == 0
            if is_restart_due and options.optimizer == Optimizer.AUTO:
                if self.state.best.deviance < math.inf:
                    self._restart_near_point(
                        self._problem.to_point(self.state.best.values, OPTIMUM_INSET)
                    )
                if guess is not None:
                    self._restart_near_point(guess)

    def _record_start(self, deviance: float) -> None:
        """Record the last local search as an independent start."""
        start_index = len(self.state.start_deviances)
        self.state.start_deviances.append(deviance)
        self._members.append(Member(deviance, self._last_values, start_index))
        if deviance <= self.state.best.deviance:
            self._best_start_index = start_index

    def _run_block_starts(self, guess: Floats | None) -> bool:
        """Search each of many blocks on its own rows. Return whether that ends the search."""
        state, options = self.state, self._options
        if options.optimizer != Optimizer.AUTO or options.starts is not None:
            return False
        search = BlockSearch(self._problem, options, _search_without_islands)
        if not search.is_applicable:
            return False
        budget, swept_deviance = SEARCH_BUDGETS[options.effort], math.inf
        self._run_random_starts(guess, budget.required_hits * (search.shared_count + 1))
        for attempt in range(BLOCK_START_FACTOR * budget.required_hits):
            continues_best = not attempt and state.best.deviance < math.inf
            start = state.best if continues_best else search.draw_start(self._rng)
            result = search.sweep_blocks(start, self._rng, swept_deviance)
            if result is not start:
                state.record_result(result)
                self._last_values = result.values
                self._record_start(result.deviance)
            swept_deviance = state.best.deviance
            hits = np.less(state.start_deviances, swept_deviance + OPTIMUM_TOLERANCE)
            if hits.sum() >= budget.required_hits:
                # Starts can agree on a wrong shared period, which only guided starts correct.
                return options.effort != Effort.THOROUGH and (
                    analyze_structure(self._problem.model).is_smooth
                    or not has_residual_signal(self._problem, state.best.values)
                )
            if search.cost > budget.max_cost:
                break
        return False

    def _run_guided_starts(self) -> bool:
        """Search a rugged objective further. Return whether that ends the search."""
        options = self._options
        has_few_starts = options.starts is not None and options.starts < FIRST_ROUND_STARTS
        if options.optimizer != Optimizer.AUTO or has_few_starts:
            return False
        max_cost = GUIDED_COST_FRACTION * SEARCH_BUDGETS[options.effort].max_cost
        guided = run_guided_search(
            self._problem, options, self.state.best, self.state.start_deviances, max_cost
        )
        for result in guided.results:
            self.state.record_result(result)
            self._last_values = result.values
            self._record_start(result.deviance)
        self.state.cost += guided.cost
        if guided.has_residual_signal:
            self.state.doubtful_deviance = self.state.best.deviance
        return guided.is_settled and options.starts is None and options.effort != Effort.THOROUGH

    def _create_tracker(self, accuracy: Accuracy) -> ObjectiveTracker:
        return ObjectiveTracker(self._problem.objective, self._workspace, accuracy)

    def _build_guess_point(self) -> Floats | None:
        """Return the guesses completed with typical values, or None if there are none to use."""
        problem = self._problem
        guesses = np.array([parameter.guess for parameter in problem.parameters], dtype=float)
        guesses = guesses[problem.searched_indices]
        is_missing = np.isnan(guesses)
        if is_missing.all() or self._options.optimizer == Optimizer.MULTISTART:
            return None
        return problem.transform.to_point(
            np.where(is_missing, problem.transform.typical_values, guesses)
        )

    def _run_random_start(self, index: int, search: Callable[[Floats], float]) -> float:
        """Run `search` from the kind of start that `index` selects. Return its final deviance."""
        decades, use_early_fit = START_SCHEDULE[index % len(START_SCHEDULE)]
        for _ in range(MAX_DRAWS_PER_START):
            start = self._problem.transform.draw_point(self._rng, decades)
            if use_early_fit:
                start = self._subset_fitter.fit_early_times(start)
            if (deviance := self._search_with_subsets(start, search)) < math.inf:
                return deviance
        state = self.state
        if (
            state.best.deviance == math.inf
            and SolverStatus.TOO_MANY_STEPS in state.failure_statuses
        ):
            state.step_limit = min(
                STEP_LIMIT_GROWTH * state.step_limit, REFINEMENT_ACCURACY.max_steps
            )
        return math.inf

    def _restart_near_point(self, point: Floats) -> None:
        """Search with a few coordinates redrawn. That is not independent, so it is never a hit."""
        if np.isfinite(point).all():
            start = islands.redraw_coordinates(point, self._problem.space, self._rng)
            self._search_with_subsets(start, self.search_from_point)

    def _search_with_subsets(self, start: Floats, search: Callable[[Floats], float]) -> float:
        deviance = self._subset_fitter.search_from_point(start, search)
        self.state.cost += self._subset_fitter.cost
        self._subset_fitter.cost = 0
        return deviance

    def _refine_point(
        self,
        point: Floats,
        step_count: int,
        coarse_accuracy: Accuracy,
        cost_fraction: float = REFINEMENT_COST_FRACTION,
    ) -> float:
        """Continue a coarse search that ended at `point`, and return the final deviance."""
        tracker = self._create_tracker(REFINEMENT_ACCURACY)
        result = minimize_deviance(
            tracker,
            point,
            tolerance=REFINEMENT_TOLERANCE,
            deviance_cutoff=self.state.best.deviance + REFINEMENT_MARGIN / 2,
            max_cost=cost_fraction * self._max_cost,
        )
        self.state.cost += tracker.cost
        if result.deviance == math.inf:
            self.state.failure_statuses.append(result.status)
            return math.inf
        self._last_values = result.values
        if self.state.record_result(replace(result, step_count=step_count)):
            self.state.is_best_converged = tracker.cost < cost_fraction * self._max_cost
            deviance = self._create_tracker(coarse_accuracy).compute_deviance(tracker.best_point)
            self.state.coarse_bias = deviance - result.deviance if deviance < math.inf else 0
        return result.deviance

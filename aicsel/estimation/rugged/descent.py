"""Screening of trial values, and local searches from the best of them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.local_search import REFINEMENT_ACCURACY, SEARCH_ACCURACY, minimize_deviance
from aicsel.estimation.objective import OPTIMUM_INSET, Objective
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.rugged.spectrum import find_highest_peaks
from aicsel.estimation.tracker import LocalResult, ObjectiveTracker

CYCLE_RTOL = 1e-5  # tighter than for random starts, because errors of phase accumulate
STEPS_PER_TIME = 15  # the limit on integrator steps; it permits a cycle in every few samples
DESCENT_TOLERANCE, MAX_DESCENT_EVALUATIONS = 0.01, 80
REFINEMENT_TOLERANCE = 1e-4
# Random steps around an optimum range over these multiples of the standard errors...
JITTER_SCALES = np.geomspace(0.1, 10, 40)
MAX_JITTER_SD = 0.1  # ...which are limited to this many e-folds
# Paths start so many e-folds along the flattest direction, in which only jumps change the fit.
PATH_OFFSETS = np.array([-1, -0.3, 0, 0.3, 1])
PATH_STEP_COUNT, MAX_STEP, PATH_RCOND = 5, 0.5, 1e-5
OUTLIER_RATIO = 4  # to the median residual; a weight there is 1/4 (Geman-McClure)


class Move(NamedTuple):
    """Trial values. The draws of one placement differ only in parameters that a descent can fit."""

    trials: Floats  # (placements, draws, parameters)
    is_scan: bool = False  # adjacent placements are neighbors, so only local minima are followed
    descent_count: int = 3


class Descender:
    """Searches one problem locally, and counts the cost. It owns a workspace."""

    def __init__(self, problem: FitProblem, objective: Objective[Any] | None = None) -> None:
        self.problem, self.cost = problem, 0.0
        self._objective = objective or problem.objective
        self._workspace = self._objective.create_workspace()
        step_limit = STEPS_PER_TIME * len(np.unique(problem.dataset.time))
        self._accuracy = replace(
            SEARCH_ACCURACY, rtol=CYCLE_RTOL, max_steps=max(step_limit, SEARCH_ACCURACY.max_steps)
        )

    def apply_move(self, move: Move, current: LocalResult) -> LocalResult:
        """Descend from the best draw of the best placements, and return the best result."""
        deviances = self.compute_deviances(move.trials)
        best_draws, minima = deviances.argmin(axis=1), deviances.min(axis=1)
        if move.is_scan:
            placements = find_highest_peaks(-minima, move.descent_count)
        else:
            placements = np.argsort(minima, kind="stable")[: move.descent_count]
        for placement in placements[minima[placements] < math.inf]:
            trial = move.trials[placement, best_draws[placement]]
            result = self.descend_from(trial, current.deviance)
            current = result if result.deviance < current.deviance else current
        return current

    def compute_deviances(self, trials: Floats) -> Floats:
        """`trials` has shape (..., parameters). One with an undefined value gets inf."""
        tracker, problem = self._create_tracker(), self.problem
        searched = trials[..., problem.searched_indices]
        points = problem.transform.to_point(searched, OPTIMUM_INSET)
        deviances = np.full(trials.shape[:-1], math.inf)
        for index in zip(*np.nonzero(np.isfinite(searched).all(axis=-1)), strict=True):
            deviances[index] = tracker.evaluate_point(points[index]).deviance
        self.cost += tracker.cost
        return deviances

    def evaluate_values(self, values: Floats) -> LocalResult:
        tracker = self._create_tracker()
        tracker.evaluate_point(self.problem.to_point(values, OPTIMUM_INSET))
        return tracker.build_result()

    def descend_from(
        self,
        values: Floats,
        deviance_cutoff: float = math.inf,
        max_evaluations: int = MAX_DESCENT_EVALUATIONS,
    ) -> LocalResult:
        tracker = self._create_tracker()
        result = minimize_deviance(
            tracker,
            self.problem.to_point(values),
            tolerance=DESCENT_TOLERANCE,
            deviance_cutoff=deviance_cutoff,
            max_evaluations=max_evaluations,
        )
        self.cost += tracker.cost
        return result

    def refine_result(self, result: LocalResult) -> LocalResult:
        """Converge at the accuracy at which the results of all searches are compared."""
        tracker = ObjectiveTracker(self._objective, self._workspace, REFINEMENT_ACCURACY)
        point = self.problem.to_point(result.values, OPTIMUM_INSET)
        refined = minimize_deviance(tracker, point, tolerance=REFINEMENT_TOLERANCE)
        self.cost += tracker.cost
        return refined

    def draw_values(self, rng: np.random.Generator, decades: float) -> Floats:
        """Return random searched values, with typical ones for the other parameters."""
        problem = self.problem
        values = problem.full_transform.typical_values.copy()
        point = problem.transform.draw_point(rng, decades)
        values[problem.searched_indices] = problem.transform.to_values(point)
        return values

    def iter_jump_moves(self, values: Floats, rng: np.random.Generator) -> Iterator[Move]:
        """Yield small moves for an objective with jumps.

        A descent stops where one more sample would cross a jump. So the trials are random steps
        from the approximate posterior, and paths from a few of those that ignore the jumps.
        """
        point = self.problem.to_point(values)
        _, jacobian = self._linearize_at_point(point)
        curvatures, directions = np.linalg.eigh(jacobian @ jacobian.T)
        spreads = JITTER_SCALES[:, None] / np.sqrt(curvatures.clip(0) + MAX_JITTER_SD**-2)
        neighbors = point + rng.normal(0, spreads) @ directions.T
        yield Move(self._insert_points(values, neighbors[:, None]), descent_count=2)
        flat_steps = np.outer(PATH_OFFSETS * rng.uniform(0.5, 1.5), directions[:, 0])
        paths = [self._follow_gradient(start) for start in point + flat_steps]
        yield Move(self._insert_points(values, np.array(paths)), descent_count=2)

    def _follow_gradient(self, point: Floats) -> list[Floats]:
        """Return Gauss-Newton iterates, without outliers and without a test of the deviance."""
        points = []
        for _ in range(PATH_STEP_COUNT):
            residuals, jacobian = self._linearize_at_point(point)
            scale = OUTLIER_RATIO * np.median(np.abs(residuals)) or 1
            weights = 1 / (1 + (residuals / scale) ** 2)
            step = np.linalg.lstsq((jacobian * weights).T, residuals * weights, PATH_RCOND)[0]
            points.append(point := point - step / max(np.abs(step).max() / MAX_STEP, 1))
        return points

    def _linearize_at_point(self, point: Floats) -> tuple[Floats, Floats]:
        """Return the standardized residuals and their Jacobian, or zeros if they are undefined."""
        tracker = self._create_tracker()
        evaluation = tracker.evaluate_point(point)
        self.cost += tracker.cost
        if evaluation.deviance < math.inf and (
            linearization := self._objective.linearize_at_point(evaluation, self._workspace)
        ):
            residuals, jacobian, scale = linearization
            if np.isfinite(np.square(jacobian / scale).sum()):
                return residuals / scale, jacobian / scale
        return np.zeros(1), np.zeros((len(point), 1))

    def _insert_points(self, values: Floats, points: Floats) -> Floats:
        trials = np.tile(values, (*points.shape[:-1], 1))
        trials[..., self.problem.searched_indices] = self.problem.transform.to_values(points)
        return trials

    def _create_tracker(self) -> ObjectiveTracker:
        return ObjectiveTracker(self._objective, self._workspace, self._accuracy)

"""Local minimization of an `Objective` with MINPACK's Levenberg-Marquardt.

Moré (1978), The Levenberg-Marquardt algorithm: implementation and theory, Lecture Notes in
Mathematics 630.
"""

import math
from contextlib import suppress

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.optimize import leastsq

from aicsel.core.dataset import Floats
from aicsel.estimation.objective import Evaluation
from aicsel.estimation.reduced_jacobian import ReducedJacobian
from aicsel.estimation.sum_of_squares import SumOfSquares
from aicsel.estimation.tracker import LocalResult, ObjectiveTracker
from aicsel.simulation.kernel.arguments import Accuracy

# Random starts run at the first accuracy; those that may be the best continue at the second.
SEARCH_ACCURACY = Accuracy(rtol=1e-4, atol_factor=1e-2, max_steps=1500, guards_broad_pulses=False)
REFINEMENT_ACCURACY = Accuracy(rtol=1e-7, atol_factor=1e-4, max_steps=50_000)
# In microseconds: the most that one refit of a check after the search may cost.
MAX_REFIT_COST = 3e6

MIN_STEP_COUNT = 4  # that a descent may take, whatever they cost
PROGRESS_WINDOW = 8  # evaluations over which the decrease of the deviance is measured
# A descent stops if this many more windows at its current rate would not reach the cutoff.
MAX_CATCH_UP_WINDOWS = 50
# It also stops once this many steps in succession are predicted to gain no more than that rate.
MAX_SLOW_STEPS = 4

# A step that gains less than this fraction of the predicted decrease is corrected for curvature.
# MINPACK enlarges its trust region from the same ratio on.
MIN_UNCORRECTED_GAIN, MAX_CORRECTIONS = 0.75, 3
UNCORRECTED_STEP_COUNT = 6  # the first steps have not reached a valley yet

# A failed evaluation reports this multiple of the initial norm, so that its step is rejected.
FAILURE_NORM_FACTOR = 10
MAX_FAILURE_NORM = 1e150  # its square does not overflow
MIN_JACOBIAN_SCALE = 1e-3  # relative to the largest; bounds the steps of insensitive coordinates
STEP_TOLERANCE = 1e-10  # small enough that the deviance, not the step, decides convergence
FTOL_SAFETY_FACTOR = 0.1  # MINPACK tests one step, which gains less than all that remain


@np.errstate(all="ignore")
def minimize_deviance(
    tracker: ObjectiveTracker,
    start: Floats,
    *,
    tolerance: float = 1e-3,
    deviance_cutoff: float = math.inf,
    scale_by_jacobian: bool = False,
    max_evaluations: int = 400,
    max_cost: float = math.inf,
) -> LocalResult:
    """Descend until the deviance falls by less than `tolerance` or cannot reach `deviance_cutoff`.

    `scale_by_jacobian` scales the trust region by the initial Jacobian instead of measuring it
    in e-folds. The two scalings reach different optima. `max_cost` limits `tracker.cost`.
    """
    evaluation = tracker.evaluate_point(start)
    if evaluation.deviance < math.inf and tracker.objective.space.is_free.any():
        descent = _Descent(tracker, evaluation, tolerance, deviance_cutoff, max_cost)
        descent.run_minpack(scale_by_jacobian, max_evaluations)
    return tracker.build_result()


class _StopDescent(Exception):
    """Ends `leastsq` from inside a callback."""


class _Descent:
    """One call of MINPACK. Its variables are displacements, so the first step has length <= 1.

    It solves the problem of `ReducedJacobian`. A trial step may be corrected before its norm is
    reported. So each displacement is applied relative to the last accepted one, not to the start.
    """

    def __init__(
        self,
        tracker: ObjectiveTracker,
        start: Evaluation,
        tolerance: float,
        deviance_cutoff: float,
        max_cost: float,
    ) -> None:
        self._tracker, self._objective = tracker, tracker.objective
        transform = self._objective.space.transform
        self._tolerance, self._deviance_cutoff = tolerance, deviance_cutoff
        self._max_cost = max_cost
        self._sum_of_squares = SumOfSquares(
            start.deviance, start.residuals, self._objective.is_least_squares
        )
        size = len(start.point)
        self._origin, self._reduced_residuals = np.zeros(size), np.zeros(size + 1)
        self._best_deviances, self._slow_step_count = [tracker.best_deviance], 0

        # MINPACK requests the same point repeatedly, so the last one is memoized.
        self._displacement_key = self._origin.tobytes()
        self._evaluation, self._residuals = start, self._sum_of_squares.initial_residuals
        self._norm = math.sqrt(self._residuals.dot(self._residuals))
        self._failure_norm = min(MAX_FAILURE_NORM, FAILURE_NORM_FACTOR * self._norm)
        self._reduced = ReducedJacobian(transform, start.point)
        self._linearized: Evaluation | None = None  # where `_reduced` was last updated
        self._base_point, self._base_displacement = start.point, self._origin
        self._base_norm, self._scales = self._norm, transform.half_widths

    def run_minpack(self, scale_by_jacobian: bool, max_evaluations: int) -> None:
        # d deviance / d log(sum of squares), which converts the tolerance into a relative one.
        sensitivity = len(self._residuals) if self._objective.is_least_squares else self._norm**2
        with suppress(_StopDescent):
            if scale_by_jacobian:
                norms = np.linalg.norm(self._compute_jacobian(self._origin), axis=0)
                relative_norms = norms / (norms.max() + 1e-300)
                self._scales = np.maximum(relative_norms, MIN_JACOBIAN_SCALE) * self._scales.mean()
            leastsq(
                self._compute_residuals,
                self._origin,
                Dfun=self._compute_jacobian,
                full_output=True,  # otherwise reaching `maxfev` emits a warning
                ftol=FTOL_SAFETY_FACTOR * self._tolerance / sensitivity,
                xtol=STEP_TOLERANCE,
                maxfev=max_evaluations,
                factor=1,
                diag=self._scales,
            )

    def _compute_residuals(self, displacement: Floats) -> Floats:
        if (key := displacement.tobytes()) != self._displacement_key:
            self._displacement_key = key
            step = displacement - self._base_displacement
            # The model of the squared norm along the step is -2 slope x + curvature x².
            change = self._reduced.matrix.dot(step)
            slope, curvature = -self._base_norm * change.item(0), float(change.dot(change))
            self._check_predicted_gain(2 * slope - curvature)
            self._norm = math.inf
            if not self._try_step(step):
                self._norm = self._failure_norm
            elif len(self._best_deviances) > UNCORRECTED_STEP_COUNT:
                self._correct_step(step, slope, curvature)
            self._check_progress()
        self._reduced_residuals[0] = self._norm
        return self._reduced_residuals.copy()  # MINPACK may keep and overwrite it

    def _check_predicted_gain(self, gain: float) -> None:
        """Stop if a decrease of the squared norm by `gain` is not worth an evaluation."""
        resolution, scale = self._evaluation.resolution, self._evaluation.residual_scale
        excess = self._tracker.best_deviance - self._deviance_cutoff
        is_slow = MAX_CATCH_UP_WINDOWS * PROGRESS_WINDOW * gain < excess * scale * scale
        self._slow_step_count = self._slow_step_count + 1 if is_slow else 0
        if self._slow_step_count == MAX_SLOW_STEPS or (resolution and gain < resolution):
            raise _StopDescent

    def _try_step(self, step: Floats) -> bool:
        """Evaluate `step`. If its norm is below `_norm`, make it the trial and return True."""
        evaluation = self._tracker.evaluate_point(self._base_point + step)
        if evaluation.deviance == math.inf:
            return False
        residuals = self._sum_of_squares.extend_residuals(evaluation.deviance, evaluation.residuals)
        if is_lower := (norm := math.sqrt(residuals.dot(residuals))) < self._norm:
            self._evaluation, self._residuals, self._norm = evaluation, residuals, norm
        return is_lower

    def _correct_step(self, step: Floats, slope: float, curvature: float) -> None:
        """Correct `step` for the curvature of the residuals, if it gains less than predicted.

        A straight step leaves a curved valley. The correction cancels the part of the residuals
        that the Jacobian did not predict, with the same damping as the step: geodesic acceleration
        (Transtrum and Sethna 2012, arXiv:1201.5885), here differenced over the whole step.
        """
        base, root, base_norm = self._linearized, self._reduced.matrix, self._base_norm
        max_squared_norm = base_norm**2 - MIN_UNCORRECTED_GAIN * (2 * slope - curvature)
        if self._norm**2 <= max_squared_norm:
            return
        assert base and self._reduced.full_jacobian is not None
        squared_scales = self._scales * self._scales
        squared_length = squared_scales.dot(step * step)
        damping = max(slope - curvature, 0) / squared_length  # MINPACK's, recovered from its step
        matrix = root.T.dot(root)
        matrix.ravel()[:: len(step) + 1] += damping * squared_scales
        corrected_step = step
        for _ in range(MAX_CORRECTIONS):
            changes = self._evaluation.compute_residual_changes(base)
            jacobian = self._reduced.full_jacobian[:, : len(changes)]
            errors = corrected_step.dot(jacobian) - changes
            _, correction, error_code = dposv(matrix, jacobian.dot(errors))
            if error_code or not squared_scales.dot(correction * correction) < squared_length:
                break
            corrected_step = step + correction
            if not self._try_step(corrected_step) or self._norm**2 <= max_squared_norm:
                break

    def _compute_jacobian(self, displacement: Floats) -> Floats:
        if displacement.tobytes() != self._displacement_key:
            self._compute_residuals(displacement)
        evaluation, residuals = self._evaluation, self._residuals
        if evaluation is self._linearized:
            return self._reduced.matrix
        linearization = self._objective.linearize_at_point(evaluation, self._tracker.workspace)
        if linearization is None or self._norm == 0:
            raise _StopDescent
        jacobian = self._sum_of_squares.extend_jacobian(linearization.jacobian)
        if not self._reduced.update_matrix(evaluation.point, jacobian, residuals, self._norm):
            raise _StopDescent
        self._linearized, self._base_norm = evaluation, self._norm
        self._base_point, self._base_displacement = evaluation.point, displacement.copy()
        return self._reduced.matrix

    def _check_progress(self) -> None:
        history, best_deviance = self._best_deviances, self._tracker.best_deviance
        history.append(best_deviance)
        if len(history) > MIN_STEP_COUNT and self._tracker.cost > self._max_cost:
            raise _StopDescent
        if len(history) > 2 * PROGRESS_WINDOW:
            decrease = history[-PROGRESS_WINDOW - 1] - best_deviance
            excess = best_deviance - self._deviance_cutoff
            if decrease < self._tolerance or MAX_CATCH_UP_WINDOWS * decrease < excess:
                raise _StopDescent

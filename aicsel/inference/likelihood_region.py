"""The extremes of predictions over the parameter values whose deviance is below a threshold.

Each extreme is a limit of that prediction's profile likelihood (Kreutz, Raue & Timmer 2012, BMC
Syst. Biol. 6, 120). Every parameter vector found is kept as a *member*, with all its predictions,
so one constrained fit supplies the start, and often the limit, for many other rows.

A prediction y is measured by its *distance* from the estimate in z = asinh((y - center) / scale),
toward one side. The *height* of a member is the square root of its rise in deviance. The two are
proportional where the profile is quadratic.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from aicsel.core.dataset import Floats, Integers
from aicsel.core.parameters import find_dependencies
from aicsel.estimation.local_search import REFINEMENT_ACCURACY, minimize_deviance
from aicsel.estimation.objective import OPTIMUM_INSET
from aicsel.estimation.penalized_objective import PenalizedObjective
from aicsel.estimation.point_workspace import PointWorkspace
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.refit import REFIT_INSET
from aicsel.estimation.tracker import ObjectiveTracker
from aicsel.inference.constraints import ParameterConstraint
from aicsel.inference.series import remove_noise
from aicsel.inference.thresholds import FitUncertainty
from aicsel.simulation.kernel.arguments import Accuracy
from aicsel.simulation.simulator import Simulator

# The width of the penalty, relative to the distance over which the height rises by 1.
_RELATIVE_PENALTY_WIDTH = 0.1
_FIT_TOLERANCE, _MAX_FIT_EVALUATIONS = 1e-4, 120  # of one constrained fit
_TYPICAL_FIT_EVALUATIONS = 10
_MAX_FITS = 30  # for one limit; growth and bisection each need at most about 12
_MAX_GROWTH = 4  # of the distance in one step
_MAX_STEP = 5  # in z, unless the distance is larger
_MIN_FIRST_STEP = 1e-6  # in z; a smaller standard error comes from a saturated prediction
_HEIGHT_TOLERANCE = 0.01  # relative; interpolation then leaves an error of about its square
_MIN_PROGRESS = 1e-3  # the fraction of a step below which a prediction is at its extreme
# A fit that makes no progress is repeated with a penalty of this width, relative to the step.
_STIFF_PENALTY_WIDTH = 0.01
_MIN_SLOPE_RATIO = 0.03  # of a tangent to a secant; a saturated prediction has no tangent
_SINGULAR_VALUE_FLOOR = 1e-7  # relative; the derivatives are forward differences
# The first step along a parameter's own profile, in z, and the bisections of the last one.
_FIRST_PARAMETER_STEP, _PARAMETER_BISECTIONS = 0.5, 4
# The estimated microseconds of one model's searches. Later rows use the members found so far.
_MAX_COST = 35e6


@dataclass(frozen=True, kw_only=True, eq=False)
class PredictionScale:
    """The coordinate z of each row. Arrays have shape (rows,)."""

    centers: Floats
    scales: Floats
    max_magnitudes: Floats  # a prediction that can exceed this has no limit

    def to_z(self, predictions: Floats) -> Floats:
        return np.arcsinh((predictions - self.centers) / self.scales)

    def to_predictions(self, z: Floats) -> Floats:
        return self.centers + self.scales * np.sinh(z)

    def take_rows(self, rows: Integers) -> PredictionScale:
        return PredictionScale(
            centers=self.centers[rows],
            scales=self.scales[rows],
            max_magnitudes=self.max_magnitudes[rows],
        )


class _RowWorkspace(PointWorkspace):
    """Records whether a simulation of the predicted rows has failed."""

    has_failed = False

    def simulate_point(self, point: Floats, accuracy: Accuracy) -> int:
        status = super().simulate_point(point, accuracy)
        self.has_failed |= bool(status)
        return status


@dataclass(frozen=True, kw_only=True, eq=False)
class _Member:
    """A parameter vector, and the Gauss-Newton model of the region around it."""

    values: Floats
    height: float
    z: Floats  # (rows,)
    model_minimum: float  # the rise in deviance at the minimum of the Gauss-Newton model
    z_shifts: Floats  # (rows,): from `z` to that minimum
    z_errors: Floats  # (rows,): standard errors

    def estimate_gain(self, row: int, sign: int, height: float) -> float:
        """Return the further distance to the extreme of the Gauss-Newton region at `height`."""
        radius = math.sqrt(max(height**2 - self.model_minimum, 0))
        return float(sign * self.z_shifts[row] + radius * self.z_errors[row])


class LikelihoodRegion:
    """The mutable state of the searches for the limits of the rows of `simulator`."""

    def __init__(
        self,
        problem: FitProblem,
        estimates: Floats,
        simulator: Simulator,
        overrides: Mapping[int, float],
        means: Floats,
        scale: PredictionScale,
    ) -> None:
        """`overrides` replace parameters, by index, in `simulator` only. It predicts `means`."""
        self._fit_problem, self._estimates, self._scale = problem, estimates, scale
        # The penalty is not linear in the means' parameters, so they must all be searched.
        formulas = remove_noise(problem.model).iter_formulas()
        searched_symbols = find_dependencies(problem.model, *formulas)
        problem = problem.add_searched_symbols(searched_symbols)
        self._objective = problem.objective
        self._readout = simulator.compile_readout(
            simulator.formulas, problem.searched_indices.tolist()
        )
        self._workspaces = (
            self._objective.create_workspace(),
            _RowWorkspace(self._readout, problem.space.fix_parameters(overrides)),
        )
        self._min_deviance = problem.compute_deviance(estimates, REFINEMENT_ACCURACY)
        self._means, self._simulator, self._overrides = means, simulator, overrides
        # Rows whose search ended where the simulation of some row fails.
        self._is_blocked = np.zeros(len(means), dtype=bool)
        self._members: list[_Member] = []
        self._cost, self._step_count = 0.0, 0
        self._mean_z = scale.to_z(means)

    def add_member(self, values: Floats) -> _Member | None:
        """Return None if the model has no solution or no likelihood at `values`."""
        objective, (fit_workspace, row_workspace) = self._objective, self._workspaces
        point = objective.space.to_point(values, OPTIMUM_INSET)
        evaluation = objective.evaluate_point(point, fit_workspace, REFINEMENT_ACCURACY)
        if evaluation.deviance == math.inf:
            return None
        self._step_count = evaluation.step_count
        linearization = objective.linearize_at_point(evaluation, fit_workspace)
        if row_workspace.simulate_perturbations(point, REFINEMENT_ACCURACY) or not linearization:
            return None
        predictions = row_workspace.simulation.outputs[0]
        z_slopes = row_workspace.simulation.get_differences(0) / row_workspace.step
        z_slopes /= np.hypot(predictions - self._scale.centers, self._scale.scales)

        jacobian = np.nan_to_num(linearization.jacobian / linearization.residual_scale)
        norms = np.linalg.norm(jacobian, axis=1, keepdims=True).clip(_SINGULAR_VALUE_FLOOR)
        left, singular_values, right = np.linalg.svd(jacobian / norms, full_matrices=False)
        whitened_slopes = (left / singular_values.clip(_SINGULAR_VALUE_FLOOR)).T @ (
            z_slopes / norms
        )
        newton_step = -right @ linearization.residuals / linearization.residual_scale
        newton_step[singular_values < _SINGULAR_VALUE_FLOOR] = 0
        rise = max(evaluation.deviance - self._min_deviance, 0)
        member = _Member(
            values=objective.get_values(evaluation),
            height=math.sqrt(rise),
            z=self._scale.to_z(predictions),
            model_minimum=rise - newton_step @ newton_step,
            z_shifts=newton_step @ whitened_slopes,
            z_errors=np.linalg.norm(whitened_slopes, axis=0),
        )
        self._members.append(member)
        return member

    def explore_parameter(self, index: int, uncertainty: FitUncertainty, height: float) -> None:
        """Add members along the profile of a parameter, if it is far from quadratic.

        They reach parts of the region toward which no gradient at the estimate points.
        """
        estimates = self._estimates
        constraint = ParameterConstraint(self._fit_problem, estimates, index, uncertainty)
        if constraint.is_precise:
            return
        for z_end in constraint.z_bounds:
            z_inside, values = constraint.to_z(constraint.estimate), estimates
            step, bisection_count = _FIRST_PARAMETER_STEP, 0
            while z_inside != z_end and bisection_count <= _PARAMETER_BISECTIONS:
                if self._cost > _MAX_COST / 2:
                    return
                z = min(z_inside + step, max(z_inside - step, z_end))
                point = constraint.fit_at_z(z, values)
                self._cost += self._objective.estimate_cost(
                    _TYPICAL_FIT_EVALUATIONS, _TYPICAL_FIT_EVALUATIONS * self._step_count
                )
                is_inside = point.deviance - self._min_deviance < height**2
                if is_inside:
                    z_inside, values = z, point.values
                    self.add_member(values)
                bisection_count += bool(bisection_count or not is_inside)
                step = min(step, abs(z - z_inside) or step) / 2 if bisection_count else 2 * step

    def find_limits(self, heights: Floats, linear_limits: Floats, tolerance: float) -> Floats:
        """Return the least and greatest predictions, shape (2, levels, rows). inf if unbounded.

        `heights` has shape (levels, rows), and ascends along the levels. A member supplies a
        limit without a search if its estimated error is below `tolerance`, relative to the
        distance. `linear_limits` are those of the delta method.
        """
        means = self._means
        signs = np.array([-1, 1])[:, None, None]
        distances = signs * (self._scale.to_z(linear_limits) - self._mean_z)
        distances[:, :, ~np.isfinite(means)] = np.nan
        for row in _order_coarse_to_fine(len(means)):
            if not math.isfinite(means[row]):
                continue
            for side, sign in enumerate((-1, 1)):
                for level, height in enumerate(heights[:, row]):
                    index = side, level, row
                    distances[index] = self._find_distance(
                        row, sign, height, distances[index], tolerance
                    )
        # A member that was found for a later row may go further.
        for member in self._members:
            member_distances = signs * (member.z - self._mean_z)
            is_further = (member.height <= heights) & (member_distances > distances)
            distances = np.where(is_further, member_distances, distances)
        distances = np.maximum.accumulate(distances, axis=1)
        limits = self._scale.to_predictions(self._mean_z + signs * distances)
        limits = np.where(np.abs(limits) > self._scale.max_magnitudes, signs * np.inf, limits)
        limits = np.where(distances == 0, means, limits)

        # A solution that diverges at a late time must not restrict the rows before that time.
        times = self._simulator.dataset.time
        if self._is_blocked.any() and times.min() < times.max():
            unique_times = np.unique(times)
            is_early = times < unique_times[len(unique_times) // 2]
            for mask in (is_early, ~is_early):
                if len(rows := np.flatnonzero(mask & self._is_blocked)):
                    limits[..., rows] = self._select_rows(rows).find_limits(
                        heights[:, rows], linear_limits[..., rows], tolerance
                    )
        return limits

    def _select_rows(self, rows: Integers) -> LikelihoodRegion:
        """Return the same region, with a simulation of only `rows`."""
        problem, model = self._fit_problem, self._simulator.model
        design = self._simulator.dataset.take_rows(rows)
        region = LikelihoodRegion(
            problem,
            self._estimates,
            Simulator(model, design, problem.integrator, problem.parameters),
            self._overrides,
            self._means[rows],
            self._scale.take_rows(rows),
        )
        region._cost = self._cost
        region.add_member(self._estimates)
        return region

    def _get_distance(self, member: _Member, row: int, sign: int) -> float:
        return float(sign * (member.z[row] - self._mean_z[row]))

    def _find_distance(
        self, row: int, sign: int, height: float, linear_distance: float, tolerance: float
    ) -> float:
        """Return the largest distance of `row` at `height`, or NaN if no member can be found."""
        max_height = height * (1 + _HEIGHT_TOLERANCE)
        candidates = [
            member
            for member in self._members
            if member.height < max_height and not math.isnan(member.z[row])
        ]
        if not candidates:
            return math.nan
        start = max(candidates, key=lambda member: sign * member.z[row])
        distance = max(self._get_distance(start, row, sign), 0)
        gain = start.estimate_gain(row, sign, height)
        if abs(gain) <= tolerance * min(distance, 1):
            return distance + gain
        if self._cost > _MAX_COST:
            return max(distance, linear_distance)
        if not 0 < gain < math.inf:
            gain = distance
        step = min(gain, _MAX_STEP, max(_MAX_GROWTH * distance, min(linear_distance, _MAX_STEP)))
        return self._trace_profile(row, sign, height, start, max(step, _MIN_FIRST_STEP))

    def _trace_profile(
        self, row: int, sign: int, height: float, start: _Member, step: float
    ) -> float:
        """Solve for `height` from the member `start`, by Newton's method within a bracket."""
        inside, low, high = start, max(self._get_distance(start, row, sign), 0), math.inf
        previous_distance = previous_height = 0.0  # of the last point on the profile
        slope = (low + step) / height  # distance per height
        slope = min(slope, max(start.z_errors[row], _MIN_SLOPE_RATIO * slope)) if low else slope
        for iteration in range(_MAX_FITS):
            member = self._fit_member(row, sign, low + step, slope, height, inside)
            if member is None:
                break
            distance = self._get_distance(member, row, sign)
            secant = abs(np.divide(distance - previous_distance, member.height - previous_height))
            tangent = min(secant, max(member.z_errors[row], _MIN_SLOPE_RATIO * min(secant, slope)))
            target = distance + (height - member.height) * tangent
            if abs(member.height - height) < _HEIGHT_TOLERANCE * height:
                return max(target, low)
            if member.height > height:
                high = distance if distance > low else low + step
            elif distance > low + _MIN_PROGRESS * step:
                magnitude = abs(self._scale.to_predictions(member.z)[row])
                if magnitude > self._scale.max_magnitudes[row]:
                    return math.inf
                # Beyond `high`, the member there was a poor local optimum.
                inside, low, high = member, distance, high if distance < high else math.inf
            else:
                stiff_slope = step * _STIFF_PENALTY_WIDTH / _RELATIVE_PENALTY_WIDTH
                if slope <= stiff_slope:
                    break
                slope = stiff_slope
                continue

            previous_distance, previous_height = distance, member.height
            if high == math.inf:
                step = min(target - low, _MAX_GROWTH * low, max(low, _MAX_STEP))
                slope = step / (height - member.height)
            elif high - low < _MIN_PROGRESS * min(high, 1):
                return high
            else:
                can_interpolate = low < target < high and iteration % 4 < 3
                step = target - low if can_interpolate else (high - low) / 2
                slope = tangent if can_interpolate else step / height
        self._is_blocked[row] |= self._workspaces[1].has_failed
        return low

    def _fit_member(
        self, row: int, sign: int, distance: float, slope: float, height: float, start: _Member
    ) -> _Member | None:
        """Fit with `row` held near `distance`, where the profile has about `slope` and `height`."""
        shortfall = _RELATIVE_PENALTY_WIDTH**2 * slope * height  # of the optimum from the target
        objective = PenalizedObjective(
            base=self._objective,
            readout=self._readout,
            row=row,
            center=self._scale.centers[row],
            scale=self._scale.scales[row],
            target=self._mean_z[row] + sign * (distance + shortfall),
            width=_RELATIVE_PENALTY_WIDTH * slope,
        )
        self._workspaces[1].has_failed = False
        tracker = ObjectiveTracker(objective, self._workspaces, REFINEMENT_ACCURACY)
        result = minimize_deviance(
            tracker,
            objective.space.to_point(start.values, REFIT_INSET),
            tolerance=_FIT_TOLERANCE,
            max_evaluations=_MAX_FIT_EVALUATIONS,
        )
        self._cost += tracker.cost
        return self.add_member(result.values) if result.deviance < math.inf else None


def _order_coarse_to_fine(row_count: int) -> Sequence[int]:
    """Order the indices by descending power of two, so that later rows lie between solved ones."""
    return sorted(range(row_count), key=lambda row: -(row & -row or row_count))

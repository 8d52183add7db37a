"""Trace one likelihood profile by continuation, from the estimate to the threshold on each side.

Venzon & Moolgavkar (1988), Applied Statistics 37, 87; Raue et al. (2009), Bioinformatics 25, 1923.

A local search can only overestimate a profile, which would make the interval too narrow. So each
limit is verified by searches from other starts, and tracing resumes from any that is lower.

The coordinate `z` is that of `ProfileConstraint`, roughly the logarithm of the quantity. The
`height` of a point is sqrt(rise in deviance / threshold): 0 at the estimate, 1 at a limit, and
linear in z where the profile is quadratic.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np
from scipy import special

from aicsel.core.dataset import Dataset, Floats
from aicsel.core.model import Model
from aicsel.core.options import Effort, SearchOptions
from aicsel.core.random_effects import list_variance_parameters
from aicsel.core.results import OPTIMUM_TOLERANCE
from aicsel.estimation.local_search import REFINEMENT_ACCURACY
from aicsel.estimation.problem import FitProblem, get_problem
from aicsel.estimation.search_state import SEARCH_BUDGETS
from aicsel.inference.block_starts import create_block_starts
from aicsel.inference.constraints import ParameterConstraint, ProfilePoint, create_constraint
from aicsel.inference.thresholds import FitUncertainty, Overdispersion
lazy from aicsel.inference.population.thresholds import GroupUncertainty

_MIN_IMPROVEMENT = 0.02  # in deviance; a smaller gain moves a limit by under 0.3% of its distance
_TARGET_RISE = 0.2  # in height per step, so that a regular side has about five points
_MAX_RISE = 3 * _TARGET_RISE  # a step that rises more is rejected and shortened
_MAX_EXTRAPOLATED_RISE = 2 * _TARGET_RISE  # above it, the previous point is tried as a start too
_STEP_REDUCTION = 4  # divides a rejected step
_MAX_STEP_GROWTH = 2.5
_MAX_STEP = 1.0  # in z; a longer step could jump over a ridge that ends the interval
_MIN_RELATIVE_STEP = 1e-6  # of the first step; a rise that persists below it is a discontinuity
_MAX_STEPS = 400  # per side; crossing the whole range of z takes about 30
_MAX_ROOT_ITERATIONS = 40  # a third of them bisect, which alone about reaches the tolerance
_LIMIT_TOLERANCE = 2e-4  # relative to the limit's distance from the estimate
_START_RADII = (0.5, 1.0, 2.0)  # of random starts, in decades from the typical values
_ON_BOUND_TOLERANCE = 1e-3  # in deviance; a constrained fit converges to about this
_INTERIOR_ERRORS = 3  # standard errors from a bound, beyond which it cannot be active
_MAX_COST_CUTOFF = 1e300  # only a finite cutoff lets a search abandon a hopeless start

_get_cost = attrgetter("cost")


@dataclass(frozen=True)
class ProfileBranch:
    """One side of a profile."""

    limit: float | None = None  # None if the side is open
    points: tuple[tuple[float, float], ...] = ()  # (value, rise in deviance), going outward
    bound: float | None = None  # the parameter's bound, if the side is open up to it
    is_truncated: bool = False  # open only because no fit was found beyond the last point
    # The bounds of other parameters, by name, without which the limit would be further out.
    limiting_bounds: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class ProfileTrace:
    lower: ProfileBranch = ProfileBranch()
    upper: ProfileBranch = ProfileBranch()
    threshold: float = math.nan  # the rise in deviance at the limits
    # Estimates with a lower deviance than the fit. If there are any, both branches are empty.
    better_estimates: Mapping[str, float] = field(default_factory=dict)


class _BetterOptimumFound(Exception):
    def __init__(self, values: Floats) -> None:
        self.values = values


@np.errstate(all="ignore")
def trace_profile(
    model: Model,
    dataset: Dataset,
    options: SearchOptions,
    estimates: Mapping[str, float],
    alternative_optima: Sequence[Mapping[str, float]],
    name: str,
    level: float,
    overdispersion: Overdispersion,
) -> ProfileTrace:
    """Profile the parameter or derived value `name`, for an interval with coverage `level`."""
    problem = get_problem(model, dataset, options)
    if not problem.parameters:
        branch = ProfileBranch(estimates[name])
        return ProfileTrace(branch, branch, float(special.chdtri(1, 1 - level)))
    optima = [problem.to_vector(optimum) for optimum in (estimates, *alternative_optima)]
    problem = problem.calibrate(optima[0])
    tracer = _ProfileTracer(problem, name, optima, level, overdispersion, options)
    constraint = tracer.constraint
    try:
        lower, upper = map(tracer.trace_branch, constraint.z_bounds, constraint.bounds, strict=True)
    except _BetterOptimumFound as optimum:
        return ProfileTrace(better_estimates=problem.to_estimates(optimum.values))
    return ProfileTrace(lower, upper, tracer.threshold)


class _ProfileTracer:
    def __init__(
        self,
        problem: FitProblem,
        name: str,
        optima: Sequence[Floats],
        level: float,
        overdispersion: Overdispersion,
        options: SearchOptions,
    ) -> None:
        """`optima` are parameter vectors: the fit, then its alternative optima."""
        self.problem, self.optima, self.name = problem, optima, name
        uncertainty = (
            GroupUncertainty(problem, optima[0])
            if problem.model.random
            else FitUncertainty(problem, optima[0], overdispersion)
        )
        self.constraint = create_constraint(problem, optima[0], name, uncertainty)
        self.block_starts = create_block_starts(problem, self.constraint, name, optima[0], options)
        self.standard_errors = uncertainty.compute_standard_errors(np.eye(len(optima[0])))
        self.is_noise_parameter = uncertainty.is_noise_parameter
        self.threshold = uncertainty.compute_threshold(self.constraint.gradient, level)
        self.rng = problem.create_rng(options, "profile", name)
        # With random effects a local search is dear, and the fit's own search has few starts too.
        is_quick = problem.model.random and options.effort is Effort.NORMAL
        self.budget = SEARCH_BUDGETS[Effort.QUICK if is_quick else options.effort]
        estimate = self.constraint.estimate
        deviance = problem.compute_deviance(optima[0], REFINEMENT_ACCURACY)
        self.minimum = ProfilePoint(
            self.constraint.to_z(estimate), estimate, deviance, optima[0], deviance
        )

    def trace_branch(self, z_end: float, bound: float) -> ProfileBranch:
        """Step from the estimate toward `z_end`, which stands for the quantity's `bound`."""
        first_step = self.constraint.first_step
        path, step = [self.minimum], first_step
        for _ in range(_MAX_STEPS):
            previous = path[-1]
            if previous.z == z_end:
                is_bound = isinstance(self.constraint, ParameterConstraint) and math.isfinite(bound)
                return ProfileBranch(
                    None, self._list_points(path), float(bound) if is_bound else None
                )
            distance = z_end - previous.z
            z = z_end if abs(distance) <= step else previous.z + math.copysign(step, distance)
            point = self._continue_path(path, z)
            rise = self._compute_height(point) - self._compute_height(previous)
            if rise > _MAX_RISE and step > _MIN_RELATIVE_STEP * first_step:
                step /= _STEP_REDUCTION
                continue
            if self._compute_height(point) < 1:
                path.append(point)
                growth = (
                    min(_TARGET_RISE / abs(rise), _MAX_STEP_GROWTH) if rise else _MAX_STEP_GROWTH
                )
                step = min(step * growth, _MAX_STEP)
                continue

            limit = self._find_crossing(previous, point)
            interior_point: ProfilePoint | None = limit
            if not self._compute_height(limit) < 1 - _LIMIT_TOLERANCE:
                candidate = limit if limit.deviance < math.inf else point
                interior_point = self._find_interior_point(candidate)
            if interior_point is not None:
                path = [other for other in path if other.z != interior_point.z] + [interior_point]
                step = max(step, first_step / 10)
            elif limit.deviance == math.inf:
                break
            else:
                path += [limit] if limit is point else [limit, point]
                return ProfileBranch(
                    float(limit.value),
                    self._list_points(path),
                    limiting_bounds=dict(self._iter_limiting_bounds(limit)),
                )
        return ProfileBranch(None, self._list_points(path), is_truncated=True)

    def _iter_limiting_bounds(self, limit: ProfilePoint) -> Iterator[tuple[str, float]]:
        """Yield each other parameter that is on its bound at `limit`, and fits worse inside it."""
        problem = self.problem
        variance_names = [parameter.name for parameter in list_variance_parameters(problem.model)]
        for index, name in enumerate(problem.parameter_names):
            lower, upper, values = problem.lower[index], problem.upper[index], limit.values.copy()
            bound = lower if values[index] - lower < upper - values[index] else upper
            # A variance cannot be negative, so that bound is not an assumption.
            is_zero_variance = bound == 0 and self.is_noise_parameter[index]
            is_zero_variance |= name in variance_names  # nor can a correlation exceed 1
            if name == self.name or math.isinf(bound) or is_zero_variance:
                continue
            # Clearly interior at the fit, and not even halfway from there to the bound.
            fit_distance = abs(self.minimum.values[index] - bound)
            min_distance = max(fit_distance / 2, _INTERIOR_ERRORS * self.standard_errors[index])
            if abs(values[index] - bound) > min_distance:
                continue
            values[index] = bound
            deviance = problem.compute_deviance(values, REFINEMENT_ACCURACY)
            if deviance > limit.deviance + _ON_BOUND_TOLERANCE:
                continue
            typical = problem.full_transform.typical_values[index]
            interior_value = (lower + upper) / 2 if typical == bound else typical
            costs = (
                self.constraint.fit_at_z(limit.z, start, fixed_values={index: interior_value}).cost
                for start in (limit.values, self.minimum.values)
            )
            if all(cost > limit.cost + _MIN_IMPROVEMENT for cost in costs):
                yield name, float(bound)

    def _compute_height(self, point: ProfilePoint) -> float:
        return math.sqrt(max(point.deviance - self.minimum.deviance, 0) / self.threshold)

    def _list_points(self, path: Sequence[ProfilePoint]) -> tuple[tuple[float, float], ...]:
        return tuple(
            (float(point.value), max(rise, 0.0))
            for point in path[1:]
            if (rise := point.deviance - self.minimum.deviance) < math.inf
        )

    def _fit_point(self, z: float, start: Floats, cost_cutoff: float = math.inf) -> ProfilePoint:
        """Fit with the quantity fixed at `z`. Raise `_BetterOptimumFound` if that beats the fit."""
        point = self.constraint.fit_at_z(z, start, cost_cutoff)
        if point.deviance < self.minimum.deviance - _MIN_IMPROVEMENT:
            # Confirm at full accuracy that the gain is not integration error.
            fit_deviance = self.problem.compute_deviance(self.minimum.values)
            if fit_deviance - self.problem.compute_deviance(point.values) > _MIN_IMPROVEMENT:
                raise _BetterOptimumFound(point.values)
        return point

    def _continue_path(self, path: Sequence[ProfilePoint], z: float) -> ProfilePoint:
        """Fit at `z`, from a secant predictor, which follows a valley of the deviance."""
        previous = path[-1]
        if len(path) == 1:
            return self._fit_point(z, previous.values)
        point = self._fit_point(z, self._extrapolate_values(path[-2], previous, z))
        if self._compute_height(point) < self._compute_height(previous) + _MAX_EXTRAPOLATED_RISE:
            return point
        return min(point, self._fit_point(z, previous.values), key=_get_cost)

    def _extrapolate_values(self, first: ProfilePoint, second: ProfilePoint, z: float) -> Floats:
        """Extrapolate each parameter geometrically, or linearly if it changes sign."""
        fraction = (z - first.z) / (second.z - first.z)
        geometric = first.values * (second.values / first.values) ** fraction
        linear = first.values + fraction * (second.values - first.values)
        is_geometric = (first.values * second.values > 0) & np.isfinite(geometric)
        values = np.where(is_geometric, geometric, linear)
        # A parameter that is started on a bound of 0 may have no gradient to leave it by.
        is_interior = (values > self.problem.lower) & (values < self.problem.upper)
        return np.where(is_interior, values, second.values)

    def _find_crossing(self, inside: ProfilePoint, outside: ProfilePoint) -> ProfilePoint:
        """Solve height = 1 by false position, bisecting every third step in case of a jump.

        Each fit starts from the inside point, which a library root finder cannot arrange. The
        result is inside the interval if `outside` proves to be a poor local optimum.
        """
        for iteration in range(_MAX_ROOT_ITERATIONS):
            low, high = self._compute_height(inside), self._compute_height(outside)
            if high < 1 + _LIMIT_TOLERANCE:
                break
            if abs(outside.z - inside.z) < _LIMIT_TOLERANCE * abs(outside.z - self.minimum.z):
                return min(outside, self._fit_point(outside.z, inside.values), key=_get_cost)
            can_interpolate = high < math.inf and iteration % 3 < 2
            fraction = (1 - low) / (high - low) if can_interpolate else 0.5
            point = self._fit_point(inside.z + fraction * (outside.z - inside.z), inside.values)
            height = self._compute_height(point)
            if abs(height - 1) < _LIMIT_TOLERANCE:
                return point
            inside, outside = (point, outside) if height < 1 else (inside, point)
        return outside

    def _find_interior_point(self, limit: ProfilePoint) -> ProfilePoint | None:
        """Search from other starts for a point at `limit.z` that is below the threshold.

        Return None once enough independent starts have converged to the optimum of `limit`.
        """
        redraw_count = 0 if self.problem.model.random else len(self.problem.searched_indices)
        min_starts = self.budget.min_starts + redraw_count + len(self.optima)
        hit_count = 0
        for index, (start, is_independent) in enumerate(self._iter_starts(limit)):
            point = self._fit_point(limit.z, start, min(limit.cost, _MAX_COST_CUTOFF))
            if point.cost < limit.cost - _MIN_IMPROVEMENT / 4 and self._compute_height(point) < 1:
                return point
            hit_count += is_independent and point.cost < limit.cost + OPTIMUM_TOLERANCE
            if index >= min_starts and hit_count >= self.budget.required_hits:
                break
        return None

    def _iter_starts(self, limit: ProfilePoint) -> Iterator[tuple[Floats, bool]]:
        """Yield (start, whether all its parameters are random)."""
        transform, searched_indices = self.problem.full_transform, self.problem.searched_indices
        for values in self.optima:
            yield values, False
        start_count = self.budget.min_starts * len(searched_indices)
        if self.block_starts and limit.cost < math.inf:
            # The constraint barely moves the other blocks, and the fit has searched those.
            starts = self.block_starts.iter_starts(
                limit, self.rng, _START_RADII, self.budget.min_starts
            )
            yield from ((start, False) for start in starts)
            searched_indices = np.intersect1d(searched_indices, self.block_starts.shared_indices)
            start_count = 2 * len(searched_indices)
        for index in range(start_count):
            radius = _START_RADII[index % len(_START_RADII)]
            random_values = transform.to_values(transform.draw_point(self.rng, radius))
            if index % 2:
                yield random_values, True
            else:
                # Redraw one parameter: it may have diverged along the path, and matter again here.
                redrawn_index = searched_indices[index // 2 % len(searched_indices)]
                start = limit.values.copy()
                start[redrawn_index] = random_values[redrawn_index]
                yield start, False

"""A reparameterization in which an unconstrained optimizer sees a well-scaled problem.

Each parameter has three representations:

- its value, offset + a exp(z) - b exp(-z). This is an exponential (b = 0) if the value's sign is
  known, and a hyperbolic sine (a = b) if the value may be 0;
- z, which is roughly the logarithm of the value;
- u, which is unconstrained. If z is bounded, z = center + half_width sin(u), as in MINUIT: James &
  Roos (1975), Comput. Phys. Commun. 10, 343-367. Otherwise z = u.

A point is a vector of u.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.core.model import Parameter
from aicsel.estimation.point_mapping import MapCoefficients, bind_point_map

DECADE = math.log(10)  # in units of z
# The sine has zero slope at a bound, so points stay inside by this fraction of the half-width.
DEFAULT_INSET = 1e-5
# The sampling range of an unbounded parameter extends this far on each side of its typical value.
SAMPLING_DECADES = 4
# A value whose z is infinite is placed this far below the sampling range.
INFINITE_Z_DECADES = 2
# The cap on one parameter's share of a distance, in e-folds, so that no single one dominates.
MAX_COORDINATE_DISTANCE = 3

# The hyperbolic sine is linear below a parameter's magnitude divided by one of these.
SIGNED_LINEAR_RATIO = 3  # small, so that a step easily changes the sign
ZERO_BOUND_LINEAR_RATIO = 300  # large, so that the decades above a bound of 0 are searched

# The distribution of random starts. All of these are heuristic.
LOG_SPEEDUP_MEAN, LOG_SPEEDUP_SD = 0.3, 1  # of a factor that all rate constants share
NEGATIVE_SIGN_PROBABILITY = 0.35  # users tend to write parameters so that they are positive
LOCATION_UNIFORM_PROBABILITY = 0.75  # of drawing a location parameter from the data's range
# A finite range that includes 0 is sampled uniformly with probability `decades` divided by this.
ALWAYS_UNIFORM_DECADES = 6


class ParameterTransform:
    """Maps between points and parameter values, and draws random points.

    `scales` comes from `estimate_parameter_scales` and `location_ranges` from
    `find_location_ranges`. Both have shape (parameters, 2).

    Attributes:
        typical: a plausible value of each parameter, within its bounds.
        sampling_bounds: finite lower and upper limits on z, with shape (2, parameters).
        is_bounded: whether z is bounded.
        half_widths: half the range of z, or 1 if it is unbounded.
    """

    def __init__(
        self, parameters: Sequence[Parameter], scales: Floats, location_ranges: Floats
    ) -> None:
        self.lower = np.array([parameter.lower for parameter in parameters], dtype=float)
        self.upper = np.array([parameter.upper for parameter in parameters], dtype=float)
        self.is_bounded = np.isfinite(self.upper - self.lower)
        self._is_signed = (self.lower < 0) & (self.upper > 0)
        magnitudes, self._speedup_exponents = np.exp(scales[:, 0]), scales[:, 1]

        coefficients = map(_choose_coefficients, self.lower, self.upper, magnitudes, strict=False)
        self._offset, self._a, self._b = np.array(list(coefficients)).reshape(-1, 3).T.copy()
        z_bounds = np.sort([self._to_z(self.lower), self._to_z(self.upper)], axis=0)
        z_lower, z_upper = np.where(self.is_bounded, z_bounds, [[-1], [1]])
        self._centers, self.half_widths = (z_lower + z_upper) / 2, (z_upper - z_lower) / 2
        self._map_table = np.column_stack(
            MapCoefficients(
                self.is_bounded, self.half_widths, self._centers, self._offset, self._a, self._b,
                self.lower, self.upper,
            )
        )  # fmt: skip

        # The ranges for uniform draws: that of the data for a location, otherwise the bounds.
        locations = np.clip(location_ranges.T, self.lower, self.upper)
        self._is_location = locations[0] < locations[1]
        self._uniform_bounds = np.where(self._is_location, locations, [self.lower, self.upper])
        self._has_linear_range = self.is_bounded & (self._b > 0)

        clipped = np.clip(np.where(self.upper > 0, magnitudes, -magnitudes), self.lower, self.upper)
        offset_from_bound = self._offset + np.sign(self._a) * magnitudes
        self.typical_values = np.where(
            self.is_bounded | self._is_signed, clipped, offset_from_bound
        )
        typical_z = np.where(self._is_signed, 0, self._to_z(self.typical_values))
        default_bounds = typical_z + np.array([[-SAMPLING_DECADES], [SAMPLING_DECADES]]) * DECADE
        self.sampling_bounds = np.where(self.is_bounded, z_bounds, default_bounds)

    def to_values(self, points: Floats) -> Floats:
        """Map `points`, with shape (..., parameters), to parameter values."""
        values = np.empty(points.shape)
        self.bind_arrays(np.array(points, dtype=float, order="C"), values)()
        return values

    def bind_arrays(self, points: Floats, values: Floats) -> Callable[[], None]:
        """Return a fast function that does `values[:] = to_values(points)`."""
        return bind_point_map(self._map_table, points, values)

    def to_point(self, values: Floats, inset: float = DEFAULT_INSET) -> Floats:
        """Invert `to_values`, staying `inset` half-widths inside the bounds."""
        z = self._to_z(np.clip(values, self.lower, self.upper))
        fallback_z = self.sampling_bounds[0] - INFINITE_Z_DECADES * DECADE
        return self.from_z(np.where(np.isfinite(z), z, fallback_z), inset)

    def from_z(self, z: Floats, inset: float = DEFAULT_INSET) -> Floats:
        """Map z to a point, staying `inset` half-widths inside the bounds."""
        scaled = (z - self._centers) / self.half_widths
        return np.where(self.is_bounded, np.arcsin(scaled.clip(inset - 1, 1 - inset)), scaled)

    def _to_z(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            ratio = (values - self._offset) / self._a
            return np.where(self._b == 0, np.log(ratio), np.arcsinh(ratio / 2))

    def compute_distance(self, values: Floats, other_values: Floats) -> float:
        """Return the L1 distance in z, with a cap on each parameter's contribution."""
        differences = np.abs(self._to_z(values) - self._to_z(other_values))
        return float(np.fmin(differences, MAX_COORDINATE_DISTANCE).sum())

    def draw_point(self, rng: np.random.Generator, decades: float) -> Floats:
        """Draw log-normally around `typical`, with a standard deviation of `decades`.

        If `decades` is infinite, z is drawn uniformly from `sampling_bounds`.
        """
        count = len(self.lower)
        z_lower, z_upper = self.sampling_bounds
        z_draws, sign_draws, method_draws, value_draws = rng.random((4, count))
        uniform_z = z_lower + z_draws * (z_upper - z_lower)
        if math.isinf(decades):
            return self.from_z(uniform_z)

        log_factors, inward_steps = rng.normal(0, decades * DECADE, (2, count))
        log_speedup = rng.normal(LOG_SPEEDUP_MEAN, LOG_SPEEDUP_SD)
        factors = np.exp(log_factors + self._speedup_exponents * log_speedup)
        factors[self._is_signed & (sign_draws < NEGATIVE_SIGN_PROBABILITY)] *= -1
        values = self._offset + (self.typical_values - self._offset) * factors

        range_probabilities = self._has_linear_range * decades / ALWAYS_UNIFORM_DECADES
        is_uniform = method_draws < np.where(
            self._is_location, LOCATION_UNIFORM_PROBABILITY, range_probabilities
        )
        lower, upper = self._uniform_bounds[:, is_uniform]
        values[is_uniform] = lower + value_draws[is_uniform] * (upper - lower)

        # A value out of bounds moves inward from the nearer bound. If that overshoots, the range
        # is narrow, and z is drawn uniformly from it.
        z = self._to_z(np.minimum(np.maximum(values, self.lower), self.upper))
        reflected_z = z + np.copysign(inward_steps, self._centers - z)
        is_reflected_inside = (reflected_z > z_lower) & (reflected_z < z_upper)
        replacement_z = np.where(is_reflected_inside, reflected_z, uniform_z)
        is_inside = (values > self.lower) & (values < self.upper)
        return self.from_z(np.where(is_inside, z, replacement_z))


def _choose_coefficients(
    lower: float, upper: float, magnitude: float
) -> tuple[float, float, float]:
    """Return (offset, a, b) for a parameter with these bounds and this estimated magnitude."""
    if lower < 0 < upper:
        linear_range = min(magnitude, max(-lower, upper)) / SIGNED_LINEAR_RATIO
    elif math.isinf(upper):
        return lower, 1, 0
    elif math.isinf(lower):
        return upper, -1, 0
    elif lower != 0 and upper != 0:
        return 0, math.copysign(1, lower), 0
    else:  # a finite range with a bound of 0, which must be attainable
        linear_range = min(magnitude, upper - lower) / ZERO_BOUND_LINEAR_RATIO
    return 0, linear_range / 2, linear_range / 2

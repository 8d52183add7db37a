"""How much signal a fit leaves in its residuals, and where."""

from dataclasses import dataclass
from enum import IntEnum, auto

import numpy as np
from scipy.special import ndtri

from aicsel.core.correlation import assign_group_indices
from aicsel.core.dataset import Floats, Integers
from aicsel.estimation.local_search import REFINEMENT_ACCURACY
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.rugged.spectrum import compute_periodogram, scale_axis
from aicsel.simulation.simulator import SimulationError

# Of each of the three tests. A false alarm costs only a longer search.
SIGNIFICANCE_LEVEL = 0.01
MAX_KNOWN_NOISE_VARIANCE = 2  # the mean square of residuals whose noise has no estimated scale
BUMP_TESTS_PER_POINT = 10  # for the two signs, the widths, and the error of the noise estimate
# A fit that explains under half the variance, and less than this in units of it, may have missed
# a broadband signal such as a chirp, which no test here detects.
MIN_DECISIVE_POWER = 300
# A weaker cycle, such as the weekly one of reported cases, is not what an ODE is fitted for.
MIN_CYCLE_VARIANCE_FRACTION = 0.12
TREND_DEGREE = 2  # of the polynomial that is removed before cycles are sought in the data
# A swing covers this fraction of the range. At this lag-one correlation, noise does not.
MIN_SWING_FRACTION, MIN_SWING_CORRELATION = 0.3, 0.7


class SignalLevel(IntEnum):
    NONE = auto()  # the residuals look like noise
    PARTIAL = auto()
    DOMINANT = auto()  # they hold more signal than the fit explains


@dataclass(frozen=True, eq=False)
class Residuals:
    """Measurements along one axis, in units of the noise, ordered by series and then by axis."""

    axis: Floats  # scaled to [0, 1]
    series: Integers  # one observable, one experiment and one set of labels
    values: Floats
    fitted: Floats  # the prediction, minus its mean in the series
    has_known_variance: bool

    def detrend_measurements(self) -> Floats:
        """Return the measurements minus a polynomial for each series."""
        deviations = self.fitted + self.values
        for rows in np.split(np.arange(len(deviations)), np.flatnonzero(np.diff(self.series)) + 1):
            basis = np.vander(self.axis[rows], TREND_DEGREE + 1)
            deviations[rows] -= basis @ np.linalg.lstsq(basis, deviations[rows])[0]
        return deviations

    def find_cycles(self, values: Floats) -> tuple[float, float]:
        """Return the cycles and the power of a significant peak below the mean Nyquist limit."""
        max_cycles = len(np.unique(self.axis)) / 2
        periodogram = compute_periodogram(self.axis, values, self.series, max_cycles)
        return periodogram.find_peak(SIGNIFICANCE_LEVEL)

    def count_data_cycles(self) -> float:
        """Return the cycles in the measurements: by their spectrum, or else by their swings."""
        measurements = self.fitted + self.values
        cycle_count, power = self.find_cycles(self.detrend_measurements())
        is_major = power > MIN_CYCLE_VARIANCE_FRACTION * (measurements @ measurements)
        longest = measurements[self.series == np.bincount(self.series).argmax()]
        return max(cycle_count * is_major, _count_swings(longest) / 2)

    def compute_bump_heights(self) -> Floats:
        """Return the largest standardized sum over runs of 1, 3, 7, ... centered on each row."""
        count = len(self.values)
        sums, centers = np.cumulative_sum(self.values, include_initial=True), np.arange(count)
        radii = 2 ** np.arange(max(count.bit_length() - 3, 1))[:, None] - 1
        first, last = (centers - radii).clip(0), (centers + radii + 1).clip(max=count)
        return (np.abs(sums[last] - sums[first]) / np.sqrt(last - first)).max(axis=0)

    def measure_signal(self) -> SignalLevel:
        """Test for serial correlation, a periodic component, a bump, and excess variance."""
        values, explained = self.values, self.fitted @ self.fitted
        if not (count := np.count_nonzero(values)):  # a censored measurement has no residual
            return SignalLevel.NONE
        variance = values @ values / count
        powers = [self.find_cycles(values)[1]]
        is_pair = (np.diff(self.series) == 0) & (np.diff(self.axis) > 0)
        lag_product = abs(values[1:][is_pair] @ values[:-1][is_pair])
        if lag_product > -ndtri(SIGNIFICANCE_LEVEL / 2) * variance * np.sqrt(is_pair.sum()):
            powers.append(lag_product)
        # Several missed bumps would hide each other in the mean square.
        robust_sd = np.median(np.abs(values[values != 0])) / ndtri(0.75)
        height = self.compute_bump_heights().max()
        if height > -ndtri(SIGNIFICANCE_LEVEL / (BUMP_TESTS_PER_POINT * count)) * robust_sd:
            powers.append(height**2)
        if max(powers) > explained:
            return SignalLevel.DOMINANT
        is_overdispersed = self.has_known_variance and variance > MAX_KNOWN_NOISE_VARIANCE
        is_weak = explained < min(count, MIN_DECISIVE_POWER) * variance
        has_signal = max(powers) > 0 or is_overdispersed or is_weak
        return SignalLevel.PARTIAL if has_signal else SignalLevel.NONE


class ResidualSource:
    """Computes the `Residuals` of one problem. It owns a workspace."""

    def __init__(self, problem: FitProblem) -> None:
        self._problem, dataset = problem, problem.dataset
        self._workspace = problem.simulator.create_workspace()
        self._series = assign_group_indices(
            dataset.observable, dataset.experiment, *dataset.columns.labels.values()
        )

    def compute_residuals(
        self, values: Floats, rows: Integers, axis: Floats
    ) -> tuple[Residuals, Integers]:
        """Return the residuals of `rows`, and their order. Those that are undefined are 0."""
        problem = self._problem
        order = np.lexsort((axis, self._series[rows]))
        rows = rows[order]
        series = np.unique(self._series[rows], return_inverse=True)[1]
        try:
            prediction = problem.simulator.predict_measurements(
                values, REFINEMENT_ACCURACY, workspace=self._workspace
            )
        except SimulationError:
            residuals, fitted = np.zeros((2, len(rows)))
        else:
            likelihood = problem.bind_likelihood(prediction)
            location = likelihood.apply_link(prediction.mean)
            residuals = problem.standardize_residuals(prediction)[rows]
            information = likelihood.compute_information(location, prediction.scale)[0][rows]
            # One weight for each series, so that the shape of the prediction is kept.
            variances = np.where(np.isfinite(residuals), _zero_undefined(1 / information), 0)
            variances = np.bincount(series, variances) / np.bincount(series, variances > 0)
            means = np.bincount(series, location[rows]) / np.bincount(series)
            fitted = (location[rows] - means[series]) / np.sqrt(variances[series])
        return Residuals(
            _zero_undefined(scale_axis(axis[order])),
            series,
            _zero_undefined(residuals),
            _zero_undefined(fitted),
            has_known_variance=not problem.is_scale_estimated[rows].any(),
        ), order


def _count_swings(values: Floats) -> int:
    """Count the large rises and falls of a smooth series, which may be irregular. 0 if noisy."""
    deviations = values - values.mean()
    if not deviations[1:] @ deviations[:-1] > MIN_SWING_CORRELATION * (deviations @ deviations):
        return 0
    min_swing = MIN_SWING_FRACTION * np.ptp(values)
    count, direction, lowest, highest = 0, 0, values[0], values[0]
    for value in values.tolist():
        lowest, highest = min(lowest, value), max(highest, value)
        if direction <= 0 and value - lowest > min_swing:
            count, direction, highest = count + 1, 1, value
        elif direction >= 0 and highest - value > min_swing:
            count, direction, lowest = count + 1, -1, value
    return count - 1  # the first and the last are incomplete


def _zero_undefined(values: Floats) -> Floats:
    """Also replace values whose sum of squares would overflow."""
    return np.where(np.abs(values) < np.finfo(float).max ** 0.25, values, 0)

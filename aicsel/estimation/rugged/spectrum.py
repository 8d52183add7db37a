"""Periodograms of unevenly spaced values, along an axis that is scaled to [0, 1].

A frequency is therefore a number of cycles over the whole data.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaincc

from aicsel.core.dataset import Floats, Integers

OVERSAMPLING = 4  # frequencies per cycle; a peak is about one cycle wide
# The points are moved to a regular grid, so that an FFT applies. With this many grid points in the
# shortest period, a peak loses at most 5% of its power.
BINS_PER_PERIOD = 8
MAX_CYCLES = 50_000  # limits an FFT to two million points
MAX_TOTAL_CYCLES = 200_000  # over all series; the shortest series are omitted beyond it
MIN_SERIES_LENGTH = 5

# Points lie on a lattice if their mean phasor at its frequency is this long.
MIN_LATTICE_COHERENCE = 0.9
# Uneven samples have no Nyquist limit. Frequencies are tried up to this many cycles per point.
CYCLES_PER_UNEVEN_POINT = 40


class Periodogram(NamedTuple):
    cycle_counts: Floats
    power: Floats  # the sum of squares that a sinusoid explains, summed over the series
    sum_of_squares: float
    point_count: int
    series_count: int

    def find_peak(self, significance_level: float) -> tuple[float, float]:
        """Return the cycles and the power of the highest peak, or zeros if noise explains it.

        In white noise the explained fraction has a beta distribution at each frequency.
        """
        if not self.sum_of_squares > 0:
            return 0, 0
        index = self.power.argmax()
        fraction = min(self.power[index] / self.sum_of_squares, 1)
        shape = (self.point_count - 3 * self.series_count) / 2
        p_value = betaincc(self.series_count, shape, fraction) * self.cycle_counts[-1]
        if p_value < significance_level:
            return self.cycle_counts[index], self.power[index]
        return 0, 0


def scale_axis(axis: Floats) -> Floats:
    return (axis - axis.min()) / np.ptp(axis)


def compute_periodogram(
    axis: Floats, values: Floats, series: Integers, max_cycles: float
) -> Periodogram:
    """The periodogram of Schuster (1898). Each series has its own mean, amplitude and phase."""
    cycle_limit = min(math.ceil(max_cycles), MAX_CYCLES)
    power = np.zeros(OVERSAMPLING * cycle_limit + 1)
    lengths = np.bincount(series)
    longest = np.argsort(-lengths, kind="stable")[: MAX_TOTAL_CYCLES // cycle_limit]
    included = longest[lengths[longest] >= MIN_SERIES_LENGTH]
    sum_of_squares = 0.0
    for index in included:
        is_member = series == index
        deviations = values[is_member] - values[is_member].mean()
        amplitudes = _transform_values(axis[is_member], deviations, cycle_limit)
        power += 2 * amplitudes**2 / len(deviations)
        sum_of_squares += deviations @ deviations
    cycle_counts = np.arange(len(power)) / OVERSAMPLING
    point_count = int(lengths[included].sum())
    return Periodogram(cycle_counts, power, sum_of_squares, point_count, len(included))


def find_sampling_rate(axis: Floats) -> float:
    """Return the intervals of the coarsest lattice that holds the points, or inf if none does.

    Frequencies that differ by this rate, or sum to it, are aliases.
    """
    points = np.unique(axis)
    cycle_limit = min(CYCLES_PER_UNEVEN_POINT * len(points), MAX_CYCLES)
    amplitudes = _transform_values(points, np.ones(len(points)), cycle_limit)[::OVERSAMPLING]
    rates = np.flatnonzero(amplitudes > MIN_LATTICE_COHERENCE * len(points))
    # Points in a few clusters are coherent at lower rates too, without being aliased.
    rates = rates[rates >= len(np.unique(np.round(points * len(points)))) - 1]
    return float(rates[0]) if len(rates) else math.inf


def find_highest_peaks(heights: Floats, count: int) -> Integers:
    """Return the indices of up to `count` local maxima, the highest first. A plateau has one."""
    padded = np.pad(heights, 1, constant_values=-np.inf)
    (peaks,) = np.nonzero((heights > padded[:-2]) & (heights >= padded[2:]))
    return peaks[np.argsort(-heights[peaks], kind="stable")[:count]]


def _transform_values(axis: Floats, values: Floats, cycle_limit: int) -> Floats:
    """Return the modulus of the Fourier transform, from 0 to `cycle_limit` cycles."""
    bin_count = 1 << (BINS_PER_PERIOD * cycle_limit - 1).bit_length()
    binned = np.bincount(np.rint(axis * bin_count).astype(np.int64), values)
    return np.abs(np.fft.rfft(binned, OVERSAMPLING * bin_count)[: OVERSAMPLING * cycle_limit + 1])

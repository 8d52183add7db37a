"""Chooses among the optima of a periodic model that the samples cannot tell apart."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.core.options import SearchOptions
from aicsel.core.results import OPTIMUM_TOLERANCE, Optimum
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.rugged.coordinates import Role, RuggedCoordinate, find_coordinates
from aicsel.estimation.rugged.descent import Descender, Move
from aicsel.estimation.rugged.equations import analyze_structure
from aicsel.estimation.rugged.moves import MoveGenerator
from aicsel.estimation.tracker import LocalResult

# If the times are rounded, a fast alias may fit slightly better by chance. Its gain in deviance
# is then about chi-square with one degree of freedom, and this is the 95th percentile.
ALIAS_MARGIN = 3.84
MAX_TRIED_ALIASES = 6  # without a free phase, only every second or fourth one fits
# At the samples an alias has the same phase, its negative (a cosine), or half a cycle minus it
# (a sine). These are the factors and the shifts.
PHASE_FACTORS, PHASE_SHIFTS = np.array([1, -1, -1]), np.array([0, 0, 0.5])
WRAP_TOLERANCE = 1e-3  # of the deviance, which a shift by whole cycles does not change
# An alias turns at least once between samples, which takes this many integrator steps...
MIN_ALIAS_STEPS_PER_TIME = 2
MIN_ALIAS_STEP_RATIO = 1.2  # ...and this multiple of the steps of a slower one


def select_slowest_alias(problem: FitProblem, options: SearchOptions, optimum: Optimum) -> Optimum:
    """Return `optimum`, or an equally good one with a lower frequency."""
    structure = analyze_structure(problem.model)
    if optimum.deviance == math.inf:
        return optimum
    if any(term.is_periodic for term in structure.terms):
        return _fold_rates(problem, options, optimum)
    if structure.can_oscillate and len(optimum.alternative_optima) > 1:
        return _select_fewest_steps(problem, optimum)
    return optimum


def _select_fewest_steps(problem: FitProblem, optimum: Optimum) -> Optimum:
    """An ODE has no formula for its frequency, so the integrator's work measures it."""
    descender = Descender(problem)
    best = descender.evaluate_values(problem.to_vector(optimum.estimates))
    if best.step_count < MIN_ALIAS_STEPS_PER_TIME * len(np.unique(problem.dataset.time)):
        return optimum
    others = map(descender.evaluate_values, map(problem.to_vector, optimum.alternative_optima))
    ties = [other for other in others if other.deviance < best.deviance + OPTIMUM_TOLERANCE]
    slowest = min([best, *ties], key=lambda result: result.step_count)
    if best.step_count < MIN_ALIAS_STEP_RATIO * slowest.step_count:
        return optimum
    slowest = descender.refine_result(slowest)
    if slowest.deviance > optimum.deviance + OPTIMUM_TOLERANCE:
        return optimum
    return replace(
        optimum, deviance=slowest.deviance, estimates=problem.to_estimates(slowest.values)
    )


def _fold_rates(problem: FitProblem, options: SearchOptions, optimum: Optimum) -> Optimum:
    """Also move each phase to its principal cycle, and drop the alternatives that are aliases."""
    coordinates, descender = find_coordinates(problem), Descender(problem)
    moves = MoveGenerator(descender, coordinates, problem.create_rng(options, "aliases"))
    rates = [coordinate for coordinate in coordinates if coordinate.role is Role.RATE]
    offsets = [coordinate for coordinate in coordinates if coordinate.role is Role.OFFSET]

    best = LocalResult(optimum.deviance, problem.to_vector(optimum.estimates))
    for rate in rates:
        for count, margin in _list_slower_aliases(rate, best.values):
            # The random draws serve where the phase is not a single parameter.
            trials = moves.place_rate(rate, best.values, np.array([count]))[0]
            mirrored = trials[: len(PHASE_FACTORS)]
            for offset in moves.find_dependents(rate, Role.OFFSET):
                phases = PHASE_FACTORS * offset.evaluate_term(best.values)[0] + PHASE_SHIFTS
                mirrored[:] = _wrap_offset(problem, offset, offset.solve_term(mirrored, phases))
            alias = descender.apply_move(Move(trials[:, None]), LocalResult(math.inf, best.values))
            alias = descender.refine_result(alias)
            is_in_basin = abs(rate.measure_cycles(alias.values) - count) < 1
            if is_in_basin and alias.deviance < optimum.deviance + margin:
                best = alias
                break
    alternatives = [
        problem.to_estimates(_wrap_offsets(descender, offsets, values))
        for values in map(problem.to_vector, optimum.alternative_optima)
        if not any(_is_faster_alias(rate, values, best.values) for rate in rates)
    ]
    # With a transient, aliases differ slightly. Starts that reached a worse one count as hits.
    gain = max(optimum.deviance - best.deviance, 0)
    start_deviances = tuple(
        each - gain if each < optimum.deviance + OPTIMUM_TOLERANCE else each
        for each in optimum.start_deviances
    )
    return replace(
        optimum,
        deviance=best.deviance,
        start_deviances=start_deviances,
        estimates=problem.to_estimates(_wrap_offsets(descender, offsets, best.values)),
        alternative_optima=tuple(alternatives),
    )


def _list_slower_aliases(rate: RuggedCoordinate, values: Floats) -> list[tuple[float, float]]:
    """Return cycle counts within the bounds, ascending, each with its permitted loss of deviance.

    A squared or rectified wave also has aliases at odd multiples of half the sampling rate.
    Other waves match there only by chance, so those need an exact tie. So does the positive
    counterpart of a negative rate.
    """
    count, step = rate.measure_cycles(values), rate.sampling_rate / 2
    aliases = [(count, OPTIMUM_TOLERANCE)] if values[rate.index] < 0 < rate.brackets[-1] else []
    if step / 2 < count < math.inf:
        min_count = np.fmin.reduce(rate.count_cycles(values, rate.brackets))
        nearest = np.round((count + np.array([[-min_count], [min_count]])) / step)
        multiples = np.unique(nearest + np.arange(-MAX_TRIED_ALIASES, MAX_TRIED_ALIASES + 1))
        aliases += [
            (alias, OPTIMUM_TOLERANCE if multiple % 2 else ALIAS_MARGIN)
            for multiple in multiples[multiples > 0]
            if min_count <= (alias := abs(count - multiple * step)) < count
        ]
    return sorted(aliases)[:MAX_TRIED_ALIASES]


def _is_faster_alias(rate: RuggedCoordinate, values: Floats, best_values: Floats) -> bool:
    """Whether `values` mirror the best rate, or lie beyond the Nyquist limit while it does not."""
    count, best_count = rate.measure_cycles(values), rate.measure_cycles(best_values)
    step = rate.sampling_rate / 2
    multiples = np.array([count - best_count, count + best_count]) / step
    is_mirror = (np.abs(multiples - multiples.round()) * rate.sampling_rate < 1).any()
    return bool(count > best_count + 1 and (is_mirror or count > step > best_count))


def _wrap_offsets(
    descender: Descender, offsets: Sequence[RuggedCoordinate], values: Floats
) -> Floats:
    """Wrap each offset, unless that changes the fit because it has another use."""
    for offset in offsets:
        wrapped = _wrap_offset(descender.problem, offset, values)
        if wrapped[offset.index] != values[offset.index]:
            before, after = descender.compute_deviances(np.array([values, wrapped]))
            values = wrapped if abs(after - before) < WRAP_TOLERANCE else values
    return values


def _wrap_offset(problem: FitProblem, offset: RuggedCoordinate, values: Floats) -> Floats:
    """Shift `offset` by whole cycles, as near to its guess or to 0 as its bounds permit."""
    parameter = problem.parameters[offset.index]
    periods, current = 1 / np.abs(offset.compute_slopes(values)), values[..., offset.index]
    firsts = np.minimum((parameter.guess or 0) - periods / 2, parameter.upper - periods)
    firsts = np.maximum(firsts, parameter.lower)
    return offset.set_value(values, current - periods * np.floor((current - firsts) / periods))

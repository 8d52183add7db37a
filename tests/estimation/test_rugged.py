"""Searches of rugged objectives. All the data are simulated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from scipy.signal import lombscargle

from aicsel.core.flags import FlagKind, has_flag
from aicsel.core.options import Integrator, SearchOptions
from aicsel.estimation.multistart import refine_from_donor
from aicsel.estimation.problem import build_problem
from aicsel.estimation.rugged.coordinates import Role, find_coordinates
from aicsel.estimation.rugged.equations import analyze_structure
from aicsel.estimation.rugged.spectrum import compute_periodogram, find_sampling_rate, scale_axis

COSINE = """
    parameters: {M: real, A: positive, tau: positive, phi: real}
    observe: {y: M + A*cos(2*pi*t/tau + phi)}
"""
PREDATOR_PREY = """
    parameters: {a: positive, c: positive, N0: positive, P0: positive}
    odes: {N: a*N - N*P, P: N*P - c*P}
    initial: {N: N0, P: P0}
    observe: {y: N}
"""
TIMES = 4.0 * np.arange(60)


def compute_cosine(t, mean=50, amplitude=12, period=23.6, phase=1.8):
    return mean + amplitude * np.cos(2 * np.pi * t / period + phase)


def add_noise(mean, sd):
    return np.random.default_rng(0).normal(mean, sd)


def compute_reference_rss(curve, x, y, truth):
    """The residual sum of squares of SciPy's local fit from the true values."""
    return 2 * least_squares(lambda values: curve(x, *values) - y, truth, x_scale="jac").cost


def test_periodogram_matches_lomb_scargle():
    rng = np.random.default_rng(0)
    axis = scale_axis(np.sort(rng.random(300)))
    y = np.sin(2 * np.pi * 412.25 * axis)
    counts, power, *_ = compute_periodogram(axis, y, np.zeros(300, dtype=int), 600)
    expected = 2 * lombscargle(axis, y - y.mean(), 2 * np.pi * counts[1:])
    assert counts[power.argmax()] == counts[1:][expected.argmax()] == 412.25
    # Binning loses up to 5%, and Schuster's form omits the overlap of the sine and the cosine.
    assert_allclose(power.max(), expected.max(), rtol=0.15)


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        (np.arange(30), 29),
        (np.round(np.linspace(0, 15, 80), 2), 79),
        ([0, 2, 5, 7, 12, 14, 17, 25, 28, 30, 37, 41], 41),
        (np.random.default_rng(0).random(30), np.inf),
    ],
)
def test_sampling_rate_is_that_of_the_coarsest_lattice(points, expected):
    assert find_sampling_rate(scale_axis(np.array(points, dtype=float))) == expected


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a*t/(b + t)", {}),
        ("sin(a*t + b)", {"a": Role.RATE, "b": Role.OFFSET}),
        ("mod(t - b, a)", {"a": Role.RATE, "b": Role.OFFSET}),
        ("cos(a*t + b*t^2)", {"a": Role.RATE, "b": Role.RATE}),
        ("b*cos(2*pi*t/24) + sin(a)", {}),
        ("exp(-((t - a)/b)^2)", {"a": Role.POSITION}),
        ("1/(1 + exp(b*(1/a - 1/t)))", {"a": Role.POSITION}),
        ("max(t - a, 0)^b", {"a": Role.POSITION}),
    ],
)
def test_roles_come_from_the_equations(load_model, formula, expected):
    spec = f"parameters: {{a: positive, b: positive}}\nobserve: {{y: '{formula}'}}"
    problem = build_problem(*load_model(spec, t=TIMES + 1, y=TIMES), Integrator.COMPILED)
    roles = {problem.parameter_names[each.index]: each.role for each in find_coordinates(problem)}
    assert roles == expected


def test_compartments_are_smooth_and_predation_is_not(load_model):
    compartments = PREDATOR_PREY.replace("a*N - N*P", "c*P - a*N").replace("N*P - c", "a*N - c")
    for spec, expected in ((compartments, True), (PREDATOR_PREY, False)):
        model, _ = load_model(spec, t=TIMES, y=TIMES)
        assert analyze_structure(model).is_smooth == expected


@pytest.mark.parametrize(("seed", "offset"), [(0, 0), (1, 0), (2, 1001.3)])
def test_cosine_has_its_slowest_period(fit_model, seed, offset):
    y = add_noise(compute_cosine(TIMES), 4)
    fit = fit_model(COSINE, SearchOptions(seed=seed), t=TIMES + offset, y=y)
    assert_allclose(fit.rss, compute_reference_rss(compute_cosine, TIMES, y, [50, 12, 23.6, 1.8]))
    assert_allclose(fit.estimates["tau"], 23.6, rtol=0.01)
    assert not fit.flags


def test_period_below_the_mean_spacing_is_found(fit_model):
    t = np.sort(np.random.default_rng(1).uniform(0, 300, 50))
    fit = fit_model(COSINE, t=t, y=add_noise(compute_cosine(t, period=0.77), 3))
    assert_allclose(fit.estimates["tau"], 0.77, rtol=1e-3)


@pytest.mark.parametrize(
    ("bounds", "expected_frequency"), [("positive", 1 / 23.6), ("[1, 3]", 2 / 4 - 1 / 23.6)]
)
def test_fast_alias_is_folded_within_the_bounds(load_model, bounds, expected_frequency):
    spec = COSINE.replace("tau: positive", f"tau: {bounds}")
    spec = spec.replace("phi: real", "phi: {range: real, per: group}")
    t, phases = np.tile(TIMES, 3), np.repeat([1, 2, -3], len(TIMES))
    y = add_noise(compute_cosine(t, phase=phases), 1)
    model, dataset = load_model(spec, t=t, group=np.repeat(list("abc"), len(TIMES)), y=y)
    alias = {"M": 50, "A": 12, "tau": 1 / (3 / 4 - 1 / 23.6), "noise.sd": 1}
    alias |= {"phi[a]": -1, "phi[b]": -2, "phi[c]": 3}
    optimum = refine_from_donor(model, dataset, SearchOptions(), model, alias)
    assert_allclose(1 / optimum.estimates["tau"], expected_frequency, atol=1e-4)


def test_each_narrow_peak_gets_one_component(fit_model):
    def compute_peaks(x, *values):
        peaks = np.reshape(values, (-1, 3))
        return sum(height * np.exp(-(((x - c) / width) ** 2)) for height, c, width in peaks)

    x, truth = np.arange(150.0), [9, 20, 2, 3, 26, 2, 5, 120, 1.5]
    y = add_noise(compute_peaks(x, *truth), 0.2)
    spec = f"""
        parameters: {{{", ".join(f"{name}: positive" for name in "AasBbuCcv")}}}
        observe: {{y: A*exp(-((x - a)/s)^2) + B*exp(-((x - b)/u)^2) + C*exp(-((x - c)/v)^2)}}
    """
    fit = fit_model(spec, x=x, y=y)
    assert_allclose(fit.rss, compute_reference_rss(compute_peaks, x, y, truth), rtol=1e-6)


def test_breakpoints_match_an_exhaustive_search(fit_model):
    x = np.arange(40.0)
    y = add_noise(np.select([x < 6, x < 31], [1, 2.5], 1.5), 0.5)
    expected = min(
        sum(len(part) * part.var() for part in np.split(y, [first, second]))
        for first in range(1, 39)
        for second in range(first + 1, 40)
    )
    spec = """
        parameters: {u: real, v: real, w: real, a: real, b: real}
        observe: {y: "if(x < a, u, if(x < b, v, w))"}
    """
    assert_allclose(fit_model(spec, x=x, y=y).rss, expected)


def test_resets_fit_at_least_as_well_as_their_closed_form(fit_model):
    """At the optimum of these data, a reset coincides with a sample."""
    t, period = np.linspace(1, 90, 50), 12 * np.log(25 / (25 - 18))
    mean = 25 * (1 - np.exp(-(t % period) / 12))
    y = add_noise(mean, 0.4)
    spec = """
        parameters: {tau: positive, U: positive, top: positive}
        odes: {V: (U - V)/tau}
        initial: {V: 0}
        events: {spike: {when: V > top, set: {V: 0}}}
        observe: {y: V}
    """
    assert fit_model(spec, t=t, y=y).rss <= (y - mean) @ (y - mean)


def test_wrong_model_that_explains_most_of_the_signal_is_confirmed(fit_model):
    y = add_noise(compute_cosine(TIMES) + 6 * np.cos(TIMES / 9), 1)
    fit = fit_model(COSINE, t=TIMES, y=y)
    assert_allclose(fit.estimates["tau"], 23.6, rtol=0.01)
    assert not has_flag(fit.flags, FlagKind.UNCONFIRMED)


def test_fit_that_leaves_the_cycles_in_its_residuals_is_unconfirmed(fit_model):
    spec = COSINE.replace("tau: positive", "tau: [300, 1000]")
    fit = fit_model(spec, t=TIMES, y=add_noise(compute_cosine(TIMES), 1))
    assert fit.hits > 10
    assert has_flag(fit.flags, FlagKind.UNCONFIRMED)

"""Fits do not depend on the offset or the scale of the data."""

import csv
import io
import json
import math

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import least_squares

from aicsel.core.options import SearchOptions
from aicsel.model_search import tasks

POSITIONS = np.linspace(-1, 1, 33)  # multiples of 1/16, so that the axes below are exact
# (center, half-range)
YEARS, UNIX_MINUTES = (2011, 16), (1_700_000_000, 160)
METERS = (2**-21, 2**-28)


def declare_real(names):
    return dict.fromkeys(names.split(), "real")


@pytest.fixture
def fit_spec(load_model):
    """Fit a spec that is given as a dict, with data given as keyword columns."""

    def fit_spec(spec, **columns):
        text = "\n".join(f"{key}: {json.dumps(value)}" for key, value in spec.items())
        arguments = *load_model(text, **columns), SearchOptions()
        return tasks.run_finalization(*arguments, tasks.run_search(*arguments))

    return fit_spec


def compute_normal_loglik(residuals):
    count = len(residuals)
    return -count / 2 * (math.log(2 * math.pi * (residuals @ residuals) / count) + 1)


@pytest.mark.parametrize(
    ("axis", "degree", "bounds"),
    [(YEARS, 5, "real"), (UNIX_MINUTES, 4, "real"), (METERS, 3, "real"), (YEARS, 5, [-1e15, 1e15])],
)
def test_polynomial_matches_polyfit(fit_spec, axis, degree, bounds):
    center, half_range = axis
    y = np.sin(4 * POSITIONS) + 0.05 * np.random.default_rng(0).normal(size=33)
    spec = {
        "parameters": {f"c{power}": bounds for power in range(degree + 1)},
        "observe": {"y": " + ".join(f"c{power}*x^{power}" for power in range(degree + 1))},
    }
    fit = fit_spec(spec, x=center + half_range * POSITIONS, y=y)
    coefficients, covariance = np.polyfit(POSITIONS, y, degree, cov=True)
    expected = compute_normal_loglik(y - np.polyval(coefficients, POSITIONS))
    assert fit.loglik == pytest.approx(expected, abs=1e-4)
    assert fit.k == degree + 2
    # The constant term is the curve's value at x = 0.
    powers = (-center / half_range) ** np.arange(degree, -1, -1)
    assert fit.estimates["c0"] == pytest.approx(powers @ coefficients, rel=1e-4)
    error = math.sqrt(powers @ covariance @ powers)
    assert fit.standard_errors["c0"] == pytest.approx(error, rel=1e-4)


@pytest.mark.parametrize("bounds", ["real", [0, 1000]])
def test_extreme_amplitude_matches_least_squares(fit_spec, bounds):
    y = 30 * np.exp(4 * POSITIONS) + 20 + np.random.default_rng(0).normal(size=33)
    spec = {"parameters": {"a": bounds, **declare_real("b c")}, "observe": {"y": "a*exp(b*x) + c"}}
    fit = fit_spec(spec, x=2011 + 16 * POSITIONS, y=y)
    expected = least_squares(lambda p: p[0] * np.exp(p[1] * POSITIONS) + p[2] - y, [30, 4, 20])
    assert fit.loglik == pytest.approx(compute_normal_loglik(expected.fun), abs=1e-4)
    log_amplitude = math.log(expected.x[0]) - expected.x[1] * 2011 / 16
    assert math.log(fit.estimates["a"]) == pytest.approx(log_amplitude, abs=1e-3)
    covariance = np.linalg.inv(expected.jac.T @ expected.jac) * 2 * expected.cost / (33 - 3)
    gradient = np.array([1 / expected.x[0], -2011 / 16, 0])  # of the amplitude's logarithm
    relative_error = fit.standard_errors["a"] / fit.estimates["a"]
    assert relative_error == pytest.approx(math.sqrt(gradient @ covariance @ gradient), rel=1e-3)


POSITIVE = {"a": "positive", "k": "positive"}
# Each family of curves is closed under shifts and rescalings of t: (spec, true mean).
FAMILIES = {
    "logistic": (
        {"parameters": POSITIVE | {"m": "positive"}, "observe": {"y": "a/(1 + exp(-k*(t - m)))"}},
        100 / (1 + np.exp(-5 * (POSITIONS - 0.2))),
    ),
    "logistic_prefactor": (
        {"parameters": POSITIVE | {"b": "positive"}, "observe": {"y": "a/(1 + b*exp(-k*t))"}},
        100 / (1 + np.exp(-5 * (POSITIONS - 0.2))),
    ),
    "peak": (
        {
            "parameters": POSITIVE | declare_real("m b c"),
            "observe": {"y": "a*exp(-((m - t)/k)^2) + b + c*t"},
        },
        100 * np.exp(-(((POSITIONS - 0.3) / 0.2) ** 2)) + 30 + 10 * POSITIONS,
    ),
    "poisson_trend": (
        {
            "parameters": declare_real("a b c d"),
            "observe": {"y": "exp(a + t*(b + c*t + d*t^2))"},
            "noise": {"family": "poisson"},
        },
        np.exp(4 + POSITIONS - POSITIONS**3),
    ),
    "lognormal_decay": (
        {
            "parameters": POSITIVE | {"c": "positive"},
            "observe": {"y": "a*exp(-k*t) + c"},
            "noise": {"family": "lognormal"},
        },
        30 * np.exp(-2 * POSITIONS) + 20,
    ),
    "weighted_hinge": (
        {
            "parameters": declare_real("a b c m"),
            "observe": {"y": "a + b*t + c*max(t - m, 0)"},
            "noise": {"weight": "w"},
        },
        50 + 10 * POSITIONS + 90 * np.maximum(POSITIONS - 0.3, 0),
    ),
    "sinusoid": (
        {
            "parameters": POSITIVE | {"p": [0, 6.2832], "c": "real"},
            "observe": {"y": "a*sin(k*t + p) + c"},
        },
        60 + 40 * np.sin(7 * POSITIONS + 1),
    ),
    "quadrature": (
        {
            "parameters": {"k": "positive"} | declare_real("a b c"),
            "observe": {"y": "a*sin(k*t) + b*cos(k*t) + c"},
        },
        60 + 40 * np.sin(7 * POSITIONS + 1),
    ),
    "ode_trend": (
        {
            "parameters": declare_real("a b") | {"x0": "positive"},
            "odes": {"x": "(a + b*t)*x"},
            "initial": {"x": "x0"},
            "observe": {"y": "x"},
        },
        100 * np.exp(-2 * POSITIONS**2 + 0.5 * POSITIONS),
    ),
    "ode_switch": (
        {
            "parameters": POSITIVE | {"m": "positive"},
            "odes": {"x": "if(t < m, 0, -k*x)"},
            "initial": {"x": "a"},
            "observe": {"y": "x"},
        },
        100 * np.exp(-2 * np.maximum(POSITIONS + 0.22, 0)),
    ),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_fit_is_invariant_to_the_time_axis(fit_spec, name):
    spec, mean = FAMILIES[name]
    rng = np.random.default_rng(1)
    y, weights = rng.poisson(10 * mean) + 1, rng.uniform(1, 2, 33)

    def fit_on_axis(center, half_range):
        start = {"start": center - half_range} if "odes" in spec else {}
        times = center + half_range * POSITIONS
        return fit_spec(spec | start, t=times, y=y, w=weights)

    expected = fit_on_axis(1, 1)
    for axis in (YEARS, UNIX_MINUTES, METERS):
        fit = fit_on_axis(*axis)
        assert (axis, fit.loglik) == (axis, pytest.approx(expected.loglik, abs=1e-3))
        assert (axis, fit.k) == (axis, expected.k)
        if name in ("sinusoid", "quadrature"):  # on a regular grid, their aliases fit equally well
            continue
        assert (axis, fit.flags) == (axis, expected.flags)
        if "k" in fit.estimates:
            relative_errors = [
                each.standard_errors["k"] / each.estimates["k"] for each in (fit, expected)
            ]
            assert relative_errors[0] == pytest.approx(relative_errors[1], rel=1e-2)


@pytest.mark.parametrize(("offset", "factor"), [(0, 1e-30), (0, 1e30), (1e9, 1)])
def test_fit_is_invariant_to_the_response_axis(fit_spec, offset, factor):
    y = 5 * np.exp(-2 * POSITIONS) + 0.2 * np.random.default_rng(0).normal(size=33)
    spec = {"parameters": POSITIVE | {"c": "real"}, "observe": {"y": "a*exp(-k*x) + c"}}
    fit = fit_spec(spec, x=POSITIONS, y=offset + factor * y)
    expected = least_squares(lambda p: p[0] * np.exp(-p[1] * POSITIONS) + p[2] - y, [5, 2, 0])
    loglik = compute_normal_loglik(expected.fun) - 33 * math.log(factor)
    assert fit.loglik == pytest.approx(loglik, abs=1e-4)
    assert fit.estimates["k"] == pytest.approx(expected.x[1], rel=1e-4)


@pytest.mark.parametrize("late_time", [1e3, 1e9])
def test_late_sample_at_zero_adds_no_residual(fit_spec, late_time):
    times = POSITIONS + 1
    y = 9 * (np.exp(-2 * times) - np.exp(-8 * times)) + 0.1 * np.random.default_rng(0).normal(
        size=33
    )
    spec = {
        "parameters": POSITIVE | {"r": "positive"},
        "odes": {"u": "-r*u", "x": "r*u - k*x"},
        "initial": {"u": "a", "x": 0},
        "observe": {"y": "x"},
    }
    fit = fit_spec(spec, t=[*times, late_time], y=[*y, 0])
    expected = least_squares(
        lambda p: p[0] * (np.exp(-p[1] * times) - np.exp(-p[2] * times)) - y, [9, 2, 8]
    )
    assert fit.loglik == pytest.approx(compute_normal_loglik(np.append(expected.fun, 0)), abs=1e-4)


def test_active_bound_is_kept(fit_spec):
    x = 2011 + 16 * POSITIONS
    y = 5 + POSITIONS + 0.1 * np.random.default_rng(0).normal(size=33)
    spec = {"parameters": {"a": [0, 100], "b": "real"}, "observe": {"y": "a + b*x"}}
    fit = fit_spec(spec, x=x, y=y)
    # The unconstrained intercept is negative, so the best line passes through the origin.
    assert fit.estimates["a"] == 0
    assert fit.estimates["b"] == pytest.approx(x @ y / (x @ x))


def test_range_with_one_bound_is_kept(fit_spec):
    y = np.exp(-3 * POSITIONS) + 0.1 * np.random.default_rng(0).normal(size=33)
    spec = {"parameters": {"a": "real", "b": [-1, "inf"]}, "observe": {"y": "a*exp(b*x)"}}
    assert fit_spec(spec, x=POSITIONS, y=y).estimates["b"] == pytest.approx(-1)


def test_collinear_terms_match_lstsq(fit_spec):
    """Without a constant term, the offset cannot be absorbed."""
    y = np.sin(3 * POSITIONS) + 0.05 * np.random.default_rng(0).normal(size=33)
    x = 2011 + 16 * POSITIONS
    spec = {"parameters": declare_real("a b c d"), "observe": {"y": "a*x + b*x^2 + c*x^3 + d*x^4"}}
    design = x[:, None] * np.vander(POSITIONS, 4)
    expected = compute_normal_loglik(y - design @ np.linalg.lstsq(design, y)[0])
    assert fit_spec(spec, x=x, y=y).loglik == pytest.approx(expected, abs=1e-4)


def test_bands_and_profiles_match_linear_regression(aicsel, write):
    center, half_range = UNIX_MINUTES
    y = np.sin(3 * POSITIONS) + 0.05 * np.random.default_rng(0).normal(size=33)
    rows = zip(center + half_range * POSITIONS, y, strict=True)
    write("data.csv", "t,y\n" + "\n".join(f"{time},{value}" for time, value in rows))
    spec = write(
        "spec.yaml",
        """
        data: data.csv
        parameters: {a: real, b: real, c: real, d: real}
        observe: {y: a + b*t + c*t^2 + d*t^3}
        noise: {correlation: none}
        """,
    )

    def read_first_row(*arguments):
        result = aicsel(*arguments, "-f", "csv", "--jobs", 1)
        return next(csv.DictReader(io.StringIO(result.stdout)))

    coefficients, covariance = np.polyfit(POSITIONS, y, 3, cov=True)
    quantile = stats.t.ppf(0.975, 33 - 4)
    row = read_first_row("predict", spec, "--at", center)
    expected = coefficients[3] + quantile * math.sqrt(covariance[3, 3])
    assert float(row["confidence_upper"]) == pytest.approx(expected, rel=1e-3)
    expected = np.polyval(coefficients, -1)
    assert float(read_first_row("simulate", spec)["y"]) == pytest.approx(expected, rel=1e-6)
    powers = (-center / half_range) ** np.arange(3, -1, -1)
    row = read_first_row("profile", spec, "--parameter", "a")
    expected = powers @ coefficients + quantile * math.sqrt(powers @ covariance @ powers)
    assert float(row["upper"]) == pytest.approx(expected, rel=1e-3)

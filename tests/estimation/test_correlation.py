"""Correlated errors, against the dense multivariate normal distribution. All data are simulated."""

from dataclasses import replace

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose
from scipy import signal, stats

from aicsel.algebra.identifiability.redundancy import count_parameters
from aicsel.core.correlation import SeriesLayout
from aicsel.core.model import Correlation
from aicsel.core.options import Integrator, SearchOptions
from aicsel.estimation.correlated_search import find_correlated_optimum
from aicsel.estimation.finalization import finalize_fit
from aicsel.estimation.problem import build_problem
from aicsel.likelihood.whitening import Whitening
from aicsel.simulation.simulator import REPORT_ACCURACY


def build_correlation_matrix(t, series, tau, white):
    decays = np.exp(-np.abs(t - t[:, None]) / tau) * (series == series[:, None])
    return (1 - white) * decays + white * np.eye(len(t))


def draw_errors(t, series, tau=2.0, white=0.2, seed=0):
    root = np.linalg.cholesky(build_correlation_matrix(t, series, tau, white))
    return root @ np.random.default_rng(seed).standard_normal(len(t))


def fit_correlated(model, dataset):
    options = SearchOptions()
    return finalize_fit(model, dataset, options, find_correlated_optimum(model, dataset, options))


@pytest.fixture
def design():
    """Three interleaved series at uneven times."""
    rng = np.random.default_rng(1)
    return rng.uniform(0, 10, 60), rng.choice(["a", "b", "c"], 60)


@pytest.mark.parametrize(("tau", "white"), [(2, 0), (2, 0.3), (np.inf, 0.1), (1e-9, 0), (5, 1)])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_whitening_inverts_the_cholesky_factor(tau, white, is_sorted):
    rng = np.random.default_rng(0)
    t, series = rng.uniform(0, 10, 30), rng.integers(4, size=30)
    t = t.round() if white else t  # repeated times need a white share
    if is_sorted:
        t, series = np.sort(t), np.sort(series)
    matrix = build_correlation_matrix(t, series, tau, white)
    whitening = Whitening(SeriesLayout(t, series), tau, white)
    root = whitening.whiten_errors(np.eye(30))
    assert_allclose(root.T @ matrix @ root, np.eye(30), atol=1e-10)
    assert_allclose(whitening.log_determinant, np.linalg.slogdet(matrix)[1], atol=1e-10)
    assert_allclose(whitening.color_innovations(root), np.eye(30), atol=1e-10)


@pytest.mark.parametrize(("tau", "white"), [(2, 0), (2, 0.3), (np.inf, 0.4)])
@pytest.mark.parametrize("offset", ["c", "c_by_phase"])
def test_fixed_correlation_is_generalized_least_squares(load_model, design, tau, white, offset):
    t, well = design
    phase, weight = np.where(t < 5, "early", "late"), 1 + t
    y = 1 + 0.5 * t + draw_errors(t, well) / np.sqrt(weight)
    spec = f"""
        experiments: well
        parameters: {{b: real, c: real, c_by_phase: {{range: real, per: phase}}}}
        observe: {{y: {offset} + b*t}}
        noise: {{weight: w}}
        """
    model, dataset = load_model(spec, t=t, well=well, phase=phase, w=weight, y=y)
    correlation = Correlation(tau=sympy.Float(tau), white=sympy.Float(white))
    observable = model.observables["y"]
    observable = replace(observable, noise=replace(observable.noise, correlation=correlation))
    fit = fit_correlated(replace(model, observables={"y": observable}), dataset)

    x = np.column_stack([t, np.ones(60)] if offset == "c" else [t, t < 5, t >= 5])
    shape = build_correlation_matrix(t, well, tau, white) / np.sqrt(np.outer(weight, weight))
    inverse = np.linalg.inv(x.T @ np.linalg.solve(shape, x))
    coefficients = inverse @ x.T @ np.linalg.solve(shape, y)
    rss = (y - x @ coefficients) @ np.linalg.solve(shape, y - x @ coefficients)
    loglik = stats.multivariate_normal(x @ coefficients, rss / 60 * shape).logpdf(y)
    standard_error = np.sqrt(rss / (60 - x.shape[1]) * inverse[0, 0])
    assert fit.k == x.shape[1] + 1
    assert_allclose([fit.loglik, fit.estimates["b"]], [loglik, coefficients[0]], rtol=1e-7)
    assert_allclose(fit.standard_errors["b"], standard_error, rtol=1e-5)


TWO_CURVES = """
    parameters: {A: positive, k: positive, c: real, s: positive, r: positive}
    observe:
      y: {formula: A*exp(-k*t) + c, noise: {%s}}
      z: {formula: 20*A*exp(-k*t/2), noise: {%s}}
    noise: {series: well, correlation: ar1_plus_white, sigma: separate}
    """


@pytest.fixture
def two_curves(design):
    t, well = design
    y = 2 * np.exp(-0.4 * t) + 1 + 0.1 * draw_errors(t, well)
    z = 40 * np.exp(-0.2 * t + 0.1 * draw_errors(t, well, tau=1, seed=1))
    return {"t": t, "well": well, "y": y, "z": z.round()}


@pytest.mark.parametrize(
    "noises",
    [
        ("", "family: lognormal, sigma: separate, series: well, correlation: ar1"),
        ("sigma: 0.1", "sigma: s + r*pred"),
        ("weight: 1 + t", "family: poisson"),
    ],
)
def test_gradient_matches_finite_differences(load_model, two_curves, noises):
    problem = build_problem(*load_model(TWO_CURVES % noises, **two_curves), Integrator.COMPILED)
    objective = problem.objective
    workspace = objective.create_workspace()
    typical = {"A": 2.1, "k": 0.41, "c": 1, "s": 1, "r": 0.1}
    point = problem.to_point(np.nan_to_num(problem.to_vector(typical), nan=0.5))

    def compute_deviance(point):
        return objective.evaluate_point(point, workspace, REPORT_ACCURACY).deviance

    steps = 1e-5 * np.eye(len(point))
    expected = [(compute_deviance(point + h) - compute_deviance(point - h)) / 2e-5 for h in steps]
    evaluation = objective.evaluate_point(point, workspace, REPORT_ACCURACY)
    residuals, jacobian, _ = objective.linearize_at_point(evaluation, workspace)
    # The objective's forward differences limit the agreement.
    assert_allclose(2 * jacobian @ residuals, expected, rtol=1e-3, atol=1e-3)
    assert_allclose(problem.compute_deviance(objective.get_values(evaluation)), evaluation.deviance)


def test_fit_maximizes_the_multivariate_normal_density(load_model, two_curves):
    noises = "", "family: lognormal, sigma: separate, series: well, correlation: ar1"
    fit = fit_correlated(*load_model(TWO_CURVES % noises, **two_curves))
    t, well, y, z = two_curves.values()
    names = ["A", "k", "c", "noise.sd.y", "noise.sd.z"]
    names += ["noise.tau.y", "noise.white.y", "noise.tau.z"]
    assert list(fit.estimates) == names

    def compute_deviance(values):
        a, k, c, sd_y, sd_z, tau_y, white, tau_z = values
        y_density = stats.multivariate_normal(
            a * np.exp(-k * t) + c, sd_y**2 * build_correlation_matrix(t, well, tau_y, white)
        )
        z_density = stats.multivariate_normal(
            np.log(20 * a) - k * t / 2, sd_z**2 * build_correlation_matrix(t, well, tau_z, 0)
        )
        return -2 * (y_density.logpdf(y) + z_density.logpdf(np.log(z)) - np.log(z).sum())

    values = np.array(list(fit.estimates.values()))
    assert_allclose(-2 * fit.loglik, compute_deviance(values), rtol=1e-9)
    for step in 1e-3 * np.vstack([np.diag(values), -np.diag(values)]):
        assert compute_deviance(values + step) > -2 * fit.loglik


def test_standard_errors_of_an_even_series_match_the_closed_form(load_model):
    """For large N, var(φ) = (1 - φ²) / N and var(mean) = σ² (1 + φ) / (N (1 - φ))."""
    count = 4000
    y = signal.lfilter([1], [1, -0.7], np.random.default_rng(0).standard_normal(count))
    spec = "parameters: {c: real}\nobserve: {y: c}\nnoise: {correlation: ar1}"
    fit = fit_correlated(*load_model(spec, t=np.arange(count), y=y))
    tau, sigma = fit.estimates["noise.tau"], fit.estimates["noise.sd"]
    phi = np.exp(-1 / tau)
    expected = {
        "c": sigma * np.sqrt((1 + phi) / (1 - phi) / count),
        "noise.sd": sigma * np.sqrt((1 + phi**2) / (1 - phi**2) / (2 * count)),
        "noise.tau": np.sqrt((1 - phi**2) / count) * tau**2 / phi,
    }
    assert fit.standard_errors == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_each_correlation_fits_no_worse_than_the_one_nested_in_it(load_model, design, seed):
    t, well = design
    y = np.exp(-0.4 * t) + 0.1 * draw_errors(t, well, white=seed / 2, seed=seed)
    spec = "parameters: {A: real, k: positive}\nobserve: {y: A*exp(-k*t)}\nnoise: {series: w, %s}"
    logliks = [
        fit_correlated(*load_model(spec % f"correlation: {name}", t=t, w=well, y=y)).loglik
        for name in ("none", "ar1", "ar1_plus_white")
    ]
    assert (np.diff(logliks) > -1e-6).all()


def test_a_sigma_for_each_label_has_its_own_tau(load_model, design):
    t, well = design
    y = draw_errors(t, well, white=0) * np.where(well == "a", 3, 1)
    spec = """
        parameters: {k: {range: real, per: well}, s: {range: positive, per: well}}
        observe: {y: sinh(k)}
        noise: {sigma: s, correlation: ar1, series: well}
        """
    joint = fit_correlated(*load_model(spec, t=t, well=well, y=y))
    separate = [
        fit_correlated(*load_model(spec, t=t[rows], well=well[rows], y=y[rows]))
        for rows in (well == label for label in "abc")
    ]
    assert joint.k == 9
    assert_allclose(joint.loglik, sum(fit.loglik for fit in separate), atol=1e-4)


@pytest.mark.parametrize(
    ("times", "correlation", "expected"),
    [
        ([0], "ar1", 0),
        ([0], "ar1_plus_white", 0),
        ([0, 0], "ar1_plus_white", 1),
        ([0, 1], "ar1", 1),
        ([0, 1], "ar1_plus_white", 1),
        ([0, 0, 1], "ar1_plus_white", 2),
        ([0, 1, 2], "ar1_plus_white", 2),
    ],
)
def test_k_counts_one_correlation_parameter_for_each_lag(load_model, times, correlation, expected):
    spec = "parameters: {c: real}\nobserve: {y: c}\nnoise: {series: w, correlation: %s}"
    t, well = np.tile(times, 5), np.repeat(range(5), len(times))
    model, dataset = load_model(spec % correlation, t=t, w=well, y=np.arange(len(t)))
    assert count_parameters(model, dataset) == 2 + expected

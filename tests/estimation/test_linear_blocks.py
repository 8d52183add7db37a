"""Linear coefficients that are solved block by block, on simulated spectra."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear
from scipy.stats import multivariate_normal

from aicsel.core.correlation import fix_correlation
from aicsel.core.flags import FlagKind
from aicsel.core.options import SearchOptions
from aicsel.estimation import uncertainty
from aicsel.estimation.bounded_least_squares import solve_by_factoring, solve_normal_equations
from aicsel.estimation.finalization import finalize_fit
from aicsel.estimation.local_search import REFINEMENT_ACCURACY
from aicsel.estimation.multistart import find_optimum
from aicsel.estimation.problem import get_problem

SPECTRA_SPEC = """
parameters:
  k1: positive
  k2: positive
  a: {range: %s, per: channel}
  b: {range: real, per: channel}
observe: {y: a*exp(-k1*t) + b*exp(-k2*t) + k1*k2/10}
"""


def simulate_spectra(channel_count=12, time_count=15, missing_count=0):
    """Return shuffled columns. Some true values of `a` are negative."""
    rng = np.random.default_rng(0)
    t, channel = np.meshgrid(np.geomspace(0.05, 9, time_count), np.arange(channel_count))
    y = np.cos(channel) * np.exp(-2 * t) + (1 + channel / 9) * np.exp(-0.3 * t) + 0.06
    rows = rng.permutation(y.size)[missing_count:]
    y += rng.normal(0, 0.01, y.shape)
    return {"t": t.ravel()[rows], "channel": channel.ravel()[rows], "y": y.ravel()[rows]}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6), size=st.integers(1, 5), is_shared=st.booleans())
def test_batched_solutions_match_lsq_linear(seed, size, is_shared):
    rng = np.random.default_rng(seed)
    design, targets = rng.normal(1, 1, (1 if is_shared else 4, size, 9)), rng.normal(size=(4, 9))
    bounds = rng.choice([-np.inf, -0.2, 0], (4, size)), rng.choice([0.1, np.inf], (4, size))
    expected = [
        lsq_linear(design[index % len(design)].T, targets[index], limits, method="bvls").x
        for index, limits in enumerate(zip(*bounds, strict=True))
    ]
    normal = solve_normal_equations(design @ design.mT, np.matvec(design, targets), bounds)
    assert_allclose(normal.variables, expected, atol=1e-8)
    factored = solve_by_factoring(design, targets, bounds, 1e-12)
    assert_allclose(factored.variables, expected, atol=1e-8)


@pytest.mark.parametrize("missing_count", [0, 7])
@pytest.mark.parametrize("lower", [-np.inf, 0])
@pytest.mark.parametrize("k2", [0.4, 1.50001])  # the second makes the two bases nearly equal
def test_projection_matches_separate_regressions(load_model, missing_count, lower, k2):
    columns = simulate_spectra(missing_count=missing_count)
    spec = SPECTRA_SPEC % ("real" if lower else "positive")
    problem = get_problem(*load_model(spec, **columns), SearchOptions())
    assert (problem.separation.shared_rows is None) == bool(missing_count)

    def compute_rss(point):
        rates, rss = problem.transform.to_values(point), 0
        for channel in set(columns["channel"]):
            t, y = (columns[name][columns["channel"] == channel] for name in ("t", "y"))
            design, bounds = np.exp(-np.outer(t, rates)), ([lower, -np.inf], np.inf)
            rss += 2 * lsq_linear(design, y - rates.prod() / 10, bounds, method="bvls").cost
        return rss

    tracker = problem.create_tracker(REFINEMENT_ACCURACY)
    point = problem.transform.to_point(np.array([1.5, k2]))
    evaluation = tracker.evaluate_point(point)
    assert evaluation.residuals @ evaluation.residuals == pytest.approx(compute_rss(point))
    assert problem.compute_deviance(tracker.build_result().values) == pytest.approx(
        evaluation.deviance
    )
    # Both rates change together, because the nearly equal bases are singular in their difference.
    residuals, jacobian, _ = problem.objective.linearize_at_point(evaluation, tracker.workspace)
    slope = (compute_rss(point + 1e-4) - compute_rss(point - 1e-4)) / 2e-4
    assert 2 * jacobian.sum(axis=0) @ residuals == pytest.approx(slope, rel=1e-2)


@pytest.mark.parametrize("series", ["series: channel", "series: channel, sigma: s"])
def test_correlated_blocks_match_multivariate_normal(load_model, series):
    columns = simulate_spectra()
    spec = SPECTRA_SPEC % "real" + f"noise: {{correlation: ar1, {series}}}"
    spec = spec.replace("  k2:", "  s: 0.02\n  k2:") if "sigma" in series else spec
    model, dataset = load_model(spec, **columns)
    problem = get_problem(fix_correlation(model, {"noise.tau": 0.7}), dataset, SearchOptions())
    assert problem.separation.shared_rows is not None
    t, channel, y = columns.values()
    correlation = np.exp(-np.abs(t[:, None] - t) / 0.7) * (channel[:, None] == channel)
    whiten, is_member = (
        np.linalg.inv(np.linalg.cholesky(correlation)),
        channel[:, None] == range(12),
    )

    def compute_deviance(point):
        rates = problem.transform.to_values(point)
        design = np.hstack([is_member * np.exp(-rate * t)[:, None] for rate in rates])
        target = y - rates.prod() / 10
        coefficients, (rss,), *_ = np.linalg.lstsq(whiten @ design, whiten @ target)
        variance = 0.02**2 if "sigma" in series else rss / len(y)
        return -2 * multivariate_normal.logpdf(
            target, design @ coefficients, variance * correlation
        )

    tracker = problem.create_tracker(REFINEMENT_ACCURACY)
    point = problem.transform.to_point(np.array([1.5, 0.4]))
    evaluation = tracker.evaluate_point(point)
    assert evaluation.deviance == pytest.approx(compute_deviance(point))
    residuals, jacobian, scale = problem.objective.linearize_at_point(evaluation, tracker.workspace)
    slope = (compute_deviance(point + 1e-5) - compute_deviance(point - 1e-5)) / 2e-5
    assert 2 * jacobian.sum(axis=0) @ residuals / scale**2 == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize("noise", ["{}", "{sigma: s}"])
def test_sparse_standard_errors_match_analytic_information(fit_model, noise):
    columns = simulate_spectra(channel_count=30, time_count=30, missing_count=3)
    spec = SPECTRA_SPEC % "real" + f"noise: {noise}"
    has_channel_sigmas = "s}" in noise
    if has_channel_sigmas:
        spec = spec.replace("  k2:", "  s: {range: positive, per: channel}\n  k2:")
    fit = fit_model(spec, SearchOptions(starts=4), **columns)
    t, channel, estimates = columns["t"], columns["channel"], fit.estimates
    labels = [f"[{index}]" for index in range(30)]
    k1, k2, is_member = estimates["k1"], estimates["k2"], channel[:, None] == np.arange(30)
    a, b = (np.array([estimates[name + label] for label in labels])[channel] for name in "ab")
    first, second = np.exp(-k1 * t), np.exp(-k2 * t)
    jacobian = np.column_stack(
        [
            k2 / 10 - a * t * first,
            k1 / 10 - b * t * second,
            is_member * first[:, None],
            is_member * second[:, None],
        ]
    )
    residuals = columns["y"] - a * first - b * second - k1 * k2 / 10
    variances = np.full(len(t), residuals @ residuals / (len(t) - 62))
    if has_channel_sigmas:
        variances = (residuals**2 @ is_member / is_member.sum(axis=0))[channel]
    covariance = np.linalg.inv(jacobian.T / variances @ jacobian)
    names, errors = (
        ["k1", "k2", *(n + label for n in "ab" for label in labels)],
        covariance.diagonal() ** 0.5,
    )
    assert_allclose([fit.standard_errors[name] for name in names], errors, rtol=1e-5)
    newton_step = covariance @ (residuals / variances @ jacobian)
    assert np.abs(newton_step / errors).max() < 1e-4


@pytest.mark.parametrize("noise", ["{}", "{correlation: ar1, series: channel}"])
def test_sparse_and_dense_finalization_agree(load_model, monkeypatch, noise):
    columns, options = simulate_spectra(channel_count=10, time_count=30), SearchOptions(starts=4)
    columns["y"] += 0.03 * np.sin(columns["t"] * columns["channel"] / 4)  # a lack of fit
    spec = SPECTRA_SPEC.replace("real", "positive") % "positive" + f"noise: {noise}"
    model, dataset = load_model(spec, **columns)
    model = fix_correlation(model, {"noise.tau": 0.01})
    optimum = find_optimum(model, dataset, options)
    dense = finalize_fit(model, dataset, options, optimum)
    monkeypatch.setattr(uncertainty, "MIN_SPARSE_SIZE", 0)
    monkeypatch.setattr(uncertainty, "MAX_SPARSE_DENSITY", 1)
    assert uncertainty.is_jacobian_sparse(get_problem(model, dataset, options))
    sparse = finalize_fit(model, dataset, options, optimum)
    assert sparse.flags == dense.flags
    assert {FlagKind.BOUND, FlagKind.AUTOCORRELATED} <= {flag.kind for flag in dense.flags}
    assert sparse.loglik == pytest.approx(dense.loglik, abs=1e-7)
    assert sparse.standard_errors == pytest.approx(dense.standard_errors, rel=1e-4)

"""The test of independence, on simulated errors of a known structure."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import aicsel
from aicsel.core.correlation import SeriesLayout
from aicsel.core.dependence import DependenceKind
from aicsel.estimation.dependence.correlation import estimate_correlation
from aicsel.estimation.dependence.heterogeneity import compute_heterogeneity_inflation
from aicsel.estimation.dependence.restricted_likelihood import fit_covariance
from aicsel.likelihood.whitening import Whitening

LINE = {"data": "simulated.csv", "parameters": {"a": "real", "b": "real"}}


def draw_ar1(rng, shape, correlation):
    innovations = rng.normal(size=shape)
    innovations[..., 1:] *= math.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], innovations)


def find_dependence(columns, formula="a + b*t", **spec):
    spec = {**LINE, "observe": {"y": formula}, **spec}
    result = aicsel.fit_models(spec, data=pd.DataFrame(columns), no_cache=True, jobs=1)
    return result.rankings[0].best.fit.independence.dependence


def stack_residuals_and_basis(errors, time):
    basis = np.linalg.qr(np.vander(time, 3)).Q.T
    return np.vstack([errors - errors @ basis.T @ basis, basis])


def test_restricted_deviance_is_that_of_the_error_contrasts():
    rng = np.random.default_rng(0)
    time = np.sort(rng.uniform(0, 10, 30))
    vectors = stack_residuals_and_basis(rng.normal(size=30), time)
    contrasts = np.linalg.svd(vectors[1:])[2][3:]
    correlation = 0.7 * np.exp(-np.abs(time[:, None] - time) / 2) + 0.3 * np.eye(30)
    covariance, values = 1.5 * contrasts @ correlation @ contrasts.T, contrasts @ vectors[0]
    expected = np.linalg.slogdet(covariance)[1] + values @ np.linalg.solve(covariance, values)
    whitening = Whitening(SeriesLayout(time, np.zeros(30, dtype=int)), 2.0, 0.3)
    fit = fit_covariance(whitening.whiten_errors(vectors), whitening.log_determinant, 1.5)
    assert fit.deviance == pytest.approx(expected)


def test_independent_errors_are_seldom_refuted():
    rng, time = np.random.default_rng(1), np.arange(40.0)
    layouts = {(): SeriesLayout(time, np.zeros(40, dtype=int))}
    estimates = [
        estimate_correlation(stack_residuals_and_basis(rng.normal(size=40), time), layouts, 1)
        for _ in range(40)
    ]
    assert sum(estimate is not None for estimate in estimates) <= 3


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (3600, 1e-9)])
def test_drift_is_found_in_any_units_and_row_order(x_unit, y_unit):
    rng, time = np.random.default_rng(2), np.arange(2000.0)
    values, order = time / 100 + draw_ar1(rng, 2000, 0.7), rng.permutation(2000)
    dependence = find_dependence({"t": x_unit * time[order], "y": y_unit * values[order]})
    (structure,) = dependence.structures
    assert structure.kinds == (DependenceKind.DRIFT,)
    assert structure.lag_correlation == pytest.approx(0.7, abs=0.06)  # 4 standard errors
    assert dependence.inflation == 1


def test_drift_does_not_depend_on_the_origin_of_time():
    rng, time = np.random.default_rng(9), np.arange(120.0)
    values = (time / 60) ** 3 + 0.05 * draw_ar1(rng, 120, 0.7)
    parameters = dict.fromkeys("abcd", "real")
    near, far = (
        find_dependence(
            {"t": time + origin, "y": values}, "a + b*t + c*t^2 + d*t^3", parameters=parameters
        ).structures[0]
        for origin in (0, 1.7e9)
    )
    assert (far.tau, far.white) == pytest.approx((near.tau, near.white))


def test_unused_column_identifies_series_with_offsets():
    rng = np.random.default_rng(3)
    time, well = np.repeat(np.arange(10.0), 8), np.tile(np.arange(8), 10)
    values = time + rng.normal(0, 3, 8)[well] + rng.normal(size=80)
    (structure,) = find_dependence({"t": time, "well": well, "y": values}).structures
    assert (structure.kinds, structure.series) == ((DependenceKind.OFFSETS,), ("well",))


def test_column_computed_from_the_measurements_is_no_series():
    rng, time = np.random.default_rng(4), np.repeat(np.arange(10.0), 8)
    values = rng.normal(size=80)
    assert find_dependence({"t": time, "rounded": np.rint(values), "y": values}) is None


def test_exact_data_with_a_known_sigma_show_no_dependence():
    time = np.arange(50.0)
    columns = {"t": time, "y": time + 1e-6 * np.sin(time / 3)}
    assert find_dependence(columns, noise={"sigma": 0.1}) is None


def test_understated_sigma_is_scaled():
    rng, time = np.random.default_rng(5), np.arange(400.0)
    columns = {"t": time, "y": rng.normal(time, 3)}
    (structure,) = find_dependence(columns, noise={"sigma": 1}).structures
    assert structure.dispersion == pytest.approx(9, rel=0.25)


@pytest.mark.parametrize("is_proportional", [False, True])
def test_counts_get_the_variance_function_that_made_them(is_proportional):
    rng, time = np.random.default_rng(6), np.linspace(0, 6, 400)
    mean = 3 * np.exp(time)
    size = mean / 3 if is_proportional else 5
    columns = {"t": time, "y": rng.negative_binomial(size, size / (size + mean))}
    dependence = find_dependence(columns, "exp(a + b*t)", noise={"family": "poisson"})
    (structure,) = dependence.structures
    if is_proportional:
        assert (structure.precision, dependence.inflation) == (None, pytest.approx(4, rel=0.25))
    else:
        assert (structure.precision, dependence.inflation) == (pytest.approx(5, rel=0.35), 1)


def test_drifting_student_errors_get_the_design_effect():
    rng, time = np.random.default_rng(7), np.arange(3000.0)
    columns = {"t": time, "y": draw_ar1(rng, 3000, 0.6)}
    dependence = find_dependence(columns, noise={"family": "student_t", "df": 30})
    assert dependence.inflation == pytest.approx((1 + 0.6) / (1 - 0.6), rel=0.35)


def test_series_that_differ_in_slope_inflate_its_variance():
    rng = np.random.default_rng(8)
    time, series = np.tile(np.linspace(-1, 1, 20), 300), np.repeat(np.arange(300), 20)
    jacobian, layout = np.vstack([np.ones(6000), time]), SeriesLayout(time, series)
    noise, whitening = rng.normal(size=6000), Whitening(layout, 0.0, 1.0)
    assert compute_heterogeneity_inflation(noise, jacobian, layout, whitening) == 1
    residuals = noise + rng.normal(size=300)[series] * time
    inflation = compute_heterogeneity_inflation(residuals, jacobian, layout, whitening)
    assert inflation == pytest.approx(1 + time[:20] @ time[:20], rel=0.25)

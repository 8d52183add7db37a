"""The commands that use the likelihood of correlated errors. All data are simulated."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import signal

from aicsel.core.options import SearchOptions
from aicsel.estimation.problem import get_problem
from aicsel.inference.thresholds import FitUncertainty, Overdispersion
from aicsel.io.spec.loading import load_spec

LEVEL = ["parameters: {c: real}", "observe: {y: c}"]


def draw_drift(count, phi=0.6):
    return signal.lfilter([1], [1, -phi], np.random.default_rng(0).standard_normal(count))


def test_simulated_noise_has_the_stated_covariance(write_study, run_csv):
    t, well = np.tile([0, 1, 3], 2000), np.repeat(range(2000), 3)
    noise = "noise: {family: lognormal, correlation: ar1_plus_white, series: well}"
    spec = write_study([*LEVEL, noise], t=t, well=well, y=np.ones(6000))
    values = ["c=1", "noise.sd=0.5", "noise.tau=2", "noise.white=0.3"]
    rows = run_csv("simulate", spec, "--noise", *(f"--set={value}" for value in values))
    errors = np.log([row["y"] for row in rows]).reshape(-1, 3) / 0.5
    expected = 0.7 * np.exp(-np.abs(t[:3] - t[:3, None]) / 2) + 0.3 * np.eye(3)
    # The standard error of a sample covariance is at most sqrt(2 / 2000).
    assert_allclose(errors.T @ errors / 2000, expected, atol=0.1)


def test_effective_sample_of_a_mean_matches_the_closed_form(write_study):
    """log var(mean) = log σ_e² - 2 log(1 - φ), whose variance is (2 + 4 (1 + φ) / (1 - φ)) / N."""
    y = draw_drift(3000)
    collection = load_spec(write_study([*LEVEL, "noise: {correlation: ar1}"], t=range(3000), y=y))
    problem = get_problem(next(collection.iter_models()), collection.datasets[0], SearchOptions())
    phi = np.corrcoef(y[1:], y[:-1])[0, 1]
    values = np.array([y.mean(), y.std(), -1 / np.log(phi)])
    variance = FitUncertainty(problem, values, Overdispersion()).assess_mean_variances(
        np.eye(3)[:1]
    )
    assert_allclose(variance.sample_size, 3000 / (1 + 2 * (1 + phi) / (1 - phi)), rtol=0.01)
    assert_allclose(variance.sample_size - variance.degrees_of_freedom, 1, rtol=0.01)


def test_series_share_one_predicted_curve(write_study, run_csv):
    t, well = np.tile(range(500), 2), np.repeat(["a", "b"], 500)
    noise = "noise: {correlation: ar1, series: well}"
    spec = write_study([*LEVEL, noise], t=t, well=well, y=draw_drift(1000))
    (fit,), (row,) = run_csv("fit", spec), run_csv("predict", spec, "--at", "3")
    assert not fit["flags"]  # the innovations are independent
    # With 1,000 rows the limits are near the normal ones.
    assert_allclose(row["confidence_upper"] - row["mean"], 1.96 * fit["se.c"], rtol=0.03)
    assert_allclose(row["prediction_upper"] - row["mean"], 1.96 * fit["est.noise.sd"], rtol=0.03)


def test_copies_of_an_experiment_are_separate_series(write_study, run_csv):
    t, well = np.tile(range(30), 6), np.repeat(range(6), 30)
    options = "{none: {noise: {correlation: none}}, ar1: {noise: {correlation: ar1}}}"
    spec = [*LEVEL, "experiments: well", f"assumptions: {{errors: {options}}}"]
    path = write_study(spec, t=t, well=well, y=draw_drift(180, 0.8))
    rows = run_csv("bootstrap", path, "--resample", "experiments", "-n", 3)
    assert {row["model"]: row["wins"] for row in rows} == {"ar1": 3, "none": 0}

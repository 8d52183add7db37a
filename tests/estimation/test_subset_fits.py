"""Searches on so many measurements that their starts are first fitted to thinned data."""

import numpy as np
import pytest
from scipy.optimize import curve_fit

import aicsel

TIMES = np.linspace(0, 10, 12_000)


def compute_two_decays(t, a, k, b, m):
    return a * np.exp(-k * t) + b * np.exp(-m * t)


def test_component_too_weak_for_thinned_data_is_found(write):
    true_values = 10, 0.3, 0.25, 4
    y = compute_two_decays(TIMES, *true_values) + np.random.default_rng(0).normal(0, 1, len(TIMES))
    rows = (f"{time},{value}" for time, value in zip(TIMES, y, strict=True))
    spec = {
        "data": str(write("data.csv", "\n".join(["t,y", *rows]))),
        "parameters": dict.fromkeys("akbm", "positive"),
        "observe": {"y": "a*exp(-k*t) + b*exp(-m*t)"},
        "noise": {"sigma": 1},
    }
    fit = aicsel.fit_models(spec, jobs=1, cache=False).rankings[0].entries[0].fit
    estimates, _ = curve_fit(compute_two_decays, TIMES, y, true_values)
    squares = np.square(y - compute_two_decays(TIMES, *estimates)).sum()
    assert -2 * fit.loglik == pytest.approx(squares + len(y) * np.log(2 * np.pi), abs=1e-3)

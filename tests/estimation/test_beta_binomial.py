"""Beta-binomial noise, against `scipy.stats` on simulated counts."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import aicsel
from aicsel.likelihood.counts import BetaBinomial


@pytest.fixture
def samples():
    rng = np.random.default_rng(0)
    trials = np.rint(10 ** rng.uniform(0, 3, 300))
    probability, precision = rng.uniform(0.01, 0.99, 300), 10 ** rng.uniform(-1, 4, 300)
    reference = stats.betabinom(trials, probability * precision, (1 - probability) * precision)
    y = stats.betabinom.rvs(trials.astype(int), *reference.args[1:], random_state=rng).astype(float)
    return BetaBinomial(trials), y, probability, precision, reference


def test_density_and_tails_match_scipy(samples):
    family, y, probability, precision, reference = samples
    log_density = family.compute_log_density(y, probability, precision)
    assert log_density == pytest.approx(reference.logpmf(y), abs=1e-8)
    with np.errstate(all="ignore"):
        below = family.compute_log_tail(y + 1, np.array(-1), probability, precision)
        above = family.compute_log_tail(y, np.array(1), probability, precision)
    assert np.exp(below) == pytest.approx(reference.cdf(y), abs=1e-6)
    assert np.exp(above) == pytest.approx(1 - reference.cdf(y), abs=1e-6)


def test_score_matches_finite_differences(samples):
    family, y, probability, precision, _ = samples
    slope, _ = family.compute_location_score(y, probability, precision)
    above, below = (
        family.compute_log_density(y, probability + step, precision) for step in (1e-5, -1e-5)
    )
    assert slope == pytest.approx((above - below) / 2e-5, rel=1e-4, abs=1e-4)


def test_large_precision_gives_binomial_density(samples):
    family, y, probability, *_ = samples
    log_density = family.compute_log_density(y, probability, np.full(len(y), 1e30))
    assert log_density == pytest.approx(stats.binom.logpmf(y, family.trials, probability), rel=1e-5)


def test_fit_matches_direct_maximization():
    rng = np.random.default_rng(1)
    dose, total = np.repeat([0.5, 1, 2, 4, 8], 8), rng.integers(6, 15, 40)
    probability = dose / (2 + dose)
    dead = rng.binomial(total, rng.beta(3 * probability, 3 * (1 - probability)))

    def compute_negative_loglik(log_values):
        half_dose, precision = np.exp(log_values)
        alpha = precision * dose / (half_dose + dose)
        return -stats.betabinom.logpmf(dead, total, alpha, precision - alpha).sum()

    expected = optimize.minimize(compute_negative_loglik, [0, 0])
    spec = {
        "data": "litters.csv",
        "parameters": {"e": "positive", "m": "positive"},
        "observe": {"dead": "dose/(e + dose)"},
        "noise": {"family": "beta_binomial", "trials": "total", "precision": "m"},
    }
    data = pd.DataFrame({"dose": dose, "total": total, "dead": dead})
    row = aicsel.fit_models(spec, data=data, no_cache=True, jobs=1).ranking.to_pandas().iloc[0]
    assert (row["n"], row["k"]) == (total.sum(), 2)
    assert row["loglik"] == pytest.approx(-expected.fun, abs=1e-4)
    assert [row["est.e"], row["est.m"]] == pytest.approx(np.exp(expected.x), rel=1e-2)

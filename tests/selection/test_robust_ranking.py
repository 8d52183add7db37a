"""Rankings that allow for dependent errors, on simulated data, against dense least squares."""

import math
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import aicsel
from aicsel.core.results import Independence

TIMES = np.linspace(0, 10, 80)
TERMS = {"b": TIMES, "c": np.sin(TIMES), "d": np.cos(2 * TIMES)}
SPEC = {
    "parameters": dict.fromkeys("abcd", "real"),
    "observe": {"y": "a + b*t + c*sin(t) + d*cos(2*t)"},
    "assumptions": {
        name: {f"no_{name}": {"parameters": {name: 0}}, f"with_{name}": {}} for name in TERMS
    },
}
COUNT_SPEC = {
    "parameters": {"a": "real", "b": "real"},
    "observe": {"y": "exp(a + b*t)"},
    "noise": {"family": "poisson"},
    "assumptions": {"trend": {"flat": {"parameters": {"b": 0}}, "sloped": {}}},
}


def draw_errors(correlation, seed=3):
    covariance = correlation ** np.abs(np.subtract.outer(*[np.arange(len(TIMES))] * 2))
    return np.linalg.cholesky(covariance) @ np.random.default_rng(seed).normal(size=len(TIMES))


def draw_data(correlation=0.8):
    return pd.DataFrame({"t": TIMES, "y": 1 + 2 * TIMES + draw_errors(correlation)})


def draw_counts(correlation):
    means = 60 * np.exp(0.4 * draw_errors(correlation))
    return pd.DataFrame({"t": TIMES, "y": np.random.default_rng(1).poisson(means)})


def fit(spec, data, **options):
    return aicsel.fit_models(spec, data=data, jobs=1, no_cache=True, **options)


@cache
def fit_drift():
    return fit(SPEC, draw_data())


@cache
def fit_counts(correlation):
    return fit(COUNT_SPEC, draw_counts(correlation))


def get_rows(result):
    return result.to_pandas().set_index("model")


def get_structure(result):
    return result.get_ranking().independence.dependence.structures[0]


def solve_gls(result, model):
    """Return the estimates, their unbiased standard errors, and AICc."""
    structure, n = get_structure(result), len(TIMES)
    distances = np.abs(np.subtract.outer(TIMES, TIMES))
    covariance = (1 - structure.white) * np.exp(-distances / structure.tau)
    covariance += structure.white * np.eye(n)
    design = np.column_stack([np.ones(n), *(TERMS[x] for x in TERMS if f"with_{x}" in model)])
    y, precision = draw_data().y.to_numpy(), np.linalg.inv(covariance)
    inverse_information = np.linalg.inv(design.T @ precision @ design)
    estimates = inverse_information @ design.T @ precision @ y
    rss = (y - design @ estimates) @ precision @ (y - design @ estimates)
    loglik = stats.multivariate_normal(design @ estimates, covariance * rss / n).logpdf(y)
    k = len(estimates) + 1
    errors = np.sqrt(np.diag(inverse_information) * rss / (n - k + 1))
    return estimates, errors, -2 * loglik + 2 * k * n / (n - k - 1)


def test_robust_weights_are_those_of_generalized_least_squares():
    result = fit_drift()
    rows = get_rows(result)
    scores = np.array([solve_gls(result, model)[2] for model in rows.index])
    weights = np.exp((scores.min() - scores) / 2)
    assert_allclose(rows.robust_weight, weights / weights.sum(), rtol=1e-4)
    options = result.to_pandas("assumptions").set_index("option")
    expected = rows.robust_weight[rows["assume.c"] == "with_c"].sum()
    assert options.robust_weight["with_c"] == pytest.approx(expected)


def test_robust_errors_and_profiles_are_those_of_generalized_least_squares():
    result, model = fit_drift(), "with_b+no_c+no_d"
    estimates, errors, _ = solve_gls(result, model)
    row = get_rows(result).loc[model]
    assert_allclose([row["robust_est.b"], row["robust_se.b"]], [estimates[1], errors[1]], rtol=1e-4)
    half_width = stats.t.ppf(0.975, len(TIMES) - 2) * errors[1]
    interval = result.compute_profiles(model=model, parameter="b").to_pandas().iloc[0]
    assert_allclose(interval.upper - interval.lower, 2 * half_width, rtol=0.01)


def test_textbook_columns_are_those_of_stated_independence():
    stated = fit(SPEC | {"noise": {"correlation": "none"}}, draw_data())
    assert stated.get_ranking().independence.outcome is Independence.STATED
    rows, robust_rows = get_rows(stated), get_rows(fit_drift())
    columns = ["loglik", "aicc", "delta", "weight", "cum_weight", "est.a", "se.a"]
    assert list(rows.index) == list(robust_rows.index)
    assert_allclose(rows[columns], robust_rows[columns], rtol=1e-6, atol=1e-9)
    assert rows.robust_weight.equals(rows.weight)


def test_independent_errors_leave_the_weights_alone():
    result = fit(SPEC, draw_data(0))
    rows = get_rows(result)
    assert result.get_ranking().independence.outcome is Independence.NOT_REFUTED
    assert rows.robust_weight.equals(rows.weight)
    assert rows.robust_in_set.equals(rows.in_set)
    assert "robust" not in repr(result)


def test_a_correlation_among_the_assumptions_is_not_given_to_the_other_models():
    errors = {"plain": {}, "drifting": {"noise": {"correlation": "ar1"}}}
    spec = {"parameters": {"a": "real", "b": "real"}, "observe": {"y": "a + b*t"}}
    rows = get_rows(fit(spec | {"assumptions": {"errors": errors}}, draw_data()))
    assert rows.robust_weight.equals(rows.weight)
    assert rows.weight["drifting"] > 0.99


def test_models_of_other_families_share_an_inflation_and_no_correlation():
    errors = {"normal": {}, "heavy": {"noise": {"family": "student_t", "df": 30}}}
    spec = {"parameters": {"a": "real", "b": "real"}, "observe": {"y": "a + b*t"}}
    result = fit(spec | {"assumptions": {"errors": errors}}, draw_data())
    rows = get_rows(result)
    assert result.get_ranking().inflation > 2
    assert_allclose(rows.robust_loglik, rows.loglik)


def test_the_display_leads_with_the_robust_ranking():
    result = fit_drift()
    text = " ".join(repr(result).split())
    assert "not independent" in text
    assert "misses a trend" in text
    assert "noise: {correlation: ar1" in text
    assert text.index("robust weight") < text.index("textbook weight")
    assert f"Estimates of {get_rows(result).robust_weight.idxmax()}" in text


@pytest.mark.parametrize("criterion", ["aicc", "aic", "bic"])
def test_saved_results_rank_as_a_fit_does(criterion, tmp_path):
    fit_drift().save_csv(tmp_path / "results.csv")
    expected = fit(SPEC, draw_data(), criterion=criterion)
    result = aicsel.rank_results(tmp_path / "results.csv", criterion=criterion)
    for table in ("ranking", "assumptions", "averages", "estimates"):
        pd.testing.assert_frame_equal(
            result.to_pandas(table), expected.to_pandas(table), check_like=True
        )


def test_merged_shards_give_the_unsharded_weights():
    shards = [fit(SPEC, draw_data(), shard=(i, 3)).to_pandas() for i in (1, 2, 3)]
    weights = get_rows(aicsel.rank_results(*shards)).robust_weight
    assert_allclose(weights, get_rows(fit_drift()).robust_weight[weights.index], rtol=1e-3)


def test_different_dependences_are_never_mixed():
    frame = fit_drift().to_pandas()
    frame.loc[3, "dependence"] = re.sub(r'"tau":[^,]+', '"tau":9.0', frame.dependence[3])
    result = aicsel.rank_results(frame)
    assert get_rows(result).robust_weight.isna().all()
    assert "Run `aicsel fit` on the whole collection" in " ".join(repr(result).split())


def test_a_damaged_dependence_is_an_input_error():
    with pytest.raises(aicsel.InputError, match="`dependence` is not as"):
        aicsel.rank_results(fit_drift().to_pandas().assign(dependence="{}"))


def test_a_stepwise_search_finds_the_robust_leader():
    leader = fit(SPEC, draw_data(), search="stepwise").get_ranking().best
    assert leader.fit.model == fit_drift().get_ranking().best.fit.model
    assert leader.score == pytest.approx(fit_drift().get_ranking().best.score, abs=0.01)


def test_synthetic_data_drift_as_the_measurements_do():
    result, model = fit_drift(), "with_b+no_c+no_d"
    curve, noisy = (
        result.simulate_model(model=model, at="0..100", points=791, noise=noise).to_pandas().y
        for noise in (False, True)
    )
    assert (noisy - curve).autocorr() == pytest.approx(
        get_structure(result).lag_correlation, abs=0.1
    )


def test_overdispersed_counts_are_scored_by_a_negative_binomial():
    result = fit_counts(0)
    counts, size = draw_counts(0).y, get_structure(result).precision
    expected = stats.nbinom(size, size / (size + counts.mean())).logpmf(counts).sum()
    assert get_rows(result).robust_loglik["flat"] == pytest.approx(expected)
    assert "`negative_binomial`" in repr(result)


def test_qaicc_does_not_allow_for_overdispersion_twice():
    rows = get_rows(aicsel.rank_results(fit_counts(0).to_pandas(), criterion="qaicc"))
    assert rows.robust_weight.equals(rows.weight)


def test_the_inflation_of_drifting_counts_divides_loglik_and_widens_intervals():
    result = fit_counts(0.8)
    rows, inflation = get_rows(result), result.get_ranking().inflation
    assert inflation > 2
    scores = -2 * rows.robust_loglik / inflation + 2 * rows.k * rows.n / (rows.n - rows.k - 1)
    assert_allclose(rows.robust_delta, scores - scores.min(), atol=1e-9)
    interval = result.compute_profiles(model="sloped", parameter="b").to_pandas().iloc[0]
    expected = 2 * 1.96 * rows["robust_se.b"]["sloped"]
    assert math.isclose(interval.upper - interval.lower, expected, rel_tol=0.15)


def test_a_weak_oscillation_is_found_although_least_squares_prefers_the_drift():
    y = 0.5 * np.sin(9 * TIMES) + draw_errors(0.9)
    spec = {"parameters": {"a": "real", "w": [0.1, 12]}, "observe": {"y": "a*sin(w*t)"}}
    row = fit(spec, pd.DataFrame({"t": TIMES, "y": y})).to_pandas().iloc[0]
    assert row["est.w"] < 5
    assert row["robust_est.w"] == pytest.approx(9, abs=0.1)

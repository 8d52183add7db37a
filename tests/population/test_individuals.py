"""Individuals, predictions, simulations and plots of fits with random effects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import aicsel
from aicsel.api.population import diagnose_population
from aicsel.inference.resampling import build_resampled_dataset, draw_clusters

DECAY = {
    "parameters": {
        "x0": {"range": "positive", "guess": 10},
        "k": {"range": "positive", "guess": 1},
    },
    "odes": {"x": "-k*x"},
    "initial": {"x": "x0"},
    "observe": {"y": "x"},
    "random": {"x0": "id", "k": "id"},
    "correlated": {"both": ["x0", "k"]},
}
DECAY_VARIANCES = {"x0.sd": 0.3, "k.sd": 0.5, "x0.corr.k": -0.6}


def compute_modes(study):
    grand_mean = study.group_means.mean()
    return grand_mean + study.reliability * (study.group_means - grand_mean)


def test_individuals_are_best_linear_unbiased_predictions(study):
    table = study.result.to_pandas("individuals")
    assert list(table["group"]) == [str(number) for number in range(1, 25)]
    assert set(table["model"]) == {"varies"}
    assert_allclose(table["estimate"], compute_modes(study), atol=0.005)
    posterior_variance = study.effect_variance * (1 - study.reliability)
    assert_allclose(table["effect_sd"], posterior_variance**0.5, rtol=0.01)
    assert_allclose(table["shrinkage"], 1 - study.reliability**0.5, atol=0.005)


def test_rank_refuses_individuals_by_name(study):
    ranking = aicsel.rank_results(study.result.to_pandas())
    with pytest.raises(aicsel.InputError, match=r"individuals.* needs the models"):
        ranking.get_table("individuals")


def test_bands_match_student_intervals_of_group_means(study):
    [row] = study.result.predict_curves(model="varies", at=0).to_pandas().to_dict("records")
    means, quantile = study.group_means, stats.t.ppf(0.975, 23)
    mean_variance = means.var(ddof=1) / 24
    assert row["mean"] == pytest.approx(means.mean(), abs=0.005)
    effect_variance = means.var(ddof=1) - study.noise_variance / 4
    for band, variance in {
        "confidence": mean_variance,
        "population": mean_variance + effect_variance,
        "prediction": mean_variance + effect_variance + study.noise_variance,
    }.items():
        # The first is exact, and the others hold to the order of 1/24.
        width = row[f"{band}_upper"] - row[f"{band}_lower"]
        assert width == pytest.approx(2 * quantile * variance**0.5, rel=0.06)


def test_named_individual_has_its_posterior(study):
    result = study.result.predict_curves(model="varies", at=0, set={"id": 3})
    [row] = result.to_pandas().to_dict("records")
    assert row["mean"] == pytest.approx(compute_modes(study)[2], abs=0.005)
    posterior_sd = (study.effect_variance * (1 - study.reliability)) ** 0.5
    half_width = (row["confidence_upper"] - row["confidence_lower"]) / 2
    assert half_width == pytest.approx(1.96 * posterior_sd, rel=0.1)
    simulated = study.result.simulate_model(set={"id": 3}).to_pandas()
    assert_allclose(simulated["y"], [row["mean"]] * 4, atol=1e-4)


def test_simulation_without_noise_is_typical_individual():
    table = aicsel.simulate_model(DECAY, at=[0, 1]).to_pandas()
    assert_allclose(table["y"], [10, 10 / np.e], rtol=1e-6)


def test_new_individuals_have_stated_distribution():
    result = aicsel.simulate_model(DECAY, at=[0, 1], set=DECAY_VARIANCES, individuals=1500)
    curves = result.to_pandas().pivot(index="id", columns="t", values="y")
    effects = np.log([curves[0] / 10, np.log(curves[0] / curves[1])])
    # Four standard errors.
    assert_allclose(effects.mean(axis=1), 0, atol=4 * 0.5 / 1500**0.5)
    assert_allclose(effects.std(axis=1), [0.3, 0.5], rtol=4 / 3000**0.5)
    assert np.corrcoef(effects)[0, 1] == pytest.approx(-0.6, abs=4 * 0.64 / 1500**0.5)


@pytest.mark.parametrize(
    ("changes", "message"), [({}, "needs values for x0.sd"), ({"k.sd": -1}, "outside its range")]
)
def test_simulation_needs_valid_variances(changes, message):
    with pytest.raises(aicsel.InputError, match=message):
        aicsel.simulate_model(DECAY, at=1, set=changes and DECAY_VARIANCES | changes, individuals=2)


def test_resampled_copies_are_separate_individuals(study):
    fitted = study.result.dataset_results[0].fitted_models["varies"]
    sample = draw_clusters(fitted.dataset.columns.labels["id"], np.random.default_rng(0))
    resampled = build_resampled_dataset(fitted.dataset, fitted.model, sample)
    assert list(np.unique(resampled.columns.labels["id"], return_counts=True)[1]) == [4] * 24


@pytest.mark.parametrize(
    ("options", "winner"),
    [({}, "varies"), ({"resample": "experiments"}, "varies"), ({"truth": "pooled"}, "pooled")],
)
def test_bootstrap_keeps_variation_of_its_source(study, options, winner):
    assert study.result.run_bootstrap(5, **options).to_pandas()["model"][0] == winner


def test_diagnostics_find_unused_covariate(study):
    diagnostics = diagnose_population(study.result.session, study.result.dataset_results[0], None)
    weight, site = diagnostics.covariates.covariates
    correlation = np.corrcoef(study.data["weight"][::4], study.group_means)[0, 1]
    assert (weight.column, site.levels) == ("weight", ["north", "south"])
    assert weight.explained == pytest.approx([correlation**2], abs=1e-3)
    [check] = diagnostics.predictive_check.observables
    total_sd = (study.effect_variance + study.noise_variance) ** 0.5
    expected = study.group_means.mean() + stats.norm.ppf([0.1, 0.5, 0.9]) * total_sd
    assert_allclose(check.bands.mean(axis=(1, 2)), expected, atol=0.15)


def test_report_shows_individuals(study):
    report = study.result.create_report()
    assert {"fit.svg", "predictive-check.svg", "effects.svg"} <= report.figures.keys()
    assert "Shrinkage" in report.html and "marginal" in report.html


@pytest.mark.parametrize(("sd", "is_suggested"), [(0.3, True), (0, False)])
def test_pooled_fit_suggests_random_line(sd, is_suggested):
    rng, time = np.random.default_rng(0), np.arange(8.0)
    rates = 0.3 * rng.lognormal(0, sd, (12, 1))
    y = rng.normal(10 * np.exp(-rates * time), 0.2)
    data = pd.DataFrame({"well": np.repeat(range(12), 8), "t": np.tile(time, 12), "y": y.ravel()})
    spec = DECAY | {"data": "simulated.csv", "random": None, "correlated": None}
    text = " ".join(aicsel.fit_models(spec, data=data, jobs=1).format_text().split())
    assert ("`random: {k: well}`" in text and "`well` to `experiments`" in text) == is_suggested
    assert ("random" in text) == is_suggested


def test_correlated_errors_within_individuals_give_multivariate_normal(study):
    spec = study.spec | {"models": None, "random": {"a": "id"}, "noise": {"correlation": "ar1"}}
    lags, rng = np.abs(np.subtract.outer(range(4), range(4))), np.random.default_rng(0)
    data = study.data.assign(y=rng.multivariate_normal([10] * 4, 9 + 0.5**lags, 24).ravel())
    with pytest.raises(aicsel.InputError, match="spans several labels of `id`"):
        aicsel.check_spec(spec | {"noise": {"correlation": "ar1_plus_white"}}, data=data)
    result = aicsel.fit_models(spec | {"experiments": "id"}, data=data, jobs=1)
    fit = result.get_ranking().ranked[0].fit
    estimates = fit.estimates
    assert estimates["a.sd"] > 1 and estimates["noise.tau"] > 0.3
    covariance = estimates["noise.sd"] ** 2 * np.exp(-lags / estimates["noise.tau"])
    normal = stats.multivariate_normal([estimates["a"]] * 4, covariance + estimates["a.sd"] ** 2)
    assert fit.loglik == pytest.approx(
        normal.logpdf(data["y"].values.reshape(-1, 4)).sum(), abs=0.01
    )


def test_bands_exist_without_variation(study):
    data = study.data.assign(y=np.tile([9, 11, 10.5, 9.5], 24))
    result = aicsel.fit_models(study.spec, data=data, jobs=1).predict_curves(model="varies", at=0)
    [row] = result.to_pandas().to_dict("records")
    standard_error = (0.625 / 96) ** 0.5
    assert row["population_upper"] == pytest.approx(10 + 2 * standard_error, abs=0.02)

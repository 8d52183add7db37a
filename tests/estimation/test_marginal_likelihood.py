"""The marginal likelihood against closed forms and dense grids. All the data are simulated."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from aicsel.core.flags import Flag, FlagKind
from aicsel.core.options import Effort, Integrator, SearchOptions
from aicsel.core.results import Fit, Status
from aicsel.estimation.local_search import REFINEMENT_ACCURACY
from aicsel.estimation.mixed.accuracy import add_integration_error
from aicsel.estimation.mixed.calibration import Calibration
from aicsel.estimation.problem import build_problem
from aicsel.inference.profile_tracing import trace_profile
from aicsel.inference.thresholds import Overdispersion

QUICK = SearchOptions(effort=Effort.QUICK)
TOLERANCE = 0.05  # on a loglik, as documented
TIMES = np.array([0.5, 1, 2, 4, 8, 12])
DECAY = """
    parameters: {A: positive, k: positive, s: positive}
    observe: {y: A*exp(-k*t)}
"""
ABSORPTION = """
    experiments: id
    parameters: {ka: positive, CL: positive, V: positive, lag: positive}
    odes: {gut: -ka*gut, blood: ka*gut - CL/V*blood}
    initial: {gut: 0, blood: 0}
    events: {dose: {at: lag, add: {gut: 100}}}
    observe: {y: blood/V}
"""


def to_columns(y, times=TIMES):
    """Interleave the subjects, so that no test relies on rows sorted by group."""
    subjects, t = np.meshgrid(np.arange(len(y)), times)
    return {"id": subjects.ravel(), "t": t.ravel(), "y": y.T.ravel()}


def integrate_on_grid(compute_log_densities, y, effect_count, point_count=201):
    """Sum over subjects. The function takes y and standard normal effects of shape (points, 1)."""
    axis = np.linspace(-6, 6, point_count)
    z = np.reshape(np.meshgrid(*[axis] * effect_count), (effect_count, -1, 1))
    log_weights = (stats.norm.logpdf(z) + np.log(axis[1] - axis[0])).sum(axis=(0, 2))
    log_terms = compute_log_densities(y[:, None], *z).sum(axis=-1) + log_weights
    return special.logsumexp(log_terms, axis=1).sum()


def compute_accurate_loglik(model, dataset, estimates, integrator=Integrator.COMPILED):
    problem = build_problem(model, dataset, integrator)
    values = problem.to_vector(estimates)
    problem = problem.calibrate(values)
    return problem.compute_reported_loglik(values, None)


def predict_absorption(ka, clearance, volume, t):
    ke, t = clearance / volume, np.maximum(t, 0)
    return 100 * ka / volume / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))


@pytest.mark.parametrize(
    ("noise", "distribution"),
    [
        ("{sigma: s*pred/10}", lambda mean: stats.norm(mean, 0.2 * mean)),
        ("{family: laplace, sigma: s}", lambda mean: stats.laplace(mean, 2)),
        ("{family: student_t, df: 3, sigma: s}", lambda mean: stats.t(3, mean, 2)),
        ("{family: poisson}", stats.poisson),
        ("{family: negative_binomial, size: s}", lambda mean: stats.nbinom(2, 2 / (2 + mean))),
    ],
)
def test_each_family_matches_a_grid(load_model, noise, distribution):
    def build_distribution(z_amplitude, z_rate):
        rate = 0.1 * np.exp(0.5 * z_rate)
        return distribution(20 * np.exp(0.4 * z_amplitude) * np.exp(-rate * TIMES))

    def compute_log_densities(y, *z):
        frozen = build_distribution(*z)
        return frozen.logpmf(y) if hasattr(frozen.dist, "pmf") else frozen.logpdf(y)

    rng = np.random.default_rng(1)
    y = build_distribution(*rng.normal(size=(2, 5, 1))).rvs(random_state=rng)
    spec = f"{DECAY}    noise: {noise}\n    random: {{A: id, k: id}}"
    estimates = {"A": 20, "k": 0.1, "s": 2, "A.sd": 0.4, "k.sd": 0.5}
    loglik = compute_accurate_loglik(*load_model(spec, **to_columns(y)), estimates)
    assert loglik == pytest.approx(integrate_on_grid(compute_log_densities, y, 2), abs=TOLERANCE)


def test_censored_logit_normal_and_noise_effects_match_a_grid(load_model):
    def build_distribution(z_fraction, z_sigma):
        fraction = special.expit(special.logit(0.3) + z_fraction)
        return stats.norm(fraction * np.exp(-0.2 * TIMES), 0.05 * np.exp(0.6 * z_sigma))

    def compute_log_densities(y, *z):
        frozen = build_distribution(*z)
        return np.where(y < 0.05, frozen.logcdf(0.05), frozen.logpdf(y))

    rng = np.random.default_rng(2)
    y = build_distribution(*rng.normal(size=(2, 5, 1))).rvs(random_state=rng)
    spec = """
        parameters: {F: [0, 1], s: 0.05}
        observe: {y: F*exp(-0.2*t)}
        noise: {sigma: s}
        random: {F: {by: id, distribution: logit_normal}, s: id}
    """
    model, dataset = load_model(spec, **to_columns(np.where(y < 0.05, "<0.05", y.astype(str))))
    loglik = compute_accurate_loglik(model, dataset, {"F": 0.3, "F.sd": 1, "s.sd": 0.6})
    expected = integrate_on_grid(compute_log_densities, y, 2, 301)
    assert loglik == pytest.approx(expected, abs=TOLERANCE)


@pytest.mark.parametrize("varying", ["V", "lag"])
def test_flip_flop_and_lag_times_match_a_grid(load_model, varying):
    """`ka` and `V` give two modes. An effect on `lag` reorders the samples and the dose."""

    def predict(z_absorption, z):
        volume, lag = (
            10 * np.exp(0.7 * z * (varying == "V")),
            0.4 * np.exp(0.7 * z * (varying == "lag")),
        )
        return predict_absorption(0.7 * np.exp(0.7 * z_absorption), 3, volume, TIMES - lag)

    rng = np.random.default_rng(3)
    y = rng.normal(predict(*rng.normal(size=(2, 4, 1))), 0.3)
    spec = f"{ABSORPTION}    random: {{ka: id, {varying}: id}}"
    estimates = {"ka": 0.7, "CL": 3, "V": 10, "lag": 0.4, "noise.sd": 0.3}
    estimates |= {"ka.sd": 0.7, f"{varying}.sd": 0.7}
    loglik = compute_accurate_loglik(*load_model(spec, **to_columns(y)), estimates)
    expected = integrate_on_grid(lambda y, *z: stats.norm.logpdf(y, predict(*z), 0.3), y, 2, 401)
    assert loglik == pytest.approx(expected, abs=TOLERANCE)


@pytest.mark.parametrize("integrator", Integrator)
def test_effects_at_which_the_solution_blows_up_have_no_likelihood(load_model, integrator):
    """x = 1/(1 - kt) exists only for k < 1/2, so nodes of one run fail separately."""
    times, y = np.array([1, 2]), np.array([[1.4, 2.6], [1.2, 1.5]])
    spec = """
        experiments: id
        parameters: {k: positive}
        odes: {x: k*x^2}
        initial: {x: 1}
        observe: {y: x}
        noise: {sigma: 1}
        random: {k: id}
    """

    def compute_log_densities(y, z):
        remainders = 1 - 0.3 * np.exp(0.4 * z) * times
        return np.where(remainders > 0, stats.norm.logpdf(y, 1 / remainders), -np.inf)

    problem = build_problem(*load_model(spec, **to_columns(y, times)), integrator)
    loglik = -problem.compute_deviance(np.array([0.3, 0.4]), REFINEMENT_ACCURACY) / 2
    expected = integrate_on_grid(compute_log_densities, y, 1, 2001)
    assert loglik == pytest.approx(expected, abs=TOLERANCE)


def test_search_finds_the_highest_modes_of_a_random_frequency(fit_model):
    rng, times = np.random.default_rng(4), np.arange(14.0)
    y = rng.normal(2 * np.sin(np.exp(rng.normal(0, 0.25, (8, 1))) * times), 0.3)
    spec = "parameters: {w: [0.3, 2.5]}\nobserve: {y: 2*sin(w*t)}\nrandom: {w: id}"
    fit = fit_model(spec, QUICK, **to_columns(y, times))
    frequency, sigma, sd = fit.estimates.values()
    assert sigma == pytest.approx(0.3, rel=0.25)
    expected = integrate_on_grid(
        lambda y, z: stats.norm.logpdf(y, 2 * np.sin(frequency * np.exp(sd * z) * times), sigma),
        y,
        1,
        4001,
    )
    assert fit.loglik == pytest.approx(expected, abs=TOLERANCE)


def test_three_correlated_effects_reach_the_multivariate_normal_maximum(fit_model):
    rng, times = np.random.default_rng(5), np.linspace(-1, 1, 6)
    design = np.vander(times, 3, increasing=True)
    covariance = np.array([[1, 0.7, -0.5], [0.7, 1, -0.6], [-0.5, -0.6, 1]])
    y = rng.normal(rng.multivariate_normal([5, 2, 1], covariance, 30) @ design.T, 0.3)
    spec = """
        parameters: {a: real, b: real, c: real}
        observe: {y: a + b*t + c*t^2}
        random: {a: id, b: id, c: id}
        correlated: {curve: [a, b, c]}
    """
    fit = fit_model(spec, QUICK, **to_columns(y, times))

    # A balanced random-coefficient model has a closed form: Laird, Lange and Stram (1987).
    coefficients = np.linalg.lstsq(design, y.T)[0].T
    variance = np.sum((y - coefficients @ design.T) ** 2) / (30 * 3)
    total_covariance = np.cov(coefficients.T, bias=True)
    expected = total_covariance - variance * np.linalg.inv(design.T @ design)
    sds = np.sqrt(expected.diagonal())
    correlations = (expected / np.outer(sds, sds))[np.triu_indices(3, 1)]
    expected_estimates = [*coefficients.mean(axis=0), np.sqrt(variance), *sds, *correlations]
    assert_allclose(list(fit.estimates.values()), expected_estimates, atol=1e-3)
    marginal = design @ expected @ design.T + variance * np.eye(6)
    expected_loglik = stats.multivariate_normal.logpdf(
        y, design @ coefficients.mean(axis=0), marginal
    )
    assert fit.loglik == pytest.approx(expected_loglik.sum(), abs=1e-4)
    errors = [fit.standard_errors[name] for name in "abc"]
    assert_allclose(errors, np.sqrt(total_covariance.diagonal() / 30), rtol=0.01)
    assert fit.loglik_error is None


def test_every_point_has_a_valid_correlation_matrix(load_model):
    spec = """
        parameters: {a: real, b: real, c: real, d: real}
        observe: {y: a + b*t + c*t^2 + d*t^3}
        random: {a: id, b: id, c: id, d: id}
        correlated: {curve: [a, b, c, d]}
    """
    rng = np.random.default_rng(6)
    problem = build_problem(*load_model(spec, **to_columns(rng.normal(size=(3, 6)))), "compiled")
    index = problem.parameter_names.index("c.corr.d")
    for space in (problem.space, problem.space.fix_parameters({index: -0.9})):
        for point in rng.uniform(-1.4, 1.4, (20, len(problem.parameters))):
            values = space.to_values(point)
            assert problem.population.covariance.is_valid(values)
            assert_allclose(space.to_values(space.to_point(values, 1e-9)), values, atol=1e-6)
    values[-6:] = -0.9
    assert problem.compute_deviance(values) == np.inf


def test_five_effects_are_sampled_with_a_reported_error(load_model):
    """Each effect has its own measurement, so the integral is a product of five."""
    rng = np.random.default_rng(7)
    y = rng.poisson(3 * np.exp(rng.normal(0, 0.8, (10, 5))))
    spec = f"""
        parameters: {{a: 3, b: 3, c: 3, d: 3, f: 3}}
        observe: {{y: {" + ".join(f"{name}*(t == {i})" for i, name in enumerate("abcdf"))}}}
        noise: {{family: poisson}}
        random: {{a: id, b: id, c: id, d: id, f: id}}
    """
    problem = build_problem(*load_model(spec, **to_columns(y, range(5))), Integrator.COMPILED)
    problem = problem.calibrate(values := np.full(5, 0.8))
    expected = integrate_on_grid(
        lambda y, z: stats.poisson.logpmf(y, 3 * np.exp(0.8 * z)), y.reshape(-1, 1), 1
    )
    assert 0 < (error := problem.calibration.sampling_error) < TOLERANCE / 3
    assert problem.compute_reported_loglik(values, None) == pytest.approx(expected, abs=4 * error)

    fit = Fit(model="model", loglik=expected)
    for sampling_error, status in ((0.1, Status.OK), (1, Status.UNDEFINED)):
        imprecise = replace(problem, calibration=Calibration(sampling_error=sampling_error))
        result = add_integration_error(fit, imprecise)
        assert (result.status, result.flags) == (status, (Flag(FlagKind.IMPRECISE),))


def test_binary_fit_has_the_maximum_and_curvature_of_the_integral(fit_model):
    rng, times = np.random.default_rng(8), np.array([-1, 0, 1])
    y = rng.binomial(1, special.expit(rng.normal(0, 2.5, (60, 1)) + times))

    def compute_loglik(values):
        a, b, sd = values
        return integrate_on_grid(
            lambda y, z: special.log_expit((2 * y - 1) * (a + sd * z + b * times)), y, 1, 101
        )

    spec = """
        parameters: {a: real, b: real}
        observe: {y: 1/(1 + exp(-a - b*t))}
        noise: {family: binomial, trials: 1}
        random: {a: id}
    """
    fit = fit_model(spec, QUICK, **to_columns(y, times))
    best = optimize.minimize(lambda values: -compute_loglik(values), [0, 1, 2]).x
    assert_allclose(list(fit.estimates.values()), best, atol=0.02)
    assert fit.loglik == pytest.approx(compute_loglik(best), abs=0.005)
    hessian = optimize.approx_fprime(
        best, lambda x: optimize.approx_fprime(x, compute_loglik, 1e-4), 1e-4
    )
    expected_errors = np.sqrt(np.linalg.inv(-hessian).diagonal())
    assert_allclose(list(fit.standard_errors.values()), expected_errors, rtol=0.02)


def test_groups_that_differ_less_than_chance_give_the_pooled_fit(fit_model):
    y = np.random.default_rng(9).normal(size=(6, 6))
    y += 5 - y.mean(axis=1, keepdims=True)
    fit = fit_model("parameters: {a: positive}\nobserve: {y: a}\nrandom: {a: id}", **to_columns(y))
    assert fit.estimates["a.sd"] == 0
    assert Flag(FlagKind.BOUND, "a.sd") in fit.flags
    assert fit.loglik == pytest.approx(stats.norm.logpdf(y, 5, y.std()).sum(), abs=1e-6)


def test_profile_of_a_mean_is_the_t_interval_of_the_group_means(load_model, fit_model):
    rng = np.random.default_rng(10)
    y = rng.normal(rng.normal(5, 2, (6, 1)), 0.5, (6, 6))
    spec = "parameters: {a: real}\nobserve: {y: a}\nrandom: {a: id}\nderive: {twice: 2*a}"
    estimates = fit_model(spec, QUICK, **to_columns(y)).estimates
    model, dataset = load_model(spec, **to_columns(y))
    expected = stats.ttest_1samp(y.mean(axis=1), 0).confidence_interval()
    for name, factor in (("a", 1), ("twice", 2)):
        trace = trace_profile(model, dataset, QUICK, estimates, (), name, 0.95, Overdispersion())
        limits = np.array([trace.lower.limit, trace.upper.limit]) / factor
        assert_allclose(limits, expected, atol=0.01)


def test_an_offset_of_the_times_changes_nothing_or_is_refused(fit_model):
    rng = np.random.default_rng(11)
    y = rng.normal(rng.normal(5, 1, (6, 1)) + 0.3 * TIMES, 0.5)
    spec = "parameters: {a: real, b: real}\nobserve: {y: a + b*t}\nrandom: {a: id}"
    options = SearchOptions(effort=Effort.QUICK, starts=1)
    near, years, seconds = (
        fit_model(spec, options, **to_columns(y, TIMES + offset)) for offset in (0, 2020, 1.7e9)
    )
    assert years.loglik == pytest.approx(near.loglik, abs=1e-3)
    assert years.standard_errors["b"] == pytest.approx(near.standard_errors["b"], rel=0.01)
    assert seconds.status is Status.UNDEFINED
    assert "subtract the offset" in seconds.reason


def test_an_exact_fit_is_not_ranked(fit_model):
    y = np.random.default_rng(12).normal(size=(4, 1)) + 2 * TIMES
    spec = "parameters: {a: real, b: real}\nobserve: {y: a + b*t}\nrandom: {a: id}"
    fit = fit_model(spec, SearchOptions(starts=1), **to_columns(y))
    assert fit.status is Status.UNDEFINED

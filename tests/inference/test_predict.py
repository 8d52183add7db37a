import numpy as np
import pytest
from scipy import stats

from aicsel.core.model import FamilyName, Noise
from aicsel.inference.bands import PredictiveDistribution

LINEAR_SPEC = ["parameters: {a: real, b: real}", "observe: {y: a + b*x}"]
DECAY_SPEC = [
    "parameters: {k: positive}",
    "odes: {x: -k*x}",
    "initial: {x: dose}",
    "observe: {y: x}",
]


def get_band(row, kind):
    return row[f"{kind}_lower"], row[f"{kind}_upper"]


def test_linear_model_bands_match_closed_form(write_study, run_csv, linear_data):
    x, y, estimates, rss, inverse_gram = linear_data
    for row in run_csv("predict", write_study(LINEAR_SPEC, x=x, y=y), "--at", "0,5,20"):
        point = np.array([1, row["x"]])
        for kind, noise in (("confidence", 0), ("prediction", 1)):
            scale = np.sqrt(rss / 12 * (noise + point @ inverse_gram @ point))
            expected = stats.t.interval(0.95, 12, point @ estimates, scale)
            assert get_band(row, kind) == pytest.approx(expected, rel=1e-5)


def test_average_band_matches_mixture_quantiles(write_study, run_csv):
    x = np.linspace(-1, 1, 10)
    y = 0.7 * x + 0.3 * np.cos(9 * x)
    spec = [*LINEAR_SPEC, "noise: {sigma: 1}", "models: {flat: {parameters: {b: 0}}, sloped: {}}"]
    spec = write_study(spec, x=x, y=y)
    weights = {row["model"]: row["weight"] for row in run_csv("fit", spec)}
    average = run_csv("predict", spec, "--at", 4)[0]
    flat = stats.norm(y.mean(), np.sqrt(0.1))
    sloped = stats.norm(y.mean() + 4 * (x @ y) / (x @ x), np.sqrt(0.1 + 16 / (x @ x)))
    limits = get_band(average, "confidence")
    assert average["model"] == "(average)"
    assert average["mean"] == pytest.approx(
        weights["flat"] * flat.mean() + weights["sloped"] * sloped.mean()
    )
    probabilities = weights["flat"] * flat.cdf(limits) + weights["sloped"] * sloped.cdf(limits)
    assert probabilities == pytest.approx([0.025, 0.975], abs=1e-5)


@pytest.mark.parametrize(
    ("noise", "mean", "noise_scale", "reference"),
    [
        (Noise(family=FamilyName.POISSON), 0.4, 1, stats.poisson(0.4)),
        (Noise(family=FamilyName.POISSON), 30, 1, stats.poisson(30)),
        (Noise(family=FamilyName.NEGATIVE_BINOMIAL), 30, 2, stats.nbinom(2, 2 / 32)),
        (Noise(family=FamilyName.BINOMIAL), 0.9, 1, stats.binom(20, 0.9)),
        (Noise(family=FamilyName.BETA_BINOMIAL), 0.4, 10, stats.betabinom(20, 4, 6)),
        (Noise(family=FamilyName.LAPLACE), 3, 2, stats.laplace(3, 2)),
        (Noise(family=FamilyName.STUDENT_T, df=1), 3, 2, stats.t(1, 3, 2)),
        (Noise(family=FamilyName.LOGNORMAL), 3, 0.5, stats.lognorm(0.5, scale=3)),
        (Noise(family=FamilyName.LOG_LAPLACE), 3, 1.5, stats.loglaplace(1 / 1.5, scale=3)),
    ],
)
def test_prediction_band_of_exact_mean_matches_noise_quantiles(noise, mean, noise_scale, reference):
    mean, noise_scale = np.array([[mean], [noise_scale]], dtype=float)
    trials = np.array([20.0 if noise.family.has_trials else 1.0])
    distribution = PredictiveDistribution(
        noise=noise,
        trials=trials,
        mean=mean,
        limits=np.full((2, 1, 1), mean),
        probabilities=np.array([0.975]),
        noise_scale=noise_scale,
        degrees_of_freedom=np.array([1e9]),
        noise_degrees_of_freedom=np.array([1e9]),
    )
    with np.errstate(all="ignore"):
        actual = np.ravel(distribution.compute_prediction_band(0.025))
    assert actual * trials == pytest.approx(reference.interval(0.95), rel=1e-3)


@pytest.fixture
def dose_spec(write_study):
    t, dose = np.tile(np.arange(1, 7), 2), np.repeat([1, 2], 6)
    y = dose * np.exp(-0.3 * t) + np.random.default_rng(0).normal(0, 0.01, len(t))
    return write_study(["experiments: dose", *DECAY_SPEC], t=t, dose=dose, y=y)


def test_changed_dose_gives_one_curve_at_fitted_rate(run_csv, dose_spec):
    rate = run_csv("fit", dose_spec)[0]["est.k"]
    assert {row["condition"] for row in run_csv("predict", dose_spec)} == {"dose=1", "dose=2"}
    rows = run_csv("predict", dose_spec, "--set", "dose=10", "--at", "0..8", "--points", 3)
    assert [row["mean"] for row in rows] == pytest.approx(10 * np.exp(-rate * np.array([0, 4, 8])))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--at", "-1"], "before the start"),
        (["--at", "3..1"], "rising range"),
        (["--at", "soon"], "not a time"),
        (["--set", "dos=1"], "did you mean `dose`"),
        (["--set", "dose=nan"], "finite number"),
        (["--along", "y"], "do not depend on"),
    ],
)
def test_invalid_request_is_rejected(aicsel, dose_spec, options, message):
    result = aicsel("predict", dose_spec, *options, "-j", 1)
    assert result.exit_code == 2
    assert message in result.stderr


def test_band_is_empty_where_curve_is_unidentifiable(write_study, run_csv, linear_data):
    x, y, *_ = linear_data
    spec = ["parameters: {a: real, b: real, c: real}", "observe: {y: a + b*x + c*z}"]
    spec = write_study(spec, x=x, y=y, z=np.ones(len(x)))
    assert run_csv("predict", spec, "--at", 3)[0]["confidence_lower"] is not None
    assert run_csv("predict", spec, "--at", 3, "--set", "z=2")[0]["confidence_lower"] is None


def test_discriminating_point_is_at_maximum_difference(write_study, run_csv):
    x = np.array([0, 1, 2, 3, 7, 8, 9, 10])
    spec = ["parameters: {a: real}", "noise: {sigma: 0.5}", "models:", "  flat: {observe: {y: a}}"]
    spec += ["  bump: {observe: {y: a + 2*exp(-4*(x - 5.2)^2)}}"]
    (row,) = run_csv("predict", write_study(spec, x=x, y=np.cos(3 * x) / 2), "--table", "next")
    assert (row["x"], row["gap"]) == pytest.approx((5.2, 4), abs=0.05)

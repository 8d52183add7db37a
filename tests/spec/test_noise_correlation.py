"""`correlation` and `series` in `noise`."""

import pytest

WELLS_CSV = "t,well,y,z\n" + "".join(f"{t},{w},{9 - t},{t + 1}\n" for w in "ab" for t in range(5))
STEADY_CSV = "t,y\n0,10\n1,6\n2,4\ninf,1\n"


@pytest.mark.parametrize(
    ("observe", "noise", "expected"),
    [
        ("{y: x, z: x}", "sigma: shared, correlation: ar1", ["noise.tau"]),
        ("{y: x, z: x}", "sigma: separate, correlation: ar1", ["noise.tau.y", "noise.tau.z"]),
        ("{y: x, z: 2*x}", "sigma: 0.1*pred, correlation: ar1", ["noise.tau"]),
        ("{y: x}", "sigma: 2, correlation: ar1_plus_white", ["noise.tau", "noise.white"]),
        ("{y: x, z: {formula: x, noise: {correlation: ar1}}}", "sigma: separate", ["noise.tau.z"]),
        ("{y: x}", "correlation: none", []),
    ],
)
def test_each_sigma_has_its_own_parameters(build_model, observe, noise, expected):
    model = build_model(WELLS_CSV, observe=observe, noise=f"{{series: well, {noise}}}")
    names = [parameter.name for parameter in model.parameters]
    assert [name for name in names if name.startswith(("noise.tau", "noise.white"))] == expected


@pytest.mark.parametrize(
    ("csv", "noise", "expected"),
    [
        (WELLS_CSV, "", ["data.csv:7", "same series and time as data.csv:2", "`series: well`"]),
        (WELLS_CSV, "series: wel", ["no column `wel`", "did you mean `well`"]),
        (WELLS_CSV + "7,,1,1\n", "series: well", ["data.csv:12", "`well` is empty"]),
        (WELLS_CSV + "7,a,<1,1\n", "series: well", ["data.csv:12", "censored"]),
        (WELLS_CSV, "series: well, family: laplace", ["needs normal or lognormal", "laplace"]),
        (STEADY_CSV, "", ["data.csv:5", "steady-state"]),
    ],
)
def test_unsupported_data_are_refused(capture_error, csv, noise, expected):
    error = capture_error(csv, noise=f"{{correlation: ar1, {noise}}}")
    assert [text for text in expected if text not in error] == []


def test_without_a_time_the_hint_names_the_covariate(capture_error):
    sections = {"odes": None, "initial": None, "observe": "{y: x0 + k*dose}"}
    error = capture_error("dose,y\n1,2\n2,3\n", noise="{correlation: ar1}", **sections)
    assert "`time: dose`" in error


def test_a_change_of_family_keeps_the_correlation(build_models):
    models = build_models(
        WELLS_CSV,
        observe="{y: x, z: {formula: x, noise: {family: lognormal, sigma: 0.1}}}",
        noise="{sigma: 1, correlation: ar1, series: well}",
        assumptions="{scale: {linear: {}, log: {noise: {family: lognormal, sigma: 0.2}}}}",
    )
    noises = [each.noise for model in models.values() for each in model.observables.values()]
    assert [noise.correlation.series for noise in noises] == [("well",)] * 4


def test_datasets_do_not_share_a_series(build_model):
    model = build_model(WELLS_CSV, datasets="well", noise="{correlation: ar1}")
    assert model.observables["y"].noise.correlation

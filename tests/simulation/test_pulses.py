"""Pulses and windows that are far narrower than the intervals between samples."""

import importlib
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from aicsel.simulation.simulator import REFERENCE_ACCURACY, REPORT_ACCURACY

# The integral over u of each shape, whose center is c and whose width is w = 0.01.
AREAS = {
    "exp(-(u - c)^2/(2*w^2))": 0.01 * math.sqrt(2 * math.pi),
    "if(abs(u - c) < w, 1, 0)": 0.02,
    "max(0, (u - c + w)*(c + w - u))/w^2": 0.04 / 3,
    "tanh((u - c + w)/w) - tanh((u - c - w)/w)": 0.04,
    "(max(0, u - c + w) - 2*max(0, u - c) + max(0, u - c - w))/w": 0.01,
}


def assert_both_integrators(simulator, estimates, expected, rtol=1e-5):
    values = np.array([estimates[parameter.name] for parameter in simulator.parameters])
    assert_allclose(simulator.predict_measurements(values).mean, expected, rtol=rtol)
    reference = simulator.predict_measurements(values, REFERENCE_ACCURACY, use_scipy=True)
    assert_allclose(reference.mean, expected, rtol=rtol)


@pytest.mark.parametrize("shape", AREAS)
def test_pulse_on_a_state_has_its_area(create_simulator, shape):
    spec = f"""
        parameters: {{c: real, w: positive}}
        odes: {{u: 2, x: "{shape}"}}
        initial: {{u: -20, x: 0}}
        observe: {{y: x}}
    """
    simulator = create_simulator(spec, [100])
    for center in (0, 55):
        assert_both_integrators(simulator, {"c": center, "w": 0.01}, [AREAS[shape] / 2])


def test_pulse_from_the_start_is_seen_before_a_late_sample(create_simulator):
    spec = """
        parameters: {k: positive}
        odes: {x: t^4*exp(-k*t)}
        initial: {x: 0}
        observe: {y: x}
    """
    simulator = create_simulator(spec, [1e7])
    assert_both_integrators(simulator, {"k": 2}, [math.gamma(5) / 2**5])


def test_hill_window_on_a_state_has_its_area(create_simulator):
    spec = """
        parameters: {n: positive}
        odes: {u: 1, x: 1/(1 + (u/51)^n) - 1/(1 + (u/50)^n)}
        initial: {u: 0, x: 0}
        observe: {y: x}
    """
    # The integral of 1/(1 + (u/K)^n) is K (π/n)/sin(π/n).
    expected = math.pi / 100 / math.sin(math.pi / 100)
    assert_both_integrators(create_simulator(spec, [1e4]), {"n": 100}, [expected])


@pytest.mark.parametrize("fast_rate", [1, 1e6])
def test_threshold_just_below_a_peak_is_crossed(create_simulator, fast_rate):
    """u = 4t - t² exceeds 4 - d for a time of 2√d. The stiff case selects Rodas5P."""
    spec = f"""
        parameters: {{d: positive}}
        odes: {{u: v, v: -2, x: "if(u > 4 - d, 1, 0)", z: {fast_rate}*(v - z)}}
        initial: {{u: 0, v: 4, x: 0, z: 0}}
        observe: {{y: x + 1e-15*z}}
    """
    simulator = create_simulator(spec, [100])
    assert_both_integrators(simulator, {"d": 1e-3}, [2 * math.sqrt(1e-3)], rtol=1e-4)


@pytest.mark.parametrize("seed", [4, 15, 30, 157, 269, 381, 387, 402])
def test_random_model_matches_the_small_step_integrator(monkeypatch, tmp_path, seed):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    differential = importlib.import_module("differential")
    errors = differential.measure_errors(differential.generate_model(seed), tmp_path)
    for name, (_, _, tolerance) in differential.INTEGRATIONS.items():
        assert errors[name] <= tolerance, name


@pytest.mark.parametrize(
    ("shape", "is_broad"),
    [("u^2/(c^2 + u^2) - u^2/(w^2 + u^2)", True), ("exp(-(u - c)^2/(2*w^2))", False)],
)
def test_coarse_search_guards_only_narrow_pulses(create_simulator, shape, is_broad):
    spec = f"""
        parameters: {{c: positive, w: positive}}
        odes: {{u: 2, x: "{shape}"}}
        initial: {{u: 0, x: 0}}
        observe: {{y: x}}
    """
    simulator = create_simulator(spec, [100])
    assert simulator.plan.dynamics.monitor_count > 0
    assert (simulator.plan.dynamics.coarse_monitor_count == 0) == is_broad
    accuracy = replace(REPORT_ACCURACY, guards_broad_pulses=False)
    area = 0.01 * math.atan(2e4) - 55 * math.atan(200 / 55) if is_broad else AREAS[shape]
    prediction = simulator.predict_measurements(np.array([55, 0.01]), accuracy)
    assert_allclose(prediction.mean, [area / 2], rtol=1e-5)

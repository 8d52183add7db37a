"""Samples so dense that steps pass over them, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import erf

from aicsel.simulation.kernel.arguments import Accuracy
from aicsel.simulation.simulator import REFERENCE_ACCURACY

TIMES = np.linspace(0, 10, 4001)


def predict_with_both_integrators(simulator, values):
    return [
        simulator.predict_measurements(values).mean,
        simulator.predict_measurements(values, REFERENCE_ACCURACY, use_scipy=True).mean,
    ]


def test_logistic_values_and_derivatives(force_method, create_simulator):
    spec = """
    parameters: {r: positive, K: positive}
    odes: {x: r*x*(1 - x/K)}
    initial: {x: 1}
    observe: {y: x}
    """
    simulator, r, capacity = create_simulator(spec, TIMES), 0.8, 20
    decay = np.exp(-r * TIMES)
    x = capacity / (1 + (capacity - 1) * decay)
    derivatives = np.column_stack(
        [TIMES * x * (1 - x / capacity), (x / capacity) ** 2 * (1 - decay)]
    )
    workspace = simulator.create_workspace()
    mean = simulator.predict_measurements([r, capacity], workspace=workspace).mean
    assert workspace.max_step_count < len(TIMES) / 10
    assert_allclose(mean, x, rtol=1e-8)
    assert_allclose(simulator.compute_jacobian([r, capacity]).mean, derivatives, 1e-6, 1e-9)


@pytest.mark.parametrize("rtol", [1e-4, 1e-7])
def test_interpolant_follows_slow_manifold(create_simulator, rtol):
    """Prothero and Robinson's problem: the end of any step is accurate, however long it is."""
    spec = "odes: {x: -1e9*(x - 2 - sin(t)) + cos(t)}\ninitial: {x: 2}\nobserve: {y: x}"
    times = np.linspace(0, 50, 1000)
    accuracy = Accuracy(rtol=rtol, atol_factor=1e-3, max_steps=10**4)
    mean = create_simulator(spec, times).predict_measurements([], accuracy).mean
    assert_allclose(mean, 2 + np.sin(times), rtol=5 * rtol)


def test_early_samples_keep_relative_accuracy(create_simulator):
    spec = "odes: {a: -a, b: a - b, c: b - c, d: c - d}\ninitial: {a: 1, b: 0, c: 0, d: 0}\n"
    times = TIMES[1:]
    accuracy = Accuracy(rtol=1e-5, atol_factor=1e-12, max_steps=10**4)
    mean = create_simulator(spec + "observe: {y: d}", times).predict_measurements([], accuracy).mean
    assert_allclose(mean, times**3 / 6 * np.exp(-times), rtol=1e-4)


@pytest.mark.parametrize("order", ["before", "after"])
def test_samples_at_dose_times_keep_their_order(create_simulator, order):
    spec = f"""
    samples: {order}
    odes: {{x: -x}}
    initial: {{x: 1}}
    events: {{dose: {{at: 2.5, every: 2.5, count: 9, add: {{x: 1}}}}}}
    observe: {{y: x}}
    """
    elapsed = TIMES - np.array([[2.5], [5], [7.5], [10]])
    is_given = elapsed >= 0 if order == "after" else elapsed > 0
    expected = np.exp(-TIMES) + (is_given * np.exp(-elapsed)).sum(axis=0)
    for mean in predict_with_both_integrators(create_simulator(spec, TIMES), []):
        assert_allclose(mean, expected, rtol=1e-8)


def test_switch_between_samples(force_method, create_simulator):
    """x halves at time ln(2)/k, and then decays at the rate 0.1."""
    spec = """
    parameters: {k: positive}
    odes: {x: "-if(x > 0.5, k, 0.1)*x"}
    initial: {x: 1}
    observe: {y: x}
    """
    simulator, k = create_simulator(spec, TIMES), 0.3
    switch_time = np.log(2) / k
    is_late = switch_time < TIMES
    x = np.where(is_late, 0.5 * np.exp(-0.1 * (TIMES - switch_time)), np.exp(-k * TIMES))
    for mean in predict_with_both_integrators(simulator, [k]):
        assert_allclose(mean, x, rtol=1e-8)
    derivative = -x * np.where(is_late, 0.1 * switch_time / k, TIMES)
    assert_allclose(simulator.compute_jacobian([k]).mean[:, 0], derivative, rtol=1e-6)


def test_pulse_between_samples(create_simulator):
    spec = "odes: {x: exp(-((u - 6.0012)/1e-4)^2)/1e-4, u: 1}\ninitial: {x: 1, u: 0}\n"
    expected = 1 + np.sqrt(np.pi) / 2 * (1 + erf((TIMES - 6.0012) / 1e-4))
    for mean in predict_with_both_integrators(
        create_simulator(spec + "observe: {y: x}", TIMES), []
    ):
        assert_allclose(mean, expected, rtol=1e-6)


def test_estimated_sample_times(create_simulator):
    spec = """
    parameters: {k: positive, lead: positive}
    odes: {x: -k*x}
    initial: {x: 1}
    observe: {y: "x*at(x, t + lead)"}
    """
    # The two sets of samples coincide, so their order differs between lanes.
    simulator, k, lead = create_simulator(spec, TIMES), 0.3, 0.5
    y = np.exp(-k * (2 * TIMES + lead))
    for mean in predict_with_both_integrators(simulator, [k, lead]):
        assert_allclose(mean, y, rtol=1e-8)
    derivatives = np.column_stack([-(2 * TIMES + lead) * y, -k * y])
    assert_allclose(simulator.compute_jacobian([k, lead]).mean, derivatives, rtol=1e-6)

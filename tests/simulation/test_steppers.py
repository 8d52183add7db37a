"""The steppers' order of convergence, and their error relative to the tolerance."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.stats import poisson

from aicsel.simulation import buffers
from aicsel.simulation.kernel import functions, sparse
from aicsel.simulation.kernel.arguments import Accuracy
from aicsel.simulation.kernel.dense_output import MAX_SAMPLES_PER_STATE

# x = 1/(1 + sin t) and z = 1/x: nonlinear, coupled, and with time in the equations.
PERIODIC_SPEC = """
odes: {x: -cos(t)*x/z, z: cos(t)*x*z}
initial: {x: 1, z: 1}
observe: {y: x}
"""


def test_convergence_order_is_five(force_method, create_simulator, monkeypatch):
    """With no error control and no dense output, the sampling times set the steps."""
    monkeypatch.setattr(buffers, "MIN_DENSE_SAMPLES", 10**9)
    accuracy, errors = Accuracy(rtol=1e9, atol_factor=1, max_steps=100), []
    for step_count in (16, 32, 64):
        times = np.linspace(0, 2, step_count + 1)
        final_value = (
            create_simulator(PERIODIC_SPEC, times).predict_measurements([], accuracy).mean[-1]
        )
        errors.append(abs(final_value - 1 / (1 + np.sin(2))))
    orders = np.log2(np.divide(errors[:-1], errors[1:]))
    # Dormand and Prince made their leading error term so small that the next one still shows.
    assert np.all((orders > 4.5) & (orders < 6))


def test_interpolant_has_local_error_of_order_five(force_method, create_simulator):
    """With no error control, each step passes over the maximum number of samples."""
    accuracy, errors = Accuracy(rtol=1e9, atol_factor=1, max_steps=100), []
    for step_count in (16, 32, 64):
        times = np.linspace(0, 2, step_count * 3 * MAX_SAMPLES_PER_STATE)  # x, z and t
        simulator = create_simulator(PERIODIC_SPEC, times)
        workspace = simulator.create_workspace()
        mean = simulator.predict_measurements([], accuracy, workspace=workspace).mean
        assert workspace.max_step_count < step_count + 10  # the first steps are short
        errors.append(np.abs(mean - 1 / (1 + np.sin(times))).max())
    assert np.all(np.log2(np.divide(errors[:-1], errors[1:])) > 4.5)


@pytest.mark.parametrize("rtol", [1e-4, 1e-7, 1e-10])
def test_error_is_bounded_by_tolerance(force_method, create_simulator, rtol):
    times = np.array([0.5, 2, 4.0])
    mean = (
        create_simulator(PERIODIC_SPEC, times)
        .predict_measurements([], Accuracy(rtol=rtol, atol_factor=1e-3, max_steps=10**5))
        .mean
    )
    # rtol bounds each step's error; errors accumulate, and grow as 1 + sin t decreases.
    assert_allclose(mean, 1 / (1 + np.sin(times)), rtol=100 * rtol)


@pytest.mark.parametrize("size", [3, 40])  # unrolled and looped linear algebra
def test_stiff_network_matches_matrix_exponential(create_simulator, size):
    rng = np.random.default_rng(size)
    rate_constants = {(i, (i + 1) % size): 1.0 for i in range(size)}
    rate_constants |= {
        (i, j): 10 ** rng.uniform(0, 6) for i, j in rng.integers(size, size=(3 * size, 2))
    }
    matrix, reactions = np.zeros((size, size)), []
    for (i, j), rate in rate_constants.items():
        if i != j:
            matrix[[i, j], i] += -rate, rate
            reactions.append(f"  r{i}_{j}: x{i} -> x{j}; {rate!r}*x{i}")
    initial = ", ".join(f"x{i}: {int(i == 0)}" for i in range(size))
    spec = "\n".join(["reactions:", *reactions, f"initial: {{{initial}}}", "observe: {y: x1}"])
    times = np.array([1e-6, 1e-3, 1.0])
    simulator = create_simulator(spec, times)
    workspace = simulator.create_workspace()
    mean = simulator.predict_measurements([], workspace=workspace).mean
    assert_allclose(mean, [expm(matrix * t)[1, 0] for t in times], rtol=1e-6)
    assert workspace.max_step_count < 3000  # the explicit method would need a million


def create_chain_spec(state_count):
    """Return a chain of unit rates, whose state i is the Poisson probability of i at mean t."""
    odes = ", ".join(f"x{i}: x{i - 1} - x{i}" for i in range(1, state_count))
    initial = ", ".join(f"x{i}: {int(i == 0)}" for i in range(state_count))
    return f"odes: {{x0: -x0, {odes}}}\ninitial: {{{initial}}}\nobserve: {{y: x{state_count - 1}}}"


def test_long_chain_is_compiled(create_simulator):
    times = np.array([1050.0, 1100, 1150])
    simulator = create_simulator(create_chain_spec(1101), times)
    assert simulator.program.has_compiled_integrator
    assert_allclose(simulator.predict_measurements([]).mean, poisson.pmf(1100, times), rtol=1e-5)


def test_matrix_above_operation_limit_uses_solve_ivp(create_simulator, monkeypatch):
    monkeypatch.setattr(sparse, "MAX_OPERATIONS", -1)
    monkeypatch.setattr(functions, "compile_sparse_lu", inspect.unwrap(sparse.compile_sparse_lu))
    times = np.array([1.0, 5])
    simulator = create_simulator(create_chain_spec(4), times)
    assert not simulator.program.has_compiled_integrator
    assert_allclose(simulator.predict_measurements([]).mean, poisson.pmf(3, times), rtol=1e-6)

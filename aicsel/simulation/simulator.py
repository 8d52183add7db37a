"""Predictions of one model for every measurement of one dataset, and their derivatives."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from typing import Self

import numpy as np
from sympy import Expr

from aicsel.core.dataset import Dataset, Floats, Integers
from aicsel.core.formula import TIME, find_symbols
from aicsel.core.model import Model, Parameter
from aicsel.core.options import Integrator
from aicsel.core.parameters import find_dynamic_symbols, list_estimated_parameters
from aicsel.core.reduction import prune_model
from aicsel.simulation.buffers import CompiledPlan
from aicsel.simulation.differences import find_differenced_states, rewrite_differences
from aicsel.simulation.increments import add_increment_states, list_increment_variables
from aicsel.simulation.kernel.arguments import STATUS_MESSAGES, Accuracy, SolverStatus
from aicsel.simulation.kernel.functions import Dynamics, KernelFunction, Probe, emit_row_functions
from aicsel.simulation.plan import RowTask, SimulationPlan
from aicsel.simulation.readout import KernelProgram, Readout
from aicsel.simulation.slots import Rows, ValueTable
from aicsel.simulation.structure import find_non_negative_symbols
from aicsel.simulation.system import lower_model, substitute_inputs
from aicsel.simulation.workspace import Workspace

# For reported results. It limits the error of derivatives to about 1000 * rtol.
REPORT_ACCURACY = Accuracy(rtol=1e-9, atol_factor=1e-4, sensitivity_weight=100, max_steps=200_000)
# For the reported log-likelihood, which comes from `solve_ivp`.
REFERENCE_ACCURACY = Accuracy(rtol=1e-10, atol_factor=1e-6, max_steps=300_000)
# Lanes per vector. The wide vector halves the runs when the narrow one has too few lanes.
NARROW_WIDTH, WIDE_WIDTH = 8, 16
# From this many states on, a run's time is proportional to its width. The narrow vector then makes
# a Jacobian no dearer, and a trial step half as dear.
MIN_NARROW_STATES = 8
# With relative noise, absolute tolerances shrink once the data span more than this ratio...
MAX_UNSCALED_DATA_RATIO = 100
MIN_ATOL_SCALE = 1e-60  # ...down to this factor, which keeps them far from underflow

# The step of central differences, relative to a parameter's step scale. The error is its square.
RELATIVE_STEP = 1e-5
# The step with which `estimate_step_scales` measures the response of the outputs. A response
# is the largest relative change of an output, divided by this step.
PROBE_STEP = RELATIVE_STEP / 100
MIN_RESPONSE = 1e-5  # below this, differences are mostly round-off
TARGET_RESPONSE = 1e-4  # what an enlarged scale aims for
MAX_RESPONSE = 30  # above this, truncation error dominates
MAX_SCALE_ITERATIONS = 8
MAX_SCALE_REDUCTION = 1e3
# Limits on enlarging a scale, so that a flat direction does not cause a step to a distant point.
MIN_PROBED_RESPONSE = 1e-8  # at most a factor of 1e4 per iteration
MAX_SCALE_GROWTH = 1e12
SCALE_AT_ZERO, MAX_SCALE_AT_ZERO = 1e-12, 1e9

type FormulasByObservable = Mapping[str, Sequence[Expr]]


class SimulationError(Exception):
    """The model has no solution at the given parameter values. The message gives the cause."""


@dataclass(frozen=True)
class Prediction:
    """Each measurement's observable formula and noise scale. Shapes: (measurements,)."""

    mean: Floats
    scale: Floats
    values: Floats  # the parameters that gave them, of shape (parameters,)


@dataclass(frozen=True)
class Jacobian:
    """The derivatives of a `Prediction`. Shapes: (measurements, parameters)."""

    mean: Floats
    scale: Floats


class Simulator:
    """Machine code and index tables. Immutable, so threads can share it.

    Parameter values are arrays in the order of `parameters`. Every run takes place in a
    `Workspace`; a method that is given none allocates its own.
    """

    def __init__(
        self,
        model: Model,
        dataset: Dataset,
        integrator: Integrator = Integrator.COMPILED,
        parameters: Sequence[Parameter] | None = None,
    ) -> None:
        """Pass a fit's `parameters` to keep their order while predicting for another dataset."""
        self.parameters = tuple(parameters or list_estimated_parameters(model, dataset))
        if model.derived:  # a state that only they use, such as an area, may have no steady state
            model = prune_model(replace(model, derived={}))
        self.model, self.dataset = model, dataset
        self.formulas = {
            name: (observable.formula, observable.noise.scale)
            for name, observable in model.observables.items()
            if name in dataset.observable
        }
        self._lower = np.array([parameter.lower for parameter in self.parameters], dtype=float)
        self._upper = np.array([parameter.upper for parameter in self.parameters], dtype=float)
        self._width = _choose_width(model, len(self.parameters))
        self._system = lower_model(model)
        all_formulas = chain.from_iterable(self.formulas.values())
        self._differenced_states = find_differenced_states(all_formulas, self._system)
        if self._differenced_states:
            self._system = add_increment_states(self._system, self._differenced_states)
        self._value_table = ValueTable(model, dataset, self.parameters)

        is_compiled = integrator == Integrator.COMPILED
        self.plan, compiled_plan = self._compile_plan(is_compiled)
        if self.plan and not self.plan.dynamics.lu:  # it may be too large for the stiff stepper
            is_compiled = False
        affects_simulation, affects_measurement = self._trace_parameters()
        self.program = KernelProgram(
            compiled_plan=compiled_plan,
            width=self._width,
            has_compiled_integrator=is_compiled,
            atol_scale=_compute_atol_scale(model, dataset),
            affects_simulation=affects_simulation,
            affects_measurement=affects_measurement,
        )

    @cached_property
    def readout(self) -> Readout:
        """The readout of mean and scale, with every parameter varied."""
        return self.compile_readout(self.formulas, range(len(self.parameters)))

    def replace_values(self, dataset: Dataset) -> Self | None:
        """Share the compiled code with a dataset of the same `design_id`.

        Return None if its values need other tolerances.
        """
        if _compute_atol_scale(self.model, dataset) != self.program.atol_scale:
            return None
        simulator = copy(self)
        simulator.dataset, simulator.readout = dataset, self.readout
        return simulator

    def create_workspace(self) -> Workspace:
        return Workspace(self.readout)

    def compile_readout(
        self,
        formulas: FormulasByObservable,
        varied_indices: Sequence[int],
        rows: Integers | None = None,
    ) -> Readout:
        """Compile equally many formulas per observable. They may use only its states and times.

        With `rows`, the outputs are those of these measurements only.
        """
        value_table, program = self.copy_value_table(), self.program
        if rows is not None:
            formulas = {name: formulas[name] for name in np.unique(self.dataset.observable[rows])}
            program = replace(program, affects_measurement=program.affects_measurement[:, rows])
        ir, tasks = self._build_tasks(formulas, value_table)
        if rows is not None:
            output_indices = np.full(len(self.dataset), -1)
            output_indices[rows] = np.arange(len(rows))
            for index, task in enumerate(tasks):
                outputs = output_indices[task.output_indices]
                tasks[index] = RowTask(
                    task.function, task.slots[outputs >= 0], outputs[outputs >= 0]
                )
        return Readout(
            program,
            ir=ir,
            tasks=tasks,
            output_count=len(next(iter(formulas.values()))),
            slot_values=np.array(value_table.entries, dtype=float),
            varied_indices=varied_indices,
        )

    def classify_rows(self, formulas: FormulasByObservable) -> Integers:
        """Return a number for each measurement. Equal numbers imply equal values of `formulas`."""
        _, tasks = self._build_tasks(formulas, self.copy_value_table())
        classes = np.empty(len(self.dataset), dtype=np.int64)
        numbers: dict[object, int] = defaultdict(count().__next__)
        for group, task in zip(formulas.values(), tasks, strict=True):
            group_number = numbers[tuple(group)]
            keys = ((group_number, slots.tobytes()) for slots in task.slots)
            classes[task.output_indices] = [numbers[key] for key in keys]
        return classes

    def copy_value_table(self) -> ValueTable:
        """Return a table for locating further symbols, which appends constants to it."""
        return self._value_table.copy()

    def predict_measurements(
        self,
        values: Floats,
        accuracy: Accuracy = REPORT_ACCURACY,
        use_scipy: bool = False,
        workspace: Workspace | None = None,
    ) -> Prediction:
        """Raises `SimulationError`. `reference` selects `solve_ivp`, whatever the integrator."""
        workspace = workspace or self.create_workspace()
        workspace.parameters[:] = np.asarray(values)[:, None]
        _check_status(workspace.run_group(0, accuracy, use_scipy=use_scipy))
        mean, scale = workspace.outputs.copy()
        return Prediction(mean, scale, np.array(values, dtype=float))

    def compute_jacobian(
        self,
        values: Floats,
        step_scales: Floats | None = None,
        accuracy: Accuracy = REPORT_ACCURACY,
        workspace: Workspace | None = None,
    ) -> Jacobian:
        """Return central differences, one-sided at a bound. Raises `SimulationError`.

        `step_scales` defaults to `estimate_step_scales`, which costs further runs.
        """
        by_lane = self.compute_lane_jacobian(values, step_scales, accuracy, workspace)
        padded = np.zeros((2, len(self.parameters) + 1, len(self.dataset)))
        rows = np.arange(len(self.dataset))
        padded[:, self.readout.lane_parameters, rows] = by_lane.mean.T, by_lane.scale.T
        return Jacobian(*padded[:, :-1].mT)

    def compute_lane_jacobian(
        self,
        values: Floats,
        step_scales: Floats | None = None,
        accuracy: Accuracy = REPORT_ACCURACY,
        workspace: Workspace | None = None,
    ) -> Jacobian:
        """Like `compute_jacobian`, with a column for each row of `readout.lane_parameters`."""
        values = np.asarray(values, dtype=float)
        workspace = workspace or self.create_workspace()
        if step_scales is None:
            step_scales = self.estimate_step_scales(values, accuracy, workspace)
        lane_parameters = self.readout.lane_parameters
        slopes = np.zeros((2, *lane_parameters.shape))
        for sign in (1, -1):
            steps = self._reflect_steps(values, sign * RELATIVE_STEP * step_scales)
            _simulate_steps(workspace, values, steps, accuracy)
            lane_steps = np.append(2 * steps, 1)[lane_parameters]
            for output, output_slopes in enumerate(slopes):
                output_slopes += workspace.get_lane_differences(output) / lane_steps
        return Jacobian(*slopes.mT)

    def estimate_step_scales(
        self, values: Floats, accuracy: Accuracy, workspace: Workspace
    ) -> Floats:
        """Return the scale of each parameter's finite-difference step.

        It is |value|, enlarged where the outputs barely respond (near zero) and reduced where
        they respond too strongly (near a singularity).
        """
        is_zero, ranges = values == 0, self._upper - self._lower
        initial_scales = np.minimum(np.where(is_zero, SCALE_AT_ZERO, np.abs(values)), ranges)
        max_scales = np.where(is_zero, MAX_SCALE_AT_ZERO, MAX_SCALE_GROWTH * initial_scales)
        max_scales = np.minimum(ranges, max_scales)
        accuracy = replace(accuracy, sensitivity_weight=0)
        scales = initial_scales
        for _ in range(MAX_SCALE_ITERATIONS):
            steps = self._reflect_steps(values, PROBE_STEP * scales)
            _simulate_steps(workspace, values, steps, accuracy)
            responses, indices = np.zeros(len(values) + 1), self.readout.lane_parameters.ravel()
            for output, magnitudes in enumerate(self._compute_output_magnitudes(workspace.outputs)):
                changes = np.abs(workspace.get_lane_differences(output)) / magnitudes
                np.maximum.at(responses, indices, changes.ravel())
            responses = responses[:-1] / PROBE_STEP
            should_grow = (responses < MIN_RESPONSE) & (scales < max_scales)
            if not should_grow.any():
                break
            grown_scales = scales * TARGET_RESPONSE / responses.clip(MIN_PROBED_RESPONSE)
            scales = np.where(should_grow, np.minimum(grown_scales, max_scales), scales)
        reductions = (responses / MAX_RESPONSE).clip(1, MAX_SCALE_REDUCTION)
        return np.where((responses < MIN_RESPONSE) & ~is_zero, initial_scales, scales / reductions)

    def _compute_output_magnitudes(self, outputs: Floats) -> Floats:
        """Return |output| plus a share of its observable's maximum, so that none is zero."""
        magnitudes = np.nan_to_num(np.abs(outputs))
        for name in self.formulas:
            rows = self.dataset.observable == name
            maxima = magnitudes[:, rows].max(axis=1, keepdims=True)
            magnitudes[:, rows] += self.program.atol_scale * maxima + 1e-300
        return magnitudes

    def _reflect_steps(self, values: Floats, steps: Floats) -> Floats:
        """Negate the steps that would leave the bounds."""
        is_outside = (values + steps < self._lower) | (values + steps > self._upper)
        return np.where(is_outside, -steps, steps)

    def _compile_plan(self, is_compiled: bool) -> tuple[SimulationPlan | None, CompiledPlan | None]:
        """Return (None, None) if no observable reads a state."""
        _, functions = self._emit_functions(self.formulas)
        probes = {
            name: [slot for slot in function.slot_keys if isinstance(slot, Probe)]
            for name, function in zip(self.formulas, functions, strict=True)
        }
        if not any(probes.values()):
            return None, None
        # Another readout may group the same terms differently, with or without increments.
        variables = list_increment_variables(self._differenced_states)
        for group in probes.values():
            times = dict.fromkeys(probe.time for probe in group)
            group += [Probe(time, variable) for time in times for variable in variables]
        non_negative = find_non_negative_symbols(self.model, self.dataset)
        dynamics = Dynamics(self._system, non_negative, self._width, is_compiled)
        plan = SimulationPlan(self._value_table, dynamics, probes)
        return plan, CompiledPlan(plan, non_negative)

    def _emit_functions(self, formulas: FormulasByObservable) -> tuple[str, list[KernelFunction]]:
        """Return the IR of a module with one function per observable, and those functions."""
        inputs = self._system.inputs

        def lower_formula(formula: Expr) -> Expr:
            rewritten = rewrite_differences(formula, self._system, self._differenced_states)
            return rewritten.xreplace(inputs)

        groups = tuple(tuple(map(lower_formula, group)) for group in formulas.values())
        unknowns = tuple(substitute_inputs(self.model.unknowns, inputs).items())
        variables = frozenset(self._system.initial_values) - {TIME}
        return emit_row_functions(groups, unknowns, variables, self._width)

    def _build_tasks(
        self, formulas: FormulasByObservable, value_table: ValueTable
    ) -> tuple[str, list[RowTask]]:
        ir, functions = self._emit_functions(formulas)
        tasks = []
        for name, function in zip(formulas, functions, strict=True):
            indices = np.flatnonzero(self.dataset.observable == name)
            rows = Rows(indices, slot_indices=self.plan.probe_slots[name] if self.plan else {})
            tasks.append(
                RowTask(function, value_table.locate_slots(function.slot_keys, rows), indices)
            )
        return ir, tasks

    def _trace_parameters(self) -> tuple[np.ndarray, np.ndarray]:
        """Return which simulations, and which measurements, each parameter affects."""
        parameter_count = len(self.parameters)
        simulation_count = len(self.plan.simulations) if self.plan else 0
        affects_simulation = np.zeros((parameter_count, simulation_count), dtype=bool)
        affects_measurement = np.zeros((parameter_count, len(self.dataset)), dtype=bool)
        if self.plan:
            for index, simulation in enumerate(self.plan.simulations):
                affects_simulation[list(self.plan.find_parameter_indices(simulation)), index] = True
            affects_measurement |= affects_simulation[:, self.plan.simulation_indices]
        _, tasks = self._build_tasks(self.formulas, self._value_table)
        for task in tasks:
            rows, columns = np.nonzero(task.slots < parameter_count)
            affects_measurement[task.slots[rows, columns], task.output_indices[rows]] = True
        return affects_simulation, affects_measurement


def _simulate_steps(
    workspace: Workspace, values: Floats, steps: Floats, accuracy: Accuracy
) -> None:
    """Make the workspace's differences valid, over `steps` from `values`."""
    for group, perturbations in enumerate(workspace.readout.perturbations):
        workspace.parameters[:] = values[:, None] + steps[:, None] * perturbations
        _check_status(workspace.run_group(group, accuracy))


def _choose_width(model: Model, parameter_count: int) -> int:
    if len(model.odes) >= MIN_NARROW_STATES:
        return NARROW_WIDTH
    dynamic_symbols = find_dynamic_symbols(model)
    if any(symbol in dynamic_symbols for symbol in model.lookups):
        lane_count = parameter_count  # a lookup can select any parameter
    else:
        lane_count = 0
    dynamic_count = sum(parameter.symbol in dynamic_symbols for parameter in model.parameters)
    return NARROW_WIDTH if max(lane_count, dynamic_count) < NARROW_WIDTH else WIDE_WIDTH


def _compute_atol_scale(model: Model, dataset: Dataset) -> float:
    """Return a factor <= 1 on absolute tolerances, for noise under which small values matter."""
    atol_scale = 1.0
    for name, observable in model.observables.items():
        magnitudes = np.abs(dataset.value[dataset.observable == name])
        magnitudes = magnitudes[magnitudes > 0]
        noise = observable.noise
        is_absolute = noise.family.is_additive and find_symbols(noise.scale).isdisjoint(model.odes)
        if len(magnitudes) and not is_absolute:
            ratio = MAX_UNSCALED_DATA_RATIO * magnitudes.min() / magnitudes.max()
            atol_scale = min(atol_scale, max(ratio, MIN_ATOL_SCALE))
    return atol_scale


def _check_status(status: int) -> None:
    if status != SolverStatus.SUCCESS:
        raise SimulationError(STATUS_MESSAGES[SolverStatus(status)])

"""All the mutable memory of a simulation."""

import ctypes
from functools import cached_property

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.simulation.buffers import FLOAT_BYTES, BufferLayout
from aicsel.simulation.kernel.arguments import Accuracy, KernelArguments, SolverStatus
from aicsel.simulation.readout import Readout
lazy from aicsel.simulation.scipy_backend import ScipyIntegrator


class Workspace:
    """The buffers in which one `Readout` runs. Use one per search; never cache or share it.

    For each group in order, fill `parameters` (parameters, lanes) according to
    `readout.perturbations[group]` and call `run_group`. After group 0, `outputs`
    (outputs, measurements) is valid; it is a view that the next run overwrites. After all
    groups, `get_differences` is valid.
    """

    def __init__(self, readout: Readout) -> None:
        self.readout = readout
        program, layout = readout.program, readout.layout
        plan = program.compiled_plan
        self._has_simulations = plan is not None
        self._always_uses_scipy = self._has_simulations and not program.has_compiled_integrator

        self._memory = layout.allocate_memory()
        self._slots = layout.get_buffer(self._memory, "values")
        self._slots[:] = readout.slot_values[:, None]
        self._blocks = layout.get_buffer(self._memory, "output")
        self._stop_order = np.arange(len(plan.tables["stops"]) if plan else 0, dtype=np.int64)
        self.parameters = self._slots[: readout.parameter_count]
        self.outputs = self._blocks[0, :, :, 0].T
        flat_blocks = self._blocks.reshape(-1)
        self._flat_outputs = [
            flat_blocks[output * program.width :] for output in range(len(self.outputs))
        ]

        self._fields = readout.fields | layout.compute_addresses(self._memory)
        self._fields["stop_order"] = self._stop_order.ctypes.data
        first_block, block_bytes = self._fields.pop("output"), readout.block_size * FLOAT_BYTES
        self._arguments = [
            KernelArguments(
                **self._fields, is_active=active, output=first_block + group * block_bytes
            )
            for group, active in enumerate(readout.active_addresses)
        ]
        self._addresses = [ctypes.addressof(arguments) for arguments in self._arguments]
        self._run_kernel = readout.run_kernel
        self._accuracy: Accuracy | None = None

    @property
    def max_step_count(self) -> int:
        """The most integrator steps that one simulation took in the last run of group 0."""
        return self._arguments[0].peak_step_count

    def get_differences(self, output: int) -> Floats:
        """Return perturbed minus unperturbed `output`: a new (varied, measurements) array."""
        return self._flat_outputs[output].take(self.readout.difference_indices)

    def get_lane_differences(self, output: int) -> Floats:
        """Like `get_differences`, with the shape of `readout.lane_parameters`."""
        return self._flat_outputs[output].take(self.readout.lane_indices)

    def run_group(self, group: int, accuracy: Accuracy, use_scipy: bool = False) -> int:
        """Run the kernel on `parameters`, and return a `SolverStatus` (0 on success)."""
        if self._always_uses_scipy or (use_scipy and self._has_simulations):
            return self._run_group_with_scipy(group, accuracy)
        if accuracy is not self._accuracy:
            for arguments in self._arguments:
                self._set_accuracy(arguments, accuracy)
                if self._has_simulations:
                    arguments.advance = self.readout.stepper_address
            self._accuracy = accuracy
        self._arguments[group].peak_step_count = 0
        return self._run_kernel(self._addresses[group])

    def _set_accuracy(self, arguments: KernelArguments, accuracy: Accuracy) -> None:
        arguments.rtol = accuracy.rtol
        arguments.atol_factor = accuracy.atol_factor * self.readout.program.atol_scale
        arguments.sensitivity_weight = accuracy.sensitivity_weight
        arguments.max_steps = accuracy.max_steps
        if plan := self.readout.program.compiled_plan:
            is_guarded = accuracy.guards_broad_pulses
            arguments.monitor_count = (
                plan.fields["monitor_count"] if is_guarded else plan.coarse_monitor_count
            )

    @cached_property
    def _scipy_integrator(self) -> ScipyIntegrator:
        plan = self.readout.program.compiled_plan
        assert plan
        buffers = self.readout.layout.get_buffers(self._memory)
        arrays = {**buffers, **plan.tables, "stop_order": self._stop_order}
        return ScipyIntegrator(arrays, plan.conservation_laws)

    def _run_group_with_scipy(self, group: int, accuracy: Accuracy) -> int:
        """`solve_ivp` integrates only lane 0, so run once per lane, with that lane broadcast."""
        integrator, parameters = self._scipy_integrator, self.parameters.copy()
        integrator.select_methods(accuracy)
        layout = BufferLayout({"output": self._blocks.shape[1:]})  # for an aligned block
        block = layout.get_buffer(layout.allocate_memory(), "output")
        active = np.ones(self.readout.active_simulations.shape[1], dtype=np.int64)
        arguments = KernelArguments(
            **self._fields,
            is_active=active.ctypes.data,
            output=block.ctypes.data,
            advance=integrator.address,
        )
        self._set_accuracy(arguments, accuracy)

        def run_lane(lane: int) -> int:
            self.parameters[:] = parameters[:, lane, None]
            status = self._run_kernel(ctypes.addressof(arguments))
            integrator.raise_pending_exception()
            return status

        if group == 0:
            if status := run_lane(0):
                return status
            self._blocks[0] = block
            self._arguments[0].peak_step_count = arguments.peak_step_count
        unperturbed_slots = self._slots.copy()
        for lane in np.flatnonzero((parameters != parameters[:, :1]).any(axis=0)).tolist():
            active[:] = self.readout.perturbs_simulation[group, lane]
            has_failed = run_lane(lane) != SolverStatus.SUCCESS
            difference = 0.0 if has_failed else block[..., 0] - self._blocks[0, ..., 0]
            self._blocks[group, ..., lane] = np.nan_to_num(difference, posinf=0, neginf=0)
            self._slots[:] = unperturbed_slots
        return SolverStatus.SUCCESS


class BatchWorkspace(Workspace):
    """Its lanes output values and not differences, and a failed simulation only outputs NaN.

    Fill `parameters`, call `run_batch`, and read `lane_outputs` (measurements, outputs, lanes).
    """

    def __init__(self, readout: Readout) -> None:
        super().__init__(readout)
        self.lane_outputs = self._blocks[0]
        self.last_failure: int = SolverStatus.SUCCESS
        self.is_active = readout.active_simulations[0].copy()  # an inactive one is not repeated
        self._arguments[0].is_active = self.is_active.ctypes.data
        self._arguments[0].is_batch = 1

    def run_batch(self, accuracy: Accuracy) -> int:
        """Return the `SolverStatus` of the last simulation that failed, or 0."""
        status = (
            self._run_lanes(accuracy) if self._always_uses_scipy else self.run_group(0, accuracy)
        )
        self.last_failure = status or self.last_failure
        return status

    def _run_lanes(self, accuracy: Accuracy) -> int:
        """`solve_ivp` integrates only lane 0, so run once for each distinct lane."""
        arguments, integrator = self._arguments[0], self._scipy_integrator
        integrator.select_methods(accuracy)
        self._set_accuracy(arguments, accuracy)
        arguments.advance, arguments.peak_step_count = integrator.address, 0
        lanes, lane_indices = np.unique(self.parameters, axis=1, return_inverse=True)
        outputs, status = [], 0
        for lane in lanes.T:
            self.parameters[:] = lane[:, None]
            status = self._run_kernel(self._addresses[0]) or status
            integrator.raise_pending_exception()
            outputs.append(self.lane_outputs[..., 0].copy())
        self.parameters[:] = lanes[:, lane_indices]
        self.lane_outputs[:] = np.stack(outputs, axis=-1)[..., lane_indices]
        return status

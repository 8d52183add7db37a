"""Compiled output formulas, and the assignment of perturbed parameters to SIMD lanes.

Lane 0 holds the unperturbed parameters. Every other lane perturbs some of them, and parameters
that affect disjoint measurements share a lane (Curtis, Powell and Reid 1974, J. Inst. Math.
Appl. 13): the scales of fifty gels need one. Lanes beyond the vector width are split into
groups, and each group is one run of the kernel.
"""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aicsel.core.dataset import Floats, Integers
from aicsel.simulation.buffers import BufferLayout, CompiledPlan, build_task_table
from aicsel.simulation.kernel.driver import compile_driver
from aicsel.simulation.kernel.llvm.compiler import compile_ir
from aicsel.simulation.kernel.steppers import compile_steppers
from aicsel.simulation.plan import RowTask

# int64 f(KernelArguments *), which returns a SolverStatus.
KERNEL_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)


@dataclass(frozen=True, kw_only=True, eq=False)
class KernelProgram:
    """What all the readouts of one model on one dataset share."""

    compiled_plan: CompiledPlan | None  # None if no observable needs a simulation
    width: int  # lanes per vector
    has_compiled_integrator: bool
    atol_scale: float  # multiplies `Accuracy.atol_factor`
    affects_simulation: np.ndarray  # bool, (parameters, simulations)
    affects_measurement: np.ndarray  # bool, (parameters, measurements)


class Readout:
    """Evaluates `output_count` formulas per measurement, and their finite differences.

    Immutable; a `Workspace` runs it. Attributes:

    - `perturbations`: (groups, parameters, lanes), 1 where a lane perturbs a parameter.
    - `perturbs_simulation`: bool, (groups, lanes, simulations).
    - `active_simulations`: (groups, simulations), 1 where a group must integrate.
    """

    def __init__(
        self,
        program: KernelProgram,
        *,
        ir: str,
        tasks: Sequence[RowTask],
        output_count: int,
        slot_values: Floats,
        varied_indices: Sequence[int],
    ) -> None:
        self.program, self.slot_values = program, slot_values
        self._tasks, self._library = tasks, compile_ir(ir)  # they own the addresses in the table
        self._task_table = build_task_table(tasks, self._library)
        self.run_kernel = KERNEL_SIGNATURE(compile_driver(program.width)["run"])

        width, varied = program.width, list(varied_indices)
        self.parameter_count, measurement_count = program.affects_measurement.shape
        groups, lanes = _assign_lanes(program, varied)
        self.groups = range(groups.max(initial=0) + 1)
        self.perturbations = np.zeros((len(self.groups), self.parameter_count, width))
        self.perturbations[groups, varied, lanes] = 1
        self.perturbs_simulation = (
            np.einsum("gpl,ps->gls", self.perturbations, program.affects_simulation) > 0
        )
        self.active_simulations = self.perturbs_simulation.any(axis=1).astype(np.int64)
        self.active_simulations[0] = 1
        self.active_addresses = [row.ctypes.data for row in self.active_simulations]

        # "output" has one block per group, and a last block that stays zero: it supplies the
        # differences of the measurements that a parameter does not affect.
        self.block_size = measurement_count * output_count * width
        self._varied, self._colors = np.array(varied, dtype=int), groups * (width - 1) + lanes - 1
        self._row_offsets = np.arange(self.block_size, step=output_count * width)

        plan = program.compiled_plan
        self.layout = BufferLayout(
            {
                **(plan.buffer_shapes if plan else {}),
                "values": (len(slot_values), width),
                "output": (len(self.groups) + 1, measurement_count, output_count, width),
            }
        )
        self.fields = (plan.fields if plan else {}) | {
            "tasks": self._task_table.ctypes.data,
            "task_count": len(tasks),
            "output_count": output_count,
        }

    @cached_property
    def difference_indices(self) -> Integers:
        """(varied parameters, measurements): flat indices into buffer "output"."""
        return self._locate_differences(
            self._colors, self.program.affects_measurement[self._varied]
        )

    @cached_property
    def lane_parameters(self) -> Integers:
        """(perturbed lanes of all groups, measurements): which parameter changes a measurement.

        It is `parameter_count` where none does.
        """
        shape = self._colors.max(initial=-1) + 1, len(self._row_offsets)
        parameters = np.full(shape, self.parameter_count)
        for color, index in zip(self._colors, self._varied, strict=True):
            parameters[color, self.program.affects_measurement[index]] = index
        return parameters

    @cached_property
    def lane_indices(self) -> Integers:
        """Like `difference_indices`, with the shape of `lane_parameters`."""
        is_affected = self.lane_parameters < self.parameter_count
        return self._locate_differences(np.arange(len(is_affected)), is_affected)

    def _locate_differences(self, colors: Integers, is_affected: np.ndarray) -> Integers:
        groups, lanes = np.divmod(colors, self.program.width - 1)
        offsets = (groups * self.block_size + lanes + 1)[:, None] + self._row_offsets
        return np.where(is_affected, offsets, len(self.groups) * self.block_size)

    @cached_property
    def stepper_address(self) -> int:
        """The compiled `advance`. Lazy, because runs on `solve_ivp` do not need it."""
        return compile_steppers(self.program.width)["advance"]


def _assign_lanes(program: KernelProgram, varied: list[int]) -> tuple[Integers, Integers]:
    """Return the group and the lane (from 1) of each varied parameter."""
    # Parameters of the dynamics come first, so that later groups can skip the integration.
    order = sorted(varied, key=lambda index: not program.affects_simulation[index].any())
    colors = np.zeros(len(program.affects_measurement), dtype=np.int64)
    colors[order] = _color_rows(program.affects_measurement[order])
    groups, lanes = np.divmod(colors[varied], program.width - 1)
    return groups, lanes + 1


def _color_rows(sparsity: np.ndarray) -> Integers:
    """Color the rows of a boolean matrix greedily, so that rows of one color share no column."""
    color_masks: list[int] = []
    colors = []
    for packed_row in np.packbits(sparsity, axis=1):
        mask = int.from_bytes(packed_row.tobytes())
        disjoint_colors = (color for color, used in enumerate(color_masks) if not used & mask)
        color = next(disjoint_colors, len(color_masks))
        if color == len(color_masks):
            color_masks.append(0)
        color_masks[color] |= mask
        colors.append(color)
    return np.array(colors, dtype=np.int64)

"""Simulation at a point of a search, with forward differences in its coordinates."""

from dataclasses import replace

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.objective import SearchSpace
from aicsel.simulation.kernel.arguments import Accuracy, SolverStatus
from aicsel.simulation.readout import KernelProgram, Readout
from aicsel.simulation.workspace import Workspace

# Compiled lanes share their time steps, so their differences contain only round-off, and the
# step can be near the square root of machine epsilon.
COMPILED_STEP = 1e-7
# `solve_ivp` integrates each lane separately, so differences also contain integration error.
# That takes a tighter tolerance and a longer step.
SCIPY_MAX_RTOL, SCIPY_MIN_STEP = 1e-6, 1e-6


def choose_difference_step(program: KernelProgram, accuracy: Accuracy) -> tuple[Accuracy, float]:
    """Return the accuracy at which to integrate, and the relative step of forward differences."""
    if program.has_compiled_integrator:
        return accuracy, COMPILED_STEP
    accuracy = replace(accuracy, rtol=min(accuracy.rtol / 10, SCIPY_MAX_RTOL))
    return accuracy, max(SCIPY_MIN_STEP, accuracy.rtol**0.5 / 10)


class PointWorkspace:
    """A `Workspace` that is addressed by points. `readout` must vary the searched parameters.

    Parameters that are solved for are simulated at 1.
    """

    def __init__(self, readout: Readout, space: SearchSpace) -> None:
        self.simulation = Workspace(readout)
        self.values = self.simulation.parameters[:, 0]  # a view of the unperturbed lane
        self.step = COMPILED_STEP
        self._is_free = space.is_free
        self._offsets = np.zeros(
            (2, len(space.searched_indices))
        )  # the step is set with the accuracy
        self._perturbed_groups = readout.groups[1:]
        self._requested_accuracy: Accuracy | None = None
        self._accuracy: Accuracy
        self._point: Floats | None = None  # whose unperturbed simulation is in the buffers

        # One `take` fills all the lanes from a table of the searched values, the perturbed
        # searched values, and a constant for each parameter.
        searched_count, is_free = len(space.searched_indices), space.is_free
        constants = np.where(space.lower < space.upper, 1, space.lower)
        self._table = np.concatenate([np.empty(2 * searched_count), constants])
        self._searched_values = self._table[: 2 * searched_count].reshape(2, searched_count)
        self._points = np.empty_like(self._offsets)
        self._map_points = space.transform.bind_arrays(self._points, self._searched_values)
        is_perturbed = readout.perturbations.astype(int)
        table_indices = np.empty_like(is_perturbed)
        table_indices[:] = np.arange(2 * searched_count, len(self._table))[:, None]
        free_indices = space.searched_indices[is_free]
        table_indices[:, free_indices] = (
            np.flatnonzero(is_free)[:, None] + searched_count * is_perturbed[:, free_indices]
        )
        self._table_indices = list(table_indices)  # by group

    def simulate_point(self, point: Floats, accuracy: Accuracy) -> int:
        """Fill `simulation.outputs`, and return a `SolverStatus`."""
        if accuracy is not self._requested_accuracy:
            self._set_accuracy(accuracy)
        self._point = point
        self._points[:] = point
        self._points += self._offsets
        self._map_points()
        self._table.take(self._table_indices[0], None, self.simulation.parameters, "clip")
        return self.simulation.run_group(0, self._accuracy)

    def simulate_perturbations(self, point: Floats, accuracy: Accuracy) -> int:
        """Make `simulation.get_differences` valid over `step`, and return a `SolverStatus`."""
        is_loaded = point is self._point and accuracy is self._requested_accuracy
        if not is_loaded and (status := self.simulate_point(point, accuracy)):
            return status
        for group in self._perturbed_groups:
            self._table.take(
                self._table_indices[group], out=self.simulation.parameters, mode="clip"
            )
            if status := self.simulation.run_group(group, self._accuracy):
                self._point = None
                return status
        return SolverStatus.SUCCESS

    def get_value_steps(self) -> Floats:
        """Return the change of each searched parameter's value over `step`."""
        return (self._searched_values[1] - self._searched_values[0]) * self._is_free

    def _set_accuracy(self, accuracy: Accuracy) -> None:
        self._requested_accuracy = accuracy
        self._accuracy, self.step = choose_difference_step(
            self.simulation.readout.program, accuracy
        )
        self._offsets[1] = self.step

"""Predictions for all the groups of a model with random effects, at many values of the effects.

One run of the kernel simulates every group. Its lanes hold different nodes (values of the effects),
or the variants of one node that give derivatives by finite differences.
"""

from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from aicsel.core.dataset import Dataset, Floats
from aicsel.core.formula import RoundingOperation, find_symbols, iter_subexpressions
from aicsel.core.model import Model, Parameter
from aicsel.core.options import Integrator
from aicsel.core.parameters import list_groups
from aicsel.core.random_effects import build_individual_model
from aicsel.simulation.kernel.arguments import Accuracy
from aicsel.simulation.simulator import Simulator
from aicsel.simulation.workspace import BatchWorkspace


class Variants(NamedTuple):
    """Parameter values and changes of the effects. The other rows are near row 0."""

    values: Floats  # (variants, parameters)
    effect_steps: Floats  # (variants, effects)

    def take_rows(self, rows: Sequence[int] | slice) -> Variants:
        return Variants(self.values[rows], self.effect_steps[rows])


def build_individual_simulator(
    model: Model, dataset: Dataset, integrator: Integrator, parameters: Sequence[Parameter]
) -> Simulator:
    """Its parameters are `parameters`, then the effects of each of `list_groups`."""
    effects = [
        Parameter(name=f"{symbol}[{label}]", lower=-np.inf, upper=np.inf)
        for label in list_groups(model, dataset)
        for symbol in model.effect_symbols
    ]
    return Simulator(build_individual_model(model), dataset, integrator, (*parameters, *effects))


class PopulationSimulator:
    """Immutable. Attributes:

    - `simulator`: its parameters are those of the population, then each group's effects.
    - `group_indices`: each measurement's index into `groups`.
    """

    def __init__(
        self,
        model: Model,
        dataset: Dataset,
        integrator: Integrator,
        parameters: Sequence[Parameter],
    ) -> None:
        self.groups = list_groups(model, dataset)
        index_by_label = {label: index for index, label in enumerate(self.groups)}
        labels = dataset.columns.labels[model.group_column].tolist()
        self.group_indices = np.array([index_by_label[label] for label in labels])
        self.simulator = simulator = build_individual_simulator(
            model, dataset, integrator, parameters
        )
        self._readout = simulator.compile_readout(simulator.formulas, [])
        self._parameter_count, self._width = len(parameters), simulator.program.width
        self._can_share_runs = _has_independent_lanes(simulator, len(parameters))

    def create_workspace(self) -> BatchWorkspace:
        return BatchWorkspace(self._readout)

    def simulate_nodes(
        self,
        workspace: BatchWorkspace,
        variants: Variants,
        effects: Floats,
        accuracy: Accuracy,
        is_active: np.ndarray | None = None,
    ) -> Floats:
        """Return mean and scale, with shape (2, nodes, variants, measurements).

        `effects` has shape (groups, nodes, effects). A result is NaN where the simulation fails,
        and arbitrary for a group that is not active.
        """
        if is_active is None:
            is_active = np.ones(len(self.groups), dtype=bool)
        variant_count = len(variants.values)
        if variant_count <= self._width:
            nodes_per_run = self._width // variant_count if self._can_share_runs else 1
            return self._run_nodes(workspace, variants, effects, accuracy, is_active, nodes_per_run)
        first, *others = (
            self._run_nodes(workspace, variants.take_rows([0, *rows]), effects, accuracy, is_active)
            for rows in batched(range(1, variant_count), self._width - 1, strict=False)
        )
        # Only the lanes of one run share their integration error.
        others = [other[:, :, 1:] - other[:, :, :1] + first[:, :, :1] for other in others]
        return np.concatenate([first, *others], axis=2)

    def _run_nodes(
        self,
        workspace: BatchWorkspace,
        variants: Variants,
        effects: Floats,
        accuracy: Accuracy,
        is_active: np.ndarray,
        nodes_per_run: int = 1,
    ) -> Floats:
        node_count, variant_count = effects.shape[1], len(variants.values)
        nodes_per_run = min(nodes_per_run, node_count)
        lane_count = nodes_per_run * variant_count
        # Spare lanes repeat lane 0.
        lanes = np.arange(self._width)
        lane_nodes, lane_variants = np.divmod(lanes * (lanes < lane_count), variant_count)
        first_nodes = np.arange(0, node_count, nodes_per_run)
        nodes = np.minimum(first_nodes[:, None] + lane_nodes, node_count - 1)
        table = effects[:, nodes] + variants.effect_steps[lane_variants]
        table = table.transpose(1, 0, 3, 2).reshape(len(nodes), -1, self._width)

        is_active_row = is_active[self.group_indices]
        plan = self.simulator.plan
        if plan and not self.simulator.model.equilibrate:  # groups may share a steady state
            workspace.is_active[:] = 0
            workspace.is_active[plan.simulation_indices[is_active_row]] = 1
        workspace.parameters[: self._parameter_count] = variants.values[lane_variants].T
        effect_slots = workspace.parameters[self._parameter_count :]
        results = workspace.lane_outputs[:, :, :lane_count].transpose(1, 2, 0)
        outputs = np.empty((2, len(nodes), lane_count, len(self.group_indices)))
        failed_runs = []
        for run, run_effects in enumerate(table):
            effect_slots[:] = run_effects
            if workspace.run_batch(accuracy):
                failed_runs.append(run)
            outputs[:, run] = results
        outputs = outputs.reshape(2, -1, variant_count, len(self.group_indices))[:, :node_count]

        if failed_runs and nodes_per_run > 1:  # one node has made all the lanes of its run fail
            retried = np.unique(nodes[failed_runs])
            has_failed = np.isnan(outputs[:, retried]).any(axis=(0, 1, 2)) & is_active_row
            is_retried = np.bincount(self.group_indices, has_failed) > 0
            repeated = self._run_nodes(
                workspace, variants, effects[:, retried], accuracy, is_retried
            )
            outputs[:, retried] = np.where(has_failed, repeated, outputs[:, retried])
        return outputs


def _has_independent_lanes(simulator: Simulator, first_effect_slot: int) -> bool:
    """Whether lanes may hold distant effects. Lane 0 alone decides the cases that prevent it."""
    model, plan = simulator.model, simulator.plan
    nodes = iter_subexpressions(*model.iter_formulas())
    if any(isinstance(node, RoundingOperation) for node in nodes):
        return False
    if plan is None:
        return True
    return not (
        plan.dynamics.monitor_count
        or plan.dynamics.system.increment_count
        or model.equilibrate
        or np.isinf(simulator.dataset.time).any()
        or find_symbols(model.start) - model.columns
        or any(
            ((timer.slots >= first_effect_slot) & (timer.slots < len(simulator.parameters))).any()
            for timer in plan.timers
        )
    )

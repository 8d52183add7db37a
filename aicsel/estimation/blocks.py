"""Groups of measurements that have parameters of their own, as `per` creates.

Given the shared parameters, the deviance is a sum over these blocks, so each can be searched on
its own rows. The results are only starts for the whole problem: no likelihood relies on them.
"""

from dataclasses import dataclass

import numpy as np

from aicsel.core.dataset import Floats, Integers
from aicsel.core.options import SearchOptions
from aicsel.estimation.problem import FitProblem, get_problem

# With fewer blocks, each has much influence on the shared parameters, and the whole problem is
# small enough to search directly.
MIN_BLOCK_COUNT = 8


@dataclass(frozen=True, eq=False)
class Block:
    rows: Integers  # of the dataset
    local_indices: Integers  # of the parameters that affect only these rows


def find_blocks(problem: FitProblem) -> list[Block]:
    """Split the rows by the column that makes the most searched parameters local.

    Return no blocks if fewer than `MIN_BLOCK_COUNT` would have a searched parameter.
    """
    if len(problem.searched_indices) < MIN_BLOCK_COUNT or problem.model.random:
        return []
    dataset, affects_measurement = problem.dataset, problem.simulator.program.affects_measurement
    is_searched = np.isin(np.arange(len(problem.parameters)), problem.searched_indices)

    def split_rows(labels: np.ndarray) -> list[Block]:
        _, label_indices = np.unique(labels, return_inverse=True)
        # For each parameter, the index of the only label that it affects, or -1.
        affected = (label_indices[mask] for mask in affects_measurement)
        owners = np.array([row[0] if len(row) and not np.ptp(row) else -1 for row in affected])
        blocks = [
            Block(np.flatnonzero(label_indices == index), np.flatnonzero(owners == index))
            for index in np.unique(owners[is_searched & (owners >= 0)])
        ]
        return blocks if len(blocks) >= MIN_BLOCK_COUNT else []

    def count_local_parameters(blocks: list[Block]) -> tuple[int, int]:
        return sum(int(is_searched[block.local_indices].sum()) for block in blocks), len(blocks)

    columns = [
        dataset.experiment,
        *(dataset.columns.labels[name] for name in sorted(dataset.columns.labels)),
    ]
    return max(map(split_rows, columns), key=count_local_parameters)


class BlockProblem:
    """The problem on one block's rows. Its parameters are the local ones and some shared ones."""

    def __init__(self, parent: FitProblem, block: Block, options: SearchOptions) -> None:
        self.problem = get_problem(parent.model, parent.dataset.take_rows(block.rows), options)
        index_by_name = {name: index for index, name in enumerate(parent.parameter_names)}
        self._parent_indices = np.array(
            [index_by_name[name] for name in self.problem.parameter_names]
        )
        self._is_local = np.isin(self._parent_indices, block.local_indices)
        self.shared_indices = self._parent_indices[~self._is_local]  # in the parent

    def select_values(self, parent_values: Floats) -> Floats:
        return parent_values[self._parent_indices]

    def select_shared_values(self, parent_values: Floats) -> dict[int, float]:
        """Return the shared parameters by their index in `problem`."""
        values = self.select_values(parent_values).tolist()
        return {index: values[index] for index in np.flatnonzero(~self._is_local).tolist()}

    def insert_values(
        self, parent_values: Floats, values: Floats, *, only_local: bool = True
    ) -> Floats:
        """Return a copy of `parent_values` with the block's `values`."""
        merged, is_inserted = parent_values.copy(), self._is_local | (not only_local)
        merged[self._parent_indices[is_inserted]] = values[is_inserted]
        return merged

"""The global search of a problem with many blocks: each block alone, then all the parameters.

A random start of all the parameters rarely puts every block in its best basin: with a chance of 90%
for each of 40 blocks, it succeeds once in 70 attempts.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.core.options import Effort, SearchOptions
from aicsel.core.results import OPTIMUM_TOLERANCE
from aicsel.estimation.blocks import BlockProblem, find_blocks
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.refit import refit_locally
from aicsel.estimation.search_state import SearchState
from aicsel.estimation.tracker import LocalResult

# With more searched parameters than this that are shared, finding those is the harder part.
MAX_SHARED_PARAMETERS = 4
MAX_SWEEPS = 6  # over all the blocks, from one start
REFIT_TOLERANCE = 1e-4

type GlobalSearch = Callable[[FitProblem, SearchOptions], SearchState]


class BlockSearch:
    """`search_problem` runs the global search of one block. `cost` sums the costs of those."""

    def __init__(
        self, problem: FitProblem, options: SearchOptions, search_problem: GlobalSearch
    ) -> None:
        self._problem, self._options, self._search_problem = problem, options, search_problem
        blocks = find_blocks(problem) if problem.space.is_free.all() else []
        local_indices = [index for block in blocks for index in block.local_indices]
        self.shared_count = len(np.setdiff1d(problem.searched_indices, local_indices))
        self.is_applicable = bool(blocks) and self.shared_count <= MAX_SHARED_PARAMETERS
        self._blocks = [
            BlockProblem(problem, block, options) for block in blocks if self.is_applicable
        ]
        self.cost = 0.0

    def draw_start(self, rng: np.random.Generator) -> LocalResult:
        """Return random values, with the shared ones from a fit to one random block."""
        transform, block = (
            self._problem.full_transform,
            self._blocks[rng.integers(len(self._blocks))],
        )
        values = transform.to_values(transform.draw_point(rng, 0.5))
        if (result := self._search_block(block.problem, rng)).deviance < math.inf:
            values = block.insert_values(values, result.values, only_local=False)
        return LocalResult(math.inf, values)

    def sweep_blocks(
        self, current: LocalResult, rng: np.random.Generator, swept_deviance: float = math.inf
    ) -> LocalResult:
        """Search every block and refit, until no block improves.

        The optimum with `swept_deviance` has been swept before, so the search stops there.
        """
        for _ in range(MAX_SWEEPS):
            if abs(current.deviance - swept_deviance) < OPTIMUM_TOLERANCE:
                break
            values = current.values
            for block in self._blocks:
                values = self._improve_block(block, values, rng)
            if values is current.values:
                break
            result = refit_locally(self._problem, values, REFIT_TOLERANCE)
            if not result.deviance < current.deviance - OPTIMUM_TOLERANCE:
                break
            current = result
        return current

    def _improve_block(
        self, block: BlockProblem, values: Floats, rng: np.random.Generator
    ) -> Floats:
        """Return `values` itself unless the block has a better optimum at its shared values."""
        space = block.problem.space.fix_parameters(block.select_shared_values(values))
        result = self._search_block(replace(block.problem, space=space), rng)
        deviance = block.problem.compute_deviance(block.select_values(values))
        is_better = result.deviance < deviance - OPTIMUM_TOLERANCE
        return block.insert_values(values, result.values) if is_better else values

    def _search_block(self, problem: FitProblem, rng: np.random.Generator) -> LocalResult:
        options = replace(self._options, effort=Effort.QUICK, seed=int(rng.integers(2**63)))
        state = self._search_problem(problem, options)
        self.cost += state.cost
        return state.best

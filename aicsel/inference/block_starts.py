"""Starts that verify a profile's limit, for a quantity that belongs to one of many blocks."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.core.options import SearchOptions
from aicsel.core.parameters import strip_label
from aicsel.estimation.blocks import BlockProblem, find_blocks
from aicsel.estimation.derived_values import list_derived_variants
from aicsel.estimation.problem import FitProblem
from aicsel.inference.constraints import ProfileConstraint, ProfilePoint, create_constraint
from aicsel.inference.thresholds import FitUncertainty, Overdispersion

# Another optimum of the block is a start if it is within this deviance of the limit's, because it
# improves once the shared parameters are released.
DEVIANCE_MARGIN = 4
MIN_DISTANCE = 0.05  # between distinct optima; see `ParameterTransform.compute_distance`


class BlockStarts:
    """Searches the block on its own rows, with the shared parameters and the quantity fixed."""

    def __init__(self, block: BlockProblem, name: str, values: Floats) -> None:
        """`name` is that of the quantity in `block`, and `values` are the whole fit's."""
        self._block, values = block, block.select_values(values)
        self.shared_indices = block.shared_indices
        uncertainty = FitUncertainty(block.problem, values, Overdispersion())
        self._constraint = create_constraint(block.problem, values, name, uncertainty)

    def iter_starts(
        self, limit: ProfilePoint, rng: np.random.Generator, radii: Sequence[float], count: int
    ) -> Iterator[Floats]:
        """Yield the values of `limit` with the block at each other optimum that is found.

        There are `count` random starts for each searched parameter of the block.
        """
        block, problem = self._block, self._block.problem
        transform, z = problem.full_transform, self._constraint.to_z(limit.value)
        shared_values = block.select_shared_values(limit.values)
        current = self._constraint.fit_at_z(
            z, block.select_values(limit.values), fixed_values=shared_values
        )
        known_optima, cutoff = [current.values], current.cost + DEVIANCE_MARGIN
        local_count = len(set(problem.searched_indices.tolist()) - shared_values.keys())
        for _, radius in zip(range(count * local_count), cycle(radii), strict=False):
            start = transform.to_values(transform.draw_point(rng, radius))
            point = self._constraint.fit_at_z(z, start, cutoff, shared_values)
            distances = (transform.compute_distance(point.values, known) for known in known_optima)
            if point.cost < cutoff and min(distances) > MIN_DISTANCE:
                known_optima.append(point.values)
                yield block.insert_values(limit.values, point.values)


def create_block_starts(
    problem: FitProblem,
    constraint: ProfileConstraint,
    name: str,
    values: Floats,
    options: SearchOptions,
) -> BlockStarts | None:
    """Return None unless the quantity `name` depends on the parameters of exactly one block."""
    gradient = constraint.gradient[0]
    blocks = [block for block in find_blocks(problem) if gradient[block.local_indices].any()]
    if len(blocks) != 1:
        return None
    block = BlockProblem(problem, blocks[0], options)
    if name not in problem.parameter_names:
        block_names, _ = list_derived_variants(block.problem, strip_label(name))
        if len(block_names) > 1:
            return None
        (name,) = block_names
    return BlockStarts(block, name, values)

"""Compiled LU factorization and solution of linear systems with one sparsity pattern.

There is no numerical pivoting. A small pivot inflates the stepper's error estimate, so the step is
retried with a smaller size, which brings the matrix closer to the identity.
"""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import NamedTuple

from aicsel.simulation.kernel.llvm.builder import POINTER, IRArray, IRBuilder
from aicsel.simulation.kernel.llvm.compiler import (
    MAX_CACHED_LIBRARIES,
    Library,
    hold_compiler_lock,
)

# Longer sequences of operations become a loop over a table: slower to run, but fast to compile.
MAX_UNROLLED_OPERATIONS = 700
# A factorization is not compiled if it has more operations than a full matrix of this many states
# and the time, because its tables would take about a gigabyte to build.
MAX_FULL_MATRIX_STATES = 200
MAX_OPERATIONS = (MAX_FULL_MATRIX_STATES + 1) ** 3 // 3

type MatrixEntry = tuple[int, int]  # (row, column)

# Values of `_Update.factor_index` that are no index.
_UNSCALED, _INVERTED = -1, -2


class _TooManyOperationsError(Exception):
    pass


class _Update(NamedTuple):
    """target[entry] = (target[entry] - Σ lu[b] target[c]) lu[factor_index], for (b, c) in `terms`.

    The target is the matrix `lu` or the solution vector. The sum stays in a register, so a loop
    over a table stores once per entry instead of once per term.
    """

    entry: int
    terms: Sequence[tuple[int, int]]
    factor_index: int = _UNSCALED


class SparseLU:
    """A `library` with two functions for matrices of one pattern.

    `factor(lu)` factorizes in place. `lu[position[i, j]]` holds entry (i, j), and `lu[0]` holds a
    scalar s. `solve(lu, f, x)` then overwrites x with the solution for the right-hand side s f + x.
    The `constraint_rows` are eliminated last, and their right-hand side is 0.
    `factorization_size` and `substitution_size` count the operations of each function.
    """

    def __init__(
        self,
        size: int,
        pattern: frozenset[MatrixEntry],
        constraint_rows: frozenset[int],
        width: int,
    ) -> None:
        entries = sorted(pattern | {(i, i) for i in range(size)})
        self.entry_indices = {entry: index for index, entry in enumerate(entries, 1)}
        factorization, substitution = _plan_elimination(size, self.entry_indices, constraint_rows)
        self.factorization_size = _count_operations(factorization)
        self.substitution_size = _count_operations(substitution)
        builder = IRBuilder(width)
        with builder.define_function("factorize", POINTER) as (pointer,):
            lu = IRArray(pointer, builder.vector_type)
            _emit_updates(builder, factorization, lu, lu)
        with builder.define_function("solve", POINTER, POINTER, POINTER) as pointers:
            lu, f, x = (IRArray(pointer, builder.vector_type) for pointer in pointers)
            scale = lu[0]
            if self.substitution_size > MAX_UNROLLED_OPERATIONS:
                with builder.emit_for(size) as index:
                    x[index] += scale * f[index]
            else:
                for i in range(size):
                    x[i] += scale * f[i]
            for i in sorted(constraint_rows):
                x[i] = 0
            _emit_updates(builder, substitution, lu, x)
        self.library = Library(str(builder))


@hold_compiler_lock
@lru_cache(maxsize=MAX_CACHED_LIBRARIES)
def compile_sparse_lu(
    size: int, pattern: frozenset[MatrixEntry], constraint_rows: frozenset[int], width: int
) -> SparseLU | None:
    """Return None above MAX_OPERATIONS. Cached, because models often share a pattern."""
    try:
        return SparseLU(size, pattern, constraint_rows, width)
    except _TooManyOperationsError:
        return None


def _plan_elimination(
    size: int, positions: dict[MatrixEntry, int], last_rows: frozenset[int]
) -> tuple[list[_Update], list[_Update]]:
    """Return the operations of factorization and of substitution. Add the fill-in to `positions`.

    Each pivot is the diagonal entry with the least estimated fill-in: Markowitz (1957), Management
    Science 3, 255-269.
    """
    row_patterns: list[set[int]] = [set() for _ in range(size)]
    column_patterns: list[set[int]] = [set() for _ in range(size)]
    for i, j in positions:
        row_patterns[i].add(j)
        column_patterns[j].add(i)

    def get_pivot_priority(i: int) -> tuple[bool, int, int]:
        return i in last_rows, len(row_patterns[i]) * len(column_patterns[i]), i

    factorization: list[_Update] = []
    forward: list[_Update] = []
    backward: list[_Update] = []
    # The terms that earlier pivots subtract from each entry and each right-hand side.
    entry_terms: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    forward_terms: list[list[tuple[int, int]]] = [[] for _ in range(size)]
    remaining = set(range(size))
    queue, operation_count = sorted(map(get_pivot_priority, remaining)), 0
    while remaining:
        priority = heapq.heappop(queue)
        pivot = priority[-1]
        if pivot not in remaining or priority != get_pivot_priority(pivot):
            continue  # a later entry of the queue supersedes this one
        remaining.remove(pivot)
        diagonal = positions[pivot, pivot]
        rows = sorted(column_patterns[pivot] & remaining)
        columns = sorted(row_patterns[pivot] & remaining)
        operation_count += len(rows) * len(columns)
        if operation_count > MAX_OPERATIONS:
            raise _TooManyOperationsError
        factorization.append(_Update(diagonal, entry_terms[diagonal], _INVERTED))
        for i in rows:
            multiplier = positions[i, pivot]
            factorization.append(_Update(multiplier, entry_terms[multiplier], diagonal))
            forward_terms[i].append((multiplier, pivot))
            row_patterns[i].update(columns)
            row_patterns[i].discard(pivot)
            for j in columns:
                entry = positions.setdefault((i, j), len(positions) + 1)
                entry_terms[entry].append((multiplier, positions[pivot, j]))
        for j in columns:
            column_patterns[j].update(rows)
            column_patterns[j].discard(pivot)
            if terms := entry_terms[positions[pivot, j]]:
                factorization.append(_Update(positions[pivot, j], terms))
        for i in {*rows, *columns}:
            heapq.heappush(queue, get_pivot_priority(i))
        if forward_terms[pivot]:
            forward.append(_Update(pivot, forward_terms[pivot]))
        backward.append(_Update(pivot, [(positions[pivot, j], j) for j in columns], diagonal))
    return factorization, [*forward, *reversed(backward)]


def _count_operations(updates: list[_Update]) -> int:
    return sum(len(update.terms) + (update.factor_index != _UNSCALED) for update in updates)


def _emit_updates(builder: IRBuilder, updates: list[_Update], lu: IRArray, target: IRArray) -> None:
    if _count_operations(updates) > MAX_UNROLLED_OPERATIONS:
        _emit_update_loop(builder, updates, lu, target)
        return
    for index, terms, factor_index in updates:
        value = target[index]
        for b, c in terms:
            value -= lu[b] * target[c]
        if factor_index >= 0:
            value *= lu[factor_index]
        target[index] = 1 / value if factor_index == _INVERTED else value


def _emit_update_loop(
    builder: IRBuilder, updates: list[_Update], lu: IRArray, target: IRArray
) -> None:
    indices, term_lists, factor_indices = zip(*updates, strict=True)
    index_table, factor_table, offset_table, term_table = (
        builder.define_integer_table(list(column))
        for column in (
            indices,
            factor_indices,
            accumulate(map(len, term_lists), initial=0),
            chain.from_iterable(chain.from_iterable(term_lists)),
        )
    )
    with builder.emit_for(len(updates)) as row:
        entry, factor_index = target + index_table[row], factor_table[row]
        value = builder.allocate_variable(entry.load())
        with builder.emit_for(offset_table[row + 1], start=offset_table[row]) as term:
            product = lu[term_table[2 * term]] * target[term_table[2 * term + 1]]
            value.store(value.load() - product)
        with builder.emit_if(factor_index >= 0):
            value.store(value.load() * lu[factor_index])
        with builder.emit_if(factor_index.is_equal(_INVERTED)):
            value.store(1 / value.load())
        entry.store(value.load())

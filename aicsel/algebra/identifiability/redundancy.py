"""K: the number of parameter combinations that a design can determine.

It is the rank of the Jacobian at generic values: Catchpole & Morgan (1997), Biometrika 84, 187.
Every limit on the computation counts operations, so the result does not depend on the machine.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

from sympy import Symbol

from aicsel.algebra.design_rank.correlation import find_correlation_redundancy
from aicsel.algebra.design_rank.jacobian import compute_design_row_space
from aicsel.algebra.errors import NotApplicableError, WorkLimitError
from aicsel.algebra.identifiability.experiments import build_problem
from aicsel.algebra.identifiability.local import classify_unknowns, compute_row_space
from aicsel.algebra.polynomials.rationalization import find_estimated_symbols
from aicsel.core.correlation import get_correlations, remove_correlation
from aicsel.core.dataset import Dataset
from aicsel.core.design_cache import cache_by_design
from aicsel.core.formula import find_symbols
from aicsel.core.model import Input, Model
from aicsel.core.options import ParameterCount
from aicsel.core.parameters import list_estimated_parameters
lazy from aicsel.algebra.identifiability.random_effects import (
    convert_effects_to_columns,
    find_constant_directions,
)

_MAX_SERIES_WORK = 25_000  # about 0.1 s; only large or rank-deficient models reach it
# A deficiency at one random point is a coincidence with probability about degree / 2^31.
_SEEDS = (0, 1)


@dataclass(frozen=True)
class Redundancy:
    """What certainly cannot be estimated."""

    deficiency: int = 0  # the number of parameters minus the rank
    unidentifiable: frozenset[str] = frozenset()


def count_parameters(
    model: Model, dataset: Dataset, count: ParameterCount = ParameterCount.ESTIMABLE
) -> int:
    """Return K, which includes the parameters of the noise."""
    declared_count = len(list_estimated_parameters(model, dataset))
    if count is ParameterCount.DECLARED:
        return declared_count
    return declared_count - find_redundancy(model, dataset).deficiency


@cache_by_design
def find_redundancy(model: Model, dataset: Dataset) -> Redundancy:
    """Combine two upper bounds on the rank. A test that does not apply finds no redundancy."""
    if get_correlations(model):  # its parameters enter no mean or scale
        deficiency, names = find_correlation_redundancy(model, dataset)
        others = find_redundancy(remove_correlation(model), dataset)
        return Redundancy(others.deficiency + deficiency, others.unidentifiable | names)
    findings = [Redundancy()]
    for test in (_test_random_effects if model.random else _test_actual_design, _test_ideal_design):
        with suppress(NotApplicableError, WorkLimitError, ZeroDivisionError):
            finding = test(model, dataset, _SEEDS[0])
            if finding.deficiency and finding == test(model, dataset, _SEEDS[1]):
                findings.append(finding)
    return Redundancy(
        max(finding.deficiency for finding in findings),
        frozenset().union(*(finding.unidentifiable for finding in findings)),
    )


def _test_actual_design(model: Model, dataset: Dataset, seed: int) -> Redundancy:
    parameters = list_estimated_parameters(model, dataset)
    # Elimination starts at the highest index, so labelled parameters last keep the rows sparse.
    names = sorted((parameter.name for parameter in parameters), key=lambda name: "[" in name)
    space = compute_design_row_space(model, dataset, names, seed)
    if space.rank == len(names):
        return Redundancy()
    identifiable = space.find_unit_vectors()
    unidentifiable = (name for index, name in enumerate(names) if index not in identifiable)
    return Redundancy(len(names) - space.rank, frozenset(unidentifiable))


def _test_random_effects(model: Model, dataset: Dataset, seed: int) -> Redundancy:
    directions = find_constant_directions(model, dataset, seed)
    unidentifiable = (
        parameter.name
        for index, parameter in enumerate(list_estimated_parameters(model, dataset))
        if any(direction[index] for direction in directions)
    )
    return Redundancy(len(directions), frozenset(unidentifiable))


def _test_ideal_design(model: Model, dataset: Dataset, seed: int) -> Redundancy:
    """Assume continuous outputs and generic inputs. The actual design cannot determine more.

    Unlike Euler's method, power series preserve every symmetry of a rational model.
    """
    if not model.odes:
        return Redundancy()
    if model.random:
        model, dataset = convert_effects_to_columns(model, dataset, seed)
    problem = build_problem(_convert_doses_to_inputs(model), dataset)
    local = classify_unknowns(problem.unknowns, compute_row_space(problem, seed, _MAX_SERIES_WORK))
    names = frozenset(problem.unknowns)
    return Redundancy(len(names) - local.rank, names.difference(local.identifiable))


def _convert_doses_to_inputs(model: Model) -> Model:
    """Replace doses at known times by inputs, of which they are a limit.

    Return `model` unchanged if it has any other event.
    """
    odes, inputs = dict(model.odes), dict(model.inputs)
    estimated = find_estimated_symbols(model)
    for name, event in model.events.items():
        timing_symbols = find_symbols(*replace(event, add={}).iter_formulas())
        if event.set or event.when is not None or not timing_symbols <= model.columns:
            return model
        for state, amount in event.add.items():
            known, unknown = amount.as_independent(*estimated, as_Add=False)
            if not (find_symbols(known) <= model.columns and find_symbols(unknown) <= estimated):
                return model
            dose_rate = Symbol(f"({name} into {state})")
            inputs[dose_rate] = Input()
            odes[state] += unknown * dose_rate
    return replace(model, odes=odes, inputs=inputs, events={})

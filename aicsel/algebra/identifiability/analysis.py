"""Structural identifiability of each model: exact where possible, and otherwise numerical."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy
from sympy import Expr

from aicsel.algebra.design_rank.jacobian import compute_design_row_space
from aicsel.algebra.errors import RANDOM_EFFECTS_REASON, NotApplicableError
from aicsel.algebra.identifiability.combinations import (
    CombinationKind,
    IdentifiableCombination,
    iter_combinations,
)
from aicsel.algebra.identifiability.exact import (
    TOO_LARGE_REASON,
    ExactFinding,
    GlobalUnknown,
    iter_findings,
)
from aicsel.algebra.identifiability.experiments import build_problem, list_unknowns
from aicsel.algebra.identifiability.local import (
    IdentifiabilityProblem,
    LocalIdentifiability,
    classify_unknowns,
)
from aicsel.algebra.identifiability.results import (
    Identifiability,
    IdentifiabilityGrade,
    IdentifiabilityMethod,
)
from aicsel.algebra.polynomials.finite_field import ResidueRows
from aicsel.algebra.polynomials.rationalization import rationalize_model
from aicsel.core.collection import Collection
from aicsel.core.dataset import Dataset
from aicsel.core.formula import to_float
from aicsel.core.model import Model
from aicsel.core.random_effects import list_variance_parameters
from aicsel.execution.timeout import DEFAULT_TIMEOUT_SECONDS, PartialResult, run_with_timeout
lazy from aicsel.algebra.identifiability.numerical import compute_numerical_rank, interpolate_times

_MIN_INPUT_LEVELS = 4  # distinct values of a measured input, for it to count as generic
# Without data, the time scale is unknown: sample four decades after the start and each event.
_DEFAULT_TIME_OFFSETS = np.geomspace(0.01, 100, 60)


def assess_identifiability(
    collection: Collection,
    models: Sequence[Model],
    dataset: Dataset | None,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
) -> list[Identifiability]:
    """Test `models` on the experiments of `dataset`, or on one experiment if it is None.

    `timeout` limits each test of each model, in seconds.
    """
    problems: dict[int, IdentifiabilityProblem] = {}  # by index in `models`
    fallback_reasons: dict[int, str] = {}
    results: dict[int, Identifiability] = {}
    for index, model in enumerate(models):
        if model.random:
            names = (entry.name for entry in (*model.parameters, *list_variance_parameters(model)))
            results[index] = Identifiability(
                model=model.name, verdicts=dict.fromkeys(names), reason=RANDOM_EFFECTS_REASON
            )
            continue
        try:
            _check_exact_applicable(model, dataset)
            problems[index] = build_problem(model, dataset)
        except NotApplicableError as error:
            fallback_reasons[index] = str(error)

    outcomes = run_with_timeout(iter_findings, list(problems.values()), timeout)
    for (index, problem), outcome in zip(problems.items(), outcomes, strict=True):
        try:
            results[index] = _build_exact_result(models[index], problem, outcome)
        except NotApplicableError as error:
            fallback_reasons[index] = str(error)
    for index, reason in fallback_reasons.items():
        results[index] = _assess_on_design(collection, models[index], dataset, reason, timeout)
    return [results[index] for index in range(len(models))]


def _check_exact_applicable(model: Model, dataset: Dataset | None) -> None:
    """Raise NotApplicableError where continuous outputs and generic inputs would claim too much."""
    if not model.odes:
        raise NotApplicableError("it has no states")
    outputs = [observable.formula for observable in model.observables.values()]
    form = rationalize_model(model, outputs)
    if any(form.definitions[name] not in model.inputs for name in form.system.signals):
        raise NotApplicableError("not rational in time")
    if dataset is None:
        return
    times_by_series: dict[tuple[str, str], set[float]] = {}
    rows = zip(dataset.experiment, dataset.observable, dataset.time, strict=True)
    for experiment, observable, time in rows:
        times_by_series.setdefault((experiment, observable), set()).add(time)
    if any(len(times) < 2 or math.inf in times for times in times_by_series.values()):
        raise NotApplicableError("it is measured at a steady state, or at a single time")
    for symbol, model_input in model.inputs.items():
        if model_input.formula is None:
            schedule = dataset.schedules[model_input.schedule]
            levels = schedule.columns[model_input.column]
            for experiment in {experiment for experiment, _ in times_by_series}:
                if len(np.unique(levels[schedule.rows[experiment]])) < _MIN_INPUT_LEVELS:
                    raise NotApplicableError(f"input `{symbol}` takes only a few values")


def _build_exact_result(
    model: Model, problem: IdentifiabilityProblem, outcome: PartialResult[ExactFinding]
) -> Identifiability:
    """Raise NotApplicableError if the exact test did not obtain the rank."""
    if not outcome.items:
        raise NotApplicableError(TOO_LARGE_REASON)
    local, *findings = outcome.items
    if isinstance(local, NotApplicableError):
        raise local
    assert isinstance(local, LocalIdentifiability)
    combinations = [item for item in findings if isinstance(item, IdentifiableCombination)]
    result = _build_local_result(model, problem.unknowns, local, combinations)
    global_names = [item.name for item in findings if isinstance(item, GlobalUnknown)]
    return replace(
        result,
        verdicts={**result.verdicts, **dict.fromkeys(global_names, IdentifiabilityGrade.GLOBAL)},
        reason=outcome.failure_reason
        and f"the search for proofs is incomplete: {outcome.failure_reason}",
    )


def _assess_on_design(
    collection: Collection, model: Model, dataset: Dataset | None, reason: str, timeout: float
) -> Identifiability:
    """Test the Jacobian at the sampled rows. `reason` says why power series do not apply."""
    if dataset is None:
        parameters = tuple(replace(parameter, per=None) for parameter in model.parameters)
        model = replace(model, parameters=parameters)
        dataset = _build_default_design(collection, model)
    dataset, unknowns = interpolate_times(dataset), list_unknowns(model, dataset)
    # For these models the exact rank is only an upper bound, so a numerical one is compared.
    is_implicit = bool(model.odes or model.discrete_states or model.unknowns)
    try:
        local, combinations = _compute_design_rank(model, dataset, unknowns)
        if is_implicit and unknowns:
            numerical = compute_numerical_rank(model, dataset, timeout, local.rank)
            is_credible = numerical.unresolved.isdisjoint(local.identifiable)
            if numerical.local.rank < local.rank and is_credible:
                local, combinations = numerical.local, numerical.combinations
    except NotApplicableError as error:
        result = Identifiability(model=model.name, verdicts=dict.fromkeys(unknowns))
        reason = str(error)
    else:
        result = _build_local_result(model, unknowns, local, combinations)
        if not is_implicit:
            return result
    return replace(result, method=IdentifiabilityMethod.NUMERICAL, reason=reason)


def _compute_design_rank(
    model: Model, dataset: Dataset, unknowns: Sequence[str]
) -> tuple[LocalIdentifiability, list[IdentifiableCombination]]:
    def compute_rows(seed: int) -> ResidueRows:
        try:
            return compute_design_row_space(model, dataset, unknowns, seed).list_rows(len(unknowns))
        except ZeroDivisionError:
            raise NotApplicableError("an equation in `solve` is singular") from None

    rows = compute_rows(0)
    local = classify_unknowns(unknowns, rows)
    if local.rank == len(unknowns):
        return local, []
    return local, list(iter_combinations(unknowns, rows, compute_rows))


def _build_local_result(
    model: Model,
    unknowns: Sequence[str],
    local: LocalIdentifiability,
    combinations: Sequence[IdentifiableCombination],
) -> Identifiability:
    verdicts = dict.fromkeys(unknowns, IdentifiabilityGrade.UNIDENTIFIABLE)
    verdicts |= {
        name: IdentifiabilityGrade.LOCAL for name in unknowns if name in local.identifiable
    }
    return Identifiability(
        model=model.name,
        verdicts=verdicts,
        rank=local.rank,
        combinations=tuple(_to_expression(combination, unknowns) for combination in combinations),
    )


def _to_expression(combination: IdentifiableCombination, unknowns: Sequence[str]) -> Expr:
    """Return the sum or product, with its weights scaled to integers."""
    scale = math.lcm(*(weight.denominator for weight in combination.weights))
    terms = [
        (sympy.Symbol(name), int(weight * scale))
        for name, weight in zip(unknowns, combination.weights, strict=True)
    ]
    if combination.kind is CombinationKind.PRODUCT:
        return sympy.Mul(*(symbol**weight for symbol, weight in terms))
    return sympy.Add(*(symbol * weight for symbol, weight in terms))


def _build_default_design(collection: Collection, model: Model) -> Dataset:
    formulas = [model.start, *(event.at for event in model.events.values())]
    origins = {to_float(time) for time in formulas if time is not None and time.is_number}
    times = np.add.outer(list(origins or {0}), _DEFAULT_TIME_OFFSETS)
    return collection.build_design(model, np.unique(times).tolist())

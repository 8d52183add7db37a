"""The numerical steps of a fit, as picklable functions.

Their imports are lazy, so that a fully cached run loads no SciPy.
"""

from collections.abc import Mapping
from dataclasses import replace

from aicsel.core.correlation import find_series_columns
from aicsel.core.dataset import Columns, Dataset
from aicsel.core.design_cache import cache_by_design
from aicsel.core.formula import parse_label_test
from aicsel.core.model import Model
from aicsel.core.options import SearchOptions
from aicsel.core.results import Fit, Optimum, Status
from aicsel.core.symmetry import Symmetry
lazy from aicsel.algebra.identifiability.redundancy import count_parameters
lazy from aicsel.core.isomorphism import ModelStructure
lazy from aicsel.estimation import centered_fit, relabeling
lazy from aicsel.estimation.nesting import is_nested_model
lazy from aicsel.estimation.parameter_count import apply_redundancy
lazy from aicsel.estimation.problem import get_problem

# Preloading a module resolves its lazy imports, but not those of the modules that it imports.
PRELOAD_MODULES = (__name__, "aicsel.simulation.scipy_backend")


def run_count(model: Model, dataset: Dataset, options: SearchOptions) -> int:
    return count_parameters(model, dataset, options.count)


def run_search(
    model: Model, dataset: Dataset, options: SearchOptions, reference: Optimum | None = None
) -> Optimum:
    return centered_fit.find_centered_optimum(model, dataset, options, reference)


def run_refinement(
    model: Model, dataset: Dataset, options: SearchOptions, donor: Model, start: Mapping[str, float]
) -> Optimum:
    return centered_fit.refine_centered_optimum(model, dataset, options, donor, start)


def run_finalization(
    model: Model, dataset: Dataset, options: SearchOptions, optimum: Optimum
) -> Fit:
    model_hash, declared_symmetries = _analyze_structure(model, dataset)
    problem = get_problem(model, dataset, options)
    symmetries = relabeling.expand_symmetries(problem, declared_symmetries)
    optimum = relabeling.order_components(problem, optimum, symmetries)
    fit = centered_fit.finalize_centered_fit(model, dataset, options, optimum)
    if fit.status == Status.OK:
        fit = relabeling.add_equivalent_optima(fit, problem, optimum, symmetries)
    # One formula is another model if its columns have other values, as they may in another run.
    data_fingerprint = drop_unused_columns(dataset, model).fingerprint
    fit = replace(fit, model_id=f"m{model_hash:016x}{data_fingerprint[:8]}")
    return apply_redundancy(fit, problem, options.count)


@cache_by_design
def _analyze_structure(model: Model, dataset: Dataset) -> tuple[int, list[Symmetry]]:
    labels = dataset.columns.labels
    structure = ModelStructure(model, {name for name in labels if len(set(labels[name])) == 1})
    return structure.canonical_hash, structure.find_symmetries()


def run_nesting_test(
    model: Model, dataset: Dataset, options: SearchOptions, donor: Model, optimum: Optimum
) -> bool:
    return is_nested_model(model, dataset, options, donor, optimum)


def drop_unused_columns(dataset: Dataset, model: Model, *, keeps_varying: bool = False) -> Dataset:
    """Drop the columns of other models, so that adding a model invalidates no cached search.

    `keeps_varying` drops only constant labels, such as a well's name, which no diagnostic can use.
    """
    used_names = {(parse_label_test(symbol.name) or [symbol.name])[0] for symbol in model.columns}
    used_names |= find_series_columns(model)
    used_names |= {lookup.column for lookup in model.lookups.values()}
    used_names |= {parameter.per for parameter in model.parameters if parameter.per}
    used_names |= {effect.column for effect in model.random.values()}
    numbers, labels = dataset.columns.numbers, dataset.columns.labels
    unused_labels = dataset.unused_labels if keeps_varying else Columns()
    if keeps_varying:
        used_names |= {*numbers, *unused_labels.labels}
        used_names |= {name for name, values in labels.items() if (values != values[0]).any()}
    if used_names >= {*numbers, *labels, *dataset.unused_labels.labels}:
        return dataset
    columns = Columns(
        numbers={name: values for name, values in numbers.items() if name in used_names},
        labels={name: values for name, values in labels.items() if name in used_names},
    )
    return replace(dataset, columns=columns, unused_labels=unused_labels)

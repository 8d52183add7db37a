"""The tables that describe a spec without fitting it: N, K and the equations of each model."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from aicsel.core.collection import Collection
from aicsel.core.dataset import Dataset
from aicsel.core.model import Model
from aicsel.core.parameters import list_estimated_parameters, strip_label
from aicsel.core.random_effects import list_variance_parameters
from aicsel.io.spec.description import describe_model
from aicsel.presentation.latex import render_latex
from aicsel.presentation.tables.result_table import ResultTable

# The dataset, the model, N, K and the names of the estimated parameters.
type _ModelRecord = tuple[str, str, int | None, int | None, list[str]]
type _ParameterCounts = Mapping[tuple[str, str], int | None]  # K, by dataset and model


def build_models_table(
    collection: Collection, models: Sequence[Model], counts: _ParameterCounts
) -> ResultTable:
    return _tabulate_models(list(_iter_model_records(collection, models, counts)))


def arrange_models_table(
    collection: Collection, models: Sequence[Model], counts: _ParameterCounts
) -> ResultTable:
    records = list(_iter_model_records(collection, models, counts))
    summaries = [_summarize_parameters(names) for *_, names in records]
    table = _tabulate_models(records).assign_column("parameters", summaries)
    has_dataset_names = any(table.get_column("dataset"))
    return replace(
        table if has_dataset_names else table.drop_columns("dataset"),
        title=collection.title,
        labels={"n": "N", "k": "K", "k_declared": "declared", "parameters": "estimated"},
        key_column_count=2 if has_dataset_names else 1,
        notes=[_summarize_measurements(collection.datasets)],
    )


def _iter_model_records(
    collection: Collection, models: Sequence[Model], counts: _ParameterCounts
) -> Iterator[_ModelRecord]:
    for dataset in collection.datasets:
        n = dataset.sample_size
        for model in models:
            names = [parameter.name for parameter in list_estimated_parameters(model, dataset)]
            yield dataset.name, model.name, n, counts[dataset.name, model.name], names
    if not collection.datasets:
        for model in models:
            names = [entry.name for entry in (*model.parameters, *list_variance_parameters(model))]
            # Without data, the number of labels of a `per` parameter is unknown.
            is_k_known = not any(parameter.per for parameter in model.parameters)
            yield "", model.name, None, len(names) if is_k_known else None, names


def _tabulate_models(records: Sequence[_ModelRecord]) -> ResultTable:
    rows = [(dataset, model, n, k, ";".join(names)) for dataset, model, n, k, names in records]
    table = ResultTable(columns=("dataset", "model", "n", "k", "parameters"), rows=rows)
    declared = [None if k in (None, len(names)) else len(names) for *_, k, names in records]
    return table.assign_column("k_declared", declared) if any(declared) else table


def _summarize_parameters(names: Sequence[str]) -> str:
    """Replace the labels of a `per` parameter by their count, as in "a, k (12)"."""
    counts = Counter(map(strip_label, names))
    return ", ".join(name if count == 1 else f"{name} ({count})" for name, count in counts.items())


def _summarize_measurements(datasets: Sequence[Dataset]) -> str:
    if not datasets:
        return "The spec has no data."
    counts: Counter[str] = Counter()
    for dataset in datasets:
        counts.update(dataset.observable[np.isfinite(dataset.value)].tolist())
    clauses = [", ".join(f"{count:,} of {name}" for name, count in counts.items()) or "none"]
    if censored_count := sum(np.count_nonzero(dataset.censored) for dataset in datasets):
        clauses.append(f"{censored_count:,} censored")
    if any(dataset.trials is not None for dataset in datasets):
        clauses.append("a binomial row counts as its trials in N")
    experiment_count = sum(len(set(dataset.experiment.tolist())) for dataset in datasets)
    if experiment_count > len(datasets):
        clauses.append(f"in {experiment_count:,} experiments")
    return f"Measurements read: {'; '.join(clauses)}."


def build_equations_table(model: Model) -> ResultTable:
    rows = [(model.name, line.section, line.name, line.text) for line in describe_model(model)]
    return ResultTable(columns=("model", "section", "name", "equation"), rows=rows)


def arrange_equations_table(model: Model) -> ResultTable:
    """Name each section only on its first row."""
    table = build_equations_table(model).select_columns("section", "equation")
    sections = table.get_column("section")
    labels = [name if sections.index(name) == index else "" for index, name in enumerate(sections)]
    return replace(table.assign_column("section", labels), title=_format_model_title(model))


def typeset_equations(model: Model) -> str:
    """Render the equations as LaTeX mathematics, which a `ResultTable` would escape as text."""
    rows = [rf"{line.section} & $\displaystyle {line.latex}$ \\" for line in describe_model(model)]
    title = render_latex(ResultTable(title=_format_model_title(model)))
    return "\n".join([title, r"\begin{tabular}{ll}", *rows, r"\end{tabular}", ""])


def _format_model_title(model: Model) -> str:
    choices = ", ".join(f"{name}: {option}" for name, option in model.assumptions.items())
    return f"Model {model.name}" + (f" ({choices})" if choices else "")

"""Simulated studies: their population, and a design with any number of new individuals."""

from collections.abc import Mapping

import numpy as np

from aicsel.core.dataset import Dataset
from aicsel.core.errors import InputError
from aicsel.core.messages import Option
from aicsel.core.model import Model
from aicsel.core.parameters import list_groups
from aicsel.core.random_effects import build_covariance, format_sd_name, list_variance_parameters
from aicsel.inference.series import find_label_columns

MAX_SIMULATED_ROWS = 5_000_000  # about a gigabyte as a table
_EIGENVALUE_TOLERANCE = 1e-3  # allows for correlations that are rounded as they are printed


def check_effect_covariance(model: Model, values: Mapping[str, float]) -> None:
    """Raise `InputError` unless the variance parameters in `values` describe a distribution."""
    for parameter in list_variance_parameters(model):
        if not parameter.lower <= values[parameter.name] <= parameter.upper:
            raise InputError(
                f"`{parameter.name}` is {values[parameter.name]:g}, outside its range "
                f"[{parameter.lower:g}, {parameter.upper:g}]"
            )
    unit_sds = {format_sd_name(name): 1.0 for name in model.random}
    eigenvalues = np.linalg.eigvalsh(build_covariance(model, {**values, **unit_sds}))
    if (eigenvalues < -_EIGENVALUE_TOLERANCE).any():
        raise InputError(
            f"the correlations of model `{model.name}` contradict each other",
            hint="their matrix must be positive semidefinite: move some towards 0",
        )


def repeat_individuals(model: Model, design: Dataset, count: int) -> Dataset:
    """Return `count` individuals, labelled from 1, who take the designs of the others in turn."""
    column = model.group_column
    if column in find_label_columns([model]):
        raise InputError(
            t"{Option('individuals')} gives `{column}` new labels, but model `{model.name}` has "
            t"values for particular labels of it"
        )
    groups = list_groups(model, design)
    if count * len(design) / len(groups) > MAX_SIMULATED_ROWS:
        raise InputError(
            t"{Option('individuals')} gives more rows than the limit of {MAX_SIMULATED_ROWS:,}"
        )
    group_rows = [np.flatnonzero(design.columns.labels[column] == group) for group in groups]
    rows = [group_rows[index % len(groups)] for index in range(count)]
    indices = np.repeat(np.arange(count), list(map(len, rows)))
    study = design.take_copies(np.concatenate(rows), indices // len(groups))
    return study.assign_labels(column, (indices + 1).astype(str))

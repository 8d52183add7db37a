"""Which parameters of a correlation the sampling times cannot determine."""

import numpy as np

from aicsel.core.correlation import build_series_layout, get_correlations
from aicsel.core.dataset import Dataset, Floats
from aicsel.core.model import Model
from aicsel.core.parameters import list_estimated_parameters

_GAP_RTOL = 1e-9  # gaps that differ by less are equal but for round-off


def find_correlation_redundancy(model: Model, dataset: Dataset) -> tuple[int, set[str]]:
    """Return the deficiency of the rank, and the parameters that are undetermined.

    Each distinct lag within a series determines one value of (1 - white) exp(-lag / tau).
    """
    correlations = get_correlations(model)
    layout = build_series_layout(model, dataset)
    columns = {parameter.symbol: parameter.per for parameter in model.parameters}
    names = {parameter.name for parameter in list_estimated_parameters(model, dataset)}
    deficiency, undetermined = 0, set()
    for tau in {entry.tau for entry in correlations.values() if entry.tau.is_Symbol}:
        group = {name: entry for name, entry in correlations.items() if entry.tau == tau}
        whites = [entry.white for entry in group.values() if entry.white.is_Symbol]
        labels = dataset.columns.labels[column] if (column := columns[tau]) else dataset.experiment
        for label in np.unique(labels) if column else [None]:
            suffix = f"[{label}]" if column else ""
            if f"{tau}{suffix}" not in names:
                continue
            # One row of the Jacobian for each distinct lag: (lag, whether `white` enters).
            rows: set[tuple[float, bool]] = set()
            for name, entry in group.items():
                is_member = (dataset.observable == name) & (labels == label if column else True)
                gaps = np.where(is_member[layout.rows] & ~layout.is_first, layout.gaps, np.nan)
                rows |= {(lag, entry.white.is_Symbol) for lag in _list_extreme_lags(gaps)}
            parameters = [f"{symbol}{suffix}" for symbol in (tau, *whites[:1])]
            max_lag = max((lag for lag, _ in rows), default=0) or 1
            jacobian = np.array([(0, 0), *((lag / max_lag, enters) for lag, enters in rows)])
            rank = np.linalg.matrix_rank(jacobian, _GAP_RTOL)
            deficiency += len(parameters) - int(rank)
            for parameter, unit_row in zip(parameters, np.eye(2), strict=False):
                if np.linalg.matrix_rank(np.vstack([jacobian, unit_row]), _GAP_RTOL) > rank:
                    undetermined.add(parameter)
    return deficiency, undetermined


def _list_extreme_lags(gaps: Floats) -> list[float]:
    """Return the shortest and longest lag over one or two `gaps`, which are NaN between series."""
    lags = np.concatenate([gaps, gaps[1:] + gaps[:-1]])
    lags = lags[~np.isnan(lags)]
    return [float(lags.min()), float(lags.max())] if len(lags) else []

"""The individuals' effects against the columns that describe them, to suggest covariates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from aicsel.core.dataset import Columns, Floats, Labels
from aicsel.core.parameters import get_natural_sort_key
from aicsel.estimation.mixed.problem import EffectEstimates
from aicsel.inference.population.individuals import index_groups
from aicsel.model_search.candidate import FittedModel

MAX_COVARIATES = 4  # columns of panels on a page
_MAX_LEVELS = 8  # of a column of labels
_MIN_INDIVIDUALS = 4  # with a value of the covariate


@dataclass(frozen=True, kw_only=True, eq=False)
class CovariateTrends:
    """The least-squares fit of each effect to one column: a line, or the mean of each label."""

    column: str
    levels: Sequence[str]  # empty for a numeric column
    x: Floats  # (individuals,), ascending: numbers, or indices into `levels`
    modes: Floats  # (individuals, effects), like `trends`
    trends: Floats
    explained: Floats  # (effects,): the share of the variance, R²
    p_value: float  # the smallest of the effects' F tests, which only orders the columns


@dataclass(frozen=True, kw_only=True, eq=False)
class EffectCovariates:
    model: str
    shrinkage: Mapping[str, float]  # by effect, omitting those whose standard deviation is 0
    covariates: Sequence[CovariateTrends]  # the most strongly related first
    covariate_count: int  # including those beyond `MAX_COVARIATES`


def relate_effects(
    fitted: FittedModel, effects: EffectEstimates, columns: Columns
) -> EffectCovariates:
    """`columns` are all those of the data. A covariate has one value in each individual."""
    varies = np.isfinite(effects.shrinkage) & (np.ptp(effects.modes, axis=0) > 0)
    names = np.array(list(fitted.model.random))[varies].tolist()
    covariates = [
        _fit_trends(column, values[is_known], effects.modes[is_known][:, varies])
        for column, values, is_known in _iter_covariates(fitted, effects, columns)
        if names
    ]
    return EffectCovariates(
        model=fitted.fit.model,
        shrinkage=dict(zip(names, effects.shrinkage[varies].tolist(), strict=True)),
        covariates=sorted(covariates, key=lambda trends: trends.p_value)[:MAX_COVARIATES],
        covariate_count=len(covariates),
    )


def _iter_covariates(
    fitted: FittedModel, effects: EffectEstimates, columns: Columns
) -> Iterator[tuple[str, Floats | Labels, np.ndarray]]:
    """Yield each covariate with its value in each individual, and whether that is known."""
    group_indices = index_groups(fitted.model, fitted.dataset, effects.groups)
    arrays: dict[str, np.ndarray] = {**columns.labels, **columns.numbers}
    for column, values in arrays.items():
        is_numeric = column in columns.numbers
        rows = np.flatnonzero(np.isfinite(values) if is_numeric else values != "")
        by_group = np.zeros(len(effects.groups), values.dtype)
        by_group[group_indices[rows]] = values[rows]
        is_known = np.isin(np.arange(len(by_group)), group_indices[rows])
        level_count = len(np.unique(by_group[is_known]))
        max_level_count = np.inf if is_numeric else min(_MAX_LEVELS, int(is_known.sum()) - 1)
        if (
            column not in (fitted.model.group_column, *fitted.model.observables)
            and (by_group[group_indices[rows]] == values[rows]).all()
            and is_known.sum() >= _MIN_INDIVIDUALS
            and 1 < level_count <= max_level_count
        ):
            yield column, by_group, is_known


def _fit_trends(column: str, values: Floats | Labels, modes: Floats) -> CovariateTrends:
    levels = []
    if values.dtype.kind == "U":
        levels = sorted(set(values.tolist()), key=get_natural_sort_key)
        x = np.array([levels.index(value) for value in values.tolist()], dtype=float)
        predictors = x[:, None] == np.arange(len(levels))
    else:
        x = values.astype(float)
        predictors = np.column_stack([np.ones(len(x)), (x - x.mean()) / x.std()])
    trends = predictors @ np.linalg.lstsq(predictors.astype(float), modes)[0]
    explained = (trends.var(axis=0) / modes.var(axis=0)).clip(0, 1)
    model_df, residual_df = predictors.shape[1] - 1, len(x) - predictors.shape[1]
    order = np.argsort(x, kind="stable")
    return CovariateTrends(
        column=column,
        levels=levels,
        x=x[order],
        modes=modes[order],
        trends=trends[order],
        explained=explained,
        p_value=float(special.betainc(residual_df / 2, model_df / 2, 1 - explained.max())),
    )

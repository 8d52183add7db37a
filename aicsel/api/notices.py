"""Warnings about the fits that a result is based on."""

from collections.abc import Sequence

from aicsel.api.ranking import collect_dependence_notices
from aicsel.api.sample_size import warn_small_sample
from aicsel.api.session import Session
from aicsel.core.errors import Notice
from aicsel.core.messages import Option
from aicsel.model_search.dataset_result import DatasetResult

MIN_REPORTED_INFLATION = 1.2  # a smaller one changes standard errors by under 10%


def collect_fit_notices(
    session: Session, dataset_results: Sequence[DatasetResult], *, has_verdict: bool = False
) -> list[Notice]:
    """Return the warnings of `check` for the fitted models, and any use of stored starts.

    Dependent errors are reported too, unless the result has a verdict that does so.
    """
    collection = session.collection
    models = {
        name: fitted.model
        for result in dataset_results
        for name, fitted in result.textbook_models.items()
    }
    is_complete = len(models) == collection.size
    warnings = collection.collect_warnings(list(models.values()), is_complete=is_complete)
    fits = (fitted for result in dataset_results for fitted in result.textbook_models.values())
    warnings += warn_small_sample(collection, ((fitted.model, fitted.fit) for fitted in fits))
    if not has_verdict:
        warnings += collect_dependence_notices([result.ranking for result in dataset_results])
    return [*session.notices, *warnings, *_collect_stored_starts(dataset_results)]


def collect_omitted_models(
    dataset_results: Sequence[DatasetResult], model_names: Sequence[str] = ()
) -> list[Notice]:
    """Return a notice for each unranked model that was requested, but is not in the result."""
    notices = []
    for result in dataset_results:
        included = {fitted.fit.model for fitted in result.select_models(model_names)}
        for entry in result.ranking.unranked:
            name = entry.fit.model
            if name not in included and (not model_names or name in model_names):
                scope = _format_dataset_scope(result)
                notices.append(Notice(f"model `{name}` is left out{scope}: {entry.reason}"))
    return notices


def warn_independent_draws(dataset_results: Sequence[DatasetResult]) -> list[Notice]:
    """Warn if synthetic data lack a dependence that only an inflation factor allows for."""
    factor = max((result.variance_factor / result.c_hat for result in dataset_results), default=1)
    if factor < MIN_REPORTED_INFLATION:
        return []
    message = (
        "synthetic data lack the part of the dependence that no likelihood expresses, so they "
        f"hold {factor:.3g} times the information of the measurements"
    )
    return [Notice(message)]


def _collect_stored_starts(dataset_results: Sequence[DatasetResult]) -> list[Notice]:
    """Return a notice for each fit that a start stored by `profile` improved."""
    hint = t"{Option('no_cache', True)} gives the result of the search alone"
    return [
        Notice(
            f"model `{name}`{_format_dataset_scope(result)} uses a better optimum that a "
            "profile found and stored in the cache",
            hint=hint,
        )
        for result in dataset_results
        for name, fitted in result.textbook_models.items()
        if fitted.used_stored_start or result.fitted_models[name].used_stored_start
    ]


def _format_dataset_scope(result: DatasetResult) -> str:
    return f" on dataset `{result.ranking.dataset}`" if result.ranking.dataset else ""

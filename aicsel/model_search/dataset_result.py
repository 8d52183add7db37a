"""The fits of each dataset with their ranking, from which all inference starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath

from aicsel.core.collection import Collection
from aicsel.core.dataset import Dataset
from aicsel.core.model import Model
from aicsel.core.results import Status
from aicsel.model_search.candidate import FittedModel
from aicsel.model_search.fitter import Fitter, Shard, resolve_criterion
from aicsel.selection.ranking import Ranking, rank_fits
lazy from aicsel.core.dependence_application import apply_dependence


@dataclass(frozen=True)
class DatasetResult:
    ranking: Ranking
    textbook_models: Mapping[str, FittedModel]  # by model name, under the spec's own likelihood

    @cached_property
    def fitted_models(self) -> Mapping[str, FittedModel]:
        """The fits that `ranking` scores, by model name. They allow for any dependence found."""
        if not self.ranking.has_refits:
            return self.textbook_models
        return {name: fitted.robust or fitted for name, fitted in self.textbook_models.items()}

    @property
    def dataset(self) -> Dataset:
        return self.fitted_models[self.ranking.entries[0].fit.model].dataset

    @property
    def c_hat(self) -> float:
        """The factor on the variance of each count, beyond that of its family."""
        dependence = self.ranking.independence.dependence
        if self.ranking.c_hat or not dependence or not self.has_fixed_variance:
            return self.ranking.c_hat or 1.0
        return max(structure.dispersion for structure in dependence.structures)

    @property
    def variance_factor(self) -> float:
        """The factor on the variances of estimates, beyond what the likelihood gives."""
        return (self.ranking.c_hat or 1.0) * self.ranking.inflation

    @property
    def has_fixed_variance(self) -> bool:
        """Whether all the ranked models have only Poisson or binomial noise."""
        return all(
            observable.noise.family.has_fixed_variance
            for entry in self.ranking.ranked
            for observable in self.fitted_models[entry.fit.model].model.observables.values()
        )

    def adapt_model(self, model: Model) -> Model:
        """Give a model that is built from the spec the likelihood of `fitted_models`."""
        dependence = self.ranking.independence.dependence
        if not (dependence and self.ranking.has_refits):
            return model
        return apply_dependence(model, self.textbook_models[model.name].dataset, dependence)[0]

    def select_models(self, names: Sequence[str] = ()) -> list[FittedModel]:
        """Return the named models whose status is OK; by default, the 95% confidence set."""
        entries = self.ranking.confidence_set or self.ranking.entries
        names = names or [entry.fit.model for entry in entries]
        fitted_models = [self.fitted_models[name] for name in dict.fromkeys(names)]
        return [fitted for fitted in fitted_models if fitted.fit.status == Status.OK]


def fit_datasets(
    fitter: Fitter,
    collection: Collection,
    criterion: str | None = None,
    names: Sequence[str] = (),
    *,
    shard: Shard | None = None,
    screen: bool = False,
    short_form: bool = False,
) -> list[DatasetResult]:
    """Fit as `Fitter.fit_collection` does, and rank the models of each dataset."""
    criterion = resolve_criterion(collection, criterion)
    fitted_models = fitter.fit_collection(
        collection, criterion=criterion, names=names, shard=shard, screen=screen
    )
    fitted_models = [_locate_faulty_row(fitted, collection) for fitted in fitted_models]
    by_dataset: dict[str, dict[str, FittedModel]] = {}
    for fitted in fitted_models:
        by_dataset.setdefault(fitted.fit.dataset, {})[fitted.fit.model] = fitted
    rankings = rank_fits([fitted.fit for fitted in fitted_models], criterion, short_form=short_form)
    return [DatasetResult(ranking, by_dataset[ranking.dataset]) for ranking in rankings]


def _locate_faulty_row(fitted: FittedModel, collection: Collection) -> FittedModel:
    """Add a file and line to the reason. A cached fit has none, since its key is the content."""
    fit = fitted.fit
    if fit.faulty_row is None:
        return fitted
    location = collection.locate_measurement(fit.dataset, fit.faulty_row)
    # The reason goes into results files, which should not depend on the working directory.
    location = replace(location, file=PurePath(location.file).name)
    return replace(fitted, fit=replace(fit, reason=f"{location}: {fit.reason}"))

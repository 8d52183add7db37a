"""A model and its dataset under the error structure that the residuals show."""

import math
from dataclasses import replace

import sympy

from aicsel.core.arithmetic import to_rational
from aicsel.core.dataset import Dataset
from aicsel.core.dependence import Dependence, ErrorStructure
from aicsel.core.formula import TIME, find_symbols
from aicsel.core.model import Correlation, FamilyName, Model, Noise

_OVERDISPERSED_FAMILIES = {
    FamilyName.POISSON: FamilyName.NEGATIVE_BINOMIAL,
    FamilyName.BINOMIAL: FamilyName.BETA_BINOMIAL,
}


def apply_dependence(
    model: Model, dataset: Dataset, dependence: Dependence
) -> tuple[Model, Dataset]:
    """The constants of `dependence` add no parameter. The dataset does not depend on `model`."""
    observables = dict(model.observables)
    labels = dict(dataset.columns.labels)
    for structure in dependence.structures:
        if observable := observables.get(structure.observable):
            noise = _apply_structure(observable.noise, structure, model)
            observables[structure.observable] = replace(observable, noise=noise)
        for name in structure.series if structure.white < 1 else ():
            if name in dataset.unused_labels.labels:
                labels[name] = dataset.unused_labels.labels[name]
            elif name not in labels:
                labels[name] = dataset.columns.numbers[name].astype(str)
    if labels.keys() != dataset.columns.labels.keys():
        dataset = replace(dataset, columns=replace(dataset.columns, labels=labels))
    return replace(model, observables=observables), dataset


def _apply_structure(noise: Noise, structure: ErrorStructure, model: Model) -> Noise:
    if noise.family.has_fixed_variance and structure.precision is not None:
        family = _OVERDISPERSED_FAMILIES[noise.family]
        return replace(noise, family=family, scale=to_rational(structure.precision))
    if not noise.family.is_gaussian:
        return noise
    parameter_symbols = {parameter.symbol for parameter in model.parameters}
    if structure.dispersion != 1 and find_symbols(noise.scale).isdisjoint(parameter_symbols):
        noise = replace(noise, scale=noise.scale * to_rational(math.sqrt(structure.dispersion)))
    if structure.white == 1:
        return noise
    correlation = Correlation(
        tau=to_rational(structure.tau),
        white=to_rational(structure.white),
        series=structure.series,
        axis=sympy.Symbol(structure.axis) if structure.axis else TIME,
    )
    return replace(noise, correlation=correlation)

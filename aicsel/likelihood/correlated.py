"""The likelihood of Gaussian errors that correlate within series.

It is a product over measurements, each conditional on the earlier ones of its series: the
prediction error decomposition (Schweppe 1965, IEEE Trans. Inf. Theory 11, 61). So it is an
independent likelihood, at conditional locations and scales.
"""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from typing import Self

import numpy as np
from sympy import Expr

from aicsel.core.correlation import build_series_layout, get_correlations
from aicsel.core.dataset import Dataset, Floats, Integers
from aicsel.core.errors import InputError
from aicsel.core.model import Model, Parameter
from aicsel.likelihood.independent import IndependentLikelihood
from aicsel.likelihood.protocols import Likelihood
from aicsel.likelihood.whitening import Whitening

# Of forward differences in `tau` and `white`. It moves their optimum by about the same fraction.
RELATIVE_STEP = 1e-6


def create_likelihood(
    model: Model, dataset: Dataset, parameters: Sequence[Parameter] = ()
) -> Likelihood:
    """`parameters` are those that the values of `bind_values` follow."""
    if get_correlations(model):
        return CorrelatedLikelihood(model, dataset, parameters)
    return IndependentLikelihood(model, dataset)


def bind_values(likelihood: Likelihood, values: Floats) -> Likelihood:
    """Return `likelihood` with any estimated correlation taken from `values`."""
    if isinstance(likelihood, CorrelatedLikelihood):
        return likelihood.bind_values(values)
    return likelihood


class CorrelatedLikelihood:
    """A `Likelihood`. The protocol documents the methods; residuals are the innovations.

    If `tau` or `white` is estimated, call `bind_values` first. The rows of observables without a
    correlation may have any family.

    Attributes:
        conditional: the likelihood at the results of `condition_prediction`.
        parameter_indices: those of the estimated `tau` and `white`.
    """

    def __init__(self, model: Model, dataset: Dataset, parameters: Sequence[Parameter]) -> None:
        self.conditional = conditional = IndependentLikelihood(model, dataset)
        self.linked_values, self.has_log_link = conditional.linked_values, conditional.has_log_link
        self.is_gaussian, self.is_discrete = conditional.is_gaussian, conditional.is_discrete
        self.layout = build_series_layout(model, dataset)
        self._is_correlated = np.isin(dataset.observable, list(get_correlations(model)))
        if not self.is_gaussian[self._is_correlated].all():
            raise ValueError("correlated errors must be Gaussian and uncensored")
        self._correlated_values = np.where(self._is_correlated, self.linked_values, 0)

        slots, self._table = _locate_values(model, dataset, parameters)
        self._parameter_count = len(parameters)
        used_slots = np.unique(slots[:, self.layout.rows])
        self.parameter_indices = used_slots[used_slots < len(parameters)]
        self._tau_indices = set(slots[0].tolist())
        # Numbers are faster than arrays, and most models have one `tau` and one `white`.
        self._slots = [
            distinct[0] if len(distinct := np.unique(row[self.layout.rows])) == 1 else row
            for row in slots
        ]
        self._whitening = None if len(self.parameter_indices) else self._factor_table(self._table)

    @property
    def whitening(self) -> Whitening:
        assert self._whitening, "an estimated correlation needs `bind_values`"
        return self._whitening

    def bind_values(self, values: Floats) -> Self:
        if not len(self.parameter_indices):
            return self
        bound = copy(self)
        bound._table = np.concatenate([values, self._table[self._parameter_count :]])
        bound._whitening = self._factor_table(bound._table)
        return bound

    def _factor_table(self, table: Floats) -> Whitening:
        return Whitening(self.layout, *(table[slots] for slots in self._slots))

    def condition_prediction(self, location: Floats, scale: Floats) -> tuple[Floats, Floats]:
        """Return each measurement's location and scale, given the earlier ones of its series."""
        errors = (self.linked_values - location) / scale
        is_finite = np.isfinite(errors)  # an undefined row must not make the later ones undefined
        expected = self.whitening.predict_errors(np.where(is_finite, errors, 0))
        return location + scale * expected, scale * self.whitening.innovation_sds

    def condition_location(self, location: Floats, scale: Floats | None) -> None:
        """Make a finite `location` conditional, in place. See `condition_differences`."""
        location -= self._correlated_values
        self.condition_differences(location, scale)
        location += self._correlated_values

    def condition_differences(self, differences: Floats, scale: Floats | None) -> None:
        """Turn changes of the locations into those of the conditional locations, in place.

        `scale` may be None if it is constant within each series, because it then cancels.
        """
        if scale is None:
            self.whitening.filter_errors(differences)
        else:
            differences -= scale * self.whitening.predict_errors(differences / scale)

    def differentiate_by_scale(
        self, location: Floats, scale: Floats, log_scale_differences: Floats
    ) -> Floats:
        """Return the changes of the conditional locations that changes of log(scale) cause."""
        errors = np.where(self._is_correlated, (self.linked_values - location) / scale, 0)
        predict_errors = self.whitening.predict_errors
        return scale * (
            log_scale_differences * predict_errors(errors)
            - predict_errors(log_scale_differences * errors)
        )

    def differentiate_by_correlation(
        self, location: Floats, scale: Floats
    ) -> Iterator[tuple[int, Floats, Floats]]:
        """Yield `parameter_indices`, each with the slopes of conditional location and log scale."""
        errors, whitening = (self.linked_values - location) / scale, self.whitening
        expected = whitening.predict_errors(errors)
        for index in self.parameter_indices.tolist():
            table = self._table.copy()
            if index in self._tau_indices:
                step = RELATIVE_STEP * (table[index] or self.layout.lag_range[0])
            else:  # `white` acts in proportion to the innovations' variance, and stays in [0, 1]
                step = RELATIVE_STEP * whitening.innovation_sds.min() ** 2
                step = math.copysign(step, 0.5 - table[index])
            table[index] += step
            perturbed = self._factor_table(table)
            location_slopes = (perturbed.predict_errors(errors) - expected) * (scale / step)
            sd_ratios = perturbed.innovation_sds / whitening.innovation_sds
            yield index, location_slopes, (sd_ratios - 1) / step

    def apply_link(self, mean: Floats) -> Floats:
        return self.conditional.apply_link(mean)

    def compute_inverse_link_slopes(self, mean: Floats) -> Floats:
        return self.conditional.compute_inverse_link_slopes(mean)

    def compute_log_densities(self, location: Floats, scale: Floats) -> Floats:
        return self.conditional.compute_log_densities(*self.condition_prediction(location, scale))

    def compute_loglik(self, location: Floats, scale: Floats) -> float:
        return self.conditional.compute_loglik(*self.condition_prediction(location, scale))

    def standardize_residuals(self, location: Floats, scale: Floats) -> Floats:
        return self.conditional.standardize_residuals(*self.condition_prediction(location, scale))

    def compute_information(self, location: Floats, scale: Floats) -> tuple[Floats, Floats]:
        return self.conditional.compute_information(location, scale * self.whitening.innovation_sds)

    def compute_information_root(
        self, mean: Floats, scale: Floats, mean_jacobian: Floats, scale_jacobian: Floats
    ) -> Floats:
        """The information on the covariance is conditional on the earlier errors of each series.

        It has rows of its own, because its expected product with that on the mean is zero.
        """
        location, sds = self.apply_link(mean), self.whitening.innovation_sds
        link_slopes = self.compute_inverse_link_slopes(mean)
        location_slopes = mean_jacobian.T / link_slopes
        self.condition_differences(location_slopes, scale)
        log_scale_slopes = scale_jacobian.T / scale
        covariance_slopes = self.differentiate_by_scale(location, scale, log_scale_slopes)
        for index, slopes, log_sd_slopes in self.differentiate_by_correlation(location, scale):
            covariance_slopes[index], log_scale_slopes[index] = slopes, log_sd_slopes
        location_slopes *= link_slopes
        log_scale_slopes *= scale * sds
        root = self.conditional.compute_information_root(
            mean, scale * sds, location_slopes.T, log_scale_slopes.T
        )
        covariance_slopes *= self._is_correlated / (scale * sds)
        return np.vstack([root, np.nan_to_num(covariance_slopes.T, copy=False, posinf=0, neginf=0)])

    def draw_sample(self, rng: np.random.Generator, mean: Floats, scale: Floats) -> Floats:
        """Raise `InputError` if the rows, or the bound values, give no valid correlation."""
        taus, whites = (self._table[slots] for slots in self._slots)
        if np.min(taus) < 0 or np.min(whites) < 0 or np.max(whites) > 1:
            raise InputError("`noise.tau` must be at least 0, and `noise.white` between 0 and 1")
        if not np.isfinite(self.whitening.innovation_sds + self.layout.gaps.sum()).all():
            raise InputError(
                "cannot draw correlated noise: a series has a repeated time or a steady state",
                hint="simulate along `t` at distinct times, or at the rows of the data",
            )
        sample, location = self.conditional.draw_sample(rng, mean, scale), self.apply_link(mean)
        errors = self.whitening.color_innovations(rng.standard_normal(len(mean)))
        linked = np.where(self._is_correlated, location + scale * errors, 0)
        correlated_sample = np.exp(linked, out=linked, where=self.has_log_link)
        return np.where(self._is_correlated, correlated_sample, sample)


def _locate_values(
    model: Model, dataset: Dataset, parameters: Sequence[Parameter]
) -> tuple[Integers, Floats]:
    """Return each row's slots of `tau` and `white`, of shape (2, rows), and the table they index.

    The table has an entry for each parameter, and then the constants.
    """
    table = [math.nan] * len(parameters) + [0.0]
    slots = np.full((2, len(dataset)), len(parameters))
    indices = {parameter.name: index for index, parameter in enumerate(parameters)}
    group_columns = {parameter.symbol: parameter.per for parameter in model.parameters}

    def add_constant(value: Expr) -> int:
        table.append(float(value))
        return len(table) - 1

    def locate_value(value: Expr, rows: np.ndarray) -> Integers | int:
        if value.is_number:
            return add_constant(value)
        lookup = model.lookups.get(value)
        if not (column := lookup.column if lookup else group_columns[value]):
            return indices[value.name]
        labels, inverse = np.unique(dataset.columns.labels[column][rows], return_inverse=True)
        label_slots = [
            add_constant(lookup.values[label]) if lookup else indices[f"{value.name}[{label}]"]
            for label in labels
        ]
        return np.array(label_slots)[inverse]

    for name, correlation in get_correlations(model).items():
        if (rows := dataset.observable == name).any():
            slots[0, rows] = locate_value(correlation.tau, rows)
            slots[1, rows] = locate_value(correlation.white, rows)
    return slots, np.array(table)

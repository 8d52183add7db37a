"""The concentrated likelihood of correlated errors.

Given the earlier errors of its series, a measurement's location is still linear in the coefficients
and its scale proportional to sigma, provided that these are constant within the series. So the
outputs are made conditional, and then solved as if the errors were independent.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.concentrated_likelihood import (
    FIRST_BASIS_OUTPUT,
    LOCATION_OUTPUT,
    SCALE_OUTPUT,
    ConcentratedFit,
    ConcentratedLikelihood,
    SolvedBounds,
)
from aicsel.estimation.objective import Linearization
from aicsel.estimation.separability import Separation
from aicsel.likelihood.correlated import CorrelatedLikelihood
from aicsel.likelihood.independent import IndependentLikelihood
from aicsel.likelihood.protocols import Likelihood


def concentrate_likelihood(
    likelihood: Likelihood, separation: Separation
) -> ConcentratedLikelihood:
    if isinstance(likelihood, CorrelatedLikelihood):
        if separation.shared_rows is not None:
            return ConcentratedSharedLikelihood(likelihood, separation)
        return ConcentratedCorrelatedLikelihood(likelihood, separation)
    assert isinstance(likelihood, IndependentLikelihood)
    return ConcentratedLikelihood(likelihood, separation)


class ConcentratedSharedLikelihood(ConcentratedLikelihood):
    """For blocks that share their bases and a fixed correlation, at a uniform scale.

    The measurements are filtered once, and then only the outputs of the first block.
    """

    def __init__(self, likelihood: CorrelatedLikelihood, separation: Separation) -> None:
        assert separation.shared_rows is not None
        simulator, filtered = separation.simulator, copy(likelihood.conditional)
        first_block = simulator.dataset.take_rows(separation.shared_rows[0])
        self._whitening = CorrelatedLikelihood(simulator.model, first_block, ()).whitening
        filtered.linked_values = likelihood.linked_values.copy()
        likelihood.whitening.filter_errors(filtered.linked_values)
        super().__init__(filtered, separation)

    def fit_outputs(self, outputs: Floats, values: Floats, bounds: SolvedBounds) -> ConcentratedFit:
        filtered = outputs.copy()
        self._whitening.filter_errors(filtered)
        filtered[SCALE_OUTPUT] = outputs[SCALE_OUTPUT] * self._whitening.innovation_sds
        return super().fit_outputs(filtered, values, bounds)

    def _sum_location_differences(
        self, fit: ConcentratedFit, get_differences: Callable[[int], Floats]
    ) -> Floats:
        def get_filtered_differences(output: int) -> Floats:
            self._whitening.filter_errors(differences := get_differences(output))
            return differences

        return super()._sum_location_differences(fit, get_filtered_differences)


class _FitContext(NamedTuple):
    likelihood: CorrelatedLikelihood  # bound to the values
    outputs: Floats  # unconditional


class ConcentratedCorrelatedLikelihood(ConcentratedLikelihood):
    """With a fixed correlation it is least squares wherever independent errors would be."""

    def __init__(self, likelihood: CorrelatedLikelihood, separation: Separation) -> None:
        self._correlated, self._has_variable_factor = likelihood, separation.has_variable_scale
        self._is_constant = not (self._has_variable_factor or len(likelihood.parameter_indices))
        conditional = replace(separation, has_variable_scale=not self._is_constant)
        super().__init__(likelihood.conditional, conditional)
        # A memo, without a variable scale: whether the scale cancels within every series.
        self._is_scale_uniform: bool | None = False if self._has_variable_factor else None

    def fit_outputs(self, outputs: Floats, values: Floats, bounds: SolvedBounds) -> ConcentratedFit:
        outputs = outputs.copy()  # the workspace's array is strided, and will be overwritten
        likelihood, scale = self._correlated.bind_values(values), outputs[SCALE_OUTPUT]
        if self._is_scale_uniform is None:
            self._is_scale_uniform = likelihood.layout.is_constant_in_series(scale)
        conditional = outputs.copy()
        likelihood.condition_location(conditional[LOCATION_OUTPUT], self._select_scale(scale))
        conditional[SCALE_OUTPUT] *= likelihood.whitening.innovation_sds
        if len(outputs) > FIRST_BASIS_OUTPUT:
            likelihood.condition_differences(
                conditional[FIRST_BASIS_OUTPUT:], self._select_scale(scale)
            )
        fit = super().fit_outputs(conditional, values, bounds)
        if self._is_constant and self._is_scale_uniform:
            return fit
        return fit._replace(context=_FitContext(likelihood, outputs))

    def _select_scale(self, scale: Floats) -> Floats | None:
        return None if self._is_scale_uniform else scale

    def linearize_fit(
        self,
        fit: ConcentratedFit,
        get_differences: Callable[[int], Floats],
        step: float,
        get_value_steps: Callable[[], Floats],
    ) -> Linearization:
        differences = self._sum_location_differences(fit, get_differences)
        if fit.context is None:
            self._correlated.condition_differences(differences, None)
            return self._linearize_differences(fit, differences, None, step)
        likelihood, outputs = fit.context
        location, scale = outputs[LOCATION_OUTPUT], outputs[SCALE_OUTPUT]
        likelihood.condition_differences(differences, self._select_scale(scale))
        if self._is_constant:
            return self._linearize_differences(fit, differences, None, step)

        if fit.projection:
            location = location + (fit.projection.multipliers * outputs[FIRST_BASIS_OUTPUT:]).sum(0)
        if self._has_variable_factor:
            log_scale_differences = get_differences(SCALE_OUTPUT) / scale
            differences += likelihood.differentiate_by_scale(location, scale, log_scale_differences)
        else:
            log_scale_differences = np.zeros(differences.shape)
        value_steps = get_value_steps()
        for index, slopes, log_slopes in likelihood.differentiate_by_correlation(location, scale):
            row = self._separation.searched_indices.searchsorted(index)
            differences[row] += slopes * value_steps[row]
            log_scale_differences[row] += log_slopes * value_steps[row]
        log_scale_differences *= scale * likelihood.whitening.innovation_sds
        return self._linearize_differences(fit, differences, log_scale_differences, step)

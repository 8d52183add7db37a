"""The likelihood of measurements whose errors are independent."""

from collections import defaultdict
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from aicsel.core.dataset import Dataset, Floats, Integers
from aicsel.core.model import Model
from aicsel.core.trials import evaluate_trials
from aicsel.likelihood.censoring import CensoredFamily
from aicsel.likelihood.counts import CountFamily
from aicsel.likelihood.families import Family, Laplace, Normal, RoundedLaplace
from aicsel.likelihood.registry import get_family

# log(0) is clipped here, near the underflow of exp, so that 0 can lie below a detection limit.
MIN_LOG_LOCATION = -700
TINY = 1e-300  # keeps a divisor positive


class DiagonalWorkingResiduals(NamedTuple):
    """The `WorkingResiduals` of Fisher scoring: one per location, then one per variable scale."""

    residuals: Floats
    location_factors: Floats  # the square roots of the curvatures
    log_scale_factors: Floats | None

    def build_jacobian(
        self,
        location_differences: Floats,
        scale_differences: Floats | None,
        scale_weights: Floats,
        step: float,
    ) -> Floats:
        location_differences *= self.location_factors / step
        if scale_differences is None or self.log_scale_factors is None:
            return location_differences
        scale_differences *= self.log_scale_factors * scale_weights / step
        return np.concatenate([location_differences, scale_differences], axis=1)


class IndependentLikelihood:
    """A `Likelihood` that is a product over measurements. The protocol documents the methods."""

    def __init__(self, model: Model, dataset: Dataset) -> None:
        masks: dict[Family, np.ndarray] = defaultdict(lambda: np.zeros(len(dataset), dtype=bool))
        self.has_log_link: np.ndarray = np.zeros(len(dataset), dtype=bool)
        for name, observable in model.observables.items():
            mask = dataset.observable == name
            masks[get_family(observable.noise)] |= mask
            self.has_log_link |= mask & observable.noise.family.has_log_link
        is_censored = dataset.censored != 0
        self.is_gaussian: np.ndarray = masks[Normal()] & ~is_censored
        self.is_discrete = any(isinstance(family, CountFamily) for family in masks)
        self.linked_values = self.apply_link(dataset.value)
        # Change of variables: the density of a value is that of its logarithm over the value.
        self.log_link_jacobian = -float(self.linked_values[self.has_log_link & ~is_censored].sum())

        trials = evaluate_trials(model, dataset)
        self._groups: list[tuple[Family, Integers]] = []
        for family, mask in masks.items():
            if len(rows := np.flatnonzero(mask & ~is_censored)):
                self._groups.append((family.bind_trials(trials[rows]), rows))
            if len(rows := np.flatnonzero(mask & is_censored)):
                censored = CensoredFamily(family.bind_trials(trials[rows]), dataset.censored[rows])
                self._groups.append((censored, rows))

    def round_kinks(self) -> Self:
        """Return an approximation whose log densities are smooth."""
        rounded = copy(self)
        rounded._groups = [
            (RoundedLaplace() if family == Laplace() else family, rows)
            for family, rows in self._groups
        ]
        return rounded

    def apply_link(self, mean: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.where(self.has_log_link, np.maximum(np.log(mean), MIN_LOG_LOCATION), mean)

    def compute_inverse_link_slopes(self, mean: Floats) -> Floats:
        return np.where(self.has_log_link, mean.clip(TINY), 1)

    def compute_log_densities(self, location: Floats, scale: Floats) -> Floats:
        return self._call_families("compute_log_density", self.linked_values, location, scale)

    def compute_loglik(self, location: Floats, scale: Floats) -> float:
        return float(self.compute_log_densities(location, scale).sum()) + self.log_link_jacobian

    def linearize_deviance(
        self, location: Floats, scale: Floats, has_variable_scale: bool
    ) -> DiagonalWorkingResiduals:
        slope, curvature_root = self._call_families(
            "compute_location_score", self.linked_values, location, scale
        )
        location_factors = curvature_root + TINY**0.5
        residuals = -slope / location_factors
        if not has_variable_scale:
            return DiagonalWorkingResiduals(residuals, location_factors, None)
        slope, curvature = self._call_families(
            "compute_scale_score", self.linked_values, location, scale
        )
        log_scale_factors = np.sqrt(curvature + TINY)
        residuals = np.concatenate([residuals, -slope / log_scale_factors])
        return DiagonalWorkingResiduals(residuals, location_factors, log_scale_factors)

    def standardize_residuals(self, location: Floats, scale: Floats) -> Floats:
        return self._call_families("standardize_residuals", self.linked_values, location, scale)

    def compute_information(self, location: Floats, scale: Floats) -> tuple[Floats, Floats]:
        """A censored measurement contributes its observed information."""
        expected = self._call_families("compute_information", location, scale)
        _, observed_root = self._call_families(
            "compute_location_score", self.linked_values, location, scale
        )
        is_censored = np.isnan(self.standardize_residuals(location, scale))
        scale_information = np.zeros(len(location))
        scale_information += self._call_families(
            "compute_scale_information", self.linked_values, location, scale
        )
        return np.where(is_censored, observed_root**2, expected), scale_information

    def compute_information_root(
        self, mean: Floats, scale: Floats, mean_jacobian: Floats, scale_jacobian: Floats
    ) -> Floats:
        location_information, scale_information = self.compute_information(
            self.apply_link(mean), scale
        )
        mean_factors = np.sqrt(location_information) / self.compute_inverse_link_slopes(mean)
        log_scale_jacobian = scale_jacobian / scale[:, None]
        is_variable = log_scale_jacobian.any(axis=1)
        mean_rows = mean_jacobian * mean_factors[:, None]
        if not is_variable.any():
            return np.nan_to_num(mean_rows, posinf=0, neginf=0)
        # One measurement's observed information can be negative, so then use the average.
        if (scale_information[is_variable] < 0).any():
            scale_information[:] = max(scale_information[is_variable].mean(), 0)
        log_scale_jacobian *= np.sqrt(scale_information[:, None].clip(0))
        root = np.vstack([mean_rows, log_scale_jacobian])
        return np.nan_to_num(root, copy=False, posinf=0, neginf=0)

    def draw_sample(self, rng: np.random.Generator, mean: Floats, scale: Floats) -> Floats:
        location, sample = self.apply_link(mean), np.empty(len(mean))
        for family, indices in self._groups:
            sample[indices] = family.draw_sample(rng, location[indices], scale[indices])
        return np.exp(sample, out=sample, where=self.has_log_link)

    def _call_families(self, method_name: str, *arrays: Floats) -> Any:
        """Call a `Family` method on each family's measurements, and merge its 1 or 2 results."""
        if len(self._groups) == 1:
            return getattr(self._groups[0][0], method_name)(*arrays)
        merged = np.empty((2, *arrays[-1].shape))
        for family, indices in self._groups:
            result = getattr(family, method_name)(*(array[..., indices] for array in arrays))
            merged[..., indices] = result
        return merged if isinstance(result, tuple) else merged[0]

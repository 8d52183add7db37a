"""The results of fitting, as plain data. Imports no NumPy."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from functools import cached_property
from typing import NamedTuple, Self

from aicsel.core.dependence import Dependence
from aicsel.core.flags import Flag
from aicsel.core.symmetry import Symmetry


class Status(StrEnum):
    OK = auto()
    UNDEFINED = auto()  # the fit exists, but the criterion or the likelihood has no finite value
    FAILED = auto()
    REJECTED = auto()  # by screening, before any fit


class Independence(StrEnum):
    """What is known about the independence of a dataset's errors."""

    UNTESTED = auto()
    STATED = auto()  # the spec says how the errors depend on each other, or that they do not
    NOT_REFUTED = auto()
    REFUTED = auto()


class IndependenceTest(NamedTuple):
    outcome: Independence = Independence.UNTESTED
    # What the models were refitted under. A refutation has none if the models do not share one.
    dependence: Dependence | None = None


NO_TEST = IndependenceTest()
# The fields in which `Fit.robust` differs from its `Fit`.
REFIT_FIELDS = (
    *("status", "reason", "loglik", "flags", "estimates", "standard_errors", "centered_estimates"),
    *("divergent_parameters", "ambiguous_parameters", "nested_models"),
)
# Local searches whose deviances differ by less than this have found the same optimum.
OPTIMUM_TOLERANCE = 0.1
# An optimum within this deviance of the best is an alternative: 2 is AIC's penalty per parameter.
_ALTERNATIVE_DEVIANCE_MARGIN = 2
_MAX_ALTERNATIVE_OPTIMA = 8  # bounds the size of a cache entry after repeated merges


@dataclass(frozen=True, kw_only=True)
class Optimum:
    """The best point that a search found, before verification and diagnostics."""

    deviance: float = math.inf  # -2 loglik; inf if no point could be evaluated
    estimates: Mapping[str, float] = field(default_factory=dict)
    # The same point in the parameters of the centered model, if there is one.
    centered_estimates: Mapping[str, float] = field(default_factory=dict)
    is_relaxed: bool = False  # see `Centering.is_relaxed`
    reason: str = ""  # why no point could be evaluated
    # The final deviance of each independent local search.
    start_deviances: tuple[float, ...] = ()
    # The final deviance of each local search that started from another model's optimum.
    seeded_deviances: tuple[float, ...] = ()
    # The estimates at other optima with a similar deviance.
    alternative_optima: tuple[Mapping[str, float], ...] = ()
    # The objective is rugged and the residuals hold the signal, so agreeing starts prove nothing.
    has_residual_signal: bool = False
    # Whether it agrees with the full search of a similar dataset, which found no competing optimum.
    agrees_with_reference: bool = False

    def merge_optimum(self, other: Self) -> Self:
        """Return the better of two optima of one model, with the search history of both."""
        better, worse = (other, self) if other.deviance < self.deviance else (self, other)
        alternatives = better.alternative_optima
        if worse.deviance < better.deviance + _ALTERNATIVE_DEVIANCE_MARGIN:
            alternatives = (*alternatives, worse.estimates, *worse.alternative_optima)
        is_tie = worse.deviance < better.deviance + OPTIMUM_TOLERANCE
        return replace(
            better,
            has_residual_signal=better.has_residual_signal
            or (is_tie and worse.has_residual_signal),
            start_deviances=self.start_deviances + other.start_deviances,
            seeded_deviances=self.seeded_deviances + other.seeded_deviances,
            alternative_optima=alternatives[:_MAX_ALTERNATIVE_OPTIMA],
        )


@dataclass(frozen=True, kw_only=True)
class Fit:
    """The result for one model on one dataset. A failed fit has a `status` and a `reason`."""

    dataset: str = ""
    model: str
    status: Status = Status.OK
    reason: str = ""
    faulty_row: int | None = None  # the index of the measurement that `reason` is about
    n: int | None = None  # see `Dataset.sample_size`
    # The number of parameter combinations that the design determines, including those of the noise.
    k: int | None = None
    k_declared: int | None = None  # the number of estimated parameters, if it differs from `k`
    loglik: float | None = None
    loglik_error: float | None = None  # its standard error, if it comes from importance sampling
    rss: float | None = None
    rmse: float | None = None
    r2: float | None = None
    adj_r2: float | None = None
    dispersion: float | None = None  # for counts: Pearson's chi-square over its degrees of freedom
    dispersion_df: int | None = None  # those degrees of freedom; 0 for a saturated model
    flags: tuple[Flag, ...] = ()
    starts: int | None = None  # the number of local searches
    hits: int | None = None  # the number of those that reached the best optimum
    data_id: str = ""  # see `Dataset.data_id`
    model_id: str = ""  # equal for models that differ only in names, on the same data
    assumptions: Mapping[str, str] = field(default_factory=dict)
    estimates: Mapping[str, float] = field(default_factory=dict)  # parameters, then derived values
    standard_errors: Mapping[str, float] = field(default_factory=dict)  # where defined
    centered_estimates: Mapping[str, float] = field(default_factory=dict)  # see `Optimum`
    # Parameters whose estimates diverge to infinity. Model averages exclude them.
    divergent_parameters: tuple[str, ...] = ()
    symmetries: tuple[Symmetry, ...] = ()  # generators of the relabelings that keep the likelihood
    # Estimates that differ between equally good optima, other than by `symmetries`.
    ambiguous_parameters: tuple[str, ...] = ()
    nested_models: tuple[str, ...] = ()  # models that are special cases of this one
    reported_criteria: Mapping[str, float] = field(default_factory=dict)  # from an external table
    shard: str = ""  # such as "2/8 of c1a2b3c4d", if the run was sharded
    collection_size: int | None = None  # the total number of models, if a search fitted a subset
    # Whether a quick screen of the residuals calls for the full test; None if nothing is testable.
    may_be_dependent: bool | None = None
    independence: IndependenceTest = NO_TEST
    # The refit under that test's dependence. Its standard errors include the inflation.
    robust: Fit | None = None

    def inflate_variances(self, factor: float) -> Self:
        errors = {name: error * math.sqrt(factor) for name, error in self.standard_errors.items()}
        return replace(self, standard_errors=errors)

    @cached_property
    def class_key(self) -> tuple[str, str]:
        """Equal for the equivalent models of a dataset, which form one class."""
        return (self.model_id, "") if self.model_id else ("", self.model)

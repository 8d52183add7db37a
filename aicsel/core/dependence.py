"""How the errors of a dataset depart from the stated likelihood, as plain data."""

from dataclasses import dataclass
from enum import StrEnum, auto


class DependenceKind(StrEnum):
    DRIFT = auto()  # neighboring errors of a series are correlated
    OFFSETS = auto()  # each series lies off the common curve
    OVERDISPERSION = auto()  # the errors are larger than the family or the known sigma allows


@dataclass(frozen=True, kw_only=True)
class ErrorStructure:
    """What the errors of one observable show, as constants for every model to share."""

    observable: str
    kinds: tuple[DependenceKind, ...]
    family: str = ""  # of its noise in the tested model
    # The next four are those of `Correlation`, and apply if `white` is below 1.
    tau: float = 0.0
    white: float = 1.0
    series: tuple[str, ...] = ()  # columns that split an experiment into series
    axis: str = ""  # a numeric column, or "" for time
    lag_correlation: float = 0.0  # of two errors at the median spacing
    dispersion: float = 1.0  # the variance over that which the spec states
    # The negative binomial's size or the beta-binomial's precision, for overdispersed counts.
    precision: float | None = None


@dataclass(frozen=True, kw_only=True)
class RandomSuggestion:
    """The random effects that would explain most of a dependence."""

    column: str
    parameters: tuple[str, ...]
    needs_experiments: bool  # whether `column` must also be added to the spec's `experiments`


@dataclass(frozen=True, kw_only=True)
class Dependence:
    """The evidence against independence, from the residuals of a dataset's best-fitting model."""

    structures: tuple[ErrorStructure, ...]  # of the observables that refute it
    # A factor on all variances and a divisor of all log-likelihoods, for the dependence that no
    # likelihood expresses, such as drifting counts.
    inflation: float = 1.0
    suggestion: RandomSuggestion | None = None

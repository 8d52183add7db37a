"""The options that determine the result of a fit. Imports no NumPy."""

from dataclasses import dataclass
from enum import StrEnum, auto


class Criterion(StrEnum):
    AICC = auto()
    AIC = auto()
    BIC = auto()
    QAICC = auto()


class ParameterCount(StrEnum):
    """What K counts."""

    ESTIMABLE = auto()  # the combinations of parameters that the design can determine
    DECLARED = auto()  # every estimated parameter


class SearchStrategy(StrEnum):
    """Which models of a collection are fitted."""

    EXHAUSTIVE = auto()
    STEPWISE = auto()


class Effort(StrEnum):
    QUICK = auto()
    NORMAL = auto()
    THOROUGH = auto()


class Optimizer(StrEnum):
    AUTO = auto()
    MULTISTART = auto()
    DIFFERENTIAL_EVOLUTION = "differential-evolution"
    DUAL_ANNEALING = "dual-annealing"
    NELDER_MEAD = "nelder-mead"


class Integrator(StrEnum):
    COMPILED = auto()
    SCIPY = auto()


class Resampling(StrEnum):
    """How the bootstrap draws its replicates."""

    PARAMETRIC = auto()
    EXPERIMENTS = auto()


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """How the parameters of one model are searched and counted."""

    seed: int = 0
    effort: Effort = Effort.NORMAL
    optimizer: Optimizer = Optimizer.AUTO
    starts: int | None = None  # exactly this many random starts; 0 only scores the guesses
    integrator: Integrator = Integrator.COMPILED
    count: ParameterCount = ParameterCount.ESTIMABLE

    @property
    def shares_optima(self) -> bool:
        """Whether models start from each other's optima after their own searches."""
        return self.optimizer != Optimizer.MULTISTART and self.starts != 0

    @property
    def uses_reference_datasets(self) -> bool:
        """Whether the search of one of many similar datasets may rely on that of another."""
        is_default_search = self.optimizer == Optimizer.AUTO and self.starts is None
        return is_default_search and self.effort != Effort.THOROUGH

"""The distribution that each family name stands for."""

from collections.abc import Mapping

from aicsel.core.model import FamilyName, Noise
from aicsel.likelihood.counts import BetaBinomial, Binomial, NegativeBinomial, Poisson
from aicsel.likelihood.families import Family, Laplace, Normal, StudentT

_FAMILIES: Mapping[FamilyName, Family] = frozendict(
    {
        FamilyName.NORMAL: Normal(),
        FamilyName.LOGNORMAL: Normal(),
        FamilyName.LAPLACE: Laplace(),
        FamilyName.LOG_LAPLACE: Laplace(),
        FamilyName.POISSON: Poisson(),
        FamilyName.NEGATIVE_BINOMIAL: NegativeBinomial(),
        FamilyName.BINOMIAL: Binomial(),
        FamilyName.BETA_BINOMIAL: BetaBinomial(),
    }
)


def get_family(noise: Noise) -> Family:
    """Return the distribution of `noise` on its link scale."""
    if noise.df is not None and noise.family == FamilyName.STUDENT_T:
        return StudentT(noise.df)
    return _FAMILIES[noise.family]

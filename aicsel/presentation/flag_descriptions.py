"""What each diagnostic flag means to the user, and what to do about it."""

from aicsel.core.flags import FlagKind
from aicsel.core.messages import Message, Option
from aicsel.core.options import Criterion, Effort, Integrator

# The flags that indicate that the model or its noise does not describe the data.
MISFIT_FLAGS = frozenset(
    {FlagKind.LACK_OF_FIT, FlagKind.AUTOCORRELATED, FlagKind.OVERDISPERSED, FlagKind.ALIAS}
)

# For legends, in the order of display.
FLAG_DESCRIPTIONS: frozendict[FlagKind, Message] = frozendict(
    {
        FlagKind.BOUND: (
            "the parameter is on a bound, or runs off to 0 or infinity. It has no standard error, "
            "and still counts in K. Widen the range if the bound is arbitrary."
        ),
        FlagKind.UNCONFIRMED: (
            t"too few starts reached the best value, or its residuals still hold the cycles or "
            t"peaks of the data, so a better fit may exist. Try "
            t"{Option('effort', Effort.THOROUGH)}."
        ),
        FlagKind.UNINFORMATIVE: (
            "this is a better-ranked model with extra parameters that hardly improve the fit. Its "
            "weight comes from that model, and is no evidence for them."
        ),
        FlagKind.UNIDENTIFIABLE: (
            "the data cannot tell some of the parameters apart, so their estimates are arbitrary. "
            "Unless the spec has `count: declared`, K counts only the combinations that can be "
            "estimated. `aicsel identify` says which."
        ),
        FlagKind.INTEGRATORS_DISAGREE: (
            t"the search's integrator was inaccurate, so a better fit may exist. If no two methods "
            t"agree on the likelihood, the model is not ranked. Try "
            t"{Option('integrator', Integrator.SCIPY)}."
        ),
        FlagKind.AUTOCORRELATED: (
            "the residuals run above or below the curve in stretches. The model misses a trend or "
            "the errors are not independent, and the textbook weights overstate the evidence. "
            "`noise` can state a `correlation` and its `series`, and `random` the differences "
            "between experiments."
        ),
        FlagKind.LACK_OF_FIT: (
            "the curve is further from the data than replicates are from each other. The model "
            "misses something."
        ),
        FlagKind.OVERDISPERSED: (
            t"the data scatter more than their noise allows, which favours complex models. "
            t"Estimate a known sigma, replace poisson noise with negative_binomial or binomial "
            t"noise with beta_binomial, or for counts use "
            t"{Option('criterion', Criterion.QAICC)}."
        ),
        FlagKind.ALIAS: (
            "the fitted curve swings between the samples, where no data can contradict it. Plot "
            "it, and narrow the ranges if the swings are not real."
        ),
        FlagKind.SECOND_OPTIMUM: (
            "quite different parameter values fit as well, so the estimates are one of several "
            "answers."
        ),
        FlagKind.UNDIAGNOSED: (
            "the model has no solution next to its estimates, so standard errors or some "
            "diagnostics are missing. The absence of other flags means nothing. Plot the fit."
        ),
        FlagKind.IMPRECISE: (
            "the integral over the random effects may be off by more than 0.05 in loglik, so a "
            "small Δ is uncertain. Fewer effects make it more precise."
        ),
    }
)

# For a verdict's caution about the best model, the most serious first.
FLAG_CAUTIONS = frozendict(
    {
        FlagKind.LACK_OF_FIT: "it misses the data by more than replicates differ",
        FlagKind.AUTOCORRELATED: "its residuals show a trend",
        FlagKind.OVERDISPERSED: "the data scatter more than it allows",
        FlagKind.ALIAS: "its curve swings between the samples",
        FlagKind.UNCONFIRMED: "its optimum is not confirmed",
        FlagKind.INTEGRATORS_DISAGREE: "the integrators disagree on its likelihood",
        FlagKind.IMPRECISE: "its likelihood is imprecise",
        FlagKind.UNDIAGNOSED: "its diagnostics could not be computed",
        FlagKind.UNIDENTIFIABLE: "the data do not determine all its parameters",
        FlagKind.SECOND_OPTIMUM: "quite different parameter values fit as well",
    }
)

# For a verdict's caution about the rivals whose scores are in doubt. `{}` is their names.
RIVAL_CAUTIONS = frozendict(
    {
        FlagKind.UNCONFIRMED: "A longer search may raise {}",
        FlagKind.INTEGRATORS_DISAGREE: "The integrators disagree on the likelihood of {}",
        FlagKind.IMPRECISE: "The likelihood of {} is imprecise",
        FlagKind.UNDIAGNOSED: "Some diagnostics could not be computed for {}",
    }
)

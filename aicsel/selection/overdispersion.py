"""The variance inflation factor c-hat of QAICc.

Burnham & Anderson (2002), Model Selection and Multimodel Inference, section 2.5.
"""

from collections.abc import Sequence

from aicsel.core.errors import InputError
from aicsel.core.messages import Option
from aicsel.core.options import Criterion
from aicsel.core.results import Fit, Status

# A larger c-hat indicates a structural lack of fit rather than overdispersion.
MAX_PLAUSIBLE_C_HAT = 4


def estimate_c_hat(fits: Sequence[Fit]) -> float | None:
    """Return the dispersion of the model with the most parameters, but at least 1.

    The dispersion of a simpler model would count its lack of fit as noise. The result is None if
    no fit needs a c-hat, because each has failed or states its QAICc.
    """
    scorable_fits = [
        fit
        for fit in fits
        if fit.status == Status.OK and Criterion.QAICC not in fit.reported_criteria
    ]
    if not scorable_fits:
        return None
    if any(fit.shard for fit in fits):
        option = Option("criterion", Criterion.QAICC)
        raise InputError(
            "QAICc needs the fullest model, which one shard may lack",
            hint=t"fit the shards under AICc, then rank their results together with {option}",
        )
    # A saturated model leaves no degrees of freedom from which to estimate a dispersion.
    candidates = [
        fit for fit in scorable_fits if fit.dispersion_df != 0 and (fit.n or 0) > (fit.k or 0)
    ] or scorable_fits
    for fit in candidates:
        if fit.dispersion_df == 0:
            raise InputError(
                "QAICc does not apply: every model is saturated, so none has a dispersion",
                hint="add replicate rows or a simpler model, or use AICc",
            )
        if fit.dispersion is None:
            raise InputError(
                f"QAICc does not apply: model `{fit.model}` has no dispersion",
                hint="QAICc is for poisson or binomial counts without `random`; other models "
                "estimate their own variance, so use AICc. A table of external results needs a "
                "`dispersion` column",
            )
    global_fit = max(candidates, key=lambda fit: (fit.k or 0, fit.loglik or 0.0))
    return max(global_fit.dispersion or 1.0, 1.0)

"""The restricted likelihood (REML) of a covariance, on the linearization of a fit.

It scores only the part of the errors that the fit cannot absorb, so it is not biased towards
independence as the plain likelihood is. Patterson & Thompson (1971), Biometrika 58, 545-554.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from aicsel.core.dataset import Floats

# Of the candidates within this deviance of the best, the one with the widest intervals is used.
# That stands in for the uncertainty of the covariance, as Student's t does for a sigma's.
DEVIANCE_MARGIN = 1.0


class RestrictedFit(NamedTuple):
    deviance: float  # -2 restricted loglik, up to a constant
    variance: float  # the factor on the covariance, in units of the residuals
    # The variances of the estimates along their principal axes, over those under independent
    # errors of variance 1.
    estimate_variances: Floats


def fit_covariance(
    whitened: Floats, log_determinant: float, variance: float | None = None
) -> RestrictedFit:
    """`whitened` holds the residuals and then an orthonormal basis of the Jacobian, as rows.

    `variance` is estimated if it is None.
    """
    products = whitened @ whitened.T
    information, axes = np.linalg.eigh(products[1:, 1:])
    sum_of_squares = products[0, 0] - ((products[0, 1:] @ axes) ** 2 / information).sum()
    if not (sum_of_squares > 0 and (information > 0).all()):
        return RestrictedFit(math.inf, math.nan, information)
    degrees_of_freedom = whitened.shape[1] - len(information)
    variance = float(sum_of_squares / degrees_of_freedom) if variance is None else variance
    deviance = degrees_of_freedom * math.log(variance) + sum_of_squares / variance
    deviance += log_determinant + np.log(information).sum()
    estimate_variances = variance / information if len(information) else np.array([variance])
    return RestrictedFit(float(deviance), variance, estimate_variances)


def choose_conservative_candidate[T](fits: Mapping[T, RestrictedFit]) -> T:
    max_deviance = min(fit.deviance for fit in fits.values()) + DEVIANCE_MARGIN
    plausible = [candidate for candidate, fit in fits.items() if fit.deviance <= max_deviance]
    return max(plausible, key=lambda candidate: np.log(fits[candidate].estimate_variances).sum())

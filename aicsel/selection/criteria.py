"""Information criteria, for which lower is better.

`n` counts the measurements or binomial trials. `k` counts the estimated parameters, including those
of the noise.
"""

import math

from aicsel.core.options import Criterion
from aicsel.core.results import Fit

CRITERION_LABELS = frozendict(
    {Criterion.AICC: "AICc", Criterion.AIC: "AIC", Criterion.BIC: "BIC", Criterion.QAICC: "QAICc"}
)


def compute_aic(loglik: float, *, k: int) -> float:
    """AIC = -2 loglik + 2k. Akaike (1974), IEEE Trans. Autom. Control 19, 716."""
    return -2 * loglik + 2 * k


def compute_bic(loglik: float, *, k: int, n: int) -> float:
    """BIC = -2 loglik + k ln n. Schwarz (1978), Ann. Statist. 6, 461."""
    return -2 * loglik + k * math.log(n)


def compute_aicc(aic: float, *, k: int, n: int) -> float | None:
    """AICc = AIC + 2k(k + 1) / (n - k - 1), or None if n <= k + 1, where it is undefined.

    Hurvich & Tsai (1989), Biometrika 76, 297.
    """
    return aic + 2 * k * (k + 1) / (n - k - 1) if n > k + 1 else None


def compute_qaicc(loglik: float, *, k: int, n: int, c_hat: float) -> float | None:
    """AICc of the quasi-likelihood loglik / c_hat, with `c_hat` counted as one more parameter.

    Burnham & Anderson (2002), Model Selection and Multimodel Inference, section 2.5.
    """
    return compute_aicc(compute_aic(loglik / c_hat, k=k + 1), k=k + 1, n=n)


def compute_short_form_offset(n: int) -> float:
    """Return n (ln 2π + 1), by which -2 loglik exceeds the short form n ln(RSS / n)."""
    return n * (math.log(2 * math.pi) + 1)


def compute_least_squares_loglik(rss: float, *, n: int) -> float:
    """The maximized loglik for normal noise with one estimated variance. Requires `rss` > 0."""
    return -(n * (math.log(rss) - math.log(n)) + compute_short_form_offset(n)) / 2


def compute_criteria(
    fit: Fit, c_hat: float | None = None, inflation: float = 1.0
) -> dict[Criterion, float]:
    """Compute each criterion that is defined for the fit's k, n and loglik / `inflation`."""
    loglik, k, n = fit.loglik, fit.k, fit.n
    if loglik is None or k is None or not math.isfinite(loglik):
        return {}
    loglik /= inflation
    aic = compute_aic(loglik, k=k)
    scores: dict[Criterion, float | None] = {Criterion.AIC: aic}
    if n:
        scores[Criterion.AICC] = compute_aicc(aic, k=k, n=n)
        scores[Criterion.BIC] = compute_bic(loglik, k=k, n=n)
        if c_hat:
            scores[Criterion.QAICC] = compute_qaicc(loglik, k=k, n=n, c_hat=c_hat)
    return {criterion: score for criterion, score in scores.items() if score is not None}


def get_reported_criteria(fit: Fit) -> dict[Criterion, float]:
    """Return the criteria that an external table states, and AICc if it follows from its AIC."""
    scores = {Criterion(name): score for name, score in fit.reported_criteria.items()}
    if Criterion.AIC in scores and fit.k is not None and fit.n is not None:
        aicc = compute_aicc(scores[Criterion.AIC], k=fit.k, n=fit.n)
        if aicc is not None:
            scores.setdefault(Criterion.AICC, aicc)
    return scores

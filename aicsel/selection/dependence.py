"""Which fits a ranking uses when the errors of a dataset are not independent."""

from collections.abc import Sequence

from aicsel.core.dependence import Dependence, DependenceKind
from aicsel.core.results import NO_TEST, Fit, Independence, IndependenceTest, Status


def resolve_independence(fits: Sequence[Fit]) -> IndependenceTest:
    """Return the test that holds for all of one dataset's `fits`, which several runs may have made.

    Refits are comparable only under one dependence. Without one, the run that had the best-fitting
    model decides, and a refutation is returned without a dependence.
    """
    successes = [fit for fit in fits if fit.status == Status.OK]
    tests = {fit.independence for fit in successes}
    if len(tests) == 1 and all(fit.robust for fit in successes):
        return tests.pop()
    outcomes = {test.outcome for test in tests}
    if Independence.REFUTED not in outcomes:
        return tests.pop() if len(tests) == 1 else NO_TEST
    scored = (fit for fit in successes if fit.loglik is not None)
    best = max(scored, key=lambda fit: fit.loglik or 0, default=successes[0])
    if best.independence.outcome in (Independence.NOT_REFUTED, Independence.STATED):
        return best.independence
    return IndependenceTest(Independence.REFUTED)


def select_robust_fits(
    fits: Sequence[Fit], dependence: Dependence | None, c_hat: float | None
) -> tuple[list[Fit], float] | None:
    """Return the fits that allow for `dependence`, and the divisor of their log-likelihoods.

    QAICc, which has a `c_hat`, allows for overdispersion itself. It takes only what drift adds to
    that. The result is None if `fits` need no further allowance.
    """
    if dependence is None:
        return None
    if c_hat is None:
        return [fit.robust or fit for fit in fits], dependence.inflation
    inflation = dependence.inflation / c_hat
    kinds = {kind for structure in dependence.structures for kind in structure.kinds}
    if inflation <= 1 or kinds == {DependenceKind.OVERDISPERSION}:
        return None
    return [fit.inflate_variances(inflation) for fit in fits], inflation

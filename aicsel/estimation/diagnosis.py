"""Diagnostics that show when the best model of a collection still fits poorly or ambiguously."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from aicsel.core.dataset import Floats
from aicsel.core.flags import Flag, FlagKind
from aicsel.core.results import Optimum
from aicsel.estimation.dependence.screening import screen_residuals
from aicsel.estimation.diagnostics.aliasing import is_aliased
from aicsel.estimation.diagnostics.multimodality import has_second_optimum
from aicsel.estimation.diagnostics.residual_tests import (
    has_lack_of_fit,
    is_autocorrelated,
    is_overdispersed,
)
from aicsel.estimation.diagnostics.residuals import ResidualAnalysis
from aicsel.estimation.problem import FitProblem
from aicsel.simulation.simulator import Prediction, SimulationError


class Diagnosis(NamedTuple):
    flags: list[Flag]
    may_be_dependent: bool | None  # see `Fit`


def diagnose_fit(
    problem: FitProblem, values: Floats, prediction: Prediction, optimum: Optimum
) -> Diagnosis:
    """Run every diagnostic on the estimates `values`, whose predictions are `prediction`.

    One that needs a neighboring point where the model has no solution gives UNDIAGNOSED.
    """

    @cache
    def analyze_residuals() -> ResidualAnalysis:
        return ResidualAnalysis(problem, values, prediction)

    tests: dict[FlagKind, Callable[[], bool]] = {
        FlagKind.AUTOCORRELATED: lambda: is_autocorrelated(analyze_residuals()),
        FlagKind.LACK_OF_FIT: lambda: has_lack_of_fit(analyze_residuals()),
        FlagKind.OVERDISPERSED: lambda: is_overdispersed(analyze_residuals()),
        FlagKind.ALIAS: lambda: is_aliased(analyze_residuals(), values),
        FlagKind.SECOND_OPTIMUM: lambda: has_second_optimum(problem, values, optimum),
    }
    if problem.model.random:  # residuals at the individuals' modes have no known distribution
        tests = {FlagKind.SECOND_OPTIMUM: tests[FlagKind.SECOND_OPTIMUM]}
    kinds = []
    for kind, run_test in tests.items():
        try:
            if run_test():
                kinds.append(kind)
        except SimulationError:
            kinds.append(FlagKind.UNDIAGNOSED)
    may_be_dependent = None
    with suppress(SimulationError):  # the fit is then flagged already
        may_be_dependent = None if problem.model.random else screen_residuals(analyze_residuals())
    return Diagnosis([Flag(kind) for kind in dict.fromkeys(kinds)], may_be_dependent)

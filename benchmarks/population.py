"""How often the intervals and bands of fits with random effects cover, on simulated studies.

python benchmarks/population.py [coverage] [suggestions] [DESIGN...]
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import aicsel
from aicsel.core.dataset import Floats
from aicsel.estimation.problem import get_problem
from aicsel.estimation.refit import refit_objective
from aicsel.inference.population.thresholds import GroupUncertainty

SUBJECT_COUNT = 30
SUGGESTION_STUDIES = 60
BATCH_SIZE = 20  # coverage is printed after each batch of studies, so that a run can be cut short
NEW_SUBJECT_COUNT = 2000  # on which each band's coverage is measured
REFIT_TOLERANCE = 1e-3  # in deviance
OPTIONS: dict[str, Any] = {"no_cache": True, "jobs": 1}

type Values = Mapping[str, Any]


@dataclass(frozen=True)
class Design:
    """The truth is a closed form, and the effects and the noise are NumPy's own."""

    spec: Mapping[str, Any]  # without `random`
    medians: Mapping[str, float]
    sds: Mapping[str, float]
    times: tuple[float, ...]
    curve: Callable[[Values, Floats], Floats]
    draw: Callable[[np.random.Generator, Floats], Floats]
    study_count: int = 240  # for coverage

    def draw_curves(self, rng: np.random.Generator, count: int, spread: float = 1) -> Floats:
        """Return the true curves of `count` subjects, with shape (count, times)."""
        values: dict[str, Any] = dict(self.medians)
        for name, sd in self.sds.items():
            effects = rng.normal(0, spread * sd, (count, 1))
            is_normal = self.spec["parameters"][name] == "real"
            values[name] = values[name] + effects if is_normal else values[name] * np.exp(effects)
        return self.curve(values, np.array(self.times))

    def fit_study(
        self, rng: np.random.Generator, *, is_pooled: bool = False, spread: float = 1
    ) -> aicsel.FitResult:
        data = pd.DataFrame(
            {
                "subject": np.repeat(np.arange(SUBJECT_COUNT), len(self.times)),
                "t": np.tile(self.times, SUBJECT_COUNT),
                "y": self.draw(rng, self.draw_curves(rng, SUBJECT_COUNT, spread)).ravel(),
            }
        )
        random = None if is_pooled else dict.fromkeys(self.sds, "subject")
        spec = {"data": "study.csv", "experiments": "subject", "random": random, **self.spec}
        return aicsel.fit_models(spec, data=data, **OPTIONS)


def compute_oral_curve(values: Values, time: Floats) -> Floats:
    ka, ke = values["ka"], values["CL"] / values["V"]
    return 100 * ka / (values["V"] * (ka - ke)) * (np.exp(-ke * time) - np.exp(-ka * time))


DESIGNS = {
    "oral_dose": Design(
        {
            "parameters": {"ka": [0.4, 20], "CL": "positive", "V": [8, 200]},
            "observe": {"y": "100*ka/(V*ka - CL)*(exp(-CL/V*t) - exp(-ka*t))"},
            "noise": {"family": "lognormal"},
        },
        {"ka": 1.5, "CL": 3, "V": 30},
        {"ka": 0.5, "CL": 0.3, "V": 0.2},
        (0.25, 0.75, 2, 5, 12, 24),
        compute_oral_curve,
        lambda rng, mean: mean * rng.lognormal(0, 0.15, mean.shape),
        study_count=100,
    ),
    "sparse_decay": Design(
        {
            "parameters": {"x0": "positive", "k": "positive"},
            "odes": {"x": "-k*x"},
            "initial": {"x": "x0"},
            "observe": {"y": "x"},
        },
        {"x0": 10, "k": 0.3},
        {"x0": 0.25, "k": 0.4},
        (0.5, 3, 7),
        lambda values, time: values["x0"] * np.exp(-values["k"] * time),
        lambda rng, mean: rng.normal(mean, 0.6),
    ),
    "responses": Design(
        {
            "parameters": {"a": "real", "b": "real"},
            "observe": {"y": "1/(1 + exp(-a - b*t))"},
            "noise": {"family": "binomial", "trials": 5},
        },
        {"a": -1.5, "b": 1},
        {"a": 1},
        (0, 1, 2, 3),
        lambda values, time: expit(values["a"] + values["b"] * time),
        lambda rng, mean: rng.binomial(5, mean),
        study_count=180,
    ),
}


def check_intervals(result: aicsel.FitResult, truth: Mapping[str, float]) -> dict[str, bool]:
    """An interval of `profile` covers if the profile at the truth is below its threshold.

    That takes one refit, where tracing both limits takes ten times as long.
    """
    [fitted] = result.dataset_results[0].fitted_models.values()
    problem = get_problem(fitted.model, fitted.dataset, result.session.search_options)
    values = problem.to_vector(fitted.fit.estimates)
    problem = problem.calibrate(values)
    uncertainty, min_deviance = GroupUncertainty(problem, values), problem.compute_deviance(values)
    is_covered = {}
    for name, value in truth.items():
        index = problem.parameter_names.index(name)
        refit = refit_objective(problem.create_objective({index: value}), values, REFIT_TOLERANCE)
        threshold = uncertainty.compute_threshold(np.eye(len(values))[[index]], 0.95)
        is_covered[name] = refit.deviance - min_deviance < threshold
    return is_covered


def measure_coverage(name: str, design: Design) -> None:
    rng, hits = np.random.default_rng(0), defaultdict(list)
    truth = {**design.medians, **{f"{effect}.sd": sd for effect, sd in design.sds.items()}}
    for study_number in range(1, design.study_count + 1):
        result = design.fit_study(rng)
        for parameter, is_covered in check_intervals(result, truth).items():
            hits[parameter].append(is_covered)
        bands = result.predict_curves(at=design.times).to_pandas()
        for band, curves in (
            ("confidence", design.draw_curves(rng, 1, spread=0)),
            ("population", design.draw_curves(rng, NEW_SUBJECT_COUNT)),
        ):
            lower, upper = bands[[f"{band}_lower", f"{band}_upper"]].to_numpy().T
            hits[f"{band} band"].append(np.mean((lower <= curves) & (curves <= upper)))
        if study_number % BATCH_SIZE == 0:
            shares = ", ".join(f"{key} {np.mean(values):.0%}" for key, values in hits.items())
            print(f"{name}, {study_number} studies: {shares}", flush=True)


def measure_suggestions(name: str, design: Design) -> None:
    """Count the pooled fits that suggest `random`, without and with variation."""
    rng = np.random.default_rng(0)
    for spread in (0, 1):
        suggested: list[set[str]] = []
        for _ in range(SUGGESTION_STUDIES):
            ranking = design.fit_study(rng, is_pooled=True, spread=spread).get_ranking()
            dependence = ranking.independence.dependence
            if dependence and dependence.suggestion:
                suggested.append(set(dependence.suggestion.parameters))
        correct_count = sum(names <= design.sds.keys() for names in suggested) if spread else 0
        print(
            f"{name}, {'with' if spread else 'without'} variation: {len(suggested)} of "
            f"{SUGGESTION_STUDIES} suggest `random`; {correct_count} name only true effects",
            flush=True,
        )


MEASUREMENTS = {"coverage": measure_coverage, "suggestions": measure_suggestions}

if __name__ == "__main__":
    arguments = sys.argv[1:]
    for measurement in [name for name in MEASUREMENTS if name in arguments] or MEASUREMENTS:
        for design_name in [name for name in DESIGNS if name in arguments] or DESIGNS:
            MEASUREMENTS[measurement](design_name, DESIGNS[design_name])

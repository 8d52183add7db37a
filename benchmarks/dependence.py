"""How often the default analysis is right when the errors are not independent. Simulated data.

    python benchmarks/dependence.py [--datasets 200] [DESIGN ...]

Each design fits the true model, three that extend it and one that is clearly wrong. The columns are
shares of the datasets: the weights changed; the true model is in the 95% set, by the textbook and
the robust weights; the wrong one is in the robust set; and the interval of `k` covers its true
value, as the estimate ± 2 standard errors (textbook, robust) and from `profile`.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import signal

import aicsel

TRUE_RATE = 0.3
END_TIME = 16


@dataclass(frozen=True)
class System:
    """`truth` is the prediction as a function of `t` and `k`, with a maximum near 1."""

    spec: dict
    truth: Callable


def list_models(extensions, wrong):
    """`extensions` holds the two parameters that the true model fixes, with their values."""
    first, second = ({name: value} for name, value in extensions.items())
    return {
        "true_model": {"parameters": first | second},
        "first": {"parameters": second},
        "second": {"parameters": first},
        "both": {},
        "wrong": wrong,
    }


RISE = System(
    {
        "parameters": {"a": "positive", "k": "positive", "h": [0.3, 3], "d": "real"},
        "observe": {"y": "a*(1 - exp(-(k*t)^h)) + d*t"},
        "models": list_models({"h": 1, "d": 0}, {"observe": {"y": "k*t"}}),
    },
    lambda t, k: 1 - np.exp(-k * t),
)


def build_chain(scale):
    """The intermediate of two first-order steps. The range of `k` excludes the mirror solution."""
    parameters = {"x0": "positive", "k": [0, 0.6], "q": [0.6, 10], "r": [0, 5], "b": "positive"}
    spec = {
        "parameters": parameters,
        "odes": {"x": "-q*x + r*z^2/x0", "z": "q*x - r*z^2/x0 - k*z"},
        "initial": {"x": "x0", "z": 0},
        "observe": {"y": "z + b"},
        "models": list_models({"r": 0, "b": 0}, {"observe": {"y": "x0*k"}}),
    }
    return System(spec, lambda t, k: scale * 1.9 / (1.2 - k) * (np.exp(-k * t) - np.exp(-1.2 * t)))


CHAIN = build_chain(1)
SURVIVAL = System(
    {
        "parameters": {"k": "positive", "h": [0.3, 3], "c": [0, 1]},
        "observe": {"y": "c + (1 - c)*exp(-(k*t)^h)"},
        "models": list_models({"h": 1, "c": 0}, {"observe": {"y": "k/(1 + k)"}}),
    },
    lambda t, k: np.exp(-k * t),
)


def draw_ar1(rng, shape, correlation):
    innovations = rng.normal(size=shape)
    innovations[:, 1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], innovations)


def add_drift(correlation, white=0.0):
    def draw_values(rng, mean):
        drift = np.sqrt(1 - white) * draw_ar1(rng, mean.shape, correlation)
        return mean + 0.03 * (drift + np.sqrt(white) * rng.normal(size=mean.shape))

    return draw_values


def add_offsets(rng, mean):
    return rng.normal(mean, 0.02) + rng.normal(0, 0.03, (len(mean), 1))


def draw_clumped_counts(rng, mean):
    return rng.negative_binomial(8, 8 / (8 + mean))


def draw_drifting_counts(rng, mean):
    return rng.poisson(mean * np.exp(0.15 * draw_ar1(rng, mean.shape, 0.8) - 0.15**2 / 2))


def draw_litters(rng, mean):
    return rng.binomial(20, rng.beta(6 * mean, 6 * (1 - mean)))


@dataclass(frozen=True)
class Design:
    system: System
    draw_values: Callable
    time_count: int = 100
    series_count: int = 1
    rate_sd: float = 0  # of log `k` between series
    spec: dict = field(default_factory=dict)


WELLS = {"experiments": "well"}
POISSON = {"noise": {"family": "poisson"}}
STUDENT = {"noise": {"family": "student_t", "df": 5}}
BINOMIAL = {"noise": {"family": "binomial", "trials": 20}}
DESIGNS = {
    "curve_independent": Design(RISE, add_drift(0)),
    "ode_independent": Design(CHAIN, add_drift(0), 25, 4, spec=WELLS),
    "curve_ar_0.5": Design(RISE, add_drift(0.5)),
    "curve_ar_0.85": Design(RISE, add_drift(0.85)),
    "ode_ar_0.85": Design(CHAIN, add_drift(0.85)),
    "curve_four_series": Design(RISE, add_drift(0.85), 40, 4),
    "ode_four_series": Design(CHAIN, add_drift(0.85), 40, 4, spec=WELLS),
    "offsets": Design(RISE, add_offsets, 12, 6, spec=WELLS),
    "unequal_rates": Design(RISE, add_drift(0), 12, 6, rate_sd=0.2, spec=WELLS),
    "clumped_counts": Design(build_chain(200), draw_clumped_counts, 40, spec=POISSON),
    "drifting_counts": Design(build_chain(200), draw_drifting_counts, spec=POISSON),
    "litters": Design(SURVIVAL, draw_litters, 8, 5, spec=BINOMIAL),
    "student_ar_0.85": Design(RISE, add_drift(0.85), spec=STUDENT),
    "slow_drift_and_white": Design(RISE, add_drift(0.95, white=0.3)),
    "short_series": Design(RISE, add_drift(0.7), 25),
}


def simulate_table(design, dataset_count, rng):
    shape = design.series_count, design.time_count
    time = np.linspace(0, END_TIME, design.time_count + 1)[1:]
    wells, times = np.meshgrid(np.arange(design.series_count), time, indexing="ij")
    tables = []
    for index in range(dataset_count):
        rates = TRUE_RATE * rng.lognormal(0, design.rate_sd, (design.series_count, 1))
        values = design.draw_values(rng, np.broadcast_to(design.system.truth(time, rates), shape))
        columns = {"well": wells.ravel(), "t": times.ravel(), "y": values.ravel()}
        tables.append(pd.DataFrame({"study": index, **columns}))
    return pd.concat(tables)


def measure_design(design, dataset_count, seed):
    table = simulate_table(design, dataset_count, np.random.default_rng(seed))
    spec = {"data": "simulated.csv", "datasets": "study", **design.system.spec, **design.spec}
    result = aicsel.fit_models(spec, data=table, no_cache=True, jobs=1)
    ranking = result.ranking.to_pandas()
    true, wrong = (ranking[ranking["model"] == name] for name in ("true_model", "wrong"))
    profiles = result.compute_profiles(model="true_model", parameter="k")
    intervals = profiles.get_table(profiles.table_names[0]).to_pandas()

    def compute_coverage(prefix):
        estimate = true.get(f"{prefix}est.k", true["est.k"]).fillna(true["est.k"])
        error = true.get(f"{prefix}se.k", true["se.k"]).fillna(true["se.k"])
        return ((estimate - TRUE_RATE).abs() < 2 * error).mean()

    return [
        (true["weight"] != true["robust_weight"]).mean(),
        true["in_set"].mean(),
        true["robust_in_set"].mean(),
        wrong["robust_in_set"].mean(),
        compute_coverage(""),
        compute_coverage("robust_"),
        ((intervals["lower"] < TRUE_RATE) & ~(intervals["upper"] < TRUE_RATE)).mean(),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("designs", nargs="*", choices=DESIGNS)
    parser.add_argument("--datasets", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    headers = ["changed", "in set", "robust", "wrong", "covers", "robust", "profile"]
    print(f"{'':22}", *(f"{header:>8}" for header in headers))
    for name in arguments.designs or DESIGNS:
        shares = measure_design(DESIGNS[name], arguments.datasets, arguments.seed)
        print(f"{name:22}", *(f"{share:8.1%}" for share in shares), flush=True)


if __name__ == "__main__":
    main()

"""How often a default fit finds the optimum of a textbook model, on simulated data.

python benchmarks/zoo.py [--seed N] [KIND or MODEL...]

A fit succeeds if it is at least as good as a local fit from the true values. Each file in
zoo_models/ is one kind. An entry is a model block, with these abbreviations:

- `y`: the formula of the only observable;
- `positive`, `real`: true values by name; `bounded`: [true value, lower, upper] by name;
- `t` or `x`: [first, last, count] of the samples, then `log` or `random` unless evenly spaced;
- `family` and `sd`: the noise.
"""

import argparse
import tempfile
import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from aicsel.core.dataset import Dataset, Floats
from aicsel.core.flags import FlagKind, has_flag
from aicsel.core.model import Model
from aicsel.core.options import Integrator, SearchOptions
from aicsel.core.results import OPTIMUM_TOLERANCE, Fit
from aicsel.estimation.problem import build_problem
from aicsel.estimation.refit import refit_locally
from aicsel.io.spec.loading import load_spec
from aicsel.model_search.tasks import run_finalization, run_search

MODEL_DIRECTORY = Path(__file__).parent / "zoo_models"
REFERENCE_TOLERANCE = 1e-4

type Entry = Mapping[str, Any]


@dataclass(frozen=True)
class Outcome:
    fit: Fit
    shortfall: float  # the deviance of `fit` minus that of the local fit from the true values
    search_seconds: float

    @property
    def is_miss(self) -> bool:
        return self.shortfall > OPTIMUM_TOLERANCE

    @property
    def is_flagged(self) -> bool:
        return self.fit.loglik is None or has_flag(self.fit.flags, FlagKind.UNCONFIRMED)


def build_spec(entry: Entry) -> tuple[dict[str, Any], dict[str, float]]:
    """Return the spec of `entry` and its true values."""
    abbreviations = {"y", "positive", "real", "bounded", "t", "x", "family", "sd"}
    spec = {key: value for key, value in entry.items() if key not in abbreviations}
    ranges, truth = {}, {"noise.sd": entry.get("sd", 1)}
    for kind in ("positive", "real"):
        ranges |= dict.fromkeys(entry.get(kind, {}), kind)
        truth |= entry.get(kind, {})
    for name, (value, *bounds) in entry.get("bounded", {}).items():
        ranges[name], truth[name] = bounds, value
    noise = {"family": entry.get("family", "normal")} | (
        {"sigma": "shared"} if "sd" in entry else {}
    )
    spec |= {"data": "data.csv", "parameters": ranges, "noise": noise}
    if "events" in spec:
        spec["samples"] = "after"
    return {"observe": {"y": entry.get("y")}} | spec, truth


def draw_design(design: list[Any], rng: np.random.Generator) -> Floats:
    first, last, count, *spacing = design
    if spacing == ["random"]:
        return np.sort(rng.uniform(first, last, count))
    return (np.geomspace if spacing == ["log"] else np.linspace)(first, last, count)


def simulate_entry(name: str, entry: Entry, seed: int) -> tuple[Model, Dataset, float]:
    """Return the model, simulated data, and the deviance of a local fit from the true values."""
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    spec, truth = build_spec(entry)
    axis = "t" if "t" in entry else "x"
    placeholders = ",1" * len(spec["observe"])
    lines = [",".join([axis, *spec["observe"]])]
    lines += [f"{value}{placeholders}" for value in draw_design(entry[axis], rng)]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "data.csv").write_text("\n".join(lines))
        Path(directory, "spec.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
        collection = load_spec(str(Path(directory, "spec.yaml")))
    model = next(iter(collection.iter_models()))
    problem = build_problem(model, collection.datasets[0], Integrator.COMPILED)
    values = problem.to_vector(truth)
    prediction = problem.simulator.predict_measurements(values)
    sample = problem.likelihood.draw_sample(rng, prediction.mean, prediction.scale)
    problem = build_problem(
        model, problem.replace_measurements(sample).dataset, Integrator.COMPILED
    )
    reference = refit_locally(problem, values, REFERENCE_TOLERANCE)
    return model, problem.dataset, min(reference.deviance, problem.compute_deviance(values))


def fit_entry(name: str, entry: Entry, seed: int) -> Outcome:
    model, dataset, reference_deviance = simulate_entry(name, entry, seed)
    options, start_time = SearchOptions(seed=seed), time.process_time()
    optimum = run_search(model, dataset, options)
    seconds = time.process_time() - start_time
    fit = run_finalization(model, dataset, options, optimum)
    deviance = np.inf if fit.loglik is None else -2 * fit.loglik
    return Outcome(fit, deviance - reference_deviance, seconds)


def load_entries(selection: list[str]) -> dict[str, Entry]:
    return {
        name: entry
        for path in sorted(MODEL_DIRECTORY.glob("*.yaml"))
        for name, entry in yaml.load(path.read_text(), yaml.CSafeLoader).items()
        if not selection or name in selection or path.stem in selection
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the data and of the search")
    parser.add_argument("selection", nargs="*")
    arguments = parser.parse_args()
    outcomes = []
    for name, entry in load_entries(arguments.selection).items():
        outcomes.append(outcome := fit_entry(name, entry, arguments.seed))
        fit = outcome.fit
        print(
            f"{name:28}{'MISS' if outcome.is_miss else 'ok':5}{outcome.shortfall:9.2f}"
            f"{outcome.search_seconds:7.2f} s  {fit.hits}/{fit.starts}",
            *fit.flags,
            fit.reason,
            flush=True,
        )
    misses = [outcome for outcome in outcomes if outcome.is_miss]
    print(
        f"{len(outcomes) - len(misses)} of {len(outcomes)} reached the optimum; "
        f"{sum(not miss.is_flagged for miss in misses)} misses are unflagged; "
        f"{sum(outcome.is_flagged and not outcome.is_miss for outcome in outcomes)} successes are "
        f"flagged; {sum(outcome.search_seconds for outcome in outcomes):.0f} CPU s of search"
    )


if __name__ == "__main__":
    main()

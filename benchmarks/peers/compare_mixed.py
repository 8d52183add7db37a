"""Random effects: aicsel from no starting values, beside nlmixr2's FOCEI from good ones.

The measure is the CPU time of one fit with its standard errors, compiling left out. RSCRIPT is the
command of an R that has nlmixr2 and a compiler. The saturable study is simulated.
"""

import csv
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import yaml
from scipy.integrate import solve_ivp

from aicsel.api.loading import load_collection
from aicsel.core.options import SearchOptions
from aicsel.model_search.tasks import run_finalization, run_search

HERE = Path(__file__).resolve().parent
SEEDS = range(1, 4)  # seed 0 compiles
ORAL_MODEL = {
    "initial": {"gut": "DOSE", "blood": 0},
    "observe": {"DV": "blood/V"},
}
MODELS = {
    "theophylline": ORAL_MODEL
    | {
        "parameters": {"ka": [0.3, 50], "CL": "positive", "V": [0.1, 5]},
        "odes": {"gut": "-ka*gut", "blood": "ka*gut - CL/V*blood"},
        "random": {"ka": "ID", "CL": "ID", "V": "ID"},
    },
    "phenobarbital": {
        "parameters": dict.fromkeys(("CL", "V", "cv"), "positive"),
        "odes": {"blood": "-CL/V*blood"},
        "initial": {"blood": 0},
        "events": {
            "doses": {
                "file": {"file": "phenobarbital.csv", "where": "EVID == 1"},
                "at": "t",
                "add": {"blood": "AMT"},
            }
        },
        "samples": "before",
        "observe": {"DV": "blood/(V*WT)"},
        "noise": {"sigma": "cv*pred"},
        "random": {"CL": "ID", "V": "ID"},
    },
    "saturable": ORAL_MODEL
    | {
        "parameters": dict.fromkeys(("ka", "Vm", "Km", "V"), "positive"),
        "odes": {"gut": "-ka*gut", "blood": "ka*gut - Vm*blood/(Km*V + blood)"},
        "noise": {"family": "lognormal"},
        "random": {"ka": "ID", "Vm": "ID", "V": "ID"},
    },
}

type Sample = tuple[int, float, float, float]  # subject, dose, time and concentration


def read_theophylline() -> list[Sample]:
    with (HERE.parents[1] / "data/theophylline.csv").open() as file:
        rows = list(csv.DictReader(line for line in file if not line.startswith("#")))
    columns = ("dose_mg_per_kg", "time_h", "conc")
    return [(int(row["subject"]), *(float(row[name]) for name in columns)) for row in rows]


def simulate_saturable(subject_count: int = 100) -> list[Sample]:
    rng, times = np.random.default_rng(0), np.array([0.5, 1, 2, 4, 6, 8, 12, 24])
    doses = np.resize([200.0, 400.0, 800.0], subject_count)
    effects = rng.normal(0, [0.4, 0.3, 0.2], (subject_count, 3))
    ka, max_rate, volume = ([1.1, 28, 47] * np.exp(effects)).T

    def compute_rates(t: float, blood: np.ndarray) -> np.ndarray:
        return ka * doses * np.exp(-ka * t) - max_rate * blood / (2 * volume + blood)

    amounts = solve_ivp(compute_rates, (0, 24), 0 * doses, t_eval=times, rtol=1e-9).y
    values = amounts / volume[:, None] * np.exp(rng.normal(0, 0.12, amounts.shape))
    return [(i + 1, doses[i], times[j], values[i, j]) for i, j in np.ndindex(values.shape)]


def write_records(path: Path, samples: list[Sample]) -> None:
    """Write the NONMEM layout, in which a record of its dose precedes each subject's samples."""
    with path.open("w") as file:
        writer, dosed_subjects = csv.writer(file), set()
        writer.writerow(["ID", "TIME", "AMT", "EVID", "DV", "DOSE"])
        for subject, dose, sample_time, value in samples:
            if subject not in dosed_subjects:
                dosed_subjects.add(subject)
                writer.writerow([subject, 0, dose, 1, 0, dose])
            writer.writerow([subject, sample_time, 0, 0, value, dose])


def measure_aicsel(directory: Path, problem: str) -> tuple[float, float]:
    """Return the median CPU seconds over the seeds, and the lowest loglik."""
    data = {"file": f"{problem}.csv", "where": "EVID == 0"}
    spec = {"data": data, "time": "TIME", "experiments": "ID", **MODELS[problem]}
    (path := directory / f"{problem}.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    collection = load_collection(path)
    model, dataset = next(iter(collection.iter_models())), collection.datasets[0]
    seconds, logliks = [], []
    for seed in (0, *SEEDS):
        start_time, options = time.process_time(), SearchOptions(seed=seed)
        fit = run_finalization(model, dataset, options, run_search(model, dataset, options))
        seconds.append(time.process_time() - start_time)
        logliks.append(fit.loglik)
    return statistics.median(seconds[1:]), min(logliks)


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.argument("rscript", nargs=-1, required=True)
def compare_tools(rscript: tuple[str, ...]) -> None:
    def run_peer(*arguments: object) -> str:
        command = [*rscript, HERE / "with_nlmixr2.R", *arguments]
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        process = subprocess.run(command, env=os.environ | threads, capture_output=True, text=True)
        if process.returncode:
            raise click.ClickException(process.stderr[-2000:])
        return process.stdout

    print("problem        aicsel s     loglik  FOCEI s     loglik  ratio")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        run_peer(directory)
        write_records(directory / "theophylline.csv", read_theophylline())
        write_records(directory / "saturable.csv", simulate_saturable())
        for problem in MODELS:
            seconds, loglik = measure_aicsel(directory, problem)
            peer_seconds, peer_loglik = map(float, run_peer(directory, problem).split()[-2:])
            print(
                f"{problem:13}  {seconds:8.2f}  {loglik:9.2f}  {peer_seconds:7.1f}  "
                f"{peer_loglik:9.2f}  {peer_seconds / seconds:5.1f}",
                flush=True,
            )


if __name__ == "__main__":
    compare_tools()

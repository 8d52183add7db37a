"""Fit problems of the PEtab benchmark collection without their nominal values, on one core.

    python benchmarks/petab_search.py [DIRECTORY] [--only NAME]... [--seeds N...] [--effort EFFORT]
                                      [--baseline OTHER_AICSEL_EXECUTABLE] [--timeout SECONDS]

Each problem is imported, every `guess` is removed, and `aicsel fit` runs as a cold command. The
gap is the best log-likelihood of the benchmark minus the reported one. DIRECTORY is as in
petab_problems.py.
"""

import argparse
import csv
import io
import math
import os
import re
import resource
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from petab_problems import DEFAULT_DIRECTORY
from releases import CURRENT

# The best of 33 optimizers in Grein et al. (2026), doi 10.5281/zenodo.21296723, CC BY 4.0.
BEST_LOGLIKS = {
    "Bertozzi": -158.864, "Blasi": 1090.562, "Boehm": -138.222, "Borghans": 132.008,
    "Brannmark": -141.825, "Bruno": 46.688, "Chen": -307.654, "Crauste": -190.457,
    "Fiedler": 58.584, "Giordano": 3488.341, "Lucarelli": -1681.652, "Okuonghae": -373.548,
    "SalazarCavazos": -366.862, "Smith": -20922.164, "Sneyd": 319.792, "Zhao": -501.227,
    "Zheng": 293.714,
}  # fmt: skip
SLOW_PROBLEMS = ("Chen", "Smith")  # run only when named
MAX_SOLVED_GAP = 1.92  # the benchmark's criterion: half the 95% quantile of chi-squared(1)


@dataclass(frozen=True)
class Run:
    cpu_seconds: float
    gap: float = math.inf
    evidence: str = "no result"

    def __str__(self) -> str:
        return f"{self.gap:10.3f}{self.cpu_seconds:8.1f}  {self.evidence:26}"


def run_command(executable: str, *arguments: object, timeout: float | None = None) -> str:
    environment = dict(os.environ)
    if executable != CURRENT:
        environment.pop("PYTHONPATH", None)  # or else the baseline could import this checkout
    command = [executable, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=timeout, env=environment
    ).stdout


def import_without_guesses(executable: str, problem: Path, directory: Path) -> Path:
    """Each installation imports for itself, because an older one may not know a newer key."""
    run_command(executable, "import", problem, "--ignore-priors", "--output", directory)
    spec = directory / "spec.yaml"
    spec.write_text(re.sub(r", guess: [^,}]+", "", spec.read_text()))
    assert "guess:" not in spec.read_text()
    return spec


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_fit(executable: str, arguments: list[object], best_loglik: float, timeout: float) -> Run:
    initial_seconds = get_child_cpu_seconds()
    try:
        output = run_command(executable, "fit", *arguments, timeout=timeout)
    except subprocess.TimeoutExpired:
        output = ""
    cpu_seconds = get_child_cpu_seconds() - initial_seconds
    row = next(csv.DictReader(io.StringIO(output)), {})
    if not row.get("loglik"):
        return Run(cpu_seconds)
    flag = " unconfirmed" if "unconfirmed" in row["flags"] else ""
    evidence = f"{row['hits']}/{row['starts']}{flag}"
    return Run(cpu_seconds, best_loglik - float(row["loglik"]), evidence)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", nargs="?", type=Path, default=DEFAULT_DIRECTORY)
    parser.add_argument("--only", action="append", default=[], choices=BEST_LOGLIKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--baseline", help="another installation, run on the same problems")
    parser.add_argument("--timeout", type=float, default=3600, help="wall seconds for each fit")
    arguments = parser.parse_args()
    with (arguments.directory / "index.csv").open() as index:
        paths = {
            row["problem"].partition("_")[0]: arguments.directory / row["problem"] / row["yaml"]
            for row in csv.DictReader(index)
        }
    executables = [CURRENT, arguments.baseline] if arguments.baseline else [CURRENT]
    print(f"{'problem':16}seed" + f"{'gap':>10}{'CPU s':>8}  {'hits/starts':26}" * len(executables))
    results = []
    for name in arguments.only or [name for name in BEST_LOGLIKS if name not in SLOW_PROBLEMS]:
        with tempfile.TemporaryDirectory() as directory:
            specs = [
                import_without_guesses(executable, paths[name], Path(directory, str(index)))
                for index, executable in enumerate(executables)
            ]
            for seed in arguments.seeds:
                options = ["--no-cache", "--jobs", "1", "--format", "csv"]
                options += ["--seed", str(seed), "--effort", arguments.effort]
                runs = [
                    run_fit(executable, [spec, *options], BEST_LOGLIKS[name], arguments.timeout)
                    for executable, spec in zip(executables, specs, strict=True)
                ]
                print(f"{name:16}{seed:4}" + "".join(map(str, runs)), flush=True)
                results.append(runs)
    solved_count = sum(runs[0].gap < MAX_SOLVED_GAP for runs in results)
    print(f"{solved_count} of {len(results)} runs end within {MAX_SOLVED_GAP} of the best loglik")
    if arguments.baseline and (solved := [r for r in results if r[1].gap < MAX_SOLVED_GAP]):
        current, baseline = (sum(runs[side].cpu_seconds for runs in solved) for side in (0, 1))
        print(f"where the baseline does: {current:.0f} s against {baseline:.0f} s", end=" ")
        print(f"({current / baseline:.2f})")


if __name__ == "__main__":
    main()

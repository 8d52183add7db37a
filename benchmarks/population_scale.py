"""The CPU time and peak memory of a fit with six random effects, against the number of subjects.

The data are simulated: ten concentrations after an oral dose, with two compartments and a baseline.
"""

import csv
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
import yaml
from scipy.linalg import expm

MEDIANS = {"ka": 3.0, "CL": 4.0, "V": 10.0, "Q": 5.0, "V2": 40.0, "base": 0.1}
EFFECT_SD, NOISE_SD, DOSE = 0.25, 0.1, 100
TIMES = np.array([0.1, 0.3, 0.7, 1.5, 3, 6, 12, 24, 48, 96])
SPEC = {
    "data": "data.csv",
    "experiments": "subject",
    "parameters": dict.fromkeys(MEDIANS, "positive") | {"ka": [1.5, 50]},
    "odes": {
        "gut": "-ka*gut",
        "blood": "ka*gut - (CL + Q)/V*blood + Q/V2*tissue",
        "tissue": "Q/V*blood - Q/V2*tissue",
    },
    "initial": {"gut": DOSE, "blood": 0, "tissue": 0},
    "observe": {"conc": "base + blood/V"},
    "noise": {"family": "lognormal"},
    "random": dict.fromkeys(MEDIANS, "subject"),
}


def simulate_study(subject_count: int) -> np.ndarray:
    """Return rows of subject, time and concentration."""
    rng = np.random.default_rng(subject_count)
    factors = np.exp(rng.normal(0, EFFECT_SD, (subject_count, len(MEDIANS))))
    ka, clearance, volume, flow, tissue_volume, base = (factors * list(MEDIANS.values())).T
    rates = np.zeros((subject_count, 3, 3))
    rates[:, 0, 0], rates[:, 1, 0], rates[:, 1, 1] = -ka, ka, -(clearance + flow) / volume
    rates[:, 1, 2], rates[:, 2, 2] = flow / tissue_volume, -flow / tissue_volume
    rates[:, 2, 1] = flow / volume
    amounts = DOSE * expm(rates[:, None] * TIMES[:, None, None])[..., 1, 0]
    means = base[:, None] + amounts / volume[:, None]
    subjects, times = np.meshgrid(np.arange(subject_count), TIMES, indexing="ij")
    values = means * np.exp(rng.normal(0, NOISE_SD, means.shape))
    return np.column_stack([subjects.ravel(), times.ravel(), values.ravel()])


def measure_fit(directory: Path) -> tuple[float, float, dict[str, str]]:
    """Return the CPU seconds, the peak memory in MB and the result of a cold command."""
    executable = Path(sys.executable).with_name("aicsel")
    command = [executable, "fit", "spec.yaml", "--no-cache", "--jobs", "1", "-f", "csv"]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    (row,) = csv.DictReader(io.StringIO(output))
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, row


@click.command(help=__doc__)
@click.argument("subject_counts", nargs=-1, type=int)
def measure_scaling(subject_counts: tuple[int, ...]) -> None:
    print("subjects  CPU s     MB  loglik_error  largest error of an estimate, in s.e.  flags")
    true_values = MEDIANS | {f"{name}.sd": EFFECT_SD for name in MEDIANS} | {"noise.sd": NOISE_SD}
    for subject_count in subject_counts or (100, 1000):
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            (directory / "spec.yaml").write_text(yaml.safe_dump(SPEC))
            rows = simulate_study(subject_count)
            np.savetxt(
                directory / "data.csv", rows, "%.6g", ",", header="subject,t,conc", comments=""
            )
            seconds, megabytes, fit = measure_fit(directory)
        worst_error = max(
            abs(float(fit[f"est.{name}"]) - value) / float(fit.get(f"se.{name}") or "inf")
            for name, value in true_values.items()
        )
        print(
            f"{subject_count:8}  {seconds:5.1f}  {megabytes:5.0f}  "
            f"{float(fit['loglik_error']):12.3f}  {worst_error:37.1f}  {fit['flags']}",
            flush=True,
        )


if __name__ == "__main__":
    measure_scaling()

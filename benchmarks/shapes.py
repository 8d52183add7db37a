"""Specs that stress the engine, on data simulated here with NumPy and SciPy.

python benchmarks/shapes.py OTHER_AICSEL_EXECUTABLE [SHAPE ...]

runs each of `COMPARED_SHAPES` as a cold command on one core, in this checkout and in the other
installation, and prints their CPU time, peak memory and likelihoods.
"""

import csv
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import numpy as np
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.stats import poisson


def _write_spec(directory: Path, spec: str, **columns: np.ndarray) -> Path:
    table = np.column_stack([np.ravel(column) for column in np.broadcast_arrays(*columns.values())])
    np.savetxt(directory / "data.csv", table, "%.8g", ",", header=",".join(columns), comments="")
    (directory / "spec.yaml").write_text("data: data.csv\n" + dedent(spec))
    return directory / "spec.yaml"


def _add_noise(mean: np.ndarray, log_sigma: float = 0.05) -> np.ndarray:
    return mean * np.exp(np.random.default_rng(0).normal(0, log_sigma, mean.shape))


ORAL_SPEC = """
parameters: {ka: positive, ke: positive, scale: %s}
odes: {gut: -ka*gut, blood: ka*gut - ke*blood}
initial: {gut: dose, blood: 0}
observe: {y: scale*blood}
noise: {family: lognormal}
"""


def _compute_oral_concentration(t: np.ndarray, dose: np.ndarray) -> np.ndarray:
    return dose * 1.25 * (np.exp(-0.3 * t) - np.exp(-1.5 * t))


def write_many_rows(directory: Path, count: int) -> Path:
    t, dose = np.linspace(0.1, 12, count), np.array(5.0)
    return _write_spec(
        directory,
        ORAL_SPEC % "positive",
        t=t,
        dose=dose,
        y=_add_noise(_compute_oral_concentration(t, dose)),
    )


def write_many_experiments(directory: Path, count: int) -> Path:
    t, dose = np.linspace(0.5, 12, 10), np.linspace(1, 9, count)[:, None]
    spec = ORAL_SPEC % "positive" + "experiments: dose"
    return _write_spec(
        directory, spec, t=t, dose=dose, y=_add_noise(_compute_oral_concentration(t, dose))
    )


def write_gels(directory: Path, has_scale_per_gel: bool) -> Path:
    t, dose, gel = np.linspace(0.5, 12, 12), np.array([[1], [4]]), np.arange(50)[:, None, None]
    spec = ORAL_SPEC % ("{range: positive, per: gel}" if has_scale_per_gel else "positive")
    y = _add_noise(_compute_oral_concentration(t, dose) * (1 + gel / 50))
    return _write_spec(directory, spec + "experiments: [gel, dose]", t=t, dose=dose, gel=gel, y=y)


def write_hill_oscillator(directory: Path) -> Path:
    spec = """
    parameters: {a: positive, K: positive, n: [1, 12], d: positive, e: positive, g: positive}
    odes:
      m: a/(1 + (q/K)^n) - d*m
      p: tanh(m) - d*p
      q: p*exp(-g*q) - e*q
    initial: {m: 0, p: 0, q: 0}
    observe: {y: m, z: q}
    noise: {sigma: separate}
    """

    def compute_rates(t: float, x: np.ndarray) -> list[float]:
        m, p, q = x
        production = 0.8 / (1 + (q / 1.5) ** 8)
        return [production - 0.3 * m, np.tanh(m) - 0.3 * p, p * np.exp(-0.1 * q) - 0.5 * q]

    t = np.linspace(1, 60, 40)
    y, _, z = _add_noise(solve_ivp(compute_rates, (0, 60), [0, 0, 0], t_eval=t, rtol=1e-8).y)
    return _write_spec(directory, spec, t=t, y=y, z=z)


def write_many_states(directory: Path, count: int = 50) -> Path:
    """A stiff chain with exchange between neighbours and loss from each link."""
    lines = [f"  r{i}: x{i} -> x{i + 1}; k{i % 3}*x{i} - back*x{i + 1}" for i in range(count - 1)]
    lines += [f"  loss{i}: x{i} -> ; loss*x{i}" for i in range(count)]
    initial_values = ", ".join(f"x{i}: {int(i == 0)}" for i in range(count))
    spec = [
        "parameters: {k0: positive, k1: positive, k2: positive, back: positive, loss: positive}",
        f"initial: {{{initial_values}}}\nobserve: {{a: x3, b: x20, c: x{count - 1}}}",
        "noise: {sigma: separate}\nreactions:",
    ]
    forward = np.resize([3.0, 500, 8], count - 1)
    matrix = np.diag(forward, -1) + np.diag(np.full(count - 1, 2.0), 1)
    matrix -= np.diag(matrix.sum(axis=0) + 0.05)
    t = np.linspace(0.5, 20, 30)
    x = np.array([expm(matrix * time)[[3, 20, -1], 0] for time in t]).T
    a, b, c = x + np.random.default_rng(0).normal(0, 0.03, x.shape) * x.max(axis=1)[:, None]
    return _write_spec(directory, "\n".join(spec + lines), t=t, a=a, b=b, c=c)


def write_dense_logistic(directory: Path) -> Path:
    spec = """
    parameters: {r: positive, K: positive, x0: positive}
    odes: {x: r*x*(1 - x/K)}
    initial: {x: x0}
    observe: {y: x}
    """
    t = np.linspace(0, 24, 100_000)
    y = 10 / (1 + 99 * np.exp(-0.5 * t)) + np.random.default_rng(0).normal(0, 0.2, t.shape)
    return _write_spec(directory, spec, t=t, y=y)


def write_long_chain(directory: Path, count: int) -> Path:
    """Transit through `count` stages with loss. One early stage and the total are observed."""
    states = [f"x{i}" for i in range(count)]
    lines = [
        "parameters: {k: positive, d: positive}\nnoise: {sigma: separate}\nstart: 0",
        f"initial: {{{', '.join(f'{state}: {int(state == "x0")}' for state in states)}}}",
        f"observe: {{y: x3, total: {' + '.join(states)}}}\nodes:\n  x0: -(k + d)*x0",
        *(f"  {state}: k*{source} - (k + d)*{state}" for source, state in pairwise(states)),
    ]
    t = np.linspace(0.5, 10, 20)
    means = np.exp(-0.1 * t) * [poisson.pmf(3, 1.2 * t), np.ones_like(t)]
    y, total = means + np.random.default_rng(0).normal(0, 0.005, means.shape)
    return _write_spec(directory, "\n".join(lines), t=t, y=y, total=total)


def write_many_parameters(directory: Path, subject_count: int = 49) -> Path:
    """Two rates for each subject, and a shared scale and sigma."""
    t, subject = np.linspace(0.25, 12, 12), np.arange(subject_count)[:, None]
    ka, ke = 1.5 + subject / 40, 0.2 + subject % 7 / 40
    y = _add_noise(5 * ka / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t)))
    spec = ORAL_SPEC.replace("positive,", "{range: positive, per: subject},") % "positive"
    spec += "experiments: subject"
    return _write_spec(directory, spec, t=t, subject=subject, dose=np.array(5), y=y)


def write_counts(directory: Path) -> Path:
    spec = """
    parameters: {beta: positive, gamma: positive, I0: positive, rho: [0, 1], size: positive}
    reactions: {infection: S -> I + C; beta*S*I/1e6, recovery: I -> ; gamma*I}
    initial: {S: 1e6, I: I0, C: 0}
    observe:
      cases: rho*(C - at(C, t - 1))
    noise: {family: negative_binomial, size: size}
    """
    t = np.arange(366)
    susceptible = solve_ivp(
        lambda t, x: np.array([-1, 1]) * 0.16e-6 * x[0] * x[1] - [0, 0.1 * x[1]],
        (0, 365), [1e6, 20], t_eval=t, rtol=1e-9,
    ).y[0]  # fmt: skip
    cases = np.random.default_rng(0).negative_binomial(15, 15 / (15 - 0.4 * np.diff(susceptible)))
    return _write_spec(directory, spec, t=t[1:], cases=cases)


def write_implicit_unknown(directory: Path) -> Path:
    """Only the unbound drug is cleared."""
    spec = """
    experiments: dose
    parameters: {k: positive, Kd: positive, sites: positive}
    solve:
      free: {equation: free + sites*free/(Kd + free) = total, range: [0, dose]}
    odes: {total: -k*free}
    initial: {total: dose}
    observe: {y: total}
    noise: {family: lognormal}
    """

    def compute_rates(t: float, total: np.ndarray) -> np.ndarray:
        linear_term = total - 3 - 0.4
        return -0.7 * (linear_term + np.sqrt(linear_term**2 + 4 * 0.4 * total)) / 2

    t, dose = np.linspace(0.5, 24, 20), np.array([1.0, 3, 10, 30])
    y = _add_noise(solve_ivp(compute_rates, (0, 24), dose, t_eval=t, rtol=1e-9).y)
    return _write_spec(directory, spec, t=t, dose=dose[:, None], y=y)


def write_spectra(
    directory: Path, wavelength_count: int = 50, time_count: int = 400, component_count: int = 3
) -> Path:
    """A chain of first-order steps, in which each species has its own absorption spectrum."""
    rates, species = np.array([2.0, 0.4, 0.08, 0.01])[:component_count], "ABCD"[:component_count]
    t, wavelength = np.geomspace(0.02, 3 / rates[-1], time_count), np.arange(wavelength_count)
    matrix = np.diag(-rates) + np.diag(rates[:-1], -1)
    amounts = np.array([expm(matrix * time)[:, 0] for time in t])
    centers = np.linspace(0.2, 0.8, component_count)[:, None] * wavelength_count
    spectra = np.exp(-(((wavelength - centers) / (0.25 * wavelength_count)) ** 2))
    y = amounts @ spectra + np.random.default_rng(0).normal(0, 0.01, (time_count, wavelength_count))
    lines = ["parameters:"]
    for name in species:
        lines += [f"  k{name}: positive", f"  e{name}: {{range: real, per: wavelength}}"]
    lines.append("reactions:")
    for name, product in zip(species, [*species[1:], ""], strict=True):
        lines.append(f"  from_{name}: {name} -> {product}; k{name}*{name}")
    lines.append(f"initial: {{{', '.join(f'{name}: {int(name == "A")}' for name in species)}}}")
    lines.append(f"observe: {{y: {' + '.join(f'e{name}*{name}' for name in species)}}}")
    return _write_spec(
        directory, "\n".join(lines), t=t[:, None], wavelength=400 + 5 * wavelength, y=y
    )


def write_plate(directory: Path, well_count: int = 192) -> Path:
    """Growth curves. Every 24th well is blank, and every 16th grows late and slowly."""
    spec = """
    datasets: well
    parameters: {base: real, A: positive, mu: positive, lag: real}
    assumptions:
      curve:
        logistic:
          observe: {od: base + A/(1 + exp(4*mu/A*(lag - t) + 2))}
        gompertz:
          observe: {od: base + A*exp(-exp(mu*exp(1)/A*(lag - t) + 1))}
        richards:
          parameters: {v: positive}
          observe: {od: base + A*(1 + v*exp(1 + v + mu/A*(1 + v)^(1 + 1/v)*(lag - t)))^(-1/v)}
    """
    rng, t, well = np.random.default_rng(0), np.linspace(0, 24, 97), np.arange(well_count)[:, None]
    height, rate, lag = np.array([1.0, 0.2, 4])[:, None, None] * rng.lognormal(
        0, 0.2, (3, *well.shape)
    )
    rate, lag = np.where(well % 16 == 5, [rate / 4, lag + 9], [rate, lag])
    growth = height / (1 + np.exp(4 * rate / height * (lag - t) + 2)) * (well % 24 != 23)
    od = 0.09 + growth + rng.normal(0, 0.01, growth.shape)
    return _write_spec(directory, spec, t=t, well=well, od=od)


def write_many_observables(directory: Path, count: int) -> Path:
    """Reporters of one decay, each with its own scale and sigma."""
    t, index = np.linspace(0.5, 12, 20), np.arange(count)[:, None]
    signal = (1 + index / count) * _compute_oral_concentration(t, np.array(1.0))
    y = signal + np.random.default_rng(0).normal(0, 0.01 * (1 + index % 5), signal.shape)
    lines = [
        "odes: {gut: -ka*gut, blood: ka*gut - ke*blood}\ninitial: {gut: 1, blood: 0}",
        "noise: {sigma: separate}\nparameters:\n  ka: positive\n  ke: positive",
        *(f"  s{index}: positive" for index in range(count)),
        "observe:",
        *(f"  y{index}: s{index}*blood" for index in range(count)),
    ]
    columns = {f"y{index}": values for index, values in enumerate(y)}
    return _write_spec(directory, "\n".join(lines), t=t, **columns)


LARGE_SPECS: dict[str, Callable[[Path], Path]] = {
    "Hill, exp and tanh terms": write_hill_oscillator,
    "count data": write_counts,
    "an implicit unknown": write_implicit_unknown,
    "50 states": write_many_states,
    "100 parameters": write_many_parameters,
    "100 experiments": lambda directory: write_many_experiments(directory, 100),
    "100,000 rows": lambda directory: write_many_rows(directory, 100_000),
}

# By name: the command, and the function that writes its spec.
COMPARED_SHAPES: dict[str, tuple[str, Callable[[Path], Path]]] = {
    "plate": ("fit", write_plate),
    "profile": ("profile", partial(write_many_parameters, subject_count=40)),
    "spectra": ("fit", write_spectra),
    "large-spectra": (
        "fit",
        partial(write_spectra, wavelength_count=49, time_count=923, component_count=4),
    ),
    "100000-times": ("fit", write_dense_logistic),
    "1000-states": ("fit", partial(write_long_chain, count=1000)),
    "1001-states": ("fit", partial(write_long_chain, count=1001)),
    "50-observables": ("fit", partial(write_many_observables, count=50)),
    "500-observables": ("fit", partial(write_many_observables, count=500)),
}


class CommandRun(NamedTuple):
    cpu_seconds: float
    peak_megabytes: float
    rows: list[dict[str, str]]


def run_cold_command(executable: str, command: str, spec: Path) -> CommandRun:
    arguments = [executable, command, spec, "--no-cache", "--jobs", "1", "--quiet", "-f", "csv"]
    environment = dict(os.environ)
    if Path(executable).parent != Path(sys.executable).parent:
        environment.pop("PYTHONPATH", None)  # it may point to this checkout
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, env=environment) as child:
        output, usage = child.stdout.read(), os.wait4(child.pid, 0)[2]
    rows = list(csv.DictReader(io.StringIO(output)))
    return CommandRun(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, rows)


def format_differences(current: CommandRun, other: CommandRun) -> str:
    """Compare the log-likelihoods of fits, or the limits of profiles."""
    if not (current.rows and len(current.rows) == len(other.rows)):
        return f"{len(current.rows)} rows against {len(other.rows)}"

    def read_column(run: CommandRun, name: str) -> np.ndarray:
        rows = sorted(
            run.rows, key=lambda row: (row["dataset"], row["model"], row.get("parameter"))
        )
        return np.array([float(row[name] or "nan") for row in rows])

    if "loglik" in current.rows[0]:
        gains = read_column(current, "loglik") - read_column(other, "loglik")
        return f"loglik differs by {gains.min():+.4f} to {gains.max():+.4f}"
    ratios = [read_column(current, name) / read_column(other, name) for name in ("lower", "upper")]
    return f"limits differ by at most {np.abs(np.subtract(ratios, 1)).max():.4%}"


def compare_shape(name: str, other_executable: str) -> None:
    command, write_spec = COMPARED_SHAPES[name]
    executables = str(Path(sys.executable).with_name("aicsel")), other_executable
    with tempfile.TemporaryDirectory() as directory:
        spec = write_spec(Path(directory))
        current, other = (run_cold_command(path, command, spec) for path in executables)
    print(
        f"{name}: {current.cpu_seconds:.1f} CPU s against {other.cpu_seconds:.1f}",
        f"({other.cpu_seconds / current.cpu_seconds:.1f} times faster),",
        f"{current.peak_megabytes:.0f} MB against {other.peak_megabytes:.0f};",
        format_differences(current, other),
        flush=True,
    )


if __name__ == "__main__":
    for shape_name in sys.argv[2:] or COMPARED_SHAPES:
        compare_shape(shape_name, sys.argv[1])

"""aicsel beside pyPESTO, COPASI and the plain script, one after another on one core.

The measure is CPU time for each random start that ends within 0.1 of the best known -2 loglik,
compiling left out; and then the time from a cold command to the hare and lynx ranking.
"""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import click
from hare_lynx import write_problems

HERE = Path(__file__).resolve().parent
HARE_LYNX_DEVIANCES = (230.509, 230.517, 230.509, 230.517)
# The best known -loglik, and each peer's CPU seconds. COPASI cannot express the last two.
PUBLISHED = {
    "Boehm": (138.222, {"pypesto": 60, "copasi": 30}),
    "Bruno": (-46.688, {"pypesto": 15, "copasi": 15}),
    "Sneyd": (-319.792, {"pypesto": 150, "copasi": 60}),
    "Fiedler": (-58.584, {"pypesto": 300}),
    "Zheng": (-286.330, {"pypesto": 300}),
}
HARE_LYNX_SECONDS = {"pypesto": 10, "copasi": 5, "scipy": 10}


@dataclass(frozen=True)
class Speed:
    seconds: float  # for each hit; with no hit, the time spent, which is less
    hits: int

    def __str__(self) -> str:
        return f"{'' if self.hits else 'over '}{self.seconds:.3g} ({self.hits})"


@dataclass(frozen=True)
class Benchmark:
    peers: Path  # the directory of the peers' Python, and of the build tools that AMICI calls
    directory: Path
    time_factor: float

    def run_command(self, *command: object) -> str:
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        path = {"PATH": f"{self.peers}{os.pathsep}{os.environ['PATH']}"}
        process = subprocess.run(
            list(map(str, command)), cwd=self.directory, env=os.environ | threads | path,
            capture_output=True, text=True,
        )  # fmt: skip
        if process.returncode:
            sys.exit(process.stderr[-2000:])
        return process.stdout

    def measure_speed(self, tool: str, problem: Path, best: float, seconds: float) -> Speed:
        python = sys.executable if tool in ("aicsel", "scipy") else self.peers / "python"
        printed = self.run_command(
            python, HERE / f"with_{tool}.py", problem, seconds * self.time_factor
        )
        run = json.loads(printed.splitlines()[-1])
        hits = sum(deviance < best + 0.1 for deviance in run["deviances"])
        return Speed(run["cpu"] / max(hits, 1), hits)

    def compare_tools(
        self, name: str, problems: dict[Path, float], seconds: dict[str, int]
    ) -> float:
        """Times are summed over the problems, and the hits are those of the hardest."""
        speeds = {}
        for tool, budget in {"aicsel": min(seconds.values()) / 5, **seconds}.items():
            by_problem = [
                self.measure_speed(tool, problem, best, budget)
                for problem, best in problems.items()
            ]
            speeds[tool] = Speed(
                sum(s.seconds for s in by_problem), min(s.hits for s in by_problem)
            )
        ratio = min(speeds[tool].seconds for tool in seconds) / speeds["aicsel"].seconds
        cells = (speeds.get(tool, "") for tool in ("aicsel", "pypesto", "copasi", "scipy"))
        print(f"| {name} | {' | '.join(map(str, cells))} | {ratio:.0f} |", flush=True)
        return ratio

    def time_cold_start(self, name: str, *command: object) -> None:
        start_time = time.perf_counter()
        printed = self.run_command(*command)
        is_correct = all(aicc in printed for aicc in ("247.80", "254.1"))
        print(
            f"{name}: {time.perf_counter() - start_time:.2f} s, "
            f"{'right' if is_correct else 'wrong'} AICc"
        )


@click.command(help=__doc__)
@click.argument("peers_venv", type=click.Path(exists=True, path_type=Path))
@click.argument("problems", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--only", multiple=True, help="hare, full, cold, or a problem's first author.")
@click.option("--time-factor", default=1.0, help="Multiplies every tool's time.")
def main(peers_venv: Path, problems: Path, only: tuple[str, ...], time_factor: float) -> None:
    with tempfile.TemporaryDirectory() as directory:
        benchmark, ratios = (
            Benchmark(peers_venv.absolute() / "bin", Path(directory), time_factor),
            [],
        )
        hare_lynx = dict(zip(write_problems(benchmark.directory), HARE_LYNX_DEVIANCES, strict=True))
        print("| problem | aicsel | pyPESTO | COPASI | script | ratio |")
        if not only or "hare" in only:
            ratios.append(benchmark.compare_tools("hare and lynx", hare_lynx, HARE_LYNX_SECONDS))
        if not only or "full" in only:  # it is part of the first row, so not of the mean
            full_model = dict([next(iter(hare_lynx.items()))])
            benchmark.compare_tools("full hare and lynx model", full_model, {"copasi": 15})
        for name in (name for name in PUBLISHED if not only or name in only):
            best, seconds = PUBLISHED[name]
            problem = next(problems.glob(f"{name}_*/{name}_*.yaml"))
            ratios.append(benchmark.compare_tools(name, {problem: 2 * best}, seconds))
        print(f"geometric mean: {statistics.geometric_mean(ratios or [math.nan]):.0f}")
        if not only or "cold" in only:
            spec = HERE.parents[1] / "specs/hare_lynx.yaml"
            aicsel = Path(sys.executable).with_name("aicsel")
            benchmark.time_cold_start("aicsel", aicsel, "fit", spec, "--no-cache", "-f", "csv")
            benchmark.time_cold_start(
                "plain script", sys.executable, HERE.parent / "plain_script.py"
            )
            select = HERE / "with_petab_select.py"
            benchmark.time_cold_start(
                "PEtab Select", benchmark.peers / "python", select, "selection.yaml"
            )


if __name__ == "__main__":
    main()

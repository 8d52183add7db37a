"""The CPU time of a fit with a stated correlation, relative to one with independent errors.

    python benchmarks/correlation.py [ROWS ...]

The data are simulated: five series with AR(1) errors and a white share. Each time covers loading,
search, verification and diagnostics, in a process that has already compiled the model. The last
column is the default test of independence, on independent errors, relative to `correlation: none`.
"""

import cProfile
import os
import pstats
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from scipy.signal import lfilter

import aicsel

ROW_COUNTS = (100, 1_000, 10_000, 100_000)
SERIES_COUNT, LAG_CORRELATION, WHITE_SHARE, SIGMA = 5, 0.85, 0.2, 0.03
CORRELATIONS = ("none", "ar1", "ar1_plus_white")
TEST_FUNCTIONS = ("read_unused_labels", "screen_residuals", "run_independence_tests")

DESIGNS: dict[str, tuple[dict[str, Any], Callable[[np.ndarray], np.ndarray]]] = {
    "curve": (
        {
            "parameters": {"A": "positive", "k": "positive", "c": "real"},
            "observe": {"y": "A*exp(-k*t) + c"},
        },
        lambda t: np.exp(-0.3 * t) + 0.2,
    ),
    "ode": (
        {
            "parameters": {"K": "positive", "r": "positive", "N0": "positive"},
            "odes": {"N": "r*N*(1 - N/K)"},
            "initial": {"N": "N0"},
            "observe": {"y": "N"},
        },
        lambda t: 1 / (1 + 49 * np.exp(-0.5 * t)),
    ),
}


def write_data(
    path: Path,
    curve: Callable[[np.ndarray], np.ndarray],
    row_count: int,
    white: float = WHITE_SHARE,
) -> None:
    """Write the series interleaved, as an instrument does."""
    rng, shape = np.random.default_rng(row_count), (row_count // SERIES_COUNT, SERIES_COUNT)
    t, well = np.meshgrid(np.linspace(0, 20, shape[0]), range(SERIES_COUNT), indexing="ij")
    shocks = rng.standard_normal(shape)
    shocks[1:] *= np.sqrt(1 - LAG_CORRELATION**2)
    errors = np.sqrt(1 - white) * lfilter([1], [1, -LAG_CORRELATION], shocks, axis=0)
    errors += np.sqrt(white) * rng.standard_normal(shape)
    table = np.column_stack([t.ravel(), well.ravel(), (curve(t) + SIGMA * errors).ravel()])
    np.savetxt(path, table, "%.8g", ",", header="t,well,y", comments="")


def measure_fit(spec: dict[str, Any], path: Path, correlation: str) -> float:
    noise = {"correlation": correlation, "series": "well"}
    start = time.process_time()
    aicsel.fit_models({**spec, "data": str(path), "noise": noise}, jobs=1, no_cache=True)
    return time.process_time() - start


def measure_test(spec: dict[str, Any], path: Path) -> float:
    """Time the test inside one fit, because two fits differ by more in their random starts."""
    profiler = cProfile.Profile(time.process_time)
    profiler.runcall(aicsel.fit_models, {**spec, "data": str(path)}, jobs=1, no_cache=True)
    profiles = pstats.Stats(profiler).get_stats_profile()
    test_time = sum(
        entry.cumtime for name, entry in profiles.func_profiles.items() if name in TEST_FUNCTIONS
    )
    return profiles.total_tt / (profiles.total_tt - test_time)


def main() -> None:
    print(f"{'model':6} {'rows':>8} {'none (s)':>9} {'ar1':>6} {'ar1_plus_white':>15} {'test':>6}")
    with TemporaryDirectory() as directory:
        path = Path(directory, "data.csv")
        for name, (spec, curve) in DESIGNS.items():
            write_data(path, curve, 50)
            for correlation in CORRELATIONS:  # compiles the model
                measure_fit(spec, path, correlation)
            for row_count in map(int, sys.argv[1:] or ROW_COUNTS):
                write_data(path, curve, row_count)
                base, ar1, both = (measure_fit(spec, path, entry) for entry in CORRELATIONS)
                write_data(path, curve, row_count, white=1)
                print(
                    f"{name:6} {row_count:8,} {base:9.2f} {ar1 / base:5.1f}x {both / base:14.1f}x",
                    f"{measure_test(spec, path):5.2f}x",
                )


if __name__ == "__main__":
    main()

"""The `fit` command with the cache, worker processes, shards and stored starts."""

import csv
import io
import math
import os
import random
import signal
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from aicsel.core.results import Optimum
from aicsel.execution.cache import ResultCache
from aicsel.execution.runner import TaskRunner
from aicsel.io.spec.loading import load_spec
from aicsel.model_search import tasks
from aicsel.model_search.dataset_result import fit_datasets
from aicsel.model_search.fitter import Fitter


def list_entries(directory="cache"):
    return sorted(Path(directory).glob("**/" + "[0-9a-f]" * 32))


def test_cached_fit_imports_no_scipy_or_llvm(write_regression, run_fit, launch_process):
    write_regression(3)
    run_fit()
    code = """if True:
        import atexit, sys
        from aicsel.cli import main
        atexit.register(lambda: print({"scipy", "llvmlite"} & set(sys.modules), file=sys.stderr))
        main()
    """
    output, messages = launch_process("fit", "spec.yaml", code=code).communicate()
    assert "in0+out1+in2" in output
    assert messages == "set()\n"


def test_adding_model_costs_one_search(write_regression, run_fit, call_counts):
    write_regression(3, extra="exclude: [{term0: in0, term1: in1, term2: in2}]")
    run_fit()
    call_counts.clear()
    write_regression(3)
    extended = run_fit()
    assert call_counts["run_search"] == 1
    assert extended == run_fit("--no-cache")


@pytest.mark.parametrize(
    ("file", "old", "new", "search_count"),
    [
        ("spec.yaml", "b0: real", "b0: [-9, 9]", 2),
        ("spec.yaml", "in0", "present", 0),
        ("data.csv", "e-01\n", "e-02\n", 4),
    ],
)
def test_cache_is_keyed_by_content(
    write_regression, run_fit, call_counts, file, old, new, search_count
):
    write_regression(2, true_terms=[0])
    run_fit()
    call_counts.clear()
    Path(file).write_text(Path(file).read_text().replace(old, new))
    edited = run_fit()
    assert call_counts["run_search"] == search_count
    assert edited == run_fit("--no-cache")


def test_new_column_preserves_other_cached_searches(write_regression, write, run_fit, call_counts):
    write_regression(2, true_terms=[0])
    spec = "data: data.csv\nparameters: {b: real}\nmodels:\n  first: {observe: {y: b*x0}}\n"
    write("spec.yaml", spec)
    run_fit()
    write("spec.yaml", spec + "  second: {observe: {y: b*x1}}")
    run_fit()
    assert call_counts["run_search"] == 2


def test_other_seed_misses_cache(write_regression, run_fit, call_counts):
    write_regression(1, true_terms=[0])
    run_fit()
    run_fit("--seed", 1)
    assert call_counts["run_search"] == 4


def test_model_order_changes_no_number(decay_spec, run_fit):
    before = run_fit()
    spec = Path("spec.yaml")
    old, new = "{closed: {parameters: {s: 0}}, fed: {}}", "{fed: {}, closed: {parameters: {s: 0}}}"
    spec.write_text(spec.read_text().replace(old, new))
    assert run_fit() == before


def test_corrupt_entry_is_refitted(write_regression, run_fit, call_counts):
    write_regression(2, true_terms=[0])
    before = run_fit()
    call_counts.clear()
    for path in list_entries():
        os.truncate(path, 100)
    assert run_fit() == before
    assert call_counts["run_search"] == 4


def test_interrupted_run_resumes_with_same_numbers(decay_spec, run_fit, launch_process, wait_until):
    def measure_cache_size():
        return sum(path.stat().st_size for path in list_entries("other_cache"))

    expected = run_fit()
    total_size = sum(path.stat().st_size for path in list_entries())
    fractions = sorted(random.Random(0).uniform(0, 0.7) for _ in range(3))
    exit_statuses = {
        signal.SIGKILL: -signal.SIGKILL,
        signal.SIGINT: 130,
        signal.SIGTERM: -signal.SIGTERM,
    }
    for fraction, (signal_number, status) in zip(fractions, exit_statuses.items(), strict=True):
        min_size = max(fraction * total_size, measure_cache_size())
        run = launch_process("fit", "spec.yaml", "--cache", "other_cache", "--jobs", 2)
        wait_until(lambda: measure_cache_size() > min_size or run.poll() is not None)  # noqa: B023
        if run.poll() is None:
            os.killpg(run.pid, signal_number)
        assert "Traceback" not in run.communicate()[1]
        assert run.returncode in (status, 0)
    assert run_fit("--cache", "other_cache") == expected


def test_concurrent_runs_share_cache(decay_spec, run_fit, launch_process):
    runs = [launch_process("fit", "spec.yaml", "-f", "csv", "--jobs", 1) for _ in range(2)]
    outputs = [list(csv.DictReader(io.StringIO(run.communicate()[0]))) for run in runs]
    assert outputs[0] == outputs[1] == list(run_fit().values())


def patch_search(monkeypatch, name, compute_outcome):
    """Replace the search of the model `name` by `compute_outcome`."""
    search = tasks.run_search
    monkeypatch.setattr(
        tasks,
        "run_search",
        lambda model, *arguments: (
            compute_outcome() if model.name == name else search(model, *arguments)
        ),
    )


def test_exception_fails_only_its_model(write_regression, run_fit, monkeypatch):
    write_regression(2, true_terms=[0])
    patch_search(monkeypatch, "in0+in1", lambda: 1 / 0)
    rows = run_fit(status=3)
    assert "ZeroDivisionError" in rows.pop("in0+in1")["reason"]
    assert [row["status"] for row in rows.values()] == ["ok"] * 3


def test_failed_search_recovers_from_neighbor(write_regression, run_fit, monkeypatch):
    compute_aicc = write_regression(2, true_terms=[0])
    patch_search(monkeypatch, "in0+in1", lambda: Optimum(reason="no finite deviance"))
    assert float(run_fit()["in0+in1"]["aicc"]) == pytest.approx(compute_aicc([0, 1]), abs=1e-4)


def test_fit_lists_nested_models_that_fit_as_well(write_regression):
    compute_aicc = write_regression(2, true_terms=[0])
    assert compute_aicc([0, 1]) > compute_aicc([0]) + 2
    fits = {
        fitted.model.name: fitted.fit for fitted in Fitter().fit_collection(load_spec("spec.yaml"))
    }
    assert fits["in0+in1"].nested_models == ("in0+out1",)


def test_screening_skips_rejected_models(write, run_fit, call_counts):
    rng = random.Random(0)
    rows = [(t / 10, math.exp(-t / 50) * math.cos(t / 5) + rng.gauss(0, 0.005)) for t in range(99)]
    write("data.csv", "t,y\n" + "".join(f"{t},{y}\n" for t, y in rows))
    write(
        "spec.yaml",
        """
        data: data.csv
        parameters: {k: [0.01, 9], c: [0.01, 9], a: [0.1, 9], b: [-1, 1]}
        initial: {x: a, v: b}
        observe: {y: x}
        models:
          decay: {odes: {x: -k*x}}
          spring: {odes: {x: v, v: -k*x - c*v}}
        """,
    )
    statuses = {name: row["status"] for name, row in run_fit("--screen").items()}
    assert statuses == {"spring": "ok", "decay": "rejected"}
    assert call_counts["run_search"] == 1


def test_redundant_parameters_are_flagged(write, run_fit):
    write("data.csv", "t,y\n" + "".join(f"{t},{2**-t + t % 2 / 99}\n" for t in range(9)))
    write(
        "spec.yaml",
        """
        data: data.csv
        parameters: {a: [0.1, 9], b: [0.1, 9]}
        initial: {x: 1}
        observe: {y: x}
        models: {one: {odes: {x: -a*x}}, product: {odes: {x: -a*b*x}}}
        """,
    )
    flagged = {name: "unidentifiable" in row["flags"] for name, row in run_fit().items()}
    assert flagged == {"one": False, "product": True}


def test_multistart_models_do_not_seed_each_other(write_regression, run_fit, call_counts):
    write_regression(2, true_terms=[0])
    run_fit("--optimizer", "multistart", "--starts", 3)
    assert (call_counts["run_search"], call_counts["run_refinement"]) == (4, 0)


def test_timed_out_fit_is_reported_and_not_cached(decay_spec, run_fit):
    rows = run_fit("--time-limit", 1e-4, "--shard", "1/4", status=3)
    assert [row["reason"] for row in rows.values()] == ["stopped at the time limit of 0.0001 s"]
    assert not list_entries()


def test_stored_start_improves_later_fits(write, tmp_path, monkeypatch):
    write("data.csv", "x,y\n" + "".join(f"{x},{math.sin(x) + x % 2 / 99}\n" for x in range(12)))
    write("spec.yaml", "data: data.csv\nparameters: {w: [0.1, 3]}\nobserve: {y: sin(w*x)}")
    collection = load_spec("spec.yaml")

    def find_local_optimum(model, dataset, options):
        return replace(
            tasks.run_refinement(model, dataset, options, model, {"w": 2.5}), seeded_deviances=()
        )

    def create_fitter():
        return Fitter(TaskRunner(cache=ResultCache(tmp_path / "other_cache")))

    monkeypatch.setattr(tasks, "run_search", find_local_optimum)
    (before,) = create_fitter().fit_collection(collection)
    create_fitter().store_start(before, {"w": 1.02})
    (after,) = create_fitter().fit_collection(collection)
    assert (before.used_stored_start, after.used_stored_start) == (False, True)
    assert abs(before.fit.estimates["w"] - 1) > 0.5
    assert after.fit.estimates["w"] == pytest.approx(1, abs=0.01)


def test_shards_merge_and_fill_cache(write_regression, aicsel, run_fit, call_counts):
    write_regression(3)
    shards = [run_fit("--shard", f"{i}/3", "-o", f"part{i}.csv") for i in (1, 2, 3)]
    assert sorted(map(len, shards)) == [2, 3, 3]
    incomplete = aicsel("rank", "part1.csv", "part3.csv")
    assert incomplete.exit_code == 2
    assert "2/3" in incomplete.stderr
    merged = aicsel("rank", "part1.csv", "part2.csv", "part3.csv", "-f", "csv").stdout
    unsharded = run_fit()
    assert call_counts["run_search"] == 8
    assert unsharded == run_fit("--no-cache")
    weights = {row["model"]: float(row["weight"]) for row in csv.DictReader(io.StringIO(merged))}
    assert weights == pytest.approx({name: float(row["weight"]) for name, row in unsharded.items()})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o nowhere/results.csv", "directory does not exist"),
        ("--cache data.csv/below", "cannot write to the cache"),
        ("--shard 0/2", "from 1 to n"),
        ("--shard 1/5", "only 4 fits"),
        ("--shard 1/2 --search stepwise", "whole list"),
        ("--shard 1/2 --criterion qaicc", "fullest model"),
        ("--time-limit nan", "above 0"),
    ],
)
def test_invalid_options_are_rejected_before_fitting(
    write_regression, aicsel, call_counts, options, message
):
    write_regression(2, true_terms=[0])
    result = aicsel("fit", "spec.yaml", "--jobs", 1, *options.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not call_counts


def test_unwritable_default_cache_only_warns(write_regression, aicsel, monkeypatch):
    write_regression(1, true_terms=[0])
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("data.csv").resolve()))
    result = aicsel("fit", "spec.yaml", "--jobs", 1)
    assert result.exit_code == 0
    assert "will not be kept" in result.stderr


def test_progress_is_plain_and_quiet_disables_it(write_regression, aicsel, monkeypatch):
    write_regression(2, true_terms=[0])
    assert aicsel("fit", "spec.yaml", "--jobs", 1).stderr == ""
    monkeypatch.setattr("aicsel.presentation.progress.LOG_SECONDS", (0, 0))
    spec = Path("spec.yaml").read_text()
    verbose = aicsel("fit", "-", "--jobs", 1, "--no-cache", input=spec)
    quiet = aicsel("fit", "-", "--jobs", 1, "--no-cache", "--quiet", input=spec)
    assert verbose.stderr.startswith("searching: 0 of 4 done")
    assert "\x1b" not in verbose.stderr
    assert (quiet.stderr, quiet.stdout) == ("", verbose.stdout)


def test_stored_start_at_known_optimum_is_not_reported(write_regression):
    write_regression(1, true_terms=[0])
    fitter, collection = Fitter(), load_spec("spec.yaml")
    for fitted in fitter.fit_collection(collection):
        fitter.store_start(fitted, fitted.optimum.estimates)
    assert not any(fitted.used_stored_start for fitted in fitter.fit_collection(collection))


def test_fit_datasets_fits_shard_or_named_models(write_regression):
    write_regression(7)
    collection = load_spec("spec.yaml")
    (shard,) = fit_datasets(Fitter(), collection, shard=(1, 64))
    assert len(shard.fitted_models) == 2
    name = next(iter(shard.fitted_models))
    (named,) = fit_datasets(Fitter(), collection, names=[name])
    assert list(named.fitted_models) == [name]


def test_data_frame_gives_same_fit_as_csv_file(decay_spec):
    frame = pd.read_csv("data.csv").set_index("t")
    expected = Fitter().fit_collection(load_spec("spec.yaml"))
    actual = Fitter().fit_collection(load_spec("spec.yaml", data=frame))
    assert [fitted.fit for fitted in actual] == [fitted.fit for fitted in expected]

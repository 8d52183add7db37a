"""Many similar datasets, which start from a reference dataset's optimum. The data are simulated."""

import csv
import io

import numpy as np
import pytest
from scipy.optimize import least_squares

from aicsel.model_search.similar_datasets import find_reference_datasets

SPEC = """
datasets: well
parameters: {slope: real, height: positive, center: real}
observe: {y: slope*t + height*exp(-(t - center)^2)}
"""
TIMES = np.linspace(0, 30, 61)
# Well 3 has its small peak elsewhere, which hardly changes its shape, and well 7 falls.
TRUE_VALUES = np.array(
    [[-1 if well == 7 else 1 + well / 50, 2, 24 if well == 3 else 8] for well in range(18)]
)


def compute_curve(values):
    return values[0] * TIMES + values[1] * np.exp(-((TIMES - values[2]) ** 2))


MEASUREMENTS = np.random.default_rng(0).normal(list(map(compute_curve, TRUE_VALUES)), 0.1)


@pytest.fixture
def plate(load_collection):
    t, well = np.meshgrid(TIMES, np.arange(len(TRUE_VALUES)))
    return load_collection(SPEC, t=t.ravel(), well=well.ravel(), y=MEASUREMENTS.ravel())


@pytest.fixture
def fit_plate(plate, aicsel):
    def fit_plate(*options):
        result = aicsel("fit", "spec.yaml", "-f", "csv", "--no-cache", "-j", 1, *options)
        return {row["dataset"]: row for row in csv.DictReader(io.StringIO(result.stdout))}

    return fit_plate


def test_references_ignore_order_and_exclude_other_shapes(plate):
    references = find_reference_datasets(plate.datasets)
    assert references == find_reference_datasets(plate.datasets[::-1])
    assert len(references) == 16 and plate.get_dataset("7") not in references
    assert not find_reference_datasets(plate.datasets[:5])


def test_every_well_reaches_its_optimum_however_the_run_is_split(fit_plate):
    rows = fit_plate()
    for well, (values, y) in enumerate(zip(TRUE_VALUES, MEASUREMENTS, strict=True)):
        expected = least_squares(lambda x, y=y: compute_curve(x) - y, values)
        assert float(rows[str(well)]["rss"]) == pytest.approx(2 * expected.cost)
    assert sum(int(row["starts"]) < 20 for row in rows.values()) >= 9

    for part in (fit_plate("--dataset", 12, "--dataset", 3), fit_plate("--shard", "2/6")):
        for well, row in part.items():
            for column in ("loglik", "starts", "hits", "est.center", "se.center"):
                assert row[column] == rows[well][column]

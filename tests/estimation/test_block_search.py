"""Fits and profiles with many `per` groups, on simulated data."""

import csv
import io

import numpy as np
import pytest
from scipy import optimize, stats

from aicsel.core.flags import FlagKind, has_flag
from aicsel.core.options import Effort, SearchOptions


def test_every_group_reaches_its_own_basin(fit_model):
    rng = np.random.default_rng(0)
    centers, (t, group) = rng.uniform(5, 35, 8), np.meshgrid(np.arange(41), np.arange(8))

    def compute_curves(values):
        return values[0] * np.exp(-(((t - values[1:, None]) / 1.5) ** 2)).ravel()

    y = rng.normal(compute_curves(np.append(2, centers)), 0.05)
    spec = """
    parameters: {a: positive, c: {range: positive, per: group}}
    observe: {y: a*exp(-((t - c)/1.5)^2)}
    """
    fit = fit_model(spec, SearchOptions(effort=Effort.QUICK), t=t.ravel(), group=group.ravel(), y=y)
    expected = optimize.least_squares(lambda x: compute_curves(x) - y, np.append(2, centers))
    assert fit.rss == pytest.approx(2 * expected.cost)
    assert not has_flag(fit.flags, FlagKind.UNCONFIRMED)


def test_limits_of_a_local_parameter_match_constrained_fits(load_collection, aicsel):
    t, group = np.meshgrid(np.linspace(0, 5, 6), np.arange(8))
    truth = np.append(3, np.linspace(0.3, 1, 8))

    def compute_curves(values):
        return values[0] * np.exp(-values[1:, None] * t).ravel()

    y = np.random.default_rng(0).normal(compute_curves(truth), 0.1)
    spec = """
    parameters: {a: positive, k: {range: positive, per: group}}
    observe: {y: a*exp(-k*t)}
    noise: {correlation: none}
    derive: {half: log(2)/k}
    """
    load_collection(spec, t=t.ravel(), group=group.ravel(), y=y)
    selection = ["--parameter", "k[2]", "--parameter", "half[2]"]
    output = aicsel("profile", "spec.yaml", *selection, "-f", "csv", "-j", 1).stdout
    rate, half_life = csv.DictReader(io.StringIO(output))

    min_cost = optimize.least_squares(lambda x: compute_curves(x) - y, truth).cost
    expected_ratio = 1 + stats.f.ppf(0.95, 1, 48 - 9) / (48 - 9)
    limits = [float(rate[side]) for side in ("lower", "upper")]
    for limit in limits + [np.log(2) / float(half_life[side]) for side in ("lower", "upper")]:
        constrained = optimize.least_squares(
            lambda x, limit=limit: compute_curves(np.insert(x, 3, limit)) - y, np.delete(truth, 3)
        )
        assert constrained.cost / min_cost == pytest.approx(expected_ratio, rel=2e-4)

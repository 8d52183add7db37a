"""Diagnosis of a likelihood that is unbounded or undefined, down to the measurement at fault."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.core.options import SearchOptions
from aicsel.core.results import Fit, Status
from aicsel.core.trials import evaluate_trials
from aicsel.estimation.problem import FitProblem
from aicsel.simulation.simulator import Prediction, SimulationError

# A fit is exact if residuals and sigma are within this multiple of the numerical resolution.
EXACT_FIT_FACTOR = 10
MIN_EXACT_FIT_THRESHOLD = 1e-140  # for all-zero data; above the smallest sigma that is solved for
VANISHING_SCALE_FACTOR = 1e-6  # of that threshold, at a measurement of zero
# A measurement that has no density at this many random points is taken to have none at any.
PROBE_COUNT = 12
PROBE_DECADES = 1

EXACT_FIT_REASON = (
    "the model fits the data exactly, so the estimated sigma goes to zero and the likelihood has "
    "no bound; give a known value, as in `noise: {sigma: 0.01}`"
)


def diagnose_unbounded_likelihood(
    fit: Fit, problem: FitProblem, prediction: Prediction
) -> Fit | None:
    """Return `fit` as undefined if an estimated noise scale has shrunk to numerical error."""
    likelihood, dataset, scale = problem.likelihood, problem.dataset, prediction.scale
    if likelihood.is_discrete:
        return None
    deviations = np.abs(likelihood.linked_values - likelihood.apply_link(prediction.mean))
    magnitudes = np.where(likelihood.has_log_link, 1, np.abs(likelihood.linked_values))
    relative_threshold = EXACT_FIT_FACTOR * problem.separation.resolution
    for name in problem.simulator.formulas:
        rows = (dataset.observable == name) & problem.is_scale_estimated
        threshold = relative_threshold * magnitudes[rows].max(initial=0) + MIN_EXACT_FIT_THRESHOLD
        if rows.any() and max(deviations[rows].max(), scale[rows].max()) <= threshold:
            return replace(fit, status=Status.UNDEFINED, reason=EXACT_FIT_REASON)
        # A sigma that depends on the prediction or on a column can vanish at one measurement.
        is_exact = rows & (dataset.censored == 0) & (deviations <= threshold)
        is_degenerate = is_exact & (scale < VANISHING_SCALE_FACTOR * threshold)
        if is_degenerate.any():
            row = int(is_degenerate.argmax())
            reason = (
                f"the prediction equals the measurement {_describe_row(problem, row)}, where sigma "
                "goes to zero, so the likelihood has no bound; leave that row out with `where`, "
                "or censor it at the detection limit, as in `<0.1`"
            )
            return replace(fit, status=Status.UNDEFINED, reason=reason, faulty_row=row)
    return None


def diagnose_impossible_data(fit: Fit, problem: FitProblem, prediction: Prediction) -> Fit | None:
    """Return `fit` as failed if its optimum gives some measurement a probability of exactly 0.

    The search gives such a measurement a finite density, below that of any possible one, so that
    a start can move on to a point where all are possible.
    """
    dataset, mean = problem.dataset, prediction.mean
    is_exact = dataset.censored == 0
    excludes_zero = (dataset.censored > 0) | (is_exact & (dataset.value > 0))
    trials = evaluate_trials(problem.model, dataset)
    excludes_maximum = (dataset.censored < 0) | (is_exact & (dataset.value < trials))
    is_impossible = np.zeros(len(dataset), dtype=bool)
    for name, observable in problem.model.observables.items():
        family, rows = observable.noise.family, dataset.observable == name
        if not family.is_additive:
            is_impossible |= rows & (mean <= 0) & excludes_zero
        if family.has_trials:
            is_impossible |= rows & (mean >= 1) & excludes_maximum
    if not is_impossible.any():
        return None
    row = int(is_impossible.argmax())
    reason = (
        f"the measurement {_describe_row(problem, row)} is impossible where the model predicts "
        f"{mean[row]:g}, so the likelihood is 0; add a background term to the model"
    )
    return replace(fit, status=Status.FAILED, reason=reason, estimates={}, faulty_row=row)


def diagnose_failure(fit: Fit, problem: FitProblem, options: SearchOptions, reason: str) -> Fit:
    """Return `fit` as failed, with the first measurement that no parameter values can explain."""
    if unknowns := " or ".join(f"`{symbol}`" for symbol in problem.model.unknowns):
        # With an even number of roots, as with none, the bounds do not bracket one.
        reason += f" (check that the `range` of {unknowns} holds exactly one root)"
    fit = replace(fit, status=Status.FAILED, reason=reason, estimates={})
    rng, transform = problem.create_rng(options, "failure"), problem.full_transform
    masks = []
    for _ in range(PROBE_COUNT):
        with suppress(SimulationError):
            values = transform.to_values(transform.draw_point(rng, PROBE_DECADES))
            masks.append(_find_undefined_rows(problem, values))
    rows = np.flatnonzero(np.all(masks, axis=0)).tolist() if masks else []
    if len(rows) in (0, len(problem.dataset)):
        return fit
    others = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
    row = rows[0]
    reason += f": it fails for the measurement {_describe_row(problem, row)}{others}"
    return replace(fit, reason=reason, faulty_row=row)


def _find_undefined_rows(problem: FitProblem, values: Floats) -> np.ndarray:
    prediction = problem.simulator.predict_measurements(values)
    likelihood = problem.bind_likelihood(prediction)
    location = likelihood.apply_link(prediction.mean)
    return ~np.isfinite(likelihood.compute_log_densities(location, prediction.scale))


def _describe_row(problem: FitProblem, row: int) -> str:
    dataset = problem.dataset
    time = f" at t = {dataset.time[row]:g}" if dataset.time.any() else ""
    return f"{dataset.observable[row]} = {dataset.value[row]:g}{time}"

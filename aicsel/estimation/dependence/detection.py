"""From the residuals of the best-fitting model to an error structure that all models share."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aicsel.core.dataset import Dataset, Floats
from aicsel.core.dependence import Dependence, DependenceKind, ErrorStructure
from aicsel.core.model import Model
from aicsel.core.options import SearchOptions
from aicsel.core.results import Fit, Optimum
from aicsel.core.trials import evaluate_trials
from aicsel.estimation.centering_rules import center_model
from aicsel.estimation.dependence.correlation import estimate_correlation
from aicsel.estimation.dependence.heterogeneity import compute_heterogeneity_inflation
from aicsel.estimation.dependence.restricted_likelihood import (
    choose_conservative_candidate,
    fit_covariance,
)
from aicsel.estimation.dependence.samples import ResidualSample, collect_samples
from aicsel.estimation.dependence.screening import has_excess_scatter, has_serial_pattern
from aicsel.estimation.diagnostics.residual_tests import MIN_DISPERSION
from aicsel.estimation.diagnostics.residuals import ResidualAnalysis, compute_orthonormal_basis
from aicsel.estimation.problem import get_problem
from aicsel.likelihood.whitening import Whitening

# Inflation leaves the data worth at least this many measurements. With fewer, an estimated noise
# would let a flat line tie with an obvious curve.
MIN_EFFECTIVE_ROWS = 4
# The excess variance of a count is mean² / size, or grows with the correlation between its trials.
_EXCESS_GRID = np.geomspace(1e-6, 1e2, 130)
_MAX_TRIAL_CORRELATION = 0.95
_FAMILY_PREFERENCE = 2  # in deviance; an exact likelihood is better than a quasi-likelihood


class _Finding(NamedTuple):
    structure: ErrorStructure  # with no observable
    inflation: float = 1.0


@np.errstate(all="ignore")
def detect_dependence(
    model: Model,
    dataset: Dataset,
    options: SearchOptions,
    fit: Fit,
    optimum: Optimum,
    skipped_observables: Collection[str] = (),
) -> Dependence:
    """Test the residuals of `fit`. The result has no structure if they look independent."""
    if fit.centered_estimates:  # the original ones may not reproduce the residuals
        model = center_model(model, dataset, can_relax=optimum.is_relaxed).model
    problem = get_problem(model, dataset, options)
    values = problem.to_vector(fit.centered_estimates or fit.estimates)
    analysis = ResidualAnalysis(problem, values, problem.simulator.predict_measurements(values))
    samples = collect_samples(analysis, skipped_observables)
    findings = {sample: _analyze_sample(sample, len(samples)) for sample in samples}
    return Dependence(
        structures=tuple(
            replace(finding.structure, observable=name)
            for sample, finding in findings.items()
            if finding.structure.kinds
            for name in sample.observables
        ),
        inflation=max((finding.inflation for finding in findings.values()), default=1.0),
    )


def _analyze_sample(sample: ResidualSample, test_count: int) -> _Finding:
    finding, sds = _Finding(ErrorStructure(observable="", kinds=())), np.ones(len(sample.rows))
    if has_excess_scatter(sample):
        finding, sds = _describe_excess_scatter(sample)
    if not has_serial_pattern(sample):
        return finding
    basis = compute_orthonormal_basis((sample.basis / sds).T).T
    vectors = np.vstack([sample.residuals / sds, basis])
    estimate = estimate_correlation(vectors, sample.layouts, test_count)
    if estimate is None:
        return finding

    # The variance of the residuals under the likelihood, before any inflation.
    stated_variance = 1.0 if sample.has_known_variance else fit_covariance(vectors, 0).variance
    design_effect = float(estimate.fit.estimate_variances.max()) / stated_variance
    if design_effect < MIN_DISPERSION * finding.inflation:
        return finding
    kind = DependenceKind.OFFSETS if estimate.is_offset else DependenceKind.DRIFT
    structure = replace(
        finding.structure,
        kinds=(*finding.structure.kinds, kind),
        tau=estimate.tau,
        series=estimate.series,
        axis=sample.analysis.axis_column,
        lag_correlation=estimate.lag_correlation,
    )
    layout = sample.layouts[estimate.series]
    inflation = compute_heterogeneity_inflation(
        sample.residuals / sds / estimate.fit.variance**0.5,
        sample.analysis.select_jacobian(sample.rows).T / sds,
        layout,
        Whitening(layout, estimate.tau, estimate.white),
    )
    if sample.can_correlate:
        variance = estimate.fit.variance if sample.has_known_variance else 1.0
        dispersion = structure.dispersion * variance
        structure = replace(structure, white=estimate.white, dispersion=dispersion)
    else:
        inflation *= design_effect
    max_inflation = max(finding.inflation * len(sample.rows) / MIN_EFFECTIVE_ROWS, 1.0)
    return _Finding(structure, min(inflation, max_inflation))


def _describe_excess_scatter(sample: ResidualSample) -> tuple[_Finding, Floats]:
    """Also return the residuals' standard deviations under the likelihood that allows for it.

    A known sigma is scaled. Counts get the variance that suits them better: a multiple of the
    stated one, or that of the negative binomial or beta-binomial.
    """
    vectors = np.vstack([sample.residuals, sample.basis])
    proportional = fit_covariance(vectors, 0)
    dispersion = max(proportional.variance, 1.0)
    kinds = (DependenceKind.OVERDISPERSION,)
    structure = ErrorStructure(observable="", kinds=kinds, dispersion=dispersion)
    if not sample.is_count:
        return _Finding(structure), np.full(len(sample.rows), dispersion**0.5)

    analysis, rows = sample.analysis, sample.rows
    has_trials = analysis.select_rows(lambda family: family.has_trials)[rows]
    trials = evaluate_trials(analysis.problem.model, analysis.problem.dataset)[rows]
    slopes = np.where(has_trials, trials - 1, analysis.prediction.mean[rows])
    max_excess = _MAX_TRIAL_CORRELATION if has_trials.any() else np.inf
    grid = [excess for excess in _EXCESS_GRID.tolist() if excess < max_excess]
    sds = {excess: np.sqrt(1 + excess * slopes) for excess in grid}
    fits = {
        excess: fit_covariance(vectors / sd, 2 * np.log(sd).sum(), variance=1)
        for excess, sd in sds.items()
    }
    excess = choose_conservative_candidate(fits)
    if fits[excess].deviance > proportional.deviance + _FAMILY_PREFERENCE:
        return _Finding(structure, inflation=dispersion), np.ones(len(rows))
    precision = 1 / excess - int(has_trials.any())
    return _Finding(replace(structure, precision=precision)), sds[excess]

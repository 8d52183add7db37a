"""The methods paragraph of a report, which states only what this run did."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from aicsel.algebra.identifiability.results import IdentifiabilityMethod
from aicsel.algebra.rejection.results import RejectionVerdict
from aicsel.core.model import EffectDistribution, FamilyName
from aicsel.core.options import Criterion, Integrator, Optimizer, SearchOptions
from aicsel.core.parameters import list_groups
from aicsel.core.results import OPTIMUM_TOLERANCE, Status
from aicsel.core.version import __version__
from aicsel.inference.report_data import ReportData
from aicsel.model_search.stages import FittedModel
from aicsel.presentation.html.dependence_methods import (
    describe_independence_tests,
    describe_stated_errors,
)
from aicsel.presentation.wording import format_count
from aicsel.selection.ranking import Ranking
from aicsel.simulation.kernel.sparse import MAX_FULL_MATRIX_STATES
from aicsel.simulation.simulator import REFERENCE_ACCURACY

_MAX_NAMED_OBSERVABLES = 4  # more are only counted
_CRITERION_NAMES = {
    Criterion.AICC: "Akaike's information criterion with the correction for small samples (AICc)",
    Criterion.AIC: "Akaike's information criterion (AIC)",
    Criterion.BIC: "the Bayesian information criterion (BIC)",
    Criterion.QAICC: "the quasi-likelihood form of AICc (QAICc)",
}
_FAMILY_NAMES = {
    FamilyName.LOGNORMAL: "log-normal",
    FamilyName.LAPLACE: "Laplace",
    FamilyName.LOG_LAPLACE: "log-Laplace",
    FamilyName.STUDENT_T: "Student's t",
    FamilyName.POISSON: "Poisson",
    FamilyName.NEGATIVE_BINOMIAL: "negative binomial",
    FamilyName.BETA_BINOMIAL: "beta-binomial",
}
_OPTIMIZER_NAMES = {
    Optimizer.DIFFERENTIAL_EVOLUTION: "differential evolution",
    Optimizer.DUAL_ANNEALING: "dual annealing",
    Optimizer.NELDER_MEAD: "the Nelder–Mead method",
}
_IDENTIFIABILITY_METHODS = {
    IdentifiabilityMethod.EXACT: "by exact algebra",
    IdentifiabilityMethod.NUMERICAL: "by a numerical rank test",
}


def format_methods(report: ReportData) -> str:
    fits = [
        fitted for result in report.dataset_results for fitted in result.textbook_models.values()
    ]
    rankings, options = report.rankings, report.options
    sentences = [
        *_describe_problem(fits, rankings),
        *_describe_random_effects(fits),
        *_describe_search(fits, options),
        *_describe_integration(fits, options),
        *describe_independence_tests(rankings),
        *_describe_comparison(rankings),
        *_describe_uncertainty(report),
        *_describe_algebra(report),
        f"The analysis was made with aicsel {__version__}, with random seed {options.seed}.",
    ]
    return " ".join(sentences)


def _describe_problem(fits: Sequence[FittedModel], rankings: Sequence[Ranking]) -> Iterator[str]:
    models = {fitted.model.name: fitted.model for fitted in fits}.values()
    datasets = list(dict.fromkeys(fitted.dataset for fitted in fits))
    names = sorted({str(name) for dataset in datasets for name in np.unique(dataset.observable)})
    if len(names) <= _MAX_NAMED_OBSERVABLES:
        observables = _join_words(names)
    else:
        observables = format_count(len(names), "observable")
    data = f"{_format_range(map(len, datasets))} measurements of {observables}"
    experiment_counts = [len(np.unique(dataset.experiment)) for dataset in datasets]
    if max(experiment_counts) > 1:
        data += f" from {_format_range(experiment_counts)} experiments"
    if len(datasets) > 1:
        data = f"each of {len(datasets):,} datasets separately ({data} each)"
    kinds = ("ordinary differential equation" if model.odes else "algebraic" for model in models)
    subject = format_count(len(models), f"{_join_words(kinds)} model")
    yield f"We {'compared' if len(models) > 1 else 'evaluated'} {subject} on {data}."
    if collection_size := max(ranking.collection_size or 0 for ranking in rankings):
        yield (
            f"A stepwise search visited these among {collection_size:,} candidates, and weights "
            "are over the models that it visited."
        )
    families = (
        observable.noise.family for model in models for observable in model.observables.values()
    )
    noise = _join_words((_FAMILY_NAMES.get(family, family) for family in families), "or")
    yield describe_stated_errors(list(models), noise)
    if censored_count := sum(int(np.count_nonzero(dataset.censored)) for dataset in datasets):
        yield (
            f"For {format_count(censored_count, 'censored measurement')}, the likelihood was the "
            "probability of lying beyond the limit."
        )


def _describe_random_effects(fits: Sequence[FittedModel]) -> Iterator[str]:
    mixed_fits = [fitted for fitted in fits if fitted.model.random]
    if not mixed_fits:
        return
    effects = [item for fitted in mixed_fits for item in fitted.model.random.items()]
    names: dict[EffectDistribution, list[str]] = {}
    for name, effect in effects:
        names.setdefault(effect.distribution, []).append(name)
    clauses = (
        f"{distribution.replace('_', '-').replace('logn', 'log-n')} for {_join_words(group)}"
        for distribution, group in names.items()
    )
    model_count = len({fitted.model.name for fitted in mixed_fits})
    counts = _format_range(len(list_groups(fitted.model, fitted.dataset)) for fitted in mixed_fits)
    yield (
        f"In {format_count(model_count, 'model')}, parameters varied at random among {counts} "
        f"individuals, with a distribution that was {'; '.join(clauses)}."
    )
    errors = [fitted.fit.loglik_error for fitted in mixed_fits]
    methods = ("importance sampling" if error else "adaptive quadrature" for error in errors)
    bound = max(error or 0 for error in errors)
    precision = f", with a standard error of at most {bound:.1g} in its logarithm" if bound else ""
    yield (
        f"Their likelihood is the marginal one, integrated over the effects by "
        f"{_join_words(methods, 'or')}{precision}. Each standard deviation and correlation counted "
        "as a parameter, and the individuals' values, which are posterior modes, did not."
    )


def _describe_search(fits: Sequence[FittedModel], options: SearchOptions) -> Iterator[str]:
    if options.starts == 0:
        yield "There was no search: only a sigma with no value given was estimated."
        return
    fits = [fitted for fitted in fits if fitted.fit.status != Status.FAILED and fitted.fit.k]
    if not fits:
        return
    yield "Parameters were estimated by maximum likelihood."
    solved, searched, seeded_only = [], [], []
    for fitted in fits:
        start_count = len(fitted.optimum.start_deviances)
        if start_count == 0:
            seeded_only.append(fitted)
        elif start_count == 1 and options.starts != 1:  # it stopped: there was nothing to search
            solved.append(fitted)
        else:
            searched.append(fitted)

    def format_subset(subset: Sequence[FittedModel]) -> str:
        if len(subset) == len(fits):
            return "each fit" if len(subset) > 1 else "the fit"
        return f"{len(subset):,} of the {len(fits):,} fits"

    if solved:
        yield f"For {format_subset(solved)}, the optimum was solved for directly, with no search."
    if searched:
        yield from _describe_multistart(searched, format_subset(searched), options)
    if seeded_only:
        yield (
            f"For {format_subset(seeded_only)}, the search started only from the optima of other "
            "models."
        )


def _describe_multistart(
    fits: Sequence[FittedModel], subject: str, options: SearchOptions
) -> Iterator[str]:
    method = "the Levenberg–Marquardt method"
    if options.optimizer in _OPTIMIZER_NAMES:
        method = f"{_OPTIMIZER_NAMES[options.optimizer]}, followed by {method},"
    start_counts = _format_range(len(fitted.optimum.start_deviances) for fitted in fits)
    starts = "1 starting point" if start_counts == "1" else f"{start_counts} starting points"
    if options.shares_optima and any(fitted.optimum.seeded_deviances for fitted in fits):
        starts += ", and also from the optima of related models"
    yield f"For {subject}, {method} was run from {starts}."
    if counts := [(fitted.fit.starts or 0, fitted.fit.hits) for fitted in fits if fitted.fit.hits]:
        runs, hits = map(_format_range, zip(*counts, strict=True))
        yield (
            f"Of {runs} runs in all, {hits} came within {OPTIMUM_TOLERANCE} of the best −2 "
            "log-likelihood."
        )


def _describe_integration(fits: Sequence[FittedModel], options: SearchOptions) -> Iterator[str]:
    state_count = max(
        (len(fitted.model.odes) for fitted in fits if fitted.fit.status != Status.FAILED), default=0
    )
    if not state_count:
        return
    reference = f"SciPy's solve_ivp, at a relative tolerance of {REFERENCE_ACCURACY.rtol:g}"
    is_small = state_count <= MAX_FULL_MATRIX_STATES  # a larger model may have used `solve_ivp`
    if options.integrator == Integrator.COMPILED and is_small and options.starts != 0:
        yield (
            "During the search, the equations were integrated with the Dormand–Prince method, "
            "switching to the Rosenbrock method Rodas5P where they were stiff; the reported "
            f"likelihoods were recomputed with {reference}. Where the two disagreed, the value "
            "that tighter tolerances or a third method confirmed is reported."
        )
    else:
        yield f"For the reported likelihoods, the equations were integrated with {reference}."
    if any(fitted.model.random and fitted.model.odes for fitted in fits):
        yield "With random effects, that applies to each individual's curve at its posterior mode."


def _describe_comparison(rankings: Sequence[Ranking]) -> Iterator[str]:
    comparisons = [ranking for ranking in rankings if len(ranking.ranked) > 1]
    if comparisons:
        yield (
            f"Models were ranked by {_CRITERION_NAMES[rankings[0].criterion]}, counting the "
            "estimated parameters, those of the noise included. Weights are exp(−Δ/2), normalised "
            "to sum to 1, where Δ is the difference from the best score; the 95% confidence set is "
            "the fewest best models that hold over 95% of the weight."
        )
    if any(entry.fit.k_declared for ranking in comparisons for entry in ranking.ranked):
        yield (
            "Where the design could not separate some parameters, only their estimable "
            "combinations were counted, by the rank of the Jacobian at generic values."
        )
    if any(entry.equivalent_models for ranking in comparisons for entry in ranking.ranked):
        yield "Models that differ only in the names of their parameters shared one model's weight."
    if c_hats := [ranking.c_hat for ranking in comparisons if ranking.c_hat]:
        yield (
            f"The overdispersion factor ({_format_range(c_hats, '.3g')}) was estimated from the "
            "model with the most parameters and counted as one more parameter, and standard errors "
            "were multiplied by its square root."
        )
    if any(entry.fit.assumptions for ranking in comparisons for entry in ranking.ranked):
        yield "The weight of an assumption is the summed weight of the models that make it."
    if unranked_count := sum(len(ranking.unranked) for ranking in rankings):
        fits = format_count(sum(len(ranking.entries) for ranking in rankings), "fit")
        yield f"Of {fits}, {unranked_count:,} could not be ranked and got no weight."


def _describe_uncertainty(report: ReportData) -> Iterator[str]:
    rankings = report.rankings
    if any(entry.fit.standard_errors for ranking in rankings for entry in ranking.ranked):
        has_effects = any(model.random for model in report.models)
        qualifier = ", which with random effects is the observed one" if has_effects else ""
        yield f"Standard errors come from the Fisher information{qualifier}."
    if any(curves.has_bands for curves in report.fitted_curves.values()):
        yield (
            "The confidence limits of fitted values are their pointwise extremes over the "
            "likelihood region, and prediction limits add the measurement noise."
        )
    if any(not isinstance(population, str) for population in report.populations.values()):
        yield "Random effects were checked by simulating new individuals under the study's design."
    if report.profiles and any(not profile.failure for profile in report.profiles.profiles):
        scope = "of the confidence set" if all(ranking.ranked for ranking in rankings) else "listed"
        is_scaled = any(ranking.c_hat or ranking.inflation > 1 for ranking in rankings)
        scaling = ", times the overdispersion factor" if is_scaled else ""
        yield (
            f"For the models {scope}, 95% intervals were found by profiling the likelihood, with "
            "the threshold from the χ² distribution with one degree of freedom, or from "
            f"Student's t where the variance of the noise is estimated{scaling}."
        )
        if improvements := report.profiles.improvements:
            yield f"Profiling improved the optimum of {format_count(len(improvements), 'fit')}."


def _describe_algebra(report: ReportData) -> Iterator[str]:
    counts = Counter(result.method for result in report.identifiability if result.rank is not None)
    if counts:
        methods = (
            f"{phrase} for {format_count(counts[method], 'model')}"
            for method, phrase in _IDENTIFIABILITY_METHODS.items()
            if counts[method]
        )
        yield f"Structural identifiability was tested {_join_words(methods)}."
    tested_models = {
        result.model for result in report.rejections if result.verdict != RejectionVerdict.UNDECIDED
    }
    if tested_models:
        yield (
            f"For {format_count(len(tested_models), 'model')}, the weak form of the input–output "
            "equations was also tested against the data, without fitting, at a level of 0.05."
        )


def _format_range(values: Iterable[float], format_spec: str = ",") -> str:
    """Return "min–max", or one number if they are equal."""
    ordered = sorted(values)
    return "–".join(dict.fromkeys(format(end, format_spec) for end in (ordered[0], ordered[-1])))


def _join_words(words: Iterable[str], conjunction: str = "and") -> str:
    """Join the distinct `words` as "a, b and c"."""
    *leading, last = dict.fromkeys(words)
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last

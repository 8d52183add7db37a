"""Predictive distributions of a fitted model, from the profile likelihood of each prediction."""

from collections.abc import Mapping, Sequence

import numpy as np

from aicsel.core.dataset import Dataset, Floats
from aicsel.core.errors import InputError
from aicsel.core.messages import Option
from aicsel.core.model import Model
from aicsel.core.options import SearchOptions
from aicsel.core.parameters import list_estimated_parameters
from aicsel.core.trials import evaluate_trials
from aicsel.estimation.problem import FitProblem, get_problem
from aicsel.execution.executor import TaskFailure
from aicsel.inference.bands import Curve, PredictiveDistribution, list_knot_probabilities
from aicsel.inference.centered_models import center_conditions
from aicsel.inference.likelihood_region import LikelihoodRegion, PredictionScale
from aicsel.inference.series import concatenate_datasets, list_slices
from aicsel.inference.thresholds import FitUncertainty, Overdispersion
from aicsel.model_search.stages import FittedModel
from aicsel.simulation.simulator import Prediction, SimulationError, Simulator
lazy from aicsel.inference.population.distributions import compute_population_distributions

# A limit is searched for unless its estimated relative error is below this times the number of
# rows, or below the second number. Most of that error is then corrected.
_TOLERANCE_PER_ROW, _MAX_TOLERANCE = 2e-4, 0.03
# The search is linear in an additive prediction within this many standard deviations.
_LINEAR_RANGE_SDS = 10
# It is logarithmic in any other prediction, down to a negligible count or fraction of the mean.
_NEGLIGIBLE_COUNT, _NEGLIGIBLE_FRACTION = 1e-6, 1e-9
_MAX_LIMIT_RATIO = 1e6  # a limit this far beyond both the data and the estimate is infinite


@np.errstate(all="ignore")
def compute_distributions(
    fitted: FittedModel,
    options: SearchOptions,
    model: Model,
    designs: Sequence[Dataset],
    overrides: Mapping[str, float],
    overdispersion: Overdispersion,
    level: float | None,
    individual: str | None = None,
) -> list[PredictiveDistribution] | TaskFailure:
    """Return one distribution for each of `designs`, each of which has a single observable.

    `model` is the fitted model under the conditions to predict. `overrides` replace estimates and
    have no uncertainty. An estimate on a bound counts as free, because the data seldom show that
    the true value is on the bound. The bands have coverage `level`; if it is None, they are NaN.
    With random effects, the curves are those of the label `individual`, by default typical ones.
    """
    fitted, model = center_conditions(fitted, model, overrides)
    problem = get_problem(fitted.model, fitted.dataset, options)
    joint_design = concatenate_datasets(designs)
    _check_parameters_estimated(problem, model, joint_design)
    if fitted.model.random:
        try:
            return compute_population_distributions(
                fitted, options, model, designs, overrides, level, individual
            )
        except SimulationError as error:
            return TaskFailure(str(error))
    estimates = problem.to_vector(fitted.fit.estimates)
    values = problem.to_vector({**fitted.fit.estimates, **overrides})
    simulator = Simulator(model, joint_design, options.integrator, problem.parameters)
    try:
        prediction = simulator.predict_measurements(values)
        jacobian = simulator.compute_jacobian(values)
        uncertainty = FitUncertainty(problem, estimates, overdispersion)
    except SimulationError as error:
        return TaskFailure(str(error))
    is_overridden = np.isin(problem.parameter_names, list(overrides))
    jacobian.mean[:, is_overridden] = jacobian.scale[:, is_overridden] = 0
    mean_variances = uncertainty.assess_mean_variances(jacobian.mean)
    noise_variances = uncertainty.assess_noise_variances(jacobian.scale)

    probabilities = list_knot_probabilities(level)
    limits = np.full((2, len(probabilities), len(joint_design)), np.nan)
    if level is not None:
        fixed_values = {int(index): values[index] for index in np.flatnonzero(is_overridden)}
        limits = _find_limits(
            fitted,
            problem,
            uncertainty,
            simulator,
            fixed_values,
            prediction,
            jacobian.mean,
            probabilities,
        )

    distributions = []
    for design, rows in zip(designs, list_slices(designs), strict=True):
        noise = model.observables[str(design.observable[0])].noise
        # The maximum-likelihood estimate of sigma is biased low.
        bias_factor = 1 if noise.family.is_discrete else noise_variances.bias_factor[rows]
        distributions.append(
            PredictiveDistribution(
                noise=noise,
                mean=prediction.mean[rows],
                limits=limits[..., rows],
                probabilities=probabilities,
                degrees_of_freedom=mean_variances.degrees_of_freedom[rows],
                noise_scale=prediction.scale[rows] * np.sqrt(bias_factor),
                trials=evaluate_trials(model, design),
                noise_degrees_of_freedom=noise_variances.degrees_of_freedom[rows],
                c_hat=overdispersion.c_hat,
            )
        )
    return distributions


def _find_limits(
    fitted: FittedModel,
    problem: FitProblem,
    uncertainty: FitUncertainty,
    simulator: Simulator,
    overrides: Mapping[int, float],
    prediction: Prediction,
    gradients: Floats,
    probabilities: Floats,
) -> Floats:
    """Return the confidence limits of the means, with shape (2, probabilities, rows)."""
    estimates = problem.to_vector(fitted.fit.estimates)
    variances = uncertainty.assess_mean_variances(gradients)
    standard_errors = uncertainty.compute_standard_errors(gradients)
    quantiles = np.array([variances.compute_quantiles(p) for p in probabilities])
    signs = np.array([-1, 1])[:, None, None]
    linear_limits = prediction.mean + signs * quantiles * standard_errors
    # The parameters at the outer limits of the delta method, with shape (2, rows, parameters).
    displacements = uncertainty.compute_displacements(gradients) * quantiles[-1, :, None]
    linear_values = estimates + signs * displacements
    if not problem.parameters or _is_linear(problem, linear_values):
        return linear_limits

    scale = _choose_scale(problem, simulator, prediction, standard_errors)
    region = LikelihoodRegion(problem, estimates, simulator, overrides, prediction.mean, scale)
    heights = np.sqrt([variances.compute_thresholds(p) for p in probabilities])
    for optimum in (fitted.fit.estimates, *fitted.optimum.alternative_optima):
        region.add_member(problem.to_vector(optimum))
    for index in np.flatnonzero(gradients.any(axis=0) | _find_nonlinear(problem)).tolist():
        region.explore_parameter(index, uncertainty, heights.max())
    tolerance = min(_TOLERANCE_PER_ROW * len(gradients), _MAX_TOLERANCE)
    return region.find_limits(heights, linear_limits, tolerance)


def _find_nonlinear(problem: FitProblem) -> np.ndarray:
    return np.isin(np.arange(len(problem.parameters)), problem.searched_indices)


def _is_linear(problem: FitProblem, linear_values: Floats) -> bool:
    """Whether the delta method is exact: linear least squares, with no bound at `linear_values`."""
    is_inside = (problem.lower <= linear_values) & (linear_values <= problem.upper)
    is_nonlinear = len(problem.searched_indices) or problem.likelihood.has_log_link.any()
    return bool(not is_nonlinear and is_inside.all())


def _choose_scale(
    problem: FitProblem, simulator: Simulator, prediction: Prediction, standard_errors: Floats
) -> PredictionScale:
    means = prediction.mean
    centers, scales, magnitudes = np.zeros((3, len(means)))
    for name in simulator.formulas:
        rows = simulator.dataset.observable == name
        family = simulator.model.observables[name].noise.family
        measurements = problem.dataset.value[problem.dataset.observable == name]
        magnitudes[rows] = np.abs(measurements).max(initial=0) or 1
        if family.is_additive:
            errors = np.nan_to_num(standard_errors[rows], posinf=0)
            centers[rows] = means[rows]
            scales[rows] = _LINEAR_RANGE_SDS * np.hypot(errors, prediction.scale[rows])
            scales[rows] = np.fmin(scales[rows], np.fmax(magnitudes[rows], np.abs(means[rows])))
        elif family.is_discrete:
            centers[rows] = family.has_trials & (means[rows] > 0.5)
            scales[rows] = _NEGLIGIBLE_COUNT
        else:
            scales[rows] = _NEGLIGIBLE_FRACTION * means[rows]
    return PredictionScale(
        centers=centers,
        scales=np.where(scales > 0, scales, _NEGLIGIBLE_FRACTION * magnitudes),
        max_magnitudes=_MAX_LIMIT_RATIO * np.fmax(magnitudes, np.abs(means)),
    )


@np.errstate(all="ignore")
def compute_curve_at_rows(
    fitted: FittedModel,
    design: Dataset,
    options: SearchOptions,
    overdispersion: Overdispersion,
    level: float,
) -> Curve:
    """Return the mean and bands at the rows of `design`, which may mix observables.

    Raises `SimulationError` if the model or its Jacobian has no solution.
    """
    row_groups = [
        np.flatnonzero(design.observable == name) for name in np.unique(design.observable)
    ]
    designs = [design.take_rows(rows) for rows in row_groups]
    distributions = compute_distributions(
        fitted, options, fitted.model, designs, {}, overdispersion, level
    )
    if isinstance(distributions, TaskFailure):
        raise SimulationError(distributions.reason)
    curves = [distribution.compute_curve(level) for distribution in distributions]
    stacked = np.hstack([[curve.mean, *curve.confidence, *curve.prediction] for curve in curves])
    mean, *limits = stacked[:, np.argsort(np.concatenate(row_groups))]
    return Curve(mean, (limits[0], limits[1]), (limits[2], limits[3]))


def _check_parameters_estimated(problem: FitProblem, model: Model, design: Dataset) -> None:
    for parameter in list_estimated_parameters(model, design):
        if (name := parameter.name) not in problem.parameter_names:
            raise InputError(
                f"these conditions need `{name}`, which `{model.name}` has not estimated",
                hint=t"give `{name}` a value with {Option('set')}",
            )

"""The observed information of the marginal likelihood.

The linearized model's Fisher information is only an approximation, and a poor one for sparse data.
It chooses the directions in which the gradient is differenced, and which combinations of the
parameters have no information at all.
"""

from collections.abc import Callable

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.mixed.scoring import Score
from aicsel.simulation.simulator import SimulationError

STEP = 0.05  # of central differences of the gradient, in standard errors
# Of the scaled information. Its derivatives are forward differences, with an error near 1e-7.
MIN_EIGENVALUE = 1e-11
# Below this multiple of the linearized curvature, the observed one is not resolved.
MIN_CURVATURE_RATIO = 0.02


def compute_observed_root(
    compute_score: Callable[[Floats], Score | None], values: Floats, lower: Floats, upper: Floats
) -> Floats:
    """Return a square R such that RᵀR is the information. Raises `SimulationError`.

    A parameter that is within a few steps of a bound keeps its linearized information.
    """
    if (score := compute_score(values)) is None:
        raise SimulationError("the likelihood has no derivative at the estimates")
    information = score.information
    scales = np.sqrt(information.diagonal().clip(np.finfo(float).tiny))
    eigenvalues, eigenvectors = np.linalg.eigh(information / scales / scales[:, None])
    root = (eigenvectors * np.sqrt(eigenvalues * (eigenvalues > MIN_EIGENVALUE))).T

    distances = np.minimum(values - lower, upper - values) * scales
    is_interior = information.diagonal() > 0
    while is_interior.any():
        basis, singular_values, right = np.linalg.svd(root[:, is_interior], full_matrices=False)
        is_determined = singular_values**2 > MIN_EIGENVALUE
        directions = np.zeros((is_determined.sum(), len(values)))
        directions[:, is_interior] = right[is_determined] / singular_values[is_determined, None]
        excesses = np.nan_to_num(2 * STEP * np.linalg.norm(directions, axis=0) / distances)
        if excesses.max() < 1:
            curvature = _difference_gradients(compute_score, values, directions / scales)
            ratios, axes = np.linalg.eigh(curvature)
            basis = basis[:, is_determined] @ axes
            factors = np.sqrt(np.where(ratios > MIN_CURVATURE_RATIO, ratios, 1))
            root += basis * (factors - 1) @ basis.T @ root
            break
        is_interior[excesses.argmax()] = False
    return np.asarray(root * scales * (information.diagonal() > 0))


def _difference_gradients(
    compute_score: Callable[[Floats], Score | None], values: Floats, directions: Floats
) -> Floats:
    """Return the curvature between the rows of `directions`, or the identity if it is undefined."""
    rows = []
    for step in STEP * directions:
        below, above = compute_score(values - step), compute_score(values + step)
        if below is None or above is None:
            return np.eye(len(directions))
        rows.append(directions @ (below.gradient - above.gradient) / (2 * STEP))
    return (np.array(rows) + np.transpose(rows)) / 2

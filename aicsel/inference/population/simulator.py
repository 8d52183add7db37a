"""Predictions for individuals with given effects, and draws of new individuals."""

from collections.abc import Mapping

import numpy as np

from aicsel.core.dataset import Dataset, Floats
from aicsel.core.model import Model
from aicsel.core.options import Integrator
from aicsel.core.parameters import list_estimated_parameters, list_groups
from aicsel.core.random_effects import build_covariance
from aicsel.simulation.population import build_individual_simulator
from aicsel.simulation.simulator import Prediction


class StudySimulator:
    """A model on a design, with or without random effects. Threads cannot share it.

    Effects have shape (groups, effects), in the orders of `groups` and of `model.random`.
    """

    def __init__(self, model: Model, design: Dataset, integrator: Integrator) -> None:
        self.model, self.groups = model, list_groups(model, design)
        self._parameters = list_estimated_parameters(model, design)
        self.simulator = build_individual_simulator(model, design, integrator, self._parameters)
        self._workspace = self.simulator.create_workspace()

    def build_values(self, estimates: Mapping[str, float], effects: Floats) -> Floats:
        """Return the values of the parameters of `simulator`. One row of effects applies to all."""
        all_effects = np.broadcast_to(effects, (len(self.groups), len(self.model.random)))
        return np.append([estimates[entry.name] for entry in self._parameters], all_effects)

    def predict_individuals(self, estimates: Mapping[str, float], effects: Floats) -> Prediction:
        """Raises `SimulationError`."""
        values = self.build_values(estimates, effects)
        return self.simulator.predict_measurements(values, workspace=self._workspace)

    def draw_effects(self, estimates: Mapping[str, float], rng: np.random.Generator) -> Floats:
        """Return the effects of a new individual for each group."""
        normals = rng.standard_normal((len(self.groups), len(self.model.random)))
        return correlate_normals(build_covariance(self.model, estimates), normals)


def correlate_normals(covariance: Floats, normals: Floats) -> Floats:
    """Give `covariance`, which may be singular, to standard `normals` along their last axis."""
    sds = np.sqrt(np.diag(covariance))
    divisors = np.where(sds > 0, sds, 1)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(divisors, divisors))
    return normals @ (eigenvectors * np.sqrt(eigenvalues.clip(0))) @ eigenvectors.T * sds

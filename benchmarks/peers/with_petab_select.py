"""PEtab Select with pyPESTO ranks a model space, with 20 starts a model: PROBLEM."""

import logging
import sys

import numpy as np
import petab_select
import pypesto.select
from pypesto.optimize import FidesOptimizer

logging.disable(logging.CRITICAL)
np.random.seed(0)
search = {"n_starts": 20, "progress_bar": False, "optimizer": FidesOptimizer(verbose=logging.ERROR)}
selection = pypesto.select.Problem(
    petab_select.Problem.from_yaml(sys.argv[1]), model_problem_options={"minimize_options": search}
)
selection.select()
for model in selection.calibrated_models:
    print(f"{model.model_subspace_id},{model.get_criterion(petab_select.Criterion.AICC):.4f}")

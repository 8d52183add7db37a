"""The values of a lookup that lists only numbers."""

import numpy as np

from aicsel.core.dataset import Columns, Floats
from aicsel.core.formula import to_float
from aicsel.core.model import Lookup


def evaluate_lookup(lookup: Lookup, columns: Columns) -> Floats:
    """Return the value in each row, and NaN where `lookup` does not list the label."""
    labels, indices = np.unique(columns.labels[lookup.column], return_inverse=True)
    return np.array([to_float(lookup.values.get(label, np.nan)) for label in labels])[indices]

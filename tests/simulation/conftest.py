from textwrap import dedent

import numpy as np
import pytest

from aicsel.io.spec.loading import load_spec
from aicsel.simulation.kernel import dense_output, steppers
from aicsel.simulation.simulator import Simulator


@pytest.fixture(params=["explicit", "stiff"])
def force_method(request, monkeypatch):
    """Compile the steppers so that they use only one method."""
    monkeypatch.setattr(steppers, "STIFF_TEST_COUNT", 0 if request.param == "stiff" else 10**9)
    caches = steppers.compile_steppers.__wrapped__, dense_output.compile_dense_output.__wrapped__
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


@pytest.fixture
def create_simulator(write):
    """Return a factory of simulators for a spec's observable `y`, with sigma = 1."""

    def build_simulator(spec, times, **columns):
        table = {"t": times, "y": 1, **columns}
        cells = [np.broadcast_to(column, len(times)).tolist() for column in table.values()]
        rows = zip(*cells, strict=True)
        write("data.csv", "\n".join(",".join(map(str, row)) for row in [table, *rows]))
        path = write("spec.yaml", "data: data.csv\nnoise: {sigma: 1}\nstart: 0\n" + dedent(spec))
        collection = load_spec(path)
        return Simulator(next(iter(collection.iter_models())), collection.datasets[0])

    return build_simulator

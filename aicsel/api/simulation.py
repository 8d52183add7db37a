"""The result of `simulate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

lazy from matplotlib.figure import Figure

from aicsel.api.design import Changes, Coordinates, format_changes, parse_points
from aicsel.api.notices import warn_independent_draws
from aicsel.api.options import FilePath, parse_integer, select_item
from aicsel.api.outputs import check_output_path
from aicsel.api.ranking import collect_dependence_notices
from aicsel.api.result import Result
from aicsel.api.session import Session
from aicsel.core.files import write_atomically
from aicsel.presentation.formats import render_csv
from aicsel.presentation.tables.result_table import ResultTable
lazy from aicsel.inference.simulation import SimulatedDataset, SimulationRequest, simulate_datasets
lazy from aicsel.presentation.plots.curves import plot_simulation
lazy from aicsel.presentation.tables.simulation import build_simulation_table


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SimulationResult(Result):
    table_names = ("data",)

    session: Session
    simulations: Sequence[SimulatedDataset]  # one for each dataset
    has_noise: bool

    def save_csv(self, output: FilePath) -> None:
        """Write the values atomically, as a data file that the same spec can read."""
        check_output_path(output, self.session.input_paths)
        write_atomically(Path(output), render_csv(self.get_table()))

    def plot_data(self, *, dataset: str | None = None) -> Figure:
        """Plot the simulated values."""
        simulation = select_item("dataset", dataset, {s.data.name: s for s in self.simulations})
        return plot_simulation(simulation).to_figure()

    def _build_table(self, name: str) -> ResultTable:
        return build_simulation_table(self.session.collection, self.simulations, self.has_noise)

    def _arrange_tables(self, name: str | None) -> list[ResultTable]:
        return [self.get_table()]


def create_simulation_result(
    session: Session,
    model_name: str | None,
    changes: Changes | None,
    at: Coordinates | None,
    along: str | None,
    points: int | None,
    noise: bool,
    individuals: int | None,
) -> SimulationResult:
    uses_data_rows = at is None and along is None and points is None
    request = SimulationRequest(
        changes=format_changes(changes),
        along=along,
        points=None if uses_data_rows else parse_points(session.collection, at, points),
        noise=noise,
        individuals=None if individuals is None else parse_integer("individuals", individuals, 1),
    )
    with session.open_fitter() as fitter:
        simulations = simulate_datasets(
            fitter, session.collection, session.criterion, model_name, request
        )
    results = [each.dataset_result for each in simulations if each.dataset_result]
    notices = [*session.notices, *collect_dependence_notices([r.ranking for r in results])]
    if noise:
        notices += warn_independent_draws(results)
    return SimulationResult(
        session=session, simulations=simulations, has_noise=noise, notices=notices
    )

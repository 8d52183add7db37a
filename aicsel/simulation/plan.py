"""The simulations that one model needs on one dataset, with their stops and their slots."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import sympy
from sympy import Expr, Symbol

from aicsel.core.dataset import Columns, Floats, Integers
from aicsel.core.formula import TIME, If, Less
from aicsel.core.model import Event
from aicsel.simulation.hybrid import REPEAT_INDEX, TIME_SPAN, StopPriority, TimedEvent
from aicsel.simulation.kernel.functions import Dynamics, KernelFunction, Probe
from aicsel.simulation.slots import Rows, ValueTable
from aicsel.simulation.structure import find_equilibration_symbols
from aicsel.simulation.system import create_knot_symbols

# A stop's rank is its priority times this, plus its sequence number within the experiment.
PRIORITY_STRIDE = 1 << 32
# An estimated time may lie far outside the data, so unlimited repeats of an event extend this many
# time spans beyond it.
REPEAT_MARGIN_SPANS = 20
# In periods. It keeps round-off from dropping a repeat that falls exactly on the last time.
REPEAT_COUNT_TOLERANCE = 1e-9
# A computed time within this relative distance of a time in the data differs only by round-off.
TIME_SNAP_RTOL = 1e-13

type ProbesByObservable = Mapping[str, Sequence[Probe]]


@dataclass(frozen=True)
class RowTask:
    """The evaluation of one function on many rows."""

    function: KernelFunction
    slots: Integers  # shape (rows, len(function.slots))
    output_indices: Integers  # shape (rows,): where each row's result is stored


class EventStop(NamedTuple):
    """One occurrence of a timed event."""

    time_slot: int
    rank: int
    event_index: int  # into `Dynamics.timed_events`
    slots: tuple[int, ...]  # the arguments of that function


@dataclass
class Simulation:
    """One integration, shared by all the experiments that have the same `slots` and `events`."""

    slots: list[Integers]  # the arguments of `prepare`, of `initialize` and of the switch handlers
    events: list[EventStop]
    equilibration_key: bytes  # equal for simulations with the same initial steady state
    # The record index of each sample, by (time slot, rank). A record holds the probed variables.
    samples: dict[tuple[int, int], int] = field(default_factory=dict)
    equilibration_slot: int = -1  # the first slot of its initial steady state, or -1
    first_result: int = 0  # it writes the slots in range(first_result, end_result)
    first_record: int = 0  # the first slot of record 0
    end_result: int = 0


class SimulationPlan:
    """Constructing a plan allocates slots in `values`, and may add functions to `dynamics`.

    Attributes:
        simulations: the distinct simulations.
        simulation_indices: the simulation of each measurement, with shape (measurements,).
        timers: the tasks that compute the stop times that depend on parameters.
        probed: the variables that every sample records.
        probe_indices: by observable and probe, the slot that each measurement reads.
        span: the slot of the dataset's time span.
    """

    def __init__(self, values: ValueTable, dynamics: Dynamics, probes: ProbesByObservable) -> None:
        self.values, self.dynamics = values, dynamics
        self._model, self._dataset = values.model, values.dataset
        self.simulations: list[Simulation] = []
        self.timers: list[RowTask] = []
        self.probed_variables = list(
            dict.fromkeys(probe.variable for group in probes.values() for probe in group)
        )

        names, first_entries, self._experiment_indices = np.unique(
            self._dataset.experiment, return_index=True, return_inverse=True
        )
        self._experiment_names = names.tolist()
        self._experiment_rows = Rows(first_entries)
        # Here and below, a time is NaN if it depends on parameters.
        self._start_times = values.evaluate_constant(self._model.start, self._experiment_rows)
        data_times = np.concatenate([self._dataset.time, self._start_times])
        self._data_times = np.unique(data_times[np.isfinite(data_times)])

        probe_times = self._evaluate_probe_times(probes)
        known_times = np.concatenate([self._data_times, probe_times[np.isfinite(probe_times)]])
        time_span = np.ptp(known_times if len(known_times) else 0) or 1
        self.span_slot = int(values.add_constants([time_span])[0])
        # The interval that unlimited repeats of an event must cover.
        self._earliest_time = known_times.min(initial=math.inf)
        self._latest_time = known_times.max(initial=-math.inf)
        if np.isnan(self._start_times).any():
            self._earliest_time -= REPEAT_MARGIN_SPANS * time_span
        if np.isnan(probe_times).any():
            self._latest_time += REPEAT_MARGIN_SPANS * time_span

        self.simulation_indices = self._create_simulations()[self._experiment_indices]
        self.probe_slots = self._locate_probes(probes)

    def find_parameter_indices(self, simulation: Simulation) -> set[int]:
        """Return the indices of the parameters that affect `simulation`."""
        slots = {int(slot) for arguments in simulation.slots for slot in arguments}
        slots |= {slot for event in simulation.events for slot in (event.time_slot, *event.slots)}
        slots |= {time_slot for time_slot, _ in simulation.samples}
        for timer in self.timers:
            is_used = np.isin(timer.output_indices, list(slots))
            slots.update(timer.slots[is_used].ravel().tolist())
        return {slot for slot in slots if slot < self.values.parameter_count}

    def _select_observable_rows(self, observable: str) -> Rows:
        return Rows(np.flatnonzero(self._dataset.observable == observable))

    def _evaluate_probe_times(self, probes: ProbesByObservable) -> Floats:
        """Return the time argument of every `at()` on every row."""
        times = [
            self._evaluate_time(time, self._select_observable_rows(observable))
            for observable, group in probes.items()
            for time in {probe.time for probe in group} - {TIME}
        ]
        return np.concatenate([[], *times])

    def _evaluate_time(self, formula: Expr, rows: Rows) -> Floats:
        """Evaluate `formula` on each row. It is NaN where it needs a parameter or an unknown."""
        if formula.free_symbols.isdisjoint(self.dynamics.system.unknowns):
            return self.values.evaluate_constant(formula, rows)
        return np.full(len(rows), np.nan)

    def _create_simulations(self) -> Integers:
        """Fill `simulations`, merging identical experiments. Return each experiment's index."""
        dynamics, values = self.dynamics, self.values
        span_slots = values.add_constants(self._compute_experiment_spans())
        event_stops, knot_slots = self._create_event_stops()
        rows = replace(self._experiment_rows, slot_indices={TIME_SPAN: span_slots, **knot_slots})
        handler_keys = [key for handler in dynamics.switch_handlers for key in handler.slot_keys]
        slot_tables = [
            values.locate_slots(keys, rows)
            for keys in (dynamics.prepare.slot_keys, dynamics.initialize.slot_keys, handler_keys)
        ]
        symbols = find_equilibration_symbols(dynamics.system) if self._model.equilibrate else set()
        equilibration_slots = values.locate_slots(sorted(symbols, key=str), rows)

        index_by_key: dict[Hashable, int] = {}
        simulation_indices = np.empty(len(rows), dtype=np.int64)
        for experiment, stops in enumerate(event_stops):
            slots = [table[experiment] for table in slot_tables]
            key = (*(arguments.tobytes() for arguments in slots), *stops)
            if key not in index_by_key:
                index_by_key[key] = len(self.simulations)
                equilibration_key = equilibration_slots[experiment].tobytes()
                self.simulations.append(Simulation(slots, stops, equilibration_key))
            simulation_indices[experiment] = index_by_key[key]
        return simulation_indices

    def _compute_experiment_spans(self) -> Floats:
        """Return each experiment's duration, rounded to a power of 2 so that similar ones merge."""
        times = self._dataset.time
        end_times = np.full(len(self._experiment_names), -math.inf)
        finite_times = np.where(np.isfinite(times), times, -math.inf)
        np.maximum.at(end_times, self._experiment_indices, finite_times)
        dataset_span = self.values.entries[self.span_slot]
        spans = np.where(end_times > self._start_times, end_times - self._start_times, dataset_span)
        return np.exp2(np.round(np.log2(spans)))

    def _create_event_stops(self) -> tuple[list[list[EventStop]], dict[Symbol, Integers]]:
        """Return each experiment's event stops, and the slots of the inputs' initial knots."""
        event_stops: list[list[EventStop]] = [[] for _ in self._experiment_names]
        knot_slots: dict[Symbol, Integers] = {}
        for event_index, event in enumerate(self.dynamics.system.timed_events):
            experiments, rows = self._expand_occurrences(event)
            time_slots = self._locate_times(event.time, rows).tolist()
            function = self.dynamics.timed_events[event_index]
            slot_table = self.values.locate_slots(function.slot_keys, rows).tolist()
            for experiment, time_slot, slots in zip(
                experiments, time_slots, slot_table, strict=True
            ):
                if self.values.entries[time_slot] != math.inf:
                    stops = event_stops[experiment]
                    rank = event.priority * PRIORITY_STRIDE + len(stops)
                    stops.append(EventStop(time_slot, rank, event_index, tuple(slots)))
            if event.input is not None:
                knot_slots |= self._locate_initial_knots(event.input, experiments, rows)
        return event_stops, knot_slots

    def _expand_occurrences(self, timed_event: TimedEvent) -> tuple[Integers, Rows]:
        """Return the experiment index and the row of each occurrence of `timed_event`."""
        model_input = None if timed_event.input is None else self._model.inputs[timed_event.input]
        source = model_input or timed_event.event
        experiments, columns = np.arange(len(self._experiment_names)), Columns()
        if source and source.schedule:
            schedule = self._dataset.schedules[source.schedule]
            no_rows = np.empty(0, dtype=np.int64)
            schedule_rows = [schedule.rows.get(name, no_rows) for name in self._experiment_names]
            experiments = np.repeat(experiments, [len(indices) for indices in schedule_rows])
            columns = schedule.columns.take_rows(np.concatenate(schedule_rows))
        if model_input:
            times, values = columns["t"], columns[model_input.column]
            return self._create_knots(timed_event.input, experiments, times, values)

        entries = self._experiment_rows.entries[experiments]
        counts = self._count_repeats(timed_event.event, Rows(entries, columns))
        source_rows = np.repeat(np.arange(len(experiments)), counts)
        repeat_indices = np.arange(len(source_rows)) - np.repeat(np.cumsum(counts) - counts, counts)
        repeat_slots = self.values.add_constants(repeat_indices.astype(float))
        rows = Rows(
            entries[source_rows], columns.take_rows(source_rows), {REPEAT_INDEX: repeat_slots}
        )
        return experiments[source_rows], rows

    def _count_repeats(self, event: Event | None, rows: Rows) -> Integers:
        """Return the number of occurrences of `event` for each row."""
        evaluate = self.values.evaluate_constant
        if event is None or event.every is None:
            return np.ones(len(rows), dtype=np.int64)
        if event.count is not None:
            return np.nan_to_num(evaluate(event.count, rows), nan=1).astype(np.int64)
        first_times, periods = evaluate(event.at, rows), evaluate(event.every, rows)
        first_times = np.where(np.isnan(first_times), self._earliest_time, first_times)
        period_counts = (self._latest_time - first_times) / np.where(periods > 0, periods, np.inf)
        return 1 + np.nan_to_num(period_counts + REPEAT_COUNT_TOLERANCE).clip(0).astype(np.int64)

    def _create_knots(
        self, input_symbol: Symbol, experiments: Integers, times: Floats, values: Floats
    ) -> tuple[Integers, Rows]:
        """Return the experiment index and the row of each knot, sorted by experiment and time."""
        order = np.lexsort((times, experiments))
        order = order[~np.isnan(values[order])]
        experiments, times, values = experiments[order], times[order], values[order]
        # The slope is 0 after an experiment's last knot, and between knots at the same time.
        has_successor = (np.diff(experiments) == 0) & (np.diff(times) > 0)
        slopes = np.zeros(len(times))
        slopes[:-1] = np.diff(values) / np.where(has_successor, np.diff(times), np.inf)
        knot = create_knot_symbols(input_symbol)
        slots = {
            knot.time: self.values.add_constants(times),
            knot.value: self.values.add_constants(values),
            knot.slope: self.values.add_constants(slopes),
        }
        return experiments, Rows(self._experiment_rows.entries[experiments], slot_indices=slots)

    def _locate_initial_knots(
        self, input_symbol: Symbol, experiments: Integers, knots: Rows
    ) -> dict[Symbol, Integers]:
        """Return the slots of the knot that applies at the start of each experiment.

        That is the last knot at or before the start, or else the first knot with a slope of 0.
        """
        knot = create_knot_symbols(input_symbol)
        missing = [np.nan] * len(self._experiment_names)
        initial_slots = {symbol: self.values.add_constants(missing) for symbol in knot}
        knot_times = self.values.evaluate_constant(knot.time, knots)
        is_past = knot_times <= self._start_times[experiments]
        for symbol, slots in initial_slots.items():
            knot_slots = knots.slot_indices[symbol]
            # With repeated indices the last assignment wins, so reversal selects the first knot.
            slots[experiments[::-1]] = (
                self.values.add_constants([0]) if symbol == knot.slope else knot_slots[::-1]
            )
            slots[experiments[is_past]] = knot_slots[is_past]
        return initial_slots

    def _locate_times(self, formula: Expr, rows: Rows) -> Integers:
        """Return the slot of the time `formula` on each row. Add a timer if any is not constant."""
        times = self._evaluate_time(formula, rows)
        time_slots = self.values.add_constants(self._snap_to_data_times(times))
        is_variable = np.isnan(times)
        if is_variable.any():
            # NaN and -inf become inf, at which an event does not occur.
            infinity = sympy.Float(math.inf)
            is_finite = Less(sympy.Abs(formula, evaluate=False), infinity)
            function = self.dynamics.emit_row_function(
                [If(is_finite, formula, infinity)], self.dynamics.system.unknowns, set()
            )
            arguments = self.values.locate_slots(function.slot_keys, rows)[is_variable]
            arguments, inverse = np.unique(arguments, axis=0, return_inverse=True)
            result_slots = self.values.reserve_slots(len(arguments)) + np.arange(len(arguments))
            self.timers.append(RowTask(function, arguments, result_slots))
            time_slots[is_variable] = result_slots[inverse]
        return time_slots

    def _snap_to_data_times(self, times: Floats) -> Floats:
        """Remove round-off, which must not decide if a dose at 3*0.1 precedes a sample at 0.3."""
        data_times = self._data_times
        if not len(data_times):
            return times
        upper_indices = np.searchsorted(data_times, times).clip(0, len(data_times) - 1)
        upper, lower = data_times[upper_indices], data_times[(upper_indices - 1).clip(0)]
        for neighbor in (upper, lower):
            is_close = np.isclose(times, neighbor, rtol=TIME_SNAP_RTOL, atol=0)
            times = np.where((times != upper) & is_close, neighbor, times)
        return times

    def _locate_probes(self, probes: ProbesByObservable) -> dict[str, dict[Hashable, Integers]]:
        """Add the samples that `probes` need, and return the value of `probe_indices`."""
        record_indices = {
            (observable, time): np.array(list(self._add_samples(observable, time)))
            for observable, group in probes.items()
            for time in dict.fromkeys(probe.time for probe in group)
        }
        self._reserve_result_slots()
        first_records = np.array([simulation.first_record for simulation in self.simulations])
        probe_slots: dict[str, dict[Hashable, Integers]] = defaultdict(dict)
        columns = {variable: column for column, variable in enumerate(self.probed_variables)}
        for observable, group in probes.items():
            simulation_indices = self.simulation_indices[self._dataset.observable == observable]
            for probe in group:
                offsets = record_indices[observable, probe.time] * len(self.probed_variables)
                offsets += columns[probe.variable]
                probe_slots[observable][probe] = first_records[simulation_indices] + offsets
        return probe_slots

    def _add_samples(self, observable: str, time: Expr) -> Iterator[int]:
        """Add a sample at `time` for each measurement of `observable`. Yield its record index."""
        rows = self._select_observable_rows(observable)
        if time == TIME:
            time_slots = self.values.locate_slots([TIME], rows)[:, 0]
        else:
            time_slots = self._locate_times(time, rows)
        start_times = self._start_times[self._experiment_indices[rows.entries]]
        is_at_start = np.array(self.values.entries)[time_slots] == start_times
        is_after_events = is_at_start | (self._model.samples == "after")
        priorities = np.where(
            is_after_events, StopPriority.SAMPLE_AFTER, StopPriority.SAMPLE_BEFORE
        )
        keys = zip(time_slots.tolist(), (priorities * PRIORITY_STRIDE).tolist(), strict=True)
        for index, key in zip(self.simulation_indices[rows.entries].tolist(), keys, strict=True):
            samples = self.simulations[index].samples
            yield samples.setdefault(key, len(samples))

    def _reserve_result_slots(self) -> None:
        """Allocate each simulation's initial steady state and its records."""
        reserve_slots = self.values.reserve_slots
        # A triggered event may set discrete variables, which a shared steady state does not store.
        can_share = not any(switch.assignments for switch in self.dynamics.system.switches)
        steady_state_slots: dict[Hashable, int] = {}
        for index, simulation in enumerate(self.simulations):
            simulation.first_result = reserve_slots(0)
            if self._model.equilibrate:
                key = simulation.equilibration_key if can_share else index
                if key not in steady_state_slots:
                    steady_state_slots[key] = reserve_slots(self.dynamics.state_count)
                simulation.equilibration_slot = steady_state_slots[key]
                # The driver computes the steady state where `equilibration == first_result`. This
                # padding keeps that false for later simulations, even if there are no states.
                reserve_slots(1)
            simulation.first_record = reserve_slots(
                len(simulation.samples) * len(self.probed_variables)
            )
            simulation.end_result = reserve_slots(0)

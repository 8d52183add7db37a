"""The kernel's `advance` on SciPy's `solve_ivp`, which computes every reported likelihood.

The methods are LSODA (Petzold 1983, SIAM J. Sci. Stat. Comput. 4) and Radau IIA (Hairer and
Wanner 1996, Solving Ordinary Differential Equations II).
"""

import ctypes
import math
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy.integrate import BDF, LSODA, OdeSolver, Radau, solve_ivp
from scipy.linalg import get_lapack_funcs

from aicsel.core.dataset import Floats, Integers
from aicsel.simulation.guarded_solver import GuardedSolver, StepGuard
from aicsel.simulation.kernel.arguments import STOP_FIELDS, Accuracy, KernelArguments, SolverStatus
from aicsel.simulation.readout import KERNEL_SIGNATURE
from aicsel.simulation.structure import ConservationLaws

# Below this rtol the result is reported, so a failure of LSODA is retried with the slower Radau.
RADAU_FALLBACK_RTOL = 1e-9
MIN_ATOL = 1e-290  # LSODA rejects a zero tolerance
# The atol of a state at 0 under relative control, over rtol times its extrapolated change.
CHANGE_ATOL_FACTOR = 1e-3
# Increments restart LSODA at each sample, where no transient reveals stiffness to it. After this
# many steps between two samples, BDF takes over for the rest of the simulation.
MAX_RESTARTED_STEPS = 2000
# The drift that is tolerated in a conserved total, relative to rtol times the total.
MAX_RELATIVE_DRIFT = 1e-3
# Calls of the rates at one time, beyond which the step is too short to advance the time.
# Finite-difference Jacobians add calls in proportion to the number of states.
MAX_STALLED_CALLS, MAX_STALLED_CALLS_PER_STATE = 1000, 20
# Converts `max_steps` into calls of the rates: a step's own, and its share of the Jacobians.
CALLS_PER_STEP, STEPS_PER_JACOBIAN = 4, 8
# Relative offsets, tried in order, that move the root of a switch onto its far side.
SWITCH_OFFSETS = np.logspace(-15, -7, 9)
SWITCH_TIME_SCALE_AT_ZERO = 1e-9

_MODEL_SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)  # void f(y, cache, out)
_TIME_COLUMN, _FUNCTION_COLUMN, _OFFSET_COLUMN = map(
    STOP_FIELDS.index, ("time", "function", "offset")
)


class _IntegrationError(Exception):
    """Aborts `solve_ivp`, which has no step limit and reports success on NaN."""

    def __init__(self, status: SolverStatus) -> None:
        super().__init__(status)
        self.status = status


# SciPy's solvers call `warnings.warn` on failures that are routine in a search. A warning filter
# is process-wide, so these two subclasses bypass the calls instead.


class _SilentLSODA(LSODA):
    """Raises `_IntegrationError` where LSODA would warn and fail."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        integrator = self._lsoda_solver._integrator
        run_lsoda = integrator.runner

        def run_checked(*arguments: Any) -> tuple[Floats, float, int]:
            states, time, return_code = run_lsoda(*arguments)
            if return_code < 0:
                raise _IntegrationError(SolverStatus.DIVERGED)
            return states, time, return_code

        integrator.runner = run_checked


class _SilentRadau(Radau):
    """Does not warn of a singular iteration matrix, after which Radau shortens its step."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.lu = _factor_matrix


class _SilentBDF(BDF):
    """As `_SilentRadau`. At a tight tolerance it takes several times fewer steps than Radau."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.lu = _factor_matrix


def _factor_matrix(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    getrf = get_lapack_funcs("getrf", (matrix,))
    factors, pivots, _ = getrf(np.asarray_chkfinite(matrix), overwrite_a=True)
    return factors, pivots


class ScipyIntegrator:
    """Integrates lane 0 of a workspace's `buffers`. The kernel calls it through `address`.

    One call of `solve_ivp` serves all the samples up to the next event.
    """

    def __init__(self, buffers: Mapping[str, np.ndarray], laws: ConservationLaws) -> None:
        self._buffers, self._laws = buffers, laws
        # A strong reference would be a cycle, which keeps the buffers until a garbage collection.
        self._callback = KERNEL_SIGNATURE(
            partial(ScipyIntegrator._handle_call, weakref.proxy(self))
        )
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value
        self._pending_exception: BaseException | None = None
        self._methods: list[type[OdeSolver]] = []
        self._switch: tuple[float, Floats] | None = None  # time and states just past it

    def select_methods(self, accuracy: Accuracy) -> None:
        """Set the methods that later runs try in order, until one succeeds."""
        self._methods = [] if accuracy.uses_radau else [_SilentLSODA]
        if accuracy.uses_radau or accuracy.rtol < RADAU_FALLBACK_RTOL:
            self._methods.append(_SilentRadau)

    def raise_pending_exception(self) -> None:
        """Raise what the last run could not propagate through machine code, such as Ctrl-C."""
        exception, self._pending_exception = self._pending_exception, None
        if exception:
            raise exception

    def _handle_call(self, address: int) -> int:
        try:
            return self._advance_to_target(KernelArguments.from_address(address))
        except _IntegrationError as error:
            return int(error.status)
        except BaseException as exception:
            self._pending_exception = exception
            return SolverStatus.DIVERGED

    def _advance_to_target(self, arguments: KernelArguments) -> SolverStatus:
        """Move to the last stop of the segment, or past a switch."""
        if arguments.needs_restart or not self._switch:
            arguments.needs_restart = 0
            stops = self._list_next_stops(arguments)
            times = self._buffers["values"][stops[:, _TIME_COLUMN], 0]
            times = times[np.isfinite(times)] if len(stops) else self._buffers["target_time"][:, 0]
            trajectory, self._switch = self._integrate_segment(arguments, times)
            passed_count = min(len(trajectory), len(times) - 1)
            self._write_records(arguments, stops[:passed_count], trajectory[:passed_count])
            self._buffers["target_time"][:] = times[passed_count]
            if len(trajectory) == len(times):  # a switch at this time is left to the next call
                self._store_states(times[-1], trajectory[-1])
                return SolverStatus.SUCCESS
        assert self._switch
        self._store_states(*self._switch)
        return SolverStatus.SWITCHED

    def _store_states(self, time: float, states: Floats) -> None:
        self._buffers["y"][: len(states)] = states[:, None]
        self._buffers["y"][len(states)] = time

    def _write_records(self, arguments: KernelArguments, stops: Integers, states: Floats) -> None:
        """Record the next `stops`, which are samples with these `states`, and move past them."""
        values, y = self._buffers["values"], self._buffers["y"]
        for column, index in enumerate(self._buffers["probed_indices"].tolist()):
            is_state = index < arguments.state_count
            slots = stops[:, _OFFSET_COLUMN] + column
            values[slots] = states[:, index, None] if is_state else y[index]
        arguments.stop_position += len(stops)

    def _list_next_stops(self, arguments: KernelArguments) -> Integers:
        """Return the stops as far as the first event or the last sample, if there are any."""
        first, end = arguments.stop_position, arguments.end_stop
        if first < 0 or arguments.increment_count:  # increments are reset after each sample
            end = first + (first >= 0)
        stops = self._buffers["stops"][self._buffers["stop_order"][first:end]]
        is_event = stops[:, _FUNCTION_COLUMN] != 0
        if not is_event.any():
            return stops
        index = int(is_event.argmax())
        return stops[: index if index and is_event[index:].all() else index + 1]

    def _build_conservation_matrix(self, arguments: KernelArguments) -> Floats:
        """Return the weights of each conserved total. Shape: (laws, states)."""
        nonzeros = [(row, column) for row, law in enumerate(self._laws.values()) for column in law]
        weights = np.empty((len(nonzeros), self._buffers["y"].shape[1]))
        _MODEL_SIGNATURE(arguments.compute_weights)(
            arguments.y, arguments.cache, weights.ctypes.data
        )
        matrix = np.zeros((len(self._laws), arguments.state_count))
        rows, columns = np.array(nonzeros, dtype=int).reshape(-1, 2).T
        matrix[rows, columns] = weights[:, 0]
        return matrix

    def _integrate_segment(
        self, arguments: KernelArguments, times: Floats
    ) -> tuple[Floats, tuple[float, Floats] | None]:
        """Return the states at the `times` before any switch, and the time and states past it."""
        buffers, state_count = self._buffers, arguments.state_count
        segment = _Segment(arguments, buffers, self._build_conservation_matrix(arguments))
        peaks, lower_limits = (
            buffers["peak_magnitudes"][:state_count],
            buffers["lower_bounds"][:state_count],
        )
        initial_states = buffers["y"][:state_count, 0].copy()
        if not np.isfinite(initial_states).all():
            raise _IntegrationError(SolverStatus.DIVERGED)
        state_scales = np.maximum(peaks, buffers["scale_floors"][:state_count])
        atol = arguments.rtol * arguments.atol_factor * state_scales
        if arguments.increment_count:
            atol = segment.scale_tolerances(atol, initial_states, times[-1])
        atol += MIN_ATOL
        if state_count == 0:  # `solve_ivp` needs a state, even to locate a switch in time
            initial_states, atol = np.zeros(1), np.ones(1)
        # Distinct times can round to the same elapsed time.
        elapsed_times, time_indices = np.unique(times - segment.start_time, return_inverse=True)
        solution = segment.solve_equations(
            self._methods,
            elapsed_times[-1],
            initial_states,
            t_eval=elapsed_times,
            rtol=arguments.rtol,
            atol=atol,
            max_step=buffers["y"][state_count + 2, 0] if arguments.stop_position >= 0 else math.inf,
            events=segment.create_switch_event() if arguments.switch_count else None,
        )
        trajectory = np.reshape(solution.y, (len(initial_states), -1))[:state_count].T
        trajectory = np.maximum(trajectory, lower_limits)
        switch = None
        if solution.status == 1:  # ended by the event
            elapsed, states = segment.cross_switch(solution.t_events[0][0], solution.y_events[0][0])
            switch = segment.start_time + elapsed, np.maximum(states[:state_count], lower_limits)
        peaks[:] = np.abs(np.vstack([trajectory, peaks])).max(axis=0)
        return trajectory[time_indices[time_indices < len(trajectory)]], switch


class _Segment:
    """The compiled rates and switch margins, as functions of the time since `start_time`."""

    def __init__(
        self, arguments: KernelArguments, buffers: Mapping[str, np.ndarray], conservation: Floats
    ) -> None:
        self._arguments, self._conservation = arguments, conservation
        self._state_count = state_count = arguments.state_count
        self.start_time = float(buffers["y"][state_count, 0])
        total_scales = np.abs(conservation) @ buffers["peak_magnitudes"][:state_count]
        self._max_drift = MAX_RELATIVE_DRIFT * arguments.rtol * total_scales
        self._trial, self._lower_limits = buffers["y_stage"], buffers["lower_bounds"][:state_count]
        self._rates = buffers["y_next"][: max(state_count, 1), 0]
        self._margins = buffers["switch_margins"][: arguments.switch_count, 0]
        self._rates_function = _MODEL_SIGNATURE(arguments.compute_rates)
        self._margins_function = _MODEL_SIGNATURE(arguments.compute_margins)
        self._max_stalled_calls = MAX_STALLED_CALLS + MAX_STALLED_CALLS_PER_STATE * state_count
        self._remaining_calls = self._stalled_calls = 0
        self._last_elapsed = 0.0
        self._guard = None
        if arguments.monitor_count:
            interpolant = buffers["interpolant"]
            self._guard = StepGuard(
                arguments, interpolant, self.start_time, self._compute_min_margin
            )

    def solve_equations(
        self,
        methods: list[type[OdeSolver]],
        duration: float,
        initial_states: Floats,
        **options: Any,
    ) -> Any:
        """Return the result of `solve_ivp`, and deduct its cost from the kernel's step budget."""
        arguments, status = self._arguments, SolverStatus.DIVERGED
        calls_per_step = CALLS_PER_STEP + self._state_count // STEPS_PER_JACOBIAN
        # SciPy's solvers are reference cycles, which must not keep the buffers either.
        compute_rates = partial(_Segment._compute_rates, weakref.proxy(self))
        for method, max_steps in self._list_attempts(methods):
            self._remaining_calls = max_steps * calls_per_step
            solver: dict[str, Any] = {"method": method}
            if self._guard:
                solver = {"method": GuardedSolver, "base_method": method, "guard": self._guard}
            try:
                with np.errstate(all="ignore"):
                    solution = solve_ivp(
                        compute_rates, (0, duration), initial_states, **solver, **options
                    )
            except _IntegrationError as error:
                status = error.status
            except ValueError:  # the interpolant does not bracket the root of a switch
                continue
            else:
                if solution.success and np.isfinite(solution.y).all():
                    arguments.remaining_steps -= max_steps - self._remaining_calls // calls_per_step
                    arguments.stiffness_count = method is _SilentBDF
                    return solution
        raise _IntegrationError(status)

    def _list_attempts(self, methods: list[type[OdeSolver]]) -> list[tuple[type[OdeSolver], int]]:
        """Return the methods to try in order, each with its step limit."""
        max_steps = self._arguments.remaining_steps
        if not self._arguments.increment_count or methods[0] is _SilentRadau:
            return [(method, max_steps) for method in methods]
        stiff_first: list[type[OdeSolver]] = [_SilentBDF, *methods]
        attempts = [(method, max_steps) for method in stiff_first]
        if self._arguments.stiffness_count:
            return attempts
        return [(_SilentLSODA, min(max_steps, MAX_RESTARTED_STEPS)), *attempts]

    def scale_tolerances(self, atol: Floats, states: Floats, end_time: float) -> Floats:
        """Apply `System.atol_scales`. A state at 0 has no relative error, so its rate is used."""
        arguments = self._arguments
        address = ctypes.cast(arguments.atol_scales, ctypes.POINTER(ctypes.c_double))
        scaled_atol = atol * np.ctypeslib.as_array(address, atol.shape)
        self._remaining_calls += 1
        changes = np.abs(self._compute_rates(0, states)) * (end_time - self.start_time)
        change_atol = np.minimum(arguments.rtol * CHANGE_ATOL_FACTOR * changes, atol)
        atol_at_zero = np.maximum(np.where(changes > 0, change_atol, atol), scaled_atol)
        return np.where(states == 0, atol_at_zero, scaled_atol)

    def create_switch_event(self) -> Callable[[float, Floats], float]:
        def compute_margin(elapsed: float, states: Floats) -> float:
            return self._compute_min_margin(elapsed, states)

        vars(compute_margin).update(terminal=True, direction=-1)
        return compute_margin

    def cross_switch(self, elapsed: float, states: Floats) -> tuple[float, Floats]:
        """Step from a root, which may lie on either side, to where the margin is negative."""
        self._remaining_calls += 1
        rates = self._compute_rates(elapsed, states)
        offsets = SWITCH_OFFSETS * (abs(self.start_time) + elapsed or SWITCH_TIME_SCALE_AT_ZERO)
        # Soon after `start_time`, these offsets are too small to change the time.
        min_offsets = math.ulp(self.start_time) * 2.0 ** np.arange(len(offsets))
        for offset in np.maximum(offsets, min_offsets):
            if self._compute_min_margin(elapsed + offset, states + offset * rates) < 0:
                break
        return elapsed + offset, states + offset * rates

    def _load_trial_point(self, elapsed: float, states: Floats) -> None:
        self._trial[: len(states)] = states[:, None]
        self._trial[self._state_count] = self.start_time + elapsed

    def _compute_rates(self, elapsed: float, states: Floats) -> Floats:
        self._remaining_calls -= 1
        if self._remaining_calls < 0:
            raise _IntegrationError(SolverStatus.TOO_MANY_STEPS)
        self._stalled_calls = self._stalled_calls + 1 if elapsed == self._last_elapsed else 0
        self._last_elapsed = elapsed
        if self._stalled_calls > self._max_stalled_calls:
            raise _IntegrationError(SolverStatus.DIVERGED)
        # Clip the states: below a lower limit there may be a pole that a step could jump.
        self._load_trial_point(elapsed, np.maximum(states[: self._state_count], self._lower_limits))
        self._rates_function(self._arguments.y_stage, self._arguments.cache, self._arguments.y_next)
        rates = self._rates.copy()
        if not math.isfinite(rates.sum()):
            raise _IntegrationError(SolverStatus.DIVERGED)
        return self._remove_drift(rates, elapsed, states) if len(self._conservation) else rates

    def _remove_drift(self, rates: Floats, elapsed: float, states: Floats) -> Floats:
        """Project `rates` onto the conservation laws, in proportion to the states' magnitudes.

        Over very long steps, round-off in fast reactions would otherwise change a total.
        """
        drift_rates = self._conservation @ rates
        if (np.abs(drift_rates) * elapsed > self._max_drift).any():
            directions = self._conservation * np.abs(states)
            rates -= np.linalg.lstsq(directions @ self._conservation.T, drift_rates)[0] @ directions
        return rates

    def _compute_min_margin(self, elapsed: float, states: Floats) -> float:
        self._load_trial_point(elapsed, states)
        self._margins_function(
            self._arguments.y_stage, self._arguments.cache, self._arguments.switch_margins
        )
        return float(self._margins.min())

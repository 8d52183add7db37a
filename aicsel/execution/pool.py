"""An executor with worker processes on this machine."""

import pickle
import threading
import time
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from multiprocessing.connection import wait
from typing import Any, override

from aicsel.execution.cores import count_available_cores
from aicsel.execution.executor import Executor, Task, capture_outcome, unwrap_outcome
from aicsel.execution.processes import can_fork
from aicsel.execution.worker import Worker

# A worker that cannot be forked imports everything again, which takes about this long. A second
# worker is started only once the first has existed for as long.
SPAWN_SECONDS = 2.0

type _WorkerAffinities = dict[Worker, set[str]]  # of the tasks that each worker has run
type _GroupKey = str | int  # an affinity, or the index of a task that has none


class ProcessExecutor(Executor):
    """Up to `jobs` workers for each `run`, started on demand and replaced if they die."""

    def __init__(
        self, jobs: int | None, time_limit: float | None = None, preload: Sequence[str] = ()
    ) -> None:
        self._max_workers = jobs or count_available_cores()
        self._time_limit = time_limit
        self._preload = preload
        self._lock = threading.Lock()
        self._idle_workers: _WorkerAffinities = {}  # kept between runs, with their compiled models
        self._first_start_time = 0.0
        # A time limit needs a worker, and an explicit `jobs` asks for them.
        self._serial_seconds_left = SPAWN_SECONDS if jobs is None and time_limit is None else 0.0

    @override
    def run(self, tasks: Sequence[Task]) -> Generator[tuple[int, Any]]:
        # Where workers cannot be forked, as in a notebook, a short job ends before one would start.
        serial_count = 0
        while serial_count < len(tasks) and self._serial_seconds_left > 0 and not can_fork():
            start_time = time.monotonic()
            outcome = unwrap_outcome(capture_outcome(tasks[serial_count].compute))
            self._serial_seconds_left -= time.monotonic() - start_time
            yield serial_count, outcome
            serial_count += 1
        with closing(self._run_in_workers(tasks[serial_count:])) as outcomes:
            for index, outcome in outcomes:
                yield serial_count + index, outcome

    def _run_in_workers(self, tasks: Sequence[Task]) -> Generator[tuple[int, Any]]:
        workers = self._take_idle_workers()
        queue = _AffinityQueue(tasks, workers)
        running: dict[Worker, int] = {}  # the index of each busy worker's task
        finished: list[tuple[int, Any]] = []
        try:
            while queue or running or finished:
                # Submit before yielding, so that no worker waits for the caller.
                while queue and (worker := self._acquire_worker(workers, running)):
                    running[worker] = index = queue.pop_index(worker)
                    workers[worker].add(tasks[index].affinity)
                    worker.submit_task(pickle.dumps(tasks[index].compute), self._time_limit)
                yield from finished
                finished = _collect_outcomes(running)
        finally:
            _kill_workers(list(running), workers)
            with self._lock:
                self._idle_workers |= workers

    @override
    def close(self) -> None:
        workers = self._take_idle_workers()
        _kill_workers(list(workers), workers)

    @override
    def has_spare_workers(self, task_count: int) -> bool:
        # A time limit applies to a whole task. A few tasks for each worker balance the load.
        return self._time_limit is None and task_count <= 2 * (self._max_workers - 1)

    def _take_idle_workers(self) -> _WorkerAffinities:
        with self._lock:
            workers, self._idle_workers = self._idle_workers, {}
        return workers

    def _acquire_worker(
        self, workers: _WorkerAffinities, running: Mapping[Worker, int]
    ) -> Worker | None:
        """Return an idle or a new worker, or None if the caller must wait for one."""
        if len(running) == self._max_workers:
            return None
        for worker in [worker for worker in workers if worker not in running]:
            if worker.is_alive:
                return worker
            _kill_workers([worker], workers)
        if not workers:
            self._first_start_time = time.monotonic()
        elif not can_fork() and time.monotonic() - self._first_start_time < SPAWN_SECONDS:
            return None
        worker = Worker(self._preload)
        workers[worker] = set()
        return worker


def _collect_outcomes(running: dict[Worker, int]) -> list[tuple[int, Any]]:
    """Wait at most `SPAWN_SECONDS` for tasks to end, and remove their workers from `running`."""
    if not running:
        return []
    ready_channels = wait([worker.channel for worker in running], SPAWN_SECONDS)
    outcomes = []
    for worker in [worker for worker in running if worker.channel in ready_channels]:
        outcome = worker.receive_outcome()
        outcomes.append((running.pop(worker), unwrap_outcome(outcome)))
    return outcomes


def _kill_workers(targets: Sequence[Worker], workers: _WorkerAffinities) -> None:
    for worker in targets:
        del workers[worker]
        worker.kill()


class _AffinityQueue:
    """Gives a worker the tasks of its own affinities first, then unclaimed ones, then any."""

    def __init__(self, tasks: Sequence[Task], workers: _WorkerAffinities) -> None:
        self._groups: dict[_GroupKey, deque[int]] = {}  # pending task indices; never empty
        for index, task in enumerate(tasks):
            self._groups.setdefault(task.affinity or index, deque()).append(index)
        self._claimed_keys: dict[Worker, deque[_GroupKey]] = {
            worker: deque(key for key in self._groups if key in affinities)
            for worker, affinities in workers.items()
        }
        all_affinities = set().union(*workers.values())
        self._unclaimed_keys = deque(key for key in self._groups if key not in all_affinities)

    def __bool__(self) -> bool:
        return bool(self._groups)

    def pop_index(self, worker: Worker) -> int:
        keys = self._claimed_keys.setdefault(worker, deque())
        while not keys or keys[0] not in self._groups:
            if keys:
                keys.popleft()
            elif self._unclaimed_keys:
                keys.append(self._unclaimed_keys.popleft())
            else:
                keys.append(next(reversed(self._groups)))  # work stealing, from the far end
        group = self._groups[keys[0]]
        index = group.popleft()
        if not group:
            del self._groups[keys[0]]
        return index

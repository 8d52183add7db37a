"""An executor on a Dask cluster. Its workers need aicsel, but no shared file system."""

import logging
import pickle
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any, override

lazy import distributed

from aicsel.core.errors import InputError
from aicsel.core.messages import Option
from aicsel.execution.cache import compute_program_id
from aicsel.execution.executor import Executor, Task, TaskFailure, unwrap_outcome
from aicsel.execution.worker import Worker

CONNECT_TIMEOUT_SECONDS = 10
# Enough for a large cluster, without holding all tasks of a stage in the scheduler's memory.
MAX_PENDING_TASKS = 4096

# The size of a cluster is unknown before connecting, and it may change.
MAX_SPLIT_TASKS = 16

_thread_state = threading.local()  # on a Dask worker: the `Worker` of each thread


class _DeferredCall:
    """A call that is made by unpickling it.

    The scheduler imports every submitted function, but need not have aicsel. It sees only
    `pickle.loads` and bytes, which a worker unpickles.
    """

    def __init__(self, function: Callable[..., bytes], *arguments: object) -> None:
        self._function, self._arguments = function, arguments

    @override
    def __reduce__(self) -> tuple[Callable[..., bytes], tuple[object, ...]]:
        return self._function, self._arguments


class DaskExecutor(Executor):
    """Connects at the first task, so that a fully cached run needs no cluster."""

    def __init__(
        self, address: str, time_limit: float | None = None, preload: Sequence[str] = ()
    ) -> None:
        self._address, self._time_limit = address, time_limit
        self._remote_function = partial(_run_remote_task, compute_program_id(), time_limit, preload)
        self._lock = threading.Lock()
        self._client: Any = None
        self._resources = ExitStack()
        self._active_run_count = 0

    @override
    def run(self, tasks: Sequence[Task]) -> Generator[tuple[int, Any]]:
        with self._lock:
            if self._client is None:
                self._client = self._resources.enter_context(_connect_client(self._address))
            self._active_run_count += 1
        try:
            yield from self._run_on_cluster(tasks)
        finally:
            with self._lock:
                self._active_run_count -= 1

    @override
    def has_spare_workers(self, task_count: int) -> bool:
        return self._time_limit is None and task_count <= MAX_SPLIT_TASKS

    @override
    def close(self) -> None:
        with self._lock:
            if not self._active_run_count:
                self._client = None
                self._resources.close()

    def _run_on_cluster(self, tasks: Sequence[Task]) -> Iterator[tuple[int, Any]]:
        unsubmitted = enumerate(tasks)
        index_by_key = {}
        futures = distributed.as_completed(loop=self._client.loop)

        def submit_tasks(count: int) -> None:
            for index, task in islice(unsubmitted, count):
                call = _DeferredCall(self._remote_function, pickle.dumps(task.compute))
                future = self._client.submit(
                    pickle.loads, pickle.dumps(call), pure=False, priority=-index
                )
                index_by_key[future.key] = index
                futures.add(future)

        submit_tasks(MAX_PENDING_TASKS)
        for future in futures:
            yield index_by_key.pop(future.key), unwrap_outcome(self._fetch_outcome(future))
            submit_tasks(1)

    def _fetch_outcome(self, future: Any) -> Any:
        try:
            return pickle.loads(future.result())
        except distributed.KilledWorker:  # Dask has already retried on several workers
            return TaskFailure("each Dask worker that took it died")
        except (CancelledError, OSError) as error:
            raise InputError(
                f"lost the Dask scheduler at {self._address}",
                hint="finished fits are in the cache; run again to resume",
            ) from error
        except ImportError as error:
            raise InputError(
                f"a Dask worker cannot run aicsel: {error}",
                hint="install the same release of aicsel on every worker",
            ) from error


@contextmanager
def _connect_client(address: str) -> Iterator[Any]:
    try:
        client_class = distributed.Client
    except ImportError as error:
        raise InputError(
            t"{Option('scheduler')} needs Dask", hint="install aicsel with its `cluster` extra"
        ) from error
    with _suppress_dask_logs():
        try:
            # A client with a malformed address hangs as it closes.
            distributed.comm.resolve_address(address)
            client = client_class(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot reach a Dask scheduler at {address}: {error}",
                hint="give the address that `dask scheduler` prints, such as tcp://node1:8786",
            ) from error
        try:
            yield client
        finally:
            client.close(timeout=CONNECT_TIMEOUT_SECONDS)


@contextmanager
def _suppress_dask_logs() -> Iterator[None]:
    """Dask logs to stderr the failures that we report as errors."""

    def is_critical(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.CRITICAL

    with ExitStack() as stack:
        for logger_name in ("distributed", "distributed.client"):
            for handler in logging.getLogger(logger_name).handlers:
                handler.addFilter(is_critical)
                stack.callback(handler.removeFilter, is_critical)
        yield


def _run_remote_task(
    program_id: str, time_limit: float | None, preload: Sequence[str], pickled_task: bytes
) -> bytes:
    """Run a task in the calling Dask thread's own process.

    Threads would share the GIL, and could not be stopped at `time_limit`.
    """
    if program_id != compute_program_id():
        raise ImportError(f"it has {compute_program_id()}, and this command is {program_id}")
    worker = getattr(_thread_state, "worker", None)
    if worker is None or not worker.is_alive:
        worker = _thread_state.worker = Worker(preload)
    worker.submit_task(pickled_task, time_limit)
    return pickle.dumps(worker.receive_outcome())

"""Tasks, their outcomes, and the interface of the executors that run them.

A task is a pure function, so its result does not depend on the executor.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, override

from aicsel.core.errors import InputError

# An exception's message becomes a cell of the ranking.
MAX_DETAIL_LENGTH = 200


@dataclass(frozen=True)
class Task:
    compute: Callable[[], Any]  # picklable, such as a partial of a module-level function
    affinity: str = ""  # tasks that share it prefer one worker, which then compiles only once


@dataclass(frozen=True)
class TaskFailure:
    """The outcome of a task that raised an exception, crashed or timed out."""

    reason: str


OUT_OF_MEMORY = TaskFailure("ran out of memory")


class Executor(ABC):
    """Runs tasks. Threads may share an executor, and it may be used again after `close`."""

    @abstractmethod
    def run(self, tasks: Sequence[Task]) -> Generator[tuple[int, Any]]:
        """Yield each task's index and its result or `TaskFailure`, in order of completion.

        Earlier tasks start first. Closing the generator cancels the unfinished tasks.
        """

    @abstractmethod
    def close(self) -> None:
        """Release the processes and connections that no `run` is using."""

    def has_spare_workers(self, task_count: int) -> bool:
        """Return whether so many long tasks would end sooner if they were split."""
        return False


class SerialExecutor(Executor):
    """Runs tasks in the calling thread."""

    @override
    def run(self, tasks: Sequence[Task]) -> Generator[tuple[int, Any]]:
        for index, task in enumerate(tasks):
            yield index, unwrap_outcome(capture_outcome(task.compute))

    @override
    def close(self) -> None:
        pass


def capture_outcome(compute: Callable[[], Any]) -> Any:
    """Return the result of `compute`, its `InputError`, or a `TaskFailure` for other exceptions."""
    try:
        return compute()
    except InputError as error:
        return error
    except MemoryError:
        return OUT_OF_MEMORY
    except Exception as error:
        detail = str(error).partition("\n")[0][:MAX_DETAIL_LENGTH]
        return TaskFailure(f"a bug in aicsel stopped it ({type(error).__name__}: {detail})")


def unwrap_outcome(outcome: Any) -> Any:
    """Raise a captured `InputError`, which ends the whole run. Return any other outcome."""
    if isinstance(outcome, InputError):
        raise outcome
    return outcome

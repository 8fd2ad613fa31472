"""Where the work runs. Results come back in the order given, so a model never depends on it."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from arcfilter.errors import ArcfilterError

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")


class Executor(Protocol):
    shares_files: bool  # whether a worker can open the files that this process can

    def map(
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[Result]:
        """`function(shared, item)` for each item, in order, reading `items` only a little ahead.

        `function` is a module-level function. `shared` reaches each worker once.
        """


class InlineExecutor:
    shares_files = True

    def map(
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[Result]:
        return (function(shared, item) for item in items)


class ProcessExecutor:
    """Forks anew for each map, so workers inherit `shared` and nothing large is copied."""

    shares_files = True

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs

    def map(
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[Result]:
        # Imported here, since one job needs none of it and starts sooner without.
        import multiprocessing
        from concurrent.futures import Future
        from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

        context = multiprocessing.get_context("fork")
        pool = ProcessPoolExecutor(self._jobs, context, _adopt, (function, shared, os.getpid()))
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(_run, item))
                if len(pending) > 4 * self._jobs:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except BrokenProcessPool:
            raise ArcfilterError(
                "a worker process was killed, perhaps for lack of memory; try fewer --jobs"
            ) from None
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def open_executor(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Executor]:
    """Without `jobs`, every core that this process may use."""
    if scheduler:
        from arcfilter.cluster import open_cluster

        with open_cluster(scheduler) as executor:
            yield executor
    else:
        jobs = jobs or _usable_cores()
        yield ProcessExecutor(jobs) if jobs > 1 else InlineExecutor()


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


_task: list[Any] = []


def _adopt(function: Callable[..., object], shared: object, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports Ctrl-C, once
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    _task[:] = function, shared


def _end_with(parent: int) -> None:
    """A worker whose parent was killed would wait for work for ever, holding its pipes open."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _run(item: object) -> Any:
    function, shared = _task
    return function(shared, item)

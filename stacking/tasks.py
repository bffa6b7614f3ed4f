"""How work is handed out. Every job is written against this, whether a cluster or local threads run it."""

import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future as ThreadFuture
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from stacking.progress import track

Future = Any  # stands for a task's result, also as an argument of a later task or inside a list of arguments
FAN_IN = 8


def _shared(box: SimpleNamespace) -> Any:
    return box.value


class Runner(ABC):
    threads: int  # tasks that run at once
    memory_per_thread: float = float("inf")

    def __init__(self) -> None:
        self.submitted: weakref.WeakSet[Future] = weakref.WeakSet()

    @abstractmethod
    def _start(self, function: Callable[..., Any], arguments: Sequence[Any], priority: float) -> Future: ...

    @abstractmethod
    def _abandon(self, futures: Iterable[Future]) -> None: ...

    @abstractmethod
    def completed(self, futures: Sequence[Future]) -> Iterable[Future]:
        """Yield futures as they finish, and raise the error of the first that fails."""

    def submit(self, function: Callable[..., Any], *arguments: Any, priority: float = 0) -> Future:
        self.submitted.add(future := self._start(function, arguments, priority))
        return future

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Tasks that are submitted inside are given up at the end, so that failed work does not run on."""
        earlier = weakref.WeakSet(self.submitted)
        try:
            yield
        finally:
            self._abandon([future for future in self.submitted if future not in earlier])

    def check_paths(self, urls: Sequence[str]) -> None:  # noqa: B027
        """Raise unless every worker sees each of them."""

    def results(self, futures: Sequence[Future]) -> list[Any]:
        return [future.result() for future in futures]

    def wait(self, futures: Sequence[Future], label: str = "") -> None:
        for _ in track(self.completed(futures), label, len(futures)):
            pass

    def gather(self, futures: Sequence[Future], label: str = "") -> list[Any]:
        self.wait(futures, label)
        return self.results(futures)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.gather([self.submit(function, *arguments)])[0]

    def share(self, value: Any) -> Future:
        """Send a value once. Unlike scattered data, it outlives a worker."""
        return self.submit(_shared, SimpleNamespace(value=value))  # in a box, which Dask does not search

    def map(
        self, function: Callable[..., Any], items: Iterable[Any], *arguments: Any, priority: float = 0
    ) -> list[Future]:
        return [self.submit(function, item, *arguments, priority=priority) for item in items]

    def reduce(self, merge: Callable[[list[Any]], Any], futures: Sequence[Future], label: str = "") -> Future:
        """Merge results in order, a few at a time, so that no task holds them all."""
        while True:
            futures = [
                self.submit(merge, futures[at : at + FAN_IN], priority=1e9) for at in range(0, len(futures), FAN_IN)
            ]
            self.wait(futures, label)
            if len(futures) == 1:
                return futures[0]
            label = ""

    def map_reduce(
        self,
        function: Callable[..., Any],
        merge: Callable[[list[Any]], Any],
        items: Iterable[Any],
        *arguments: Any,
        label: str = "",
    ) -> Any:
        return self.results([self.reduce(merge, self.map(function, items, *arguments), label)])[0]


def _resolved(argument: Any) -> Any:
    if type(argument) is list:
        return [_resolved(each) for each in argument]
    return argument.result() if isinstance(argument, ThreadFuture) else argument


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Threads(Runner):
    """Runs tasks in this process, for jobs that would be over before a cluster had started."""

    def __init__(self, threads: int | None = None) -> None:
        super().__init__()
        self.threads = threads if threads and threads > 0 else _cores()
        self.pool = ThreadPoolExecutor(self.threads)

    def _start(self, function: Callable[..., Any], arguments: Sequence[Any], priority: float) -> Future:
        # Tasks start in order, so one that waits for an earlier task cannot block it.
        return self.pool.submit(lambda: function(*map(_resolved, arguments)))

    def completed(self, futures: Sequence[Future]) -> Iterable[Future]:
        for future in as_completed(futures):
            future.result()
            yield future

    def _abandon(self, futures: Iterable[Future]) -> None:
        wait([future for future in futures if not future.cancel()])

    def close(self) -> None:
        self.pool.shutdown(cancel_futures=True)

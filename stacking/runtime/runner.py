"""How work is handed out. Every job is written against this, for a cluster or for threads."""

import operator
import os
import queue
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future as ThreadFuture
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import reduce
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar, cast, overload

from stacking.progress import track
from stacking.runtime.stopping import TICK_SECONDS, is_stopped, raise_if_stopped

if TYPE_CHECKING:
    from distributed import Client

TASK_THREAD_NAME = "stacking-task"
FAN_IN = 8
URGENT = 1e9  # the priority of a tiny task that others wait for, or that frees memory

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
E = TypeVar("E")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class Future(Protocol[R_co]):
    """A task's result. As an argument of a later task, it reaches the function as its value."""

    def result(self) -> R_co: ...

    def cancel(self) -> object: ...


class Summable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


S = TypeVar("S", bound=Summable)


class AddsByField:
    """For a dataclass whose sum is that of each field."""

    def __add__(self, other: Self) -> Self:
        sums = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return type(self)(**sums)


def add_up(items: Iterable[S]) -> S:
    return reduce(operator.add, items)


def together(futures: Iterable[Future[A]]) -> Future[list[A]]:
    """Several results as one argument of a task.

    Runners look inside a list, so this only tells mypy so.
    """
    return cast(Future[list[A]], list(futures))


def next_of(finished: queue.SimpleQueue[A], meanwhile: Callable[[], None]) -> A:
    """Wait for an item. `meanwhile` is called on every tick, and may raise."""
    while True:
        meanwhile()
        with suppress(queue.Empty):
            return finished.get(timeout=TICK_SECONDS)


def _item_of(items: list[A], place: int) -> A:
    return items[place]


def _unboxed(box: SimpleNamespace) -> Any:
    return box.value


class _Driver(threading.local):
    """What a runner keeps apart for each thread that drives a job on it."""

    def __init__(self) -> None:
        self.submitted: weakref.WeakSet[Future[object]] = weakref.WeakSet()


class Runner(ABC):
    threads: int  # tasks that run at once
    threads_per_host: int  # the fewest on any machine
    memory_per_thread: float = float("inf")
    client: "Client | None" = None  # for a user's Dask collection to be computed on

    def __init__(self) -> None:
        self._driver = _Driver()

    @property
    def submitted(self) -> weakref.WeakSet[Future[object]]:
        """By this thread, so that one job's `scope` gives up no task of another's."""
        return self._driver.submitted

    @abstractmethod
    def _start(
        self, function: Callable[..., R], arguments: Sequence[object], priority: float
    ) -> Future[R]: ...

    @abstractmethod
    def _abandon(self, futures: Iterable[Future[object]]) -> None: ...

    @abstractmethod
    def completed(self, futures: Sequence[Future[R]]) -> Iterable[Future[R]]:
        """Yield futures as they finish, and raise the error of the first that fails."""

    def check_paths(self, urls: Sequence[str]) -> None:  # noqa: B027
        """Raise unless every worker sees each of them."""

    # The overloads let mypy check a task's arguments. A task that needs more takes a record.
    # fmt: off
    @overload
    def submit(
        self, function: Callable[[A], R], a: A | Future[A], /, *, priority: float = 0
    ) -> Future[R]: ...
    @overload
    def submit(
        self, function: Callable[[A, B], R],
        a: A | Future[A], b: B | Future[B], /, *, priority: float = 0,
    ) -> Future[R]: ...
    @overload
    def submit(
        self, function: Callable[[A, B, C], R],
        a: A | Future[A], b: B | Future[B], c: C | Future[C], /, *, priority: float = 0,
    ) -> Future[R]: ...
    @overload
    def submit(
        self, function: Callable[[A, B, C, D], R],
        a: A | Future[A], b: B | Future[B], c: C | Future[C], d: D | Future[D],
        /, *, priority: float = 0,
    ) -> Future[R]: ...
    @overload
    def submit(
        self, function: Callable[[A, B, C, D, E], R],
        a: A | Future[A], b: B | Future[B], c: C | Future[C], d: D | Future[D], e: E | Future[E],
        /, *, priority: float = 0,
    ) -> Future[R]: ...
    # fmt: on
    def submit(
        self, function: Callable[..., R], /, *arguments: object, priority: float = 0
    ) -> Future[R]:
        future = self._start(function, arguments, priority)
        self.submitted.add(future)
        return future

    # fmt: off
    @overload
    def map(
        self, function: Callable[[A], R], items: Iterable[A | Future[A]], /, *, priority: float = 0
    ) -> list[Future[R]]: ...
    @overload
    def map(
        self, function: Callable[[A, B], R], items: Iterable[A | Future[A]],
        b: B | Future[B], /, *, priority: float = 0,
    ) -> list[Future[R]]: ...
    @overload
    def map(
        self, function: Callable[[A, B, C], R], items: Iterable[A | Future[A]],
        b: B | Future[B], c: C | Future[C], /, *, priority: float = 0,
    ) -> list[Future[R]]: ...
    @overload
    def map(
        self, function: Callable[[A, B, C, D], R], items: Iterable[A | Future[A]],
        b: B | Future[B], c: C | Future[C], d: D | Future[D], /, *, priority: float = 0,
    ) -> list[Future[R]]: ...
    # fmt: on
    def map(
        self,
        function: Callable[..., R],
        items: Iterable[object],
        /,
        *arguments: object,
        priority: float = 0,
    ) -> list[Future[R]]:
        """A task for each item, all with the same further arguments."""
        futures = [self._start(function, (item, *arguments), priority) for item in items]
        self.submitted.update(futures)
        return futures

    def unzip(self, lists: Sequence[Future[list[A]]], length: int) -> list[list[Future[A]]]:
        """For each place, that item of every list. A later task then fetches only its own."""
        return [self.map(_item_of, lists, place, priority=URGENT) for place in range(length)]

    def share(self, value: A) -> Future[A]:
        """Send a value once. Unlike scattered data, it outlives a worker."""
        box = SimpleNamespace(value=value)  # which Dask does not search
        return self.submit(_unboxed, box, priority=URGENT)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Tasks submitted inside are given up at the end, so that failed work does not run on."""
        earlier = weakref.WeakSet(self.submitted)
        try:
            yield
        finally:
            self._abandon([future for future in self.submitted if future not in earlier])

    def results(self, futures: Sequence[Future[R]]) -> list[R]:
        """Of tasks that have finished."""
        return [future.result() for future in futures]

    def wait(self, futures: Sequence[Future[object]], label: str = "") -> None:
        """With a label, progress is shown."""
        for _ in track(self.completed(futures), label, len(futures)):
            pass

    def gather(self, futures: Sequence[Future[R]], label: str = "") -> list[R]:
        self.wait(futures, label)
        return self.results(futures)

    def result(self, future: Future[R]) -> R:
        return self.gather([future])[0]

    def reduce(
        self, merge: Callable[[list[R]], R], futures: Sequence[Future[R]], label: str = ""
    ) -> Future[R]:
        """Merge results in order, a few at a time, so that no task holds them all."""
        while True:
            groups = [futures[start : start + FAN_IN] for start in range(0, len(futures), FAN_IN)]
            futures = [self.submit(merge, together(group), priority=URGENT) for group in groups]
            del groups  # or the merged results would be kept
            self.wait(futures, label)
            if len(futures) == 1:
                return futures[0]
            label = ""

    def total(self, futures: Sequence[Future[S]], label: str = "") -> S:
        """The sum of the results."""
        return self.results([self.reduce(add_up, futures, label)])[0]


def _resolved(argument: object) -> object:
    if type(argument) is list:
        return [_resolved(item) for item in argument]
    return argument.result() if isinstance(argument, ThreadFuture) else argument


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Threads(Runner):
    """Runs tasks in this process, for jobs that would be over before a cluster had started."""

    def __init__(self, threads: int | None = None) -> None:
        super().__init__()
        self.threads = threads if threads and threads > 0 else _cores()
        self.threads_per_host = self.threads
        self.pool = ThreadPoolExecutor(self.threads, TASK_THREAD_NAME)
        # Set for a task that is given up. One that reads a table then ends at its next batch.
        self.stops: weakref.WeakKeyDictionary[Future[object], threading.Event]
        self.stops = weakref.WeakKeyDictionary()
        self.is_closed = False

    def _start(
        self, function: Callable[..., R], arguments: Sequence[object], priority: float
    ) -> Future[R]:
        stop = threading.Event()

        def run() -> R:
            is_stopped.set(lambda: self.is_closed or stop.is_set())
            return function(*map(_resolved, arguments))

        # Tasks start in order, so one that waits for an earlier task cannot block it.
        future = self.pool.submit(run)
        self.stops[future] = stop
        return future

    def completed(self, futures: Sequence[Future[R]]) -> Iterable[Future[R]]:
        finished: queue.SimpleQueue[ThreadFuture[R]] = queue.SimpleQueue()
        for future in cast(Sequence[ThreadFuture[R]], futures):
            future.add_done_callback(finished.put)
        for _ in futures:
            future = next_of(finished, meanwhile=raise_if_stopped)
            future.result()
            yield future

    def _abandon(self, futures: Iterable[Future[object]]) -> None:
        running = [future for future in futures if not future.cancel()]
        for future in running:
            if stop := self.stops.get(future):
                stop.set()
        wait(cast(list[ThreadFuture[object]], running))

    def close(self, waits_for_tasks: bool = True) -> None:
        self.is_closed = True
        self.pool.shutdown(waits_for_tasks, cancel_futures=True)

"""Run tasks on a Dask cluster."""

import ctypes
import os
import queue
import sys
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import TypeVar, cast

import distributed
from dask.utils import funcname
from threadpoolctl import threadpool_limits

from stacking.errors import InputError
from stacking.runtime import health, preflight
from stacking.runtime.link import Link
from stacking.runtime.runner import Future, Runner, next_of

R = TypeVar("R")

# The numbers by which glibc's `mallopt` knows two of its settings.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
CROWDED = 0.7  # of a worker's memory limit


@cache
def _limit_blas(modules_loaded: int) -> None:
    """The argument makes it run again after imports, which may bring another BLAS."""
    threadpool_limits(1, "blas")


@cache
def _reuse_freed_memory() -> None:
    """A nanny has glibc hand back each array over 128 KiB. Page faults then double a fit's time."""
    if sys.platform == "linux" and "MALLOC_TRIM_THRESHOLD_" in os.environ:
        with suppress(AttributeError):  # another C library
            ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**26)
            ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**25)


def _return_freed_memory() -> None:
    """Spilled results leave holes in glibc's heap, which count against a worker until trimmed."""
    worker = distributed.get_worker()
    limit = worker.memory_manager.memory_limit
    if sys.platform == "linux" and limit and worker.monitor.get_process_memory() > CROWDED * limit:
        with suppress(AttributeError):  # another C library
            ctypes.CDLL(None).malloc_trim(0)


def _run_task(
    driver_versions: preflight.Versions,
    function: Callable[..., R],
    *arguments: object,
) -> R:
    """What a worker runs for every task."""
    if driver_versions:
        preflight.check_this_worker(driver_versions)
    # A nanny sets this limit too. Without it, the last bits of a fit depend on the worker.
    _limit_blas(len(sys.modules))
    _reuse_freed_memory()
    _return_freed_memory()
    return function(*arguments)


def _as_dask(futures: Iterable[Future[object]]) -> Iterable[distributed.Future]:
    return cast(Iterable[distributed.Future], futures)


def _memory_per_thread(worker: health.Report) -> float:
    return float(worker["memory_limit"] or "inf") / int(worker["nthreads"])


class DaskRunner(Runner):
    client: distributed.Client

    def __init__(self, link: Link, started_here: bool = False) -> None:
        """A cluster that this process started has our versions and paths, and needs no checks."""
        super().__init__()
        self.link = link
        self.client = link.client
        self.started_here = started_here
        self.checked_workers = set(link.workers())
        self.versions: preflight.Versions = ()
        if not started_here:
            self.versions = preflight.check_versions(link, self.checked_workers)
        workers = link.workers()  # without any that the check found frozen
        self.threads = sum(worker["nthreads"] for worker in workers.values())
        threads_by_host: Counter[str] = Counter()
        for worker in workers.values():
            threads_by_host[worker["host"]] += worker["nthreads"]
        self.threads_per_host = min(threads_by_host.values())
        self.memory_per_thread = min(map(_memory_per_thread, workers.values()))
        self.shared_urls: set[str] = set()
        self.stall = health.Stall(link.timeout)
        self.events_read_until = max((time for time, _ in self._events("all")), default=0.0)
        link.on_roll_call = self._check_health

    def check_paths(self, urls: Sequence[str]) -> None:
        preflight.check_paths(self.link, self.link.workers(), urls)
        with self.link.watch_lock:
            self.shared_urls.update(urls)

    def _check_late_workers(self) -> None:
        if self.started_here:
            return
        present = self.link.ask_scheduler("ncores").keys()
        with self.link.watch_lock:  # another job's thread may be in the middle of checking them
            if late := present - self.checked_workers:
                self._check_workers(late)

    def _check_workers(self, late: set[str]) -> None:
        self.checked_workers |= late
        preflight.check_versions(self.link, late)
        # The lock of a night that is done has gone for everyone.
        self.shared_urls = set(filter(preflight.can_see, self.shared_urls))
        for url in self.shared_urls:
            try:
                preflight.check_paths(self.link, late, [url])
            except InputError:
                if preflight.can_see(url):  # or a night beside this one has just ended
                    raise

    def _events(self, topic: str) -> Sequence[tuple[float, health.Report]]:
        events = self.link.ask_scheduler("events", topic=topic)
        return [(time, event) for time, event in events if isinstance(event, dict)]

    def _check_health(self, workers: health.Workers) -> None:
        for time, event in self._events("all"):
            if time <= self.events_read_until:
                continue
            self.events_read_until = time
            if event.get("action") == "remove-worker" and not event["expected"]:
                over_memory = {kill["worker"] for _, kill in self._events("worker-restart-memory")}
                self.stall.note_loss(event, was_over_memory=event["worker"] in over_memory)
        self.stall.note_roll_call(workers)
        self._check_late_workers()

    def _start(
        self, function: Callable[..., R], arguments: Sequence[object], priority: float
    ) -> Future[R]:
        key = f"{funcname(function).strip('_')}-{uuid.uuid4().hex}"
        with self.link.explained():
            return self.client.submit(
                _run_task,
                self.versions,
                function,
                *arguments,
                key=key,
                priority=priority,
                fifo_timeout="1h",
            )

    def completed(self, futures: Sequence[Future[R]]) -> Iterable[Future[R]]:
        finished: queue.SimpleQueue[distributed.Future] = queue.SimpleQueue()
        for future in _as_dask(futures):
            future.add_done_callback(finished.put)
        for _ in futures:
            future = next_of(finished, meanwhile=self.link.watch)
            if future.status in ("error", "cancelled"):
                self._check_late_workers()  # one of them may be the cause
                self.results([future])  # raises the task's error
            self.stall.reset()
            yield future
        self._check_late_workers()  # before anything that they made is used

    def results(self, futures: Sequence[Future[R]]) -> list[R]:
        return list(self.link.ask(partial(self.client.gather, list(futures))))

    def _abandon(self, futures: Iterable[Future[object]]) -> None:
        for future in _as_dask(futures):
            future.release()

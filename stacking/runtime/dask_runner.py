"""Run tasks on a Dask cluster."""

import ctypes
import os
import queue
import sys
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from dask.utils import funcname
from threadpoolctl import threadpool_limits

from stacking.runtime import health, preflight
from stacking.runtime.link import TICK_SECONDS, Link
from stacking.runtime.runner import Future, Runner


@cache
def _limit_blas(modules_loaded: int) -> None:
    threadpool_limits(1, "blas")


@cache
def _reuse_freed_memory() -> None:
    """A nanny has glibc hand back every array over 128 KiB at once, and page faults then double the time of a fit."""
    if sys.platform == "linux" and "MALLOC_TRIM_THRESHOLD_" in os.environ:
        trim_threshold, mmap_threshold = -1, -3
        with suppress(AttributeError):  # another C library
            ctypes.CDLL(None).mallopt(trim_threshold, 2**26)
            ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def _run_task(
    driver_versions: preflight.Versions,
    function: Callable[..., Any],
    *arguments: Any,
) -> Any:
    if driver_versions:
        preflight.check_this_worker(driver_versions)
    # A nanny sets this limit too. Without it, the last bits of a fit depend on the worker.
    _limit_blas(len(sys.modules))  # again after imports, which may bring another BLAS
    _reuse_freed_memory()
    return function(*arguments)


def _memory_per_thread(worker: health.Report) -> float:
    return float(worker["memory_limit"] or "inf") / int(worker["nthreads"])


class DaskRunner(Runner):
    def __init__(self, link: Link, is_own: bool = False) -> None:
        """A cluster that `is_own` was started by this process, so it has our versions and paths."""
        super().__init__()
        self.link = link
        self.client = link.client
        self.is_own = is_own
        self.checked_workers = set(link.workers())
        self.versions = () if is_own else preflight.check_versions(link, self.checked_workers)
        workers = link.workers()  # without any that the check found frozen
        self.threads = sum(worker["nthreads"] for worker in workers.values())
        self.memory_per_thread = min(map(_memory_per_thread, workers.values()))
        self.shared_urls: set[str] = set()
        self.stall = health.Stall(link.timeout)
        self.events_read_until = max((time for time, _ in self._events("all")), default=0.0)
        link.on_roll_call = self._check_health

    def check_paths(self, urls: Sequence[str]) -> None:
        preflight.check_paths(self.link, self.link.workers(), urls)
        self.shared_urls.update(urls)

    def _check_late_workers(self) -> None:
        if self.is_own:
            return
        late = self.link.ask_scheduler("ncores").keys() - self.checked_workers
        if not late:
            return
        self.checked_workers |= late
        preflight.check_versions(self.link, late)
        # The lock of a night that is done has gone for everyone.
        self.shared_urls = set(filter(preflight.can_see, self.shared_urls))
        preflight.check_paths(self.link, late, self.shared_urls)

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
        self, function: Callable[..., Any], arguments: Sequence[Any], priority: float
    ) -> Future:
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

    def completed(self, futures: Sequence[Future]) -> Iterable[Future]:
        done: queue.SimpleQueue[Future] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(done.put)
        for _ in futures:
            while True:
                self.link.watch()
                with suppress(queue.Empty):
                    future = done.get(timeout=TICK_SECONDS)
                    break
            if future.status in ("error", "cancelled"):
                self._check_late_workers()  # one of them may be the cause
                self.results([future])
            self.stall.reset()
            yield future
        self._check_late_workers()  # before anything that they made is used

    def results(self, futures: Sequence[Future]) -> list[Any]:
        return list(self.link.ask(partial(self.client.gather, list(futures))))

    def _abandon(self, futures: Iterable[Future]) -> None:
        for future in futures:
            future.release()

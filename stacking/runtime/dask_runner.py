"""Run tasks on a Dask cluster."""

import ctypes
import os
import queue
import sys
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import count
from typing import Any

from dask.utils import funcname
from threadpoolctl import threadpool_limits

from stacking.runtime import preflight
from stacking.runtime.link import TICK_SECONDS, Link
from stacking.tasks import Future, Runner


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


def _on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """A nanny sets this limit too. Without it, the last bits of a fit depend on which worker made it."""
    _limit_blas(len(sys.modules))  # again after imports, which may bring another BLAS
    _reuse_freed_memory()
    return function(*arguments)


class DaskRunner(Runner):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self.link, self.client = link, link.client
        workers = link.workers().values()
        self.threads = sum(worker["nthreads"] for worker in workers)
        self.memory_per_thread = min(
            (worker["memory_limit"] or float("inf")) / worker["nthreads"] for worker in workers
        )

    def check_paths(self, urls: Sequence[str]) -> None:
        preflight.check_paths(self.link, urls)

    def _start(self, function: Callable[..., Any], arguments: Sequence[Any], priority: float) -> Future:
        key = f"{funcname(function).strip('_')}-{uuid.uuid4().hex}"
        with self.link.explained():
            return self.client.submit(
                _on_one_thread, function, *arguments, key=key, priority=priority, fifo_timeout="1h"
            )

    def completed(self, futures: Sequence[Future]) -> Iterable[Future]:
        done: queue.SimpleQueue[Future] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(done.put)
        for _ in futures:
            for tick in count(1):
                with suppress(queue.Empty):
                    future = done.get(timeout=TICK_SECONDS)
                    break
                self.link.watch(tick)
            if future.status in ("error", "cancelled"):
                self.results([future])
            yield future

    def results(self, futures: Sequence[Future]) -> list[Any]:
        return list(self.link.ask(partial(self.client.gather, list(futures))))

    def _abandon(self, futures: Iterable[Future]) -> None:
        for future in futures:
            future.release()

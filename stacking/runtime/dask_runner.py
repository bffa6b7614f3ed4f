"""Run tasks on a Dask cluster."""

import queue
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib import metadata
from typing import Any

from dask.utils import funcname
from distributed import Client, KilledWorker
from distributed.comm import CommClosedError

import stacking
from stacking.errors import InputError, StackingError, TryLater
from stacking.tables.files import filesystem
from stacking.tasks import Future, Runner

LIBRARIES = ("scikit-learn", "lightgbm", "imbalanced-learn", "xgboost")


def _can_see(url: str) -> bool:
    system, path = filesystem(url)
    return bool(system.exists(path))


class DaskRunner(Runner):
    def __init__(self, client: Client, timeout: float) -> None:
        self.client, self.timeout = client, timeout
        self.futures: weakref.WeakSet[Future] = weakref.WeakSet()
        workers = self._await_workers().values()
        self.threads = sum(worker["nthreads"] for worker in workers)
        self.memory_per_thread = min(
            (worker["memory_limit"] or float("inf")) / worker["nthreads"] for worker in workers
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise StackingError(
                f"The task {error.task} lost its worker several times, most likely for lack of memory. "
                "Give the workers more, or lower max_cells in the recipe."
            ) from error
        except (CancelledError, CommClosedError) as error:
            raise TryLater(
                "The job was cancelled, or the scheduler was lost. Run the same command to resume."
            ) from error

    def _await_workers(self) -> dict[str, Any]:
        deadline = time.monotonic() + self.timeout
        while True:
            if self.client.status != "running":
                raise CommClosedError
            try:
                identity = self.client.sync(self.client.scheduler.identity, n_workers=-1, callback_timeout=self.timeout)
            except (OSError, AttributeError) as error:
                raise CommClosedError from error
            if identity["workers"]:
                return dict(identity["workers"])
            if time.monotonic() > deadline:
                raise TryLater(f"The scheduler has had no workers for {self.timeout:g} s. Start some, and try again.")
            time.sleep(0.2)

    def _on_each_worker(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        answers = self.client.run(function, *arguments, on_error="return")
        # A worker that is just leaving has no say.
        return {worker: answer for worker, answer in answers.items() if not isinstance(answer, OSError)}

    def check_versions(self) -> None:
        def versions(libraries: Sequence[str]) -> dict[str, str]:  # local, so that it travels to workers without us
            found = {}
            for name in libraries:
                with suppress(metadata.PackageNotFoundError):
                    found[name] = metadata.version(name)
            with suppress(ImportError):
                found["dask-stacking"] = __import__("stacking").__version__
            return found

        ours = versions(LIBRARIES) | {"dask-stacking": stacking.__version__}
        for worker, theirs in self._on_each_worker(versions, LIBRARIES).items():
            if isinstance(theirs, Exception):
                raise InputError(f"Worker {worker} cannot run our code ({theirs}). Does it have the same Python?")
            for name, version in ours.items():
                if theirs.get(name, version if name == "xgboost" else None) != version:
                    raise InputError(
                        f"Worker {worker} has {name} {theirs.get(name, 'missing')}, and this machine has {version}. "
                        "Install the same on both."
                    )

    def check_paths(self, urls: Sequence[str]) -> None:
        for url in urls:
            for worker, answer in self._on_each_worker(_can_see, url).items():
                if answer is not True:
                    raise InputError(
                        f"Worker {worker} cannot see {url}. Use storage that all workers share, at one path."
                    )

    def submit(self, function: Callable[..., Any], *arguments: Any, priority: float = 0) -> Future:
        key = f"{funcname(function).strip('_')}-{uuid.uuid4().hex}"
        if self.client.status != "running":
            raise TryLater("The scheduler was lost. Run the same command to resume.")
        future = self.client.submit(function, *arguments, key=key, priority=priority, fifo_timeout="1h")
        self.futures.add(future)
        return future

    def completed(self, futures: Sequence[Future]) -> Iterable[Future]:
        done: queue.SimpleQueue[Future] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(done.put)
        with self._explained():
            for _ in futures:
                while True:
                    with suppress(queue.Empty):
                        future = done.get(timeout=2)
                        break
                    self._await_workers()
                if future.status in ("error", "cancelled"):
                    future.result()
                yield future

    def results(self, futures: Sequence[Future]) -> list[Any]:
        with self._explained():
            return list(self.client.gather(list(futures)))

    def cancel(self) -> None:
        """Leave nothing of the job on a cluster that lives on."""
        for future in list(self.futures):
            future.release()

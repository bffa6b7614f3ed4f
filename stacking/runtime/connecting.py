"""Choose where a job runs: a named cluster, the current client, a LocalCluster, or this process."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, fields
from typing import Any

from threadpoolctl import threadpool_limits

from stacking.errors import InputError
from stacking.runtime.runner import Runner, Threads


@dataclass(frozen=True)
class Connection:
    scheduler: str | None = None
    scheduler_file: str | None = None
    workers: int | None = None
    memory_limit: str | None = None
    dashboard: bool = False
    timeout: float = 60  # seconds to wait for the scheduler, for a worker, and for a silent worker

    def __post_init__(self) -> None:
        if (
            sum(each is not None for each in (self.scheduler, self.scheduler_file, self.workers))
            > 1
        ):
            raise InputError("Give only one of --scheduler, --scheduler-file and --workers.")
        if self.workers is not None and self.workers < 1:
            raise InputError("--workers must be at least 1.")
        if not self.timeout > 0:
            raise InputError("--timeout must be more than 0 seconds.")

    @classmethod
    def take_from(cls, options: dict[str, Any]) -> "Connection":
        taken = {field.name: options.pop(field.name, None) for field in fields(cls)}
        return cls(**{name: value for name, value in taken.items() if value is not None})

    @property
    def address(self) -> str | None:
        if self.workers or self.scheduler_file:
            return None
        return self.scheduler or os.environ.get("DASK_SCHEDULER_ADDRESS") or None

    @property
    def is_named(self) -> bool:
        """Whether it names a cluster that is running already."""
        return bool(self.address or self.scheduler_file)


def current_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].get_client()
    except ValueError:
        return None


@contextmanager
def connect(connection: Connection, local: str, threads: int | None = None) -> Iterator[Runner]:
    """`local` is what to start if nothing is named or running.

    It is "inline" (threads and no cluster), "threads" (a LocalCluster in this process) or "processes".
    """
    is_named = connection.is_named
    client = (
        None
        if connection.scheduler or connection.scheduler_file or connection.workers
        else current_client()
    )
    if connection.workers or connection.memory_limit:
        local = "processes"
    with ExitStack() as stack:
        stack.enter_context(
            threadpool_limits(1)
        )  # tasks share the cores, and results must not depend on threads
        if local == "inline" and not (is_named or client or connection.dashboard):
            runner = Threads(threads)
            stack.callback(runner.close)
            yield runner
            return
        from stacking.runtime import clusters
        from stacking.runtime.dask_runner import DaskRunner
        from stacking.runtime.link import Link

        stack.enter_context(clusters.quiet_about_size())
        is_own = client is None and not is_named
        if client is None:
            opening = (
                clusters.remote(connection)
                if is_named
                else clusters.local(connection, local == "processes")
            )
            client = stack.enter_context(opening)
        link = stack.enter_context(closing(Link(client, connection.timeout)))
        cluster_runner = DaskRunner(link, is_own)
        stack.enter_context(
            cluster_runner.scope()
        )  # leaves nothing of the job on a cluster that lives on
        yield cluster_runner

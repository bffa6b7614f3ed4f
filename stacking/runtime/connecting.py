"""Choose where a job runs: a named cluster, the current client, a LocalCluster, or this process."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from stacking.runtime.connection import Connection
from stacking.runtime.runner import Runner, Threads

if TYPE_CHECKING:
    from distributed import Client


def current_client() -> "Client | None":
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].get_client()
    except ValueError:
        return None


@contextmanager
def connect(connection: Connection, local: str, threads: int | None = None) -> Iterator[Runner]:
    """A runner for one job.

    `local` is what to start if no cluster is named or running: "inline" (threads and no cluster),
    "threads" (a LocalCluster in this process) or "processes".
    """
    client = None
    if not connection.overrides_current_client:
        client = current_client()
    if connection.workers or connection.memory_limit:
        local = "processes"
    needs_dask = local != "inline" or connection.is_named or client or connection.dashboard

    # Tasks share the cores, and results must not depend on the number of threads.
    with threadpool_limits(1):
        if needs_dask:
            with _on_dask(connection, client, processes=local == "processes") as runner:
                yield runner
        else:
            with _on_threads(threads) as runner:
                yield runner


@contextmanager
def _on_threads(threads: int | None) -> Iterator[Runner]:
    runner = Threads(threads)
    is_interrupted = False
    try:
        yield runner
    except KeyboardInterrupt:  # a fit cannot be stopped, and may take minutes
        is_interrupted = True
        raise
    finally:
        runner.close(waits_for_tasks=not is_interrupted)


@contextmanager
def _on_dask(connection: Connection, client: "Client | None", processes: bool) -> Iterator[Runner]:
    # Imported here, since importing Dask takes longer than a short job.
    from stacking.runtime import clusters
    from stacking.runtime.dask_runner import DaskRunner
    from stacking.runtime.link import Link

    started_here = client is None and not connection.is_named
    with ExitStack() as stack:
        stack.enter_context(clusters.quiet_about_size())
        if client is None:
            client = stack.enter_context(clusters.open_client(connection, processes))
        link = stack.enter_context(closing(Link(client, connection.timeout)))
        runner = DaskRunner(link, started_here)
        with runner.scope():  # leaves nothing of the job on a cluster that lives on
            yield runner

"""Start a LocalCluster that only this user can reach, or connect to a scheduler in good time."""

import json
import logging
import os
import signal
import ssl
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Worker
from distributed.comm import inproc
from distributed.comm.core import CommClosedError, FatalCommClosedError
from distributed.versions import VersionMismatchWarning
from distributed.worker_memory import parse_memory_limit

from stacking.errors import InputError, TryLater
from stacking.progress import log
from stacking.runtime.connection import Connection
from stacking.runtime.preloading import can_fork_workers, same_environment
from stacking.runtime.signals import deaf_to_ctrl_c, postponing_signals

LOOPBACK = "127.0.0.1"
CREDENTIALS = (
    "Set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, ..._TLS__CLIENT__CERT and ..._TLS__CLIENT__KEY "
    "to files that the cluster's authority signed."
)


def open_client(connection: Connection, processes: bool) -> AbstractContextManager[Client]:
    """A client of the cluster that is named, or else of a new one on this machine."""
    if connection.is_named:
        return remote(connection)
    return local(connection, processes)


def quiet_about_size() -> AbstractContextManager[object]:
    """Models and tables travel in the graph on purpose: scattered data would die with a worker."""
    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})


@contextmanager
def _without_dask_logs() -> Iterator[None]:
    """Dask's own way quiets only its own handler, which it does not have if the caller has one."""
    every_name = list(logging.root.manager.loggerDict)
    names = [name for name in every_name if name.partition(".")[0] == "distributed"]
    with ExitStack() as stack:
        for logger in map(logging.getLogger, names):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


class _InProcessWorker(Worker):
    waits_for_tasks = True

    def start_http_server(self, routes: object, dashboard_address: object) -> None:
        """Dask cannot go without one, and would bind it to every interface."""
        super().start_http_server([], f"{LOOPBACK}:0")
        self.http_server.stop()

    async def close(self, **options: object) -> object:
        return await super().close(**options | {"executor_wait": self.waits_for_tasks})


def _thread_options() -> dict[str, object]:
    # Otherwise Dask looks up the route to a public address, only to have a name for this process.
    inproc.global_manager._ip = inproc.global_manager._ip or LOOPBACK
    return {
        "n_workers": 1,
        "threads_per_worker": CPU_COUNT,
        "memory_limit": 0,
        "protocol": "inproc://",
        "worker_class": _InProcessWorker,
    }


def _process_options(connection: Connection) -> dict[str, object]:
    workers = connection.workers or CPU_COUNT
    try:
        memory = parse_memory_limit(connection.memory_limit or "auto", 1, workers, logger=log)
    except ValueError:
        raise InputError(
            f"--memory-limit {connection.memory_limit} is not a size such as 2GiB."
        ) from None
    return {
        "n_workers": workers,
        "threads_per_worker": 1,
        "memory_limit": memory,
        "security": True,
        "host": LOOPBACK,
    }


def _kill_workers(cluster: LocalCluster) -> None:
    """They hold nothing of value, and would finish their fits and unload their libraries first."""
    for nanny in list(cluster.workers.values()):
        nanny.close_gracefully()  # or it would start another
        if pid := nanny.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def _local_settings(connection: Connection, processes: bool, folder: str) -> dict[str, object]:
    settings: dict[str, object] = {
        "temporary-directory": folder,
        "distributed.worker.profile.enabled": False,
        "distributed.worker.http.routes": [],
        "distributed.scheduler.worker-ttl": None,  # a library may hold the GIL for long
        "distributed.admin.tick.limit": "1h",
        "distributed.comm.require-encryption": processes,
    }
    if can_fork_workers(dask.config.get("distributed.nanny.pre-spawn-environ")):
        settings["distributed.worker.multiprocessing-method"] = "forkserver"
    if not connection.dashboard:
        settings["distributed.scheduler.http.routes"] = []
    return settings


def _start_cluster(connection: Connection, processes: bool) -> LocalCluster:
    with ExitStack() as stack:
        if processes:
            stack.enter_context(deaf_to_ctrl_c())
            options = _process_options(connection)
        else:
            options = _thread_options()
        return LocalCluster(
            processes=processes,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": connection.dashboard},
            silence_logs=logging.CRITICAL,
            **options,
        )


@contextmanager
def local(connection: Connection, processes: bool) -> Iterator[Client]:
    """Threads talk inside the process. Processes talk over loopback, with TLS keys of their own."""
    with ExitStack() as stack:
        stack.enter_context(same_environment())  # the nanny leaves its thread limits in ours
        stack.enter_context(_without_dask_logs())
        scratch = tempfile.TemporaryDirectory(
            prefix="stacking-",
            dir=dask.config.get("temporary-directory", None),
            ignore_cleanup_errors=True,
        )
        folder = stack.enter_context(scratch)
        stack.enter_context(dask.config.set(_local_settings(connection, processes, folder)))
        with postponing_signals():
            cluster = stack.enter_context(_start_cluster(connection, processes))
            if processes:
                stack.callback(_kill_workers, cluster)
        if connection.dashboard:
            log.info("Dashboard: %s", cluster.dashboard_link)
        try:
            yield stack.enter_context(Client(cluster, set_as_default=False))
        except KeyboardInterrupt:
            for worker in cluster.workers.values():
                worker.waits_for_tasks = False
            raise


def _address_in(path: str, timeout: float) -> str:
    deadline = time.monotonic() + timeout
    while True:
        with suppress(OSError, ValueError, KeyError, TypeError), open(path) as file:
            return str(json.load(file)["address"])
        if time.monotonic() > deadline:
            raise TryLater(f"No scheduler wrote {path} within {timeout:g} s. Is it running?")
        time.sleep(0.1)


class _PunctualClient(Client):
    def start(self, **options: object) -> None:
        """Dask's timeout leaves out the handshake, so a frozen scheduler would hold us for ever."""
        with warnings.catch_warnings():
            # The pre-flight check says which differences matter.
            warnings.simplefilter("ignore", VersionMismatchWarning)
            super().start(**options, callback_timeout=self._timeout + 1)


def _client_of(address: str, timeout: float) -> Client:
    # A scheduler that hangs up once may be dying. Twice is a refusal.
    with suppress(CommClosedError):
        return _PunctualClient(address, timeout=timeout, set_as_default=False)
    return _PunctualClient(address, timeout=timeout, set_as_default=False)


@contextmanager
def remote(connection: Connection) -> Iterator[Client]:
    address = connection.address or _address_in(str(connection.scheduler_file), connection.timeout)
    with _without_dask_logs():
        try:
            client = _client_of(address, connection.timeout)
        except (TypeError, FatalCommClosedError, CommClosedError) as error:
            advice = "If it uses TLS, start its address with tls://."
            if address.startswith("tls"):
                advice = CREDENTIALS
            raise InputError(f"The scheduler at {address} refused us. {advice}") from error
        except (FileNotFoundError, PermissionError, ssl.SSLError) as error:
            raise InputError(f"Cannot load our TLS certificate ({error}). {CREDENTIALS}") from error
        except (ValueError, RuntimeError, ImportError) as error:
            raise InputError(f"Cannot connect to {address}: {error}") from error
        except OSError as error:
            raise TryLater(
                f"The scheduler at {address} did not answer within {connection.timeout:g} s. "
                "Is it running?"
            ) from error
        with closing(client):
            yield client

"""Start a LocalCluster that only this user can reach, or connect to a scheduler within a deadline."""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.comm.core import FatalCommClosedError

from stacking.errors import InputError, TryLater
from stacking.progress import log
from stacking.runtime.connecting import Connection

LOOPBACK = "127.0.0.1"


def quiet_about_size() -> Any:
    """A model, or a table in memory, travels in the graph on purpose: scattered data would die with a worker."""
    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})


@contextmanager
def _same_environment() -> Iterator[None]:
    """The nanny leaves its thread limits in our environment."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def local(connection: Connection, processes: bool) -> Iterator[Client]:
    """Threads talk inside the process. Processes talk over loopback, with TLS keys that only they have."""
    settings: dict[str, Any] = {
        "distributed.worker.profile.enabled": False,
        "distributed.scheduler.worker-ttl": None,  # a library may hold the GIL for long
        "distributed.admin.tick.limit": "1h",
    }
    if not connection.dashboard:
        settings |= {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
    shape: dict[str, Any]
    if processes:
        shape = {
            "n_workers": connection.workers or CPU_COUNT,
            "threads_per_worker": 1,
            "security": True,
            "host": LOOPBACK,
        }
        shape["memory_limit"] = connection.memory_limit or "auto"
    else:
        shape = {"n_workers": 1, "threads_per_worker": CPU_COUNT, "protocol": "inproc://", "memory_limit": 0}
    http = f"{LOOPBACK}:0"
    with (
        _same_environment(),
        dask.config.set(settings),
        LocalCluster(
            processes=processes,
            dashboard_address=http,
            scheduler_kwargs={"dashboard": connection.dashboard},
            worker_dashboard_address=None,
            silence_logs=logging.CRITICAL,
            **shape,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        if connection.dashboard:
            log.info("Dashboard: %s", cluster.dashboard_link)
        yield client


def _address_in(path: str, timeout: float) -> str:
    deadline = time.monotonic() + timeout
    while True:
        with suppress(OSError, ValueError, KeyError), open(path) as file:
            return str(json.load(file)["address"])
        if time.monotonic() > deadline:
            raise TryLater(f"No scheduler wrote {path} within {timeout:g} s. Is it running?")
        time.sleep(0.1)


@contextmanager
def remote(connection: Connection) -> Iterator[Client]:
    address = connection.address or _address_in(str(connection.scheduler_file), connection.timeout)
    credentials = (
        "Set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, ..._TLS__CLIENT__CERT and ..._TLS__CLIENT__KEY to files "
        "that the cluster's authority signed."
    )
    try:
        client = Client(address, timeout=connection.timeout, set_as_default=False)
    except (TypeError, FatalCommClosedError) as error:
        raise InputError(f"The scheduler at {address} needs a valid certificate. {credentials}") from error
    except (ValueError, RuntimeError) as error:
        raise InputError(f"Cannot connect to {address}: {error}") from error
    except OSError as error:
        hint = f" If it is, it refused our certificate. {credentials}" if address.startswith("tls") else ""
        raise TryLater(
            f"The scheduler at {address} did not answer within {connection.timeout:g} s. Is it running?{hint}"
        ) from error
    with client:
        yield client

"""Do the imports of a LocalCluster's processes once, while the driver does its own.

A server process imports the modules and runs nothing, so it has no thread and no OpenMP team that
a fork could break. The workers are then forked from it. Python has one such server for a whole
program, so only our own commands use this, and never a user's script.
"""

import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from multiprocessing import forkserver
from typing import Any

from stacking.runtime.signals import deaf_to_ctrl_c, postponing_signals

# What a nanny would set. Libraries read it as they load, which is before the fork.
NANNY_ENVIRONMENT = {
    "MALLOC_TRIM_THRESHOLD_": "65536",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
NANNY_HASH_SEED = "6640"
DASK_MODULES = ("distributed", "stacking.runtime.dask_runner")

_is_serving: ContextVar[bool] = ContextVar("is_serving", default=False)


def can_fork_workers(nanny_environment: Mapping[str, object]) -> bool:
    """Whether a server runs, and in the environment that Dask is set up to give a worker."""
    wanted = {name: str(value) for name, value in nanny_environment.items()}
    return _is_serving.get() and wanted == NANNY_ENVIRONMENT


@contextmanager
def same_environment() -> Iterator[None]:
    """Whatever is set inside is undone."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _start_server(modules: Sequence[str]) -> None:
    forkserver.set_forkserver_preload([*DASK_MODULES, *modules])
    with same_environment(), deaf_to_ctrl_c():
        os.environ.update(NANNY_ENVIRONMENT)
        os.environ.setdefault("PYTHONHASHSEED", NANNY_HASH_SEED)
        # It must import what we would, and nothing that happens to lie in the working folder.
        os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        os.environ["PYTHONSAFEPATH"] = "1"
        forkserver.ensure_running()


def _kill_server(server: Any) -> None:
    """Left alone, it would finish its imports and unload them, with our output held open."""
    if server._forkserver_pid is not None:
        os.kill(server._forkserver_pid, signal.SIGKILL)
        server._stop()


@contextmanager
def preloading(modules: Sequence[str]) -> Iterator[None]:
    """A LocalCluster that starts inside gets processes that have imported these modules."""
    server: Any = forkserver._forkserver  # Python has no public way to stop it
    with ExitStack() as stack:
        # The system's libraries on macOS do not survive a fork.
        if sys.platform == "linux" and server._forkserver_pid is None:
            stack.callback(forkserver.set_forkserver_preload, server._preload_modules)
            stack.callback(_kill_server, server)
            # Its socket cannot be made in a folder with a long path. Workers then start afresh.
            with suppress(OSError), postponing_signals():
                _start_server(modules)
                stack.callback(_is_serving.reset, _is_serving.set(True))
        yield

"""Real `dask`, `stacking` and `dask-submit` processes on loopback, which can freeze at any step.

They are forked from a server that has done the imports, which would otherwise take most of the
time.
"""

import itertools
import json
import multiprocessing
import os
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
import weakref
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import psutil

PROGRAMS = {
    "dask": "dask.__main__",
    "stacking": "stacking.cli.main",
    "dask-submit": "stacking.cli.submit",
}
LIBRARIES = [
    "distributed.cli.dask_scheduler",
    "distributed.cli.dask_worker",
    "lightgbm",
    "pandas",
    "s3fs",
]
OWN_MODULES = [
    "training.job",
    "scoring.nights",
    "reports.pages",
    "runtime.submit.submitting",
    "runtime.dask_runner",
]
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
CHANGES = {"os.mkdir", "os.rename", "os.remove", "os.rmdir"}
PATIENCE = 120
COMMANDS = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        *PROGRAMS.values(),
        *LIBRARIES,
        *(f"stacking.{name}" for name in OWN_MODULES),
        "tests.support.preloaded",
    ]
)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return outcome


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def _watch_steps(record, pattern, count):
    """Stop just before the chosen step: a change to the file system, as in `os.rename FROM TO`."""
    steps = itertools.count(1)

    def hook(event, arguments):
        if event in CHANGES and re.search(
            pattern, " ".join([event, *(a for a in arguments if isinstance(a, str))])
        ):
            os.write(record, b".")
            if next(steps) == count:
                signal.raise_signal(signal.SIGSTOP)

    sys.addaudithook(hook)


def _become(command, folder, environment, cwd, freeze, largest_file, umask):
    import dask

    os.umask(umask)
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    dask.config.refresh()
    for stream, name in [(1, "out"), (2, "err")]:
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_APPEND), stream)
    if freeze:
        _watch_steps(os.open(folder / "steps", os.O_WRONLY), *freeze)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    multiprocessing.set_start_method(None, force=True)
    sys.argv = command
    import_module(PROGRAMS[command[0]]).main()


class Process:
    """`freeze` is a pattern and a count: the process stops before that matching step."""

    def __init__(self, *command, env=None, cwd=None, freeze=None, largest_file=None, umask=0o022):
        self.folder = Path(tempfile.mkdtemp())
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)  # read after it ends
        for name in ("out", "err", "steps"):
            (self.folder / name).touch()
        environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.folder)} | (env or {})
        settings = self.folder, environment, cwd or self.folder, freeze, largest_file, umask
        self.process = _forks.Process(target=_become, args=(list(map(str, command)), *settings))
        self.process.start()
        self.pid = self.process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def out(self):
        return (self.folder / "out").read_text()

    @property
    def err(self):
        return (self.folder / "err").read_text()

    @property
    def steps(self):
        return (self.folder / "steps").stat().st_size

    def is_frozen(self):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.pid).status() == psutil.STATUS_STOPPED
        return False

    def until_frozen(self):
        """False if it ended first."""
        until(lambda: self.is_frozen() or not self.process.is_alive())
        return self.process.is_alive()

    def send(self, number):
        if self.process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def press_ctrl_c(self):
        """A terminal sends it to the whole process group."""
        os.killpg(self.pid, signal.SIGINT)

    def kill(self):
        self.send(signal.SIGKILL)
        self.process.join()

    def finish(self, *statuses):
        """Wait for one of these exit statuses, 0 by default. A failure must be one message."""
        with self:
            self.send(signal.SIGCONT)
            self.process.join(PATIENCE)
            assert self.process.exitcode in (statuses or [0]), (
                f"exit status {self.process.exitcode}\n{self.err}"
            )
        assert not re.search(r"Traceback|distributed\.\w+ - |Warning", self.err), self.err
        if self.process.exitcode in (2, 3, 75) and "Usage:" not in self.err:
            assert self.err.count("Error: ") == 1, self.err
        return self

    def json(self):
        return json.loads(self.out)


class Cluster:
    """`dask scheduler`, and `dask worker`s of one thread. With no nanny, they stay killed."""

    def __init__(self, workers=1, env=None, protocol="tcp"):
        self.env = env
        self.protocol = protocol
        self.port = 0
        self.workers = []
        self.start_scheduler()
        for _ in range(workers):
            self.add_worker()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in (*self.workers, self.scheduler):
            process.kill()

    def start_scheduler(self):
        """After a kill, it comes back at the same address."""
        place = (
            "--protocol",
            self.protocol,
            "--port",
            self.port,
            "--scheduler-file",
            "scheduler.json",
        )
        self.scheduler = Process("dask", "scheduler", *ON_LOOPBACK, *place, env=self.env)
        self.file = self.scheduler.folder / "scheduler.json"
        self.address = until(lambda: re.search(r"Scheduler at: +(\S+)\n", self.scheduler.err))[1]
        self.port = self.address.rpartition(":")[2]

    def add_worker(self, env=None, **options):
        shape = "--no-nanny", "--nthreads", 1, "--memory-limit", 0
        env = (self.env or {}) | (env or {})
        worker = Process("dask", "worker", self.address, *ON_LOOPBACK, *shape, env=env, **options)
        self.workers.append(worker)
        until(lambda: "Registered to" in worker.err)
        return worker

    def run(self, *arguments, **options):
        return Process(
            "stacking", *arguments, "--scheduler", self.address, **{"env": self.env} | options
        )

    def submit(self, *arguments, **options):
        return Process("dask-submit", self.address, *arguments, **{"env": self.env} | options)

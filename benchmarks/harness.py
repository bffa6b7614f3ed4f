"""Run whole processes, and measure their time and memory."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib import metadata
from itertools import chain
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
WORK = Path(os.environ.get("BENCH_WORK", ROOT / ".bench"))
DATA = Path(os.environ.get("STACKING_DATA", ROOT.parent / "shared" / "data"))
STACKING = [sys.executable, "-m", "stacking"]
REPEATS = int(os.environ.get("BENCH_REPEATS", 3))
RELEASE = "596fa7c"
MIB = 2**20


@dataclass
class Run:
    seconds: float
    peak_mib: float  # of all processes together
    driver_mib: float
    worker_mib: float  # of the largest child
    processes: int  # descendants ever seen: a worker that died and was replaced adds one
    output: str

    def json(self):
        return json.loads(self.output)


def run(*command):
    """Run a command to its end, sampling the resident memory of its process tree."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=log, cwd=ROOT)
        tree = psutil.Process(process.pid)
        total = driver = worker = 0
        seen = set()
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                own = tree.memory_info().rss
                seen.update(child.pid for child in tree.children(recursive=True))
                children = [child.memory_info().rss for child in tree.children(recursive=True)]
                total, driver = max(total, own + sum(children)), max(driver, own)
                worker = max([worker, *children])
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
        seconds = time.perf_counter() - start
        output.seek(0)
        log.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} exited {process.returncode}:\n{log.read()[-3000:]}")
        return Run(seconds, total / MIB, driver / MIB, worker / MIB, len(seen), output.read())


def median_run(*command, repeats=REPEATS, before=lambda: None):
    runs = []
    for _ in range(repeats):
        before()
        runs.append(run(*command))
    middle = statistics.median_low(each.seconds for each in runs)
    return next(each for each in runs if each.seconds == middle)


def peer_python(name, *requirements):
    """The interpreter of a peer's own environment, which is made on first use."""
    folder = WORK / f"env-{name}"
    python = folder / "bin" / "python"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *requirements], check=True)
        (folder / "ready").touch()
    return python


def release_command():
    """The `stacking` command of release 1.0.0, from this repository's history."""
    folder = WORK / "release"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "stacking"], cwd=ROOT)
        folder.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return ["env", f"PYTHONPATH={folder}", sys.executable, "-P", "-m", "stacking"]


def print_table(header, rows):
    for cells in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print()


def requirements(*names):
    """Pins that give a peer the versions that we run on."""
    return [f"{name}=={metadata.version(name)}" for name in names]

"""An estimate for large clusters: record the tasks of a training, and replay them on more threads.

A task starts once its arguments are made, and the driver has all that it had waited for when it
submitted the task. The replay knows nothing of networks or of slower cores.

`python -m benchmarks.speedup [default|best]` runs one of the two.
"""

import heapq
import sys
import time
from collections import Counter
from dataclasses import dataclass
from unittest import mock

import lightgbm
import numpy as np

import stacking
from benchmarks.all_rows import files_of
from benchmarks.harness import WORK, print_table
from benchmarks.tables import TABLES
from stacking.runtime.runner import Threads
from stacking.training.fit_tasks import FitTask
from stacking.training.level_tasks import FEWEST_THREADED_ROWS

THREADS = (16, 64, 256)
HOST_THREADS = 16
SCHEDULER_SECONDS = 0.0015  # for each task, as benchmarks/scheduler.py measures


@dataclass(eq=False)
class Task:
    name: str
    needs: list  # the tasks whose results it takes
    awaited: list  # those that the driver waited for since it submitted the task before
    driver_seconds: float  # likewise
    priority: float
    is_booster: bool  # it is a fit that can take spare threads
    seconds: float = 0


class Recorder(Threads):
    def __init__(self, threads=None):
        super().__init__(threads)
        self.threads = THREADS[1]  # by which tables are cut
        self.threads_per_host = 1
        self.tasks = []
        self.awaited = []
        self.clock = time.thread_time()

    def _start(self, function, arguments, priority):
        flat = [item for each in arguments for item in (each if type(each) is list else [each])]
        fits = [item.fits[0] for item in flat if isinstance(item, FitTask)]
        task = Task(
            name=getattr(function, "__name__", "task"),
            needs=[item.recorded for item in flat if hasattr(item, "recorded")],
            awaited=self.awaited,
            driver_seconds=time.thread_time() - self.clock,
            priority=priority,
            is_booster=False,
        )
        self.tasks.append(task)

        def timed(*values):
            if task.name == "run_fit_task":
                is_large = len(values[0].rows) >= FEWEST_THREADED_ROWS
                task.is_booster = is_large and fits[0].learner.takes_bins
            start = time.thread_time()
            result = function(*values)
            task.seconds = time.thread_time() - start
            return result

        future = super()._start(timed, arguments, priority)
        future.recorded = task
        self.awaited = []
        self.clock = time.thread_time()
        return future

    def completed(self, futures):
        self.awaited += [future.recorded for future in futures]
        return super().completed(futures)


def record(table, target, **options):
    recorder = Recorder()
    with (
        mock.patch("stacking.runtime.connecting.Threads", lambda threads: recorder),
        mock.patch("stacking.jobs._local_for_training", lambda *_: "inline"),
    ):
        stacking.train(table, target, WORK / "speedup", checkpoints="none", **options)
    return recorder.tasks


def serial_share_of_a_booster():
    """By Amdahl's law, from its times on one thread and on two."""
    x = np.random.default_rng(0).standard_normal((1_000_000, 30), np.float32)
    rows = lightgbm.Dataset(x, x[:, :10].prod(axis=1) > 0, params={"verbose": -1}).construct()
    params = {"objective": "binary", "num_leaves": 128, "force_col_wise": True, "verbose": -1}
    seconds = []
    for threads in (1, 2):
        start = time.perf_counter()
        lightgbm.train(params | {"num_threads": threads, "deterministic": True}, rows, 20)
        seconds.append(time.perf_counter() - start)
    return float(np.clip(2 * seconds[1] / seconds[0] - 1, 0, 1))


def _batches(tasks):
    """The tasks that the driver submitted between two waits."""
    batches = []
    for task in tasks:
        if task.awaited or not batches:
            batches.append([])
        batches[-1].append(task)
    return batches


def replay(tasks, threads, serial_share):
    """The seconds in all, and by the name of each task on the longest path."""
    free_at = [0.0] * threads
    ends = {}
    paths = {}
    driver = 0.0
    driver_path = Counter()
    for batch in _batches(tasks):
        last = max(batch[0].awaited, key=ends.get, default=None)
        if last and ends[last] > driver:
            driver = ends[last]
            driver_path = paths[last]
        submitting = sum(task.driver_seconds + SCHEDULER_SECONDS for task in batch)
        driver += submitting
        driver_path = driver_path + Counter(driver=submitting)
        fits = sum(task.name == "run_fit_task" for task in batch)
        spare = np.clip(threads // max(fits, 1), 1, HOST_THREADS)
        for task in batch:
            seconds = task.seconds
            if task.is_booster:
                seconds *= serial_share + (1 - serial_share) / spare
            last = max(task.needs, key=ends.get, default=None)
            waits_for_task = last is not None and ends[last] > driver
            ready = ends[last] if waits_for_task else driver
            ends[task] = max(ready, free_at[0]) + seconds
            if seconds > SCHEDULER_SECONDS:  # or it would hold a thread while it waits
                heapq.heapreplace(free_at, ends[task])
            before = paths[last] if waits_for_task else driver_path
            paths[task] = before + Counter({task.name: ends[task] - ready})
    last = max(ends, key=ends.get)
    return ends[last], paths[last]


def record_default():
    return record(files_of("rules")[0], "y")


def record_best():
    bank = next(table for table in TABLES if table.name == "bank")
    return record(bank.path("train"), bank.target, recipe="best")


def main(names=()):
    serial_share = serial_share_of_a_booster()
    rows = []
    for name in names or ("default", "best"):
        tasks = {"default": record_default, "best": record_best}[name]()
        alone = sum(task.seconds + task.driver_seconds for task in tasks)
        replays = [replay(tasks, threads, serial_share) for threads in THREADS]
        longest = ", ".join(f"{task} {time:.1f}" for task, time in replays[1][1].most_common(7))
        speedups = [f"{alone / seconds:.1f}" for seconds, _ in replays]
        rows.append([name, len(tasks), f"{alone:.0f}", *speedups, longest])
    print(f"A booster's serial share is {serial_share:.0%}.\n")
    print_table(["", "tasks", "CPU s", *THREADS, f"the longest path at {THREADS[1]}, s"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])

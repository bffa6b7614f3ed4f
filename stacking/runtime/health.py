"""Tell from a scheduler's reports which workers are frozen, and whether a job has stalled."""

import time
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

import dask
import psutil
from dask.utils import key_split
from distributed import Nanny

from stacking.errors import StackingError
from stacking.progress import log

Report = Mapping[str, Any]  # one of the scheduler's events, or what it knows of a worker
Workers = Mapping[str, Report]  # by address

SECONDS_BETWEEN_ROLL_CALLS = 2.0
SILENT_SECONDS = 10.0  # several heartbeats, even on a large cluster
SECONDS_BETWEEN_LINES = 60.0
MEMORY_ADVICE = "Give the workers more memory, or lower --partition-rows or the recipe's max_cells."


def workers_keep_dying(task: Hashable) -> StackingError:
    loss = f"The task {key_split(task)} lost its worker several times"
    return StackingError(f"{loss}, most likely for lack of memory. {MEMORY_ADVICE}")


def is_computing(dask_worker: Nanny) -> bool:
    """Runs on a nanny. A library that holds the GIL silences the worker too, but uses a core."""
    return bool(psutil.Process(dask_worker.pid).cpu_percent(interval=0.5))


class Heartbeats:
    """Counts roll calls and not the clock, since the driver may be the one that stood still."""

    def __init__(self, timeout: float) -> None:
        self.limit = max(timeout, SILENT_SECONDS)
        self.last_seen: dict[str, float] = {}
        self.silence: dict[str, float] = {}

    def overdue(self, workers: Workers) -> list[str]:
        """Take one roll call. Return the workers that have now been silent for the whole limit."""
        overdue = []
        for address, worker in workers.items():
            if worker["last_seen"] != self.last_seen.get(address):
                self.last_seen[address] = worker["last_seen"]
                self.silence[address] = 0
                continue
            before = self.silence[address]
            self.silence[address] += SECONDS_BETWEEN_ROLL_CALLS
            if before < SILENT_SECONDS <= self.silence[address]:
                log.warning("Worker %s has not answered for %g s.", address, SILENT_SECONDS)
            if self.silence[address] >= self.limit:
                self.silence[address] = 0
                overdue.append(address)
        return overdue


class Stall:
    """What has happened since a job last got a result.

    Dask gives up only on a task that was running when its workers died. A result that kills the
    worker that holds or sends it is computed again for ever.
    """

    def __init__(self, timeout: float) -> None:
        self.pause_limit = max(timeout, SILENT_SECONDS)
        # One more than Dask allows, so that it can name a task that is to blame.
        self.most_losses = dask.config.get("distributed.scheduler.allowed-failures") + 1
        self.reset()

    def reset(self) -> None:
        self.losses: Counter[Hashable] = Counter()
        self.paused_seconds = 0.0
        self.last_line = time.monotonic()

    def note_loss(self, removal: Report, was_over_memory: bool) -> None:
        """Count by task, so that a machine of many workers is one loss."""
        tasks = {*removal["processing-tasks"], *removal["lost-computed-tasks"]}
        fate = "went over its memory limit" if was_over_memory else "was lost"
        log.warning("Worker %s %s. Tasks to run again: %d.", removal["worker"], fate, len(tasks))
        self.losses.update(tasks)
        for task, losses in self.losses.most_common(1):
            if losses > self.most_losses:
                raise workers_keep_dying(task)

    def note_roll_call(self, workers: Workers) -> None:
        paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
        task_counts = [worker["metrics"].get("task_counts", {}) for worker in workers.values()]
        running = sum(counts.get("executing", 0) for counts in task_counts)
        if paused and not running:
            self.paused_seconds += SECONDS_BETWEEN_ROLL_CALLS
        else:
            self.paused_seconds = 0
        if self.paused_seconds > self.pause_limit:
            raise StackingError(
                f"Worker {paused[0]} is paused for lack of memory, and no task has run for "
                f"{self.pause_limit:g} s. {MEMORY_ADVICE}"
            )
        if time.monotonic() - self.last_line > SECONDS_BETWEEN_LINES:
            self.last_line = time.monotonic()
            log.info(
                "Still working. Tasks running: %d. Workers: %d, of which %d paused for memory.",
                running,
                len(workers),
                len(paused),
            )

"""Run whole jobs side by side on one runner, each driven by a thread of its own.

The jobs stand in a line. What one must not do before those ahead of it, it does in its `Turn`.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import TypeVar

from stacking.progress import draw_bars
from stacking.runtime.runner import Runner
from stacking.runtime.signals import postponing_signals
from stacking.runtime.stopping import TICK_SECONDS, is_stopped, raise_if_stopped

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_AT_ONCE = 16  # the drivers share one interpreter


@dataclass
class _Line:
    changed: threading.Condition = field(default_factory=threading.Condition)
    # By the place of each job that has not ended, the stages that it has been through.
    unfinished: dict[int, set[str]] = field(default_factory=dict)
    stopped_from: float = float("inf")  # a place

    def stop_from(self, place: int) -> None:
        with self.changed:
            self.stopped_from = min(self.stopped_from, place)
            self.changed.notify_all()


@dataclass(frozen=True)
class Turn:
    """A job's place in the line. `Turn()` is that of a job that runs alone."""

    place: int = 0
    line: _Line = field(default_factory=lambda: _Line(unfinished={0: set()}))

    def _is_stopped(self) -> bool:
        return self.place >= self.line.stopped_from

    def _wait_until_past(self, stage: str | None) -> None:
        def is_our_turn() -> bool:
            jobs = self.line.unfinished.items()
            return all(stage in stages for place, stages in jobs if place < self.place)

        with self.line.changed:
            self.line.changed.wait_for(lambda: self._is_stopped() or is_our_turn())
        raise_if_stopped()

    def wait_for_earlier_jobs(self) -> None:
        """Until they have ended."""
        self._wait_until_past(None)

    @contextmanager
    def in_order(self, stage: str) -> Iterator[None]:
        """Enter once each earlier job has left this stage, or has ended."""
        self._wait_until_past(stage)
        yield
        with self.line.changed:
            self.line.unfinished[self.place].add(stage)
            self.line.changed.notify_all()


def _result_of(job: Future[Result]) -> Result:
    """In ticks, since an endless wait misses a signal that comes just as it starts."""
    while not job.done():
        wait([job], TICK_SECONDS)
    return job.result()


def side_by_side(
    runner: Runner, job: Callable[[Item, Turn], Result], items: Iterable[Item]
) -> list[Result]:
    """The job's result for each item. A result must hold no future: each job is a `scope`.

    As in a loop, a job's error stops the later jobs, and is raised once the earlier have ended.
    A signal stops them all.
    """
    items = list(items)
    line = _Line(unfinished={place: set() for place in range(len(items))})

    def drive(item: Item, turn: Turn) -> Result:
        is_stopped.set(turn._is_stopped)
        draw_bars.set(False)  # they would be drawn over each other
        try:
            raise_if_stopped()
            with runner.scope():
                return job(item, turn)
        except BaseException:
            line.stop_from(turn.place)
            raise
        finally:
            with line.changed:
                del line.unfinished[turn.place]
                line.changed.notify_all()

    with ThreadPoolExecutor(min(runner.threads, MOST_AT_ONCE), "stacking-driver") as drivers:
        try:
            with postponing_signals():  # or the pool may not know of a thread that it started
                jobs = [
                    drivers.submit(copy_context().run, drive, item, Turn(place, line))
                    for place, item in enumerate(items)
                ]
            return list(map(_result_of, jobs))
        finally:
            line.stop_from(0)

"""Run learners in their order, and start none that cannot finish within the time limit.

A job is handed out only when a thread is free for it, so that each decision knows of all the fits
that are done. A running fit is never interrupted.
"""

import heapq
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from statistics import fmean

from stacking.learners.learner import Learner
from stacking.progress import log
from stacking.runtime.runner import Future, Runner
from stacking.training.fit_tasks import TaskResult

REFILLS = 16  # a large cluster gets new jobs when one in so many of the running ones is done


@dataclass(eq=False)
class Job:
    """One task of a learner. All those of a level have about as many rows."""

    start: Callable[[], Future[TaskResult]]
    saved_seconds: Future[float | None] | None = None  # what it took, if it has a checkpoint
    result: Future[TaskResult] | None = None  # once it is started


@dataclass(eq=False)
class Candidate:
    learner: Learner
    jobs: list[Job]
    durations: list[float] = field(default_factory=list)  # of the jobs that are done
    is_given_up: bool = False

    @property
    def unstarted(self) -> list[Job]:
        return [job for job in self.jobs if job.result is None]


@dataclass
class Timetable:
    runner: Runner
    candidates: list[Candidate]  # the first runs whatever it takes
    seconds: float  # from now, for them and for the later levels
    later_cost: float  # of the later levels' fits, in the units of one job's `full_cost`
    clock: Callable[[], float] = time.monotonic

    def __post_init__(self) -> None:
        self._deadline = self.clock() + self.seconds
        self._running: dict[Future[TaskResult], tuple[Candidate, float]] = {}  # and since when

    def run(self) -> dict[int, list[Future[TaskResult]]]:
        """The results of all the jobs of each candidate that finished, by its place."""
        self._take_up_checkpoints()
        self._fill_threads()
        while self._running:
            self._wait()
            self._fill_threads()
        return {
            place: [job.result for job in candidate.jobs if job.result is not None]
            for place, candidate in enumerate(self.candidates)
            if not candidate.unstarted
        }

    def _take_up_checkpoints(self) -> None:
        """They take no time now, and tell how long their like will."""
        looked_up = {
            job.saved_seconds: (candidate, job)
            for candidate in self.candidates
            for job in candidate.jobs
            if job.saved_seconds is not None
        }
        durations = self.runner.gather(list(looked_up))
        for (candidate, job), seconds in zip(looked_up.values(), durations, strict=True):
            if seconds is not None:
                job.result = job.start()
                candidate.durations.append(seconds)

    def _wait(self) -> None:
        count = max(len(self._running) // REFILLS, 1)
        for result in islice(self.runner.completed(list(self._running)), count):
            candidate, started = self._running.pop(result)
            candidate.durations.append(self.clock() - started)
            if len(candidate.durations) == len(candidate.jobs):
                log.info("Fitted %s", candidate.learner.name)

    def _fill_threads(self) -> None:
        for candidate in self.candidates:
            free_threads = self.runner.threads - len(self._running)
            if not free_threads:
                return
            if candidate.is_given_up or not candidate.unstarted or self._must_wait(candidate):
                continue
            if candidate is not self.candidates[0] and not self._can_finish(candidate):
                candidate.is_given_up = True
                continue
            for job in candidate.unstarted[:free_threads]:
                job.result = job.start()
                self._running[job.result] = (candidate, self.clock())

    def _must_wait(self, candidate: Candidate) -> bool:
        """Until a job is done, nothing is known but that the first learner has the time."""
        is_costlier = candidate.learner.full_cost > self.candidates[0].learner.full_cost
        return is_costlier and not any(other.durations for other in self.candidates)

    def _can_finish(self, candidate: Candidate) -> bool:
        """Deal its remaining jobs to the threads, as those are expected to come free."""
        now = self.clock()
        expected = {other: self._job_seconds(other) for other in self.candidates}
        free_at = [max(now, started + expected[other]) for other, started in self._running.values()]
        free_at += [now] * (self.runner.threads - len(free_at))
        heapq.heapify(free_at)
        end = now
        for _ in candidate.unstarted:
            end = free_at[0] + expected[candidate]
            heapq.heapreplace(free_at, end)
        later_seconds = self.later_cost * _seconds_per_cost(self.candidates) / self.runner.threads
        return end + later_seconds <= self._deadline

    def _job_seconds(self, candidate: Candidate) -> float:
        """By its own jobs that are done, or else by its family's, or else by all."""
        if candidate.durations:
            return fmean(candidate.durations)
        family = type(candidate.learner)
        relatives = [other for other in self.candidates if type(other.learner) is family]
        rate = _seconds_per_cost(relatives) or _seconds_per_cost(self.candidates)
        return rate * candidate.learner.full_cost


def _seconds_per_cost(candidates: list[Candidate]) -> float:
    """0 if none of their jobs is done."""
    seconds = sum(sum(candidate.durations) for candidate in candidates)
    cost = sum(candidate.learner.full_cost * len(candidate.durations) for candidate in candidates)
    return seconds / cost if cost else 0

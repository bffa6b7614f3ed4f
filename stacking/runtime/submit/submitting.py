"""Run a job beside a cluster's worker, copy its output here, and return its exit status."""

import random
import sys
import time
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from stacking.errors import StackingError, TryLater
from stacking.progress import log
from stacking.runtime import clusters, health, preflight
from stacking.runtime.connection import Connection
from stacking.runtime.link import Link
from stacking.runtime.signals import handling_signals
from stacking.runtime.stopping import TICK_SECONDS
from stacking.runtime.submit import hosting
from stacking.runtime.submit.supervising import Order

Answer = TypeVar("Answer")

MOST_STARTS = 4
SECONDS_BETWEEN_STARTS = 1.0


class HostLost(TryLater):
    def __init__(self, worker: str) -> None:
        super().__init__(f"The job ran beside worker {worker}, which was lost.")


def _responsive_worker(link: Link) -> str:
    """One with our versions. The job checks the learners, where it runs."""
    while True:
        checked = set(link.workers())
        preflight.check_versions(link, checked, libraries=())
        if remaining := checked.intersection(link.workers()):
            return random.choice(list(remaining))


class _Submission:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.key = f"dask-submit-{uuid.uuid4().hex}"
        self.host = _responsive_worker(link)
        self.signal = 0  # the one that cancels the job
        self.is_signal_sent = False

    def _on_host(
        self,
        function: Callable[..., Awaitable[Answer]],
        *arguments: object,
        meanwhile: Callable[[int], None] | None = None,
    ) -> Answer:
        call = partial(
            self.link.client.run,
            function,
            self.key,
            *arguments,
            workers=[self.host],
            on_error="return",
        )
        answer: Answer | Exception = self.link.ask(call, meanwhile)[self.host]
        # A KeyError is from a worker that came back at the same address, and has no such job.
        if isinstance(answer, OSError | KeyError):
            raise HostLost(self.host) from answer
        if isinstance(answer, Exception):
            raise StackingError(f"Worker {self.host} cannot run the job: {answer}") from answer
        return answer

    def _note_signal(self, number: int, _: object) -> None:
        self.signal = number

    def _watch(self, tick: int = 0) -> None:
        """Pass on a signal that has come, and keep the link's watch."""
        if self.signal and not self.is_signal_sent:
            self.is_signal_sent = True
            self._on_host(hosting.cancel, self.signal)
        self.link.watch()

    def _check_host(self, workers: health.Workers) -> None:
        """A call to a dead worker can take long to fail."""
        if self.host not in workers:
            raise HostLost(self.host)

    def _follow(self) -> int:
        streams = {1: sys.stdout, 2: sys.stderr}
        while True:
            self._watch()
            for event in self._on_host(hosting.read, meanwhile=self._watch):
                if isinstance(event, int):
                    return event
                descriptor, data = event
                streams[descriptor].buffer.write(data)
                streams[descriptor].flush()

    def run(self, order: Order) -> int:
        link = self.link
        client = link.client
        link.on_roll_call = self._check_host
        with link.explained():
            # The host ends the job once the scheduler forgets this task.
            presence = client.submit(hosting.hold, key=self.key, workers=[self.host], priority=1e12)
        try:
            while not link.ask_scheduler("get_task_status", keys=[self.key])[self.key]:
                time.sleep(TICK_SECONDS / 4)
            self._on_host(hosting.start, order)
            with handling_signals(self._note_signal):
                return self._follow()
        except TryLater:
            if not self.signal:
                raise
            return 128 + self.signal  # whatever stopped us stopped the cluster too
        finally:
            link.on_roll_call = None
            presence.release()


def submit(connection: Connection, order: Order, can_resume: bool) -> int:
    """A job that `can_resume` is started again beside another worker if its own is lost."""
    with clusters.open_client(connection, processes=True) as client:
        link = Link(client, connection.timeout)
        for start in range(1, MOST_STARTS + 1):
            submission = _Submission(link)
            try:
                status = submission.run(order)
                # After a loss, the earlier job may hold the output's lock a moment longer.
                met_earlier_job = start > 1 and status == TryLater.exit_status
                if not met_earlier_job or submission.signal or start == MOST_STARTS:
                    break
            except HostLost as loss:
                if not can_resume:
                    raise
                if start == MOST_STARTS:
                    raise health.workers_keep_dying("dask-submit") from loss
                log.info("%s Starting it again.", loss)
            time.sleep(SECONDS_BETWEEN_STARTS)
    return status

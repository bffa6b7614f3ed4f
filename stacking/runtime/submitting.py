"""Run a job beside one of a cluster's workers, copy its output here, and return its exit status."""

import random
import sys
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

from stacking.errors import StackingError, TryLater
from stacking.progress import log
from stacking.runtime import clusters, hosting, preflight
from stacking.runtime.connecting import Connection
from stacking.runtime.link import TICK_SECONDS, Link
from stacking.runtime.signals import handling_signals
from stacking.runtime.supervising import Order

MOST_STARTS = 4
SECONDS_BETWEEN_STARTS = 1.0


class HostLost(TryLater):
    pass


class _Submission:
    def __init__(self, link: Link) -> None:
        self.link, self.key = link, f"dask-submit-{uuid.uuid4().hex}"
        self.host = random.choice(list(link.workers()))
        self.signals: list[int] = []  # received, and not yet passed on
        self.is_cancelled = False

    def _on_host(self, function: Callable[..., Any], *arguments: Any, meanwhile: Any = None) -> Any:
        call = partial(self.link.client.run, function, self.key, *arguments, workers=[self.host], on_error="return")
        answer = self.link.ask(call, meanwhile)[self.host]
        if isinstance(answer, OSError | KeyError):  # a worker that came back at the same address has no such job
            raise HostLost(f"The job ran beside worker {self.host}, which was lost.") from answer
        if isinstance(answer, Exception):
            raise StackingError(f"Worker {self.host} cannot run the job: {answer}") from answer
        return answer

    def _pass_signals_on(self, tick: int) -> None:
        while self.signals:
            self.is_cancelled = True
            self._on_host(hosting.cancel, self.signals.pop(0))
        if tick % 20 == 0 and self.host not in self.link.workers():  # a call to a dead worker takes long to fail
            raise HostLost(f"The job ran beside worker {self.host}, which was lost.")

    def _follow(self) -> int:
        streams = {1: sys.stdout, 2: sys.stderr}
        while True:
            self._pass_signals_on(1)
            for event in self._on_host(hosting.read, meanwhile=self._pass_signals_on):
                if isinstance(event, int):
                    return event
                streams[event[0]].buffer.write(event[1])
                streams[event[0]].flush()

    def run(self, order: Order) -> int:
        link, client = self.link, self.link.client
        with link.explained():
            presence = client.submit(int, key=self.key)  # the host ends the job once the scheduler forgets this
        try:
            while not link.ask(lambda: client.scheduler.get_task_status(keys=[self.key]))[self.key]:
                time.sleep(TICK_SECONDS / 4)
            self._on_host(hosting.start, order)
            with handling_signals(lambda number, _: self.signals.append(number)):
                return self._follow()
        finally:
            presence.release()


def submit(connection: Connection, order: Order, can_resume: bool) -> int:
    """A job that `can_resume` is started again beside another worker if its own is lost."""
    with clusters.remote(connection) if connection.is_named else clusters.local(connection, processes=True) as client:
        link = Link(client, connection.timeout)
        link.workers()
        preflight.check_versions(link, libraries=())  # the job checks the learners, where it runs
        for start in range(1, MOST_STARTS + 1):
            submission = _Submission(link)
            try:
                status = submission.run(order)
                # After a loss, the job that is being ended may hold the output's lock a moment longer.
                if status != TryLater.exit_status or start in (1, MOST_STARTS) or submission.is_cancelled:
                    break
            except HostLost as loss:
                if not can_resume or start == MOST_STARTS or submission.is_cancelled:
                    raise
                log.info("%s Starting it again.", loss)
            time.sleep(SECONDS_BETWEEN_STARTS)
    return status

"""Calls to a cluster that end with one message, and never hang, whatever part of it is lost."""

import asyncio
import threading
import time
import uuid
from collections import ChainMap
from collections.abc import Awaitable, Callable, Collection, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError

from stacking.errors import TryLater
from stacking.progress import log
from stacking.runtime import health
from stacking.runtime.stopping import TICK_SECONDS, raise_if_stopped

Answer = TypeVar("Answer")

NANNY_SECONDS = 10  # to answer, or to end its worker
BUSY_SECONDS = 60  # a scheduler that has answered once may take this long over a large graph


def _lost() -> TryLater:
    return TryLater(
        "The job was cancelled, or the scheduler was lost. Run the same command to resume."
    )


class Link:
    """A client, with a watch kept on its scheduler and workers during every call.

    Waits are cut into ticks. On each, the link confirms that the scheduler is still the same one,
    and every few seconds it takes a roll call of the workers and drops those that are frozen.
    """

    def __init__(self, client: Client, timeout: float) -> None:
        self.client = client
        self.timeout = timeout
        self.stream = client.scheduler_comm
        self.heartbeats = health.Heartbeats(timeout)
        self.next_roll_call = 0.0
        self.watch_lock = threading.RLock()  # of jobs side by side, one keeps the watch at a time
        self.present: Collection[str] = ()  # the workers that the scheduler last listed
        self.on_roll_call: Callable[[health.Workers], None] | None = None
        self.demand: Future | None = None  # a task that makes an adaptive cluster grow

    def close(self) -> None:
        if self.demand is not None:
            self.demand.release()

    def confirm(self) -> None:
        """A client reconnects by itself, but to a scheduler that knows nothing of the job."""
        raise_if_stopped()
        if self.client.status != "running" or self.client.scheduler_comm is not self.stream:
            raise _lost()

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn Dask's errors about a lost worker or scheduler into ours."""
        self.confirm()
        try:
            yield
        except KilledWorker as error:
            raise health.workers_keep_dying(error.task) from error
        except (futures.CancelledError, CommClosedError) as error:
            raise _lost() from error
        except Exception:
            self.confirm()  # a client that is losing its scheduler fails in many ways
            raise

    def ask(
        self,
        call: Callable[[], Awaitable[Answer]],
        meanwhile: Callable[[int], None] | None = None,
    ) -> Answer:
        """Make a call of the client's on its own loop.

        `meanwhile` gets the number of each tick of the wait, and may raise. By default, we `watch`.
        """

        async def asking() -> Answer:
            return await call()

        with self.explained():
            answer = asyncio.run_coroutine_threadsafe(asking(), self.client.loop.asyncio_loop)
            try:
                ticks = count(1)
                # `wait` does not count a call that the loop has cancelled.
                while not (futures.wait([answer], TICK_SECONDS).done or answer.done()):
                    self.confirm()
                    if meanwhile:
                        meanwhile(next(ticks))
                    else:
                        self.watch()
                return answer.result()
            finally:
                answer.cancel()

    def ask_scheduler(self, operation: str, **arguments: object) -> Any:
        """For what the scheduler answers without waiting for a worker."""
        call = partial(getattr(self.client.scheduler, operation), **arguments)
        return self.ask(call, self._refuse_silence)

    def watch(self) -> None:
        """Call it often while waiting. It takes a roll call when one is due."""
        self.confirm()
        with self.watch_lock:
            if time.monotonic() >= self.next_roll_call:
                self._take_roll_call()

    def _take_roll_call(self) -> None:
        workers = self._workers_now()
        self.next_roll_call = time.monotonic() + health.SECONDS_BETWEEN_ROLL_CALLS
        for address in self.heartbeats.overdue(workers):
            if not (workers[address]["nanny"] and self._is_computing(address)):
                self._drop(address)
        if self.on_roll_call:
            self.on_roll_call(workers)
        if not workers:
            self.workers()  # waits for one, or gives up

    def _is_computing(self, address: str) -> bool:
        async def ask_nanny() -> bool:
            with suppress(TimeoutError, KeyError):  # a frozen nanny, or a worker that has left
                question = self.client.run(
                    health.is_computing,
                    workers=[address],
                    nanny=True,
                    on_error="ignore",
                )
                return any((await asyncio.wait_for(question, NANNY_SECONDS)).values())
            return False

        return self.ask(ask_nanny, self._refuse_silence)

    def _drop(self, address: str) -> None:
        """As the scheduler itself would, but only after many minutes."""
        log.warning("Worker %s is frozen or cut off. Going on without it.", address)
        self.ask_scheduler(
            "restart_workers",
            workers=[address],
            timeout=NANNY_SECONDS,
            wait_for_workers=False,
            on_error="return",
            stimulus_id=f"stacking-frozen-{time.time()}",
        )

    def _refuse_silence(self, tick: int) -> None:
        # Ticks and not the clock, since this process may be the one that stood still.
        if tick * TICK_SECONDS > max(self.timeout, BUSY_SECONDS):
            raise _lost()

    def _workers_now(self) -> health.Workers:
        workers = dict(self.ask_scheduler("identity", n_workers=-1)["workers"])
        self.present = set(workers)
        return workers

    def workers(self) -> health.Workers:
        """What the scheduler knows of each worker, once there is one."""
        start = time.monotonic()
        has_said = False
        while not (workers := self._workers_now()):
            if self.demand is None:
                # An adaptive cluster starts a worker only for a task, and keeps one for its result.
                with self.explained():
                    self.demand = self.client.submit(int, key=f"demand-{uuid.uuid4().hex}")
            waited = time.monotonic() - start
            if waited > self.timeout:
                raise TryLater(
                    f"The scheduler has had no workers for {self.timeout:g} s. "
                    "Start some, or raise --timeout if they are on their way. "
                    "If they died in this job, they most likely lacked memory."
                )
            if waited > health.SECONDS_BETWEEN_ROLL_CALLS and not has_said:
                log.info("Waiting up to %g s for a worker.", self.timeout)
                has_said = True
            time.sleep(TICK_SECONDS)
        return workers

    def ask_each(
        self,
        addresses: Collection[str],
        call: Callable[..., Awaitable[dict[str, Answer]]],
    ) -> dict[str, Answer]:
        """Await `call(workers=[address])` for each. A worker that leaves meanwhile has no say."""

        async def ask_one(address: str) -> dict[str, Answer]:
            answer = asyncio.ensure_future(call(workers=[address]))
            try:
                # A call to a frozen worker never ends, even once that has been dropped.
                while address in self.present and not answer.done():
                    await asyncio.wait([answer], timeout=TICK_SECONDS)
                return answer.result() if answer.done() else {}
            finally:
                answer.cancel()

        self._workers_now()
        answers = ChainMap(*self.ask(lambda: asyncio.gather(*map(ask_one, addresses))))
        return {name: answer for name, answer in answers.items() if not isinstance(answer, OSError)}

    def on_workers(
        self,
        addresses: Collection[str],
        function: Callable[..., Answer],
        *arguments: object,
    ) -> dict[str, Answer | Exception]:
        """What the function returns or raises on each worker, by address. It takes no thread."""
        call = partial(self.client.run, function, *arguments, on_error="return")
        return self.ask_each(addresses, call)

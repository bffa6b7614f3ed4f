"""Calls to a cluster that end with one message, and never hang, when its scheduler or its last worker goes."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any

from distributed import Client, KilledWorker
from distributed.comm import CommClosedError

from stacking.errors import StackingError, TryLater

TICK_SECONDS = 0.1
TICKS_BETWEEN_ROLL_CALLS = 20
BUSY_SECONDS = 60  # a scheduler that has answered once may take this long over a large graph


def _lost() -> TryLater:
    return TryLater("The job was cancelled, or the scheduler was lost. Run the same command to resume.")


class Link:
    def __init__(self, client: Client, timeout: float) -> None:
        self.client, self.timeout, self.stream = client, timeout, client.scheduler_comm

    def confirm(self) -> None:
        """A client reconnects by itself, but to a scheduler that knows nothing of the job."""
        if self.client.status != "running" or self.client.scheduler_comm is not self.stream:
            raise _lost()

    @contextmanager
    def explained(self) -> Iterator[None]:
        self.confirm()
        try:
            yield
        except KilledWorker as error:
            raise StackingError(
                f"The task {error.task} lost its worker several times, most likely for lack of memory. "
                "Give the workers more, or lower max_cells in the recipe."
            ) from error
        except (futures.CancelledError, CommClosedError) as error:
            raise _lost() from error
        except Exception:
            self.confirm()  # a client that is losing its scheduler fails in many ways
            raise

    def ask(self, call: Callable[[], Any], meanwhile: Callable[[int], None] | None = None) -> Any:
        """Make a call of the client's on its own loop. `meanwhile` gets each tick of the wait, and may raise."""

        async def asking() -> Any:
            return await call()

        with self.explained():
            answer = asyncio.run_coroutine_threadsafe(asking(), self.client.loop.asyncio_loop)
            try:
                for tick in count(1):
                    if futures.wait([answer], TICK_SECONDS).done or answer.done():
                        return answer.result()
                    self.confirm()
                    (meanwhile or self.watch)(tick)
            finally:
                answer.cancel()

    def watch(self, tick: int) -> None:
        self.confirm()
        if tick % TICKS_BETWEEN_ROLL_CALLS == 0:
            self.workers()

    def _refuse_silence(self, tick: int) -> None:
        # Ticks and not the clock, since this process may be the one that stood still.
        if tick * TICK_SECONDS > max(self.timeout, BUSY_SECONDS):
            raise _lost()

    def workers(self) -> dict[str, Any]:
        """What the scheduler knows of each worker, once there is one."""
        deadline = time.monotonic() + self.timeout
        while True:
            identity = self.ask(lambda: self.client.scheduler.identity(n_workers=-1), self._refuse_silence)
            if identity["workers"]:
                return dict(identity["workers"])
            if time.monotonic() > deadline:
                raise TryLater(f"The scheduler has had no workers for {self.timeout:g} s. Start some, and try again.")
            time.sleep(TICK_SECONDS)

    def on_each_worker(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        answers = self.ask(partial(self.client.run, function, *arguments, on_error="return"))
        # A worker that is just leaving has no say.
        return {worker: answer for worker, answer in answers.items() if not isinstance(answer, OSError)}

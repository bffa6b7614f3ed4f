"""What a worker does for a submitted job. None of it takes a task's place."""

import asyncio
import json
import os
import sys
import time
from asyncio.subprocess import PIPE, Process
from contextlib import suppress

from distributed import Worker, get_worker, secede
from distributed.core import Status

from stacking.runtime.submit import supervising

CHUNK_BYTES = 2**16
MOST_CHUNKS = 64  # unread; past that, the job waits for its reader
READ_SECONDS = 10
CHECK_SECONDS = 0.5
Chunk = tuple[int, bytes]  # the stream (1 or 2), and what was written to it

_jobs: dict[str, "_Job"] = {}


def _environment(worker: Worker) -> dict[str, str]:
    """The job reaches the scheduler as its worker does, so no key crosses the network."""
    environment = dict(os.environ, DASK_SCHEDULER_ADDRESS=worker.scheduler.address)
    tls = worker.security.get_tls_config_for_role("worker")
    settings = {"CA_FILE": tls["ca_file"], "CLIENT__CERT": tls["cert"], "CLIENT__KEY": tls["key"]}
    for name, value in settings.items():
        if not value:
            continue
        if "\n" not in value:  # a path, and not the content itself
            value = os.path.abspath(value)
        environment[f"DASK_DISTRIBUTED__COMM__TLS__{name}"] = value
    return environment


class _Job:
    def __init__(self, key: str, process: Process, worker: Worker) -> None:
        assert process.stdin
        self.process = process
        self.requests = process.stdin
        # The job's output, and then its exit status.
        self.events: asyncio.Queue[Chunk | int] = asyncio.Queue(MOST_CHUNKS)
        self.relaying = asyncio.create_task(self._relay())
        self.watching = asyncio.create_task(self._end_with_submitter(key, worker))

    async def _relay(self) -> None:
        async def relay(stream: int, reader: asyncio.StreamReader | None) -> None:
            assert reader
            while data := await reader.read(CHUNK_BYTES):
                await self.events.put((stream, data))

        await asyncio.gather(relay(1, self.process.stdout), relay(2, self.process.stderr))
        status = await self.process.wait()
        await self.events.put(supervising.exit_status(status))

    async def _end_with_submitter(self, key: str, worker: Worker) -> None:
        """The submitter holds a task of this key. The scheduler forgets it once that has gone."""
        try:
            with suppress(OSError):
                while (await worker.scheduler.get_task_status(keys=[key]))[key]:
                    await asyncio.sleep(CHECK_SECONDS)
        finally:
            self.requests.close()
            del _jobs[key]
        while not self.relaying.done():
            await self.read()

    async def read(self) -> list[Chunk | int]:
        try:
            events = [await asyncio.wait_for(self.events.get(), READ_SECONDS)]
        except TimeoutError:
            return []
        await asyncio.sleep(0.05)  # lines come in bursts, and each read costs a connection
        return events + [self.events.get_nowait() for _ in range(self.events.qsize())]


def hold() -> None:
    """The submitter's task. An adaptive cluster spares the worker while it runs."""
    secede()
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    while worker.status != Status.closed and task.state != "cancelled":
        time.sleep(CHECK_SECONDS)


async def start(key: str, order: supervising.Order, dask_worker: Worker) -> None:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", supervising.__name__),
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        env=_environment(dask_worker),
        start_new_session=True,
    )
    _jobs[key] = _Job(key, process, dask_worker)
    _jobs[key].requests.write(json.dumps(vars(order)).encode() + b"\n")


async def read(key: str) -> list[Chunk | int]:
    """What has happened since the last read. It waits a while for something to."""
    return await _jobs[key].read()


async def cancel(key: str, signal_number: int) -> None:
    _jobs[key].requests.write(bytes([signal_number]))

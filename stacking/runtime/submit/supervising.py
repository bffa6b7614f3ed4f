"""The parent of a submitted job, on a worker's machine. It outlives the worker just long enough to end the job.

Standard input brings the order as a line of JSON, and then a signal's number as a byte. Its end means SIGTERM.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from stacking.runtime.signals import handling_signals

GRACE_SECONDS = 10


def _current_umask() -> int:
    umask = os.umask(0o077)  # it cannot be read without setting it
    os.umask(umask)
    return umask


@dataclass
class Order:
    module: str  # what Python runs
    arguments: list[str]
    folder: str  # where the job starts, if this machine has it
    files: dict[int, str] = field(
        default_factory=dict
    )  # the bytes, in hex, of the argument at each place
    umask: int = field(default_factory=_current_umask)  # the submitter's


def _placed(path: Path, content: bytes, folder: str) -> str:
    """The original if this machine sees it, so that a script finds its neighbours; else a copy."""
    with suppress(OSError):
        if path.read_bytes() == content:
            return str(path)
    (copy := Path(folder, path.name)).write_bytes(content)
    return str(copy)


def _signal_all(job: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(job.pid, number)


def _cancel_on_request(job: subprocess.Popen[bytes]) -> None:
    request = os.read(0, 1)
    _signal_all(job, request[0] if request else signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    _signal_all(job, signal.SIGKILL)


def supervise() -> int:
    with open(
        0, "rb", buffering=0, closefd=False
    ) as requests:  # a buffer could swallow the signal's byte
        order = Order(**json.loads(requests.readline()))
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # the job would inherit what the worker blocks
    jobs: list[subprocess.Popen[bytes]] = []

    def pass_on(number: int, _: object) -> None:
        for job in jobs:
            _signal_all(job, number)

    with handling_signals(pass_on), tempfile.TemporaryDirectory(prefix="dask-submit-") as folder:
        for place, content in order.files.items():
            order.arguments[int(place)] = _placed(
                Path(order.arguments[int(place)]), bytes.fromhex(content), folder
            )
        job = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", order.module, *order.arguments],
            stdin=subprocess.DEVNULL,
            cwd=order.folder if os.access(order.folder, os.X_OK) else None,
            start_new_session=True,
            umask=order.umask,
        )
        jobs.append(job)
        threading.Thread(target=_cancel_on_request, args=[job], daemon=True).start()
        status = job.wait()
        _signal_all(job, signal.SIGKILL)  # whatever it left running would hold the output open
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(supervise())

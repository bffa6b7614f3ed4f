"""The parent of a submitted job. It outlives the worker just long enough to end the job.

Standard input brings the order as a line of JSON, and then a signal's number as a byte. The end of
that input means SIGTERM.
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
    # The content, in hex, of each argument that is a file, by the argument's position.
    files: dict[int, str] = field(default_factory=dict)
    umask: int = field(default_factory=_current_umask)  # the submitter's


def _placed(path: Path, content: bytes, folder: str) -> str:
    """The original if this machine sees it, so that a script finds its neighbours; else a copy."""
    with suppress(OSError):
        if path.read_bytes() == content:
            return str(path)
    copy = Path(folder, path.name)
    copy.write_bytes(content)
    return str(copy)


def exit_status(return_code: int) -> int:
    """As a shell reports it. Python's code is negative for a process that a signal ended."""
    if return_code < 0:
        return 128 - return_code
    return return_code


def _signal_all(job: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(job.pid, number)


def _cancel_on_request(job: subprocess.Popen[bytes]) -> None:
    request = os.read(0, 1)
    _signal_all(job, request[0] if request else signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    _signal_all(job, signal.SIGKILL)


def supervise() -> int:
    # A buffer could swallow the signal's byte.
    with open(0, "rb", buffering=0, closefd=False) as requests:
        order = Order(**json.loads(requests.readline()))
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # the job would inherit what the worker blocks
    jobs: list[subprocess.Popen[bytes]] = []

    def pass_on(number: int, _: object) -> None:
        for job in jobs:
            _signal_all(job, number)

    with handling_signals(pass_on), tempfile.TemporaryDirectory(prefix="dask-submit-") as folder:
        for key, content in order.files.items():
            position = int(key)  # JSON has made it text
            original = Path(order.arguments[position])
            order.arguments[position] = _placed(original, bytes.fromhex(content), folder)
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
    return exit_status(status)


if __name__ == "__main__":
    sys.exit(supervise())

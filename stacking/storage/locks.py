"""One job at a time writes an output, and a job that has died holds nothing."""

import fcntl
import os
import threading
import time
import uuid
from contextlib import suppress

from fsspec import AbstractFileSystem

from stacking.errors import TryLater

HEARTBEAT_SECONDS = 2.0
LEASE_SECONDS = 15.0


def _held(name: str) -> TryLater:
    return TryLater(f"Another job is writing {name}. Try again when it has finished.")


class FileLock:
    """An flock, which the kernel releases when its process ends. Releasing removes the file."""

    def __init__(self, path: str, name: str) -> None:
        self.path = path
        while True:
            self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            try:
                fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(self.descriptor)
                raise _held(name) from None
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(self.descriptor), os.stat(path)):
                    return  # else its last holder removed it as we opened it
            os.close(self.descriptor)

    def confirm(self) -> None:
        """An flock cannot be lost."""

    def release(self) -> None:
        with suppress(FileNotFoundError):
            os.remove(self.path)
        os.close(self.descriptor)


class Lease:
    """An object that its holder keeps rewriting. It is taken over if still for LEASE_SECONDS."""

    def __init__(self, system: AbstractFileSystem, path: str, name: str) -> None:
        self.system = system
        self.path = path
        self.name = name  # of the output, for messages
        self.owner = uuid.uuid4().hex.encode()
        if not self._create():
            self._take_over()
        self.stopped = threading.Event()
        self.heartbeat = threading.Thread(target=self._beat, daemon=True)
        self.heartbeat.start()

    def _create(self) -> bool:
        try:
            self.system.pipe_file(self.path, self.owner, mode="create")
        except FileExistsError:
            return False
        return True

    def _read(self) -> bytes:
        try:
            return bytes(self.system.cat_file(self.path))
        except FileNotFoundError:
            return b""

    def _is_ours(self) -> bool:
        return self._read().startswith(self.owner)

    def _take_over(self) -> None:
        first_seen = self._read()
        deadline = time.monotonic() + LEASE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(HEARTBEAT_SECONDS / 4)
            content = self._read()
            if not content and self._create():
                return
            if content != first_seen:
                raise _held(self.name)
        self.system.pipe_file(self.path, self.owner)
        time.sleep(HEARTBEAT_SECONDS)  # of two that take over at once, the later write wins
        self.confirm()

    def _beat(self) -> None:
        while not self.stopped.wait(HEARTBEAT_SECONDS):
            with suppress(Exception):  # each store's client has connection errors of its own
                if self._is_ours():
                    self.system.pipe_file(self.path, self.owner + str(time.time()).encode())

    def confirm(self) -> None:
        if not self._is_ours():
            raise _held(self.name)

    def release(self) -> None:
        self.stopped.set()
        self.heartbeat.join()
        with suppress(Exception):  # it runs out by itself
            if self._is_ours():
                self.system.rm_file(self.path)

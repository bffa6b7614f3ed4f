"""Finished tasks, saved under a hash of all that decides them."""

import os
import re
import stat
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar, cast

from stacking.errors import StackingError
from stacking.model.records import pack, unpack
from stacking.storage.access import Access, close_work_folder, writers
from stacking.storage.locations import filesystem, is_local
from stacking.storage.parts import read_bytes, write_bytes

Result = TypeVar("Result")

MOST_BYTES = 4 * 2**30
MOST_SECONDS = 14 * 86_400
OUR_FILE = re.compile(r"/[0-9a-f]{32}\.checkpoint(\.[0-9a-f]{32}\.draft)?$")


@dataclass(frozen=True)
class Checkpoints:
    folder: str
    trusted: Sequence[str] = ()

    def _url(self, key: str) -> str:
        return f"{self.folder}/{key}.checkpoint"

    def load(self, key: str) -> object:
        """None if it is not there, or cannot be read."""
        system, path = filesystem(self._url(key))
        with suppress(Exception):
            saved = unpack(read_bytes(self._url(key)), self.trusted)
            if is_local(system):
                with suppress(OSError):
                    os.utime(path)  # so that `prune` sees it as recently used
            return saved
        return None

    def save(self, key: str, result: object) -> None:
        system, _ = filesystem(self.folder)
        access = self._prepare_folder() if is_local(system) else None
        write_bytes(self._url(key), pack(result), access)

    def get_or_compute(self, key: str, compute: Callable[[], Result]) -> tuple[Result, bool]:
        """The result, and whether it was saved before."""
        if (saved := self.load(key)) is not None:
            return cast(Result, saved), True
        result = compute()
        try:
            self.save(key, result)
        except OSError as error:
            raise StackingError(
                f"Cannot save a fit in {self.folder}: {error.strerror or error}. "
                "Mend that, or pass --checkpoints with another folder or 'none'."
            ) from error
        return result, False

    def _prepare_folder(self) -> Access:
        """Returns the access for a fit. It can hold rows, so only the folder's writers read it."""
        with suppress(FileExistsError):
            os.makedirs(self.folder)
            close_work_folder(self.folder, output_mode=0o700)
        folder = Access.of(self.folder) or Access(0o700)
        mode = folder.mode & writers(folder.mode) & 0o666
        if folder.mode & stat.S_ISVTX:  # such as /tmp, where writers are strangers
            mode &= 0o660
        return Access(mode, group=folder.group, acl=folder.acl)

    def prune(self) -> None:
        """Remove what is old, and then the least recently used, down to the size limit."""
        system, path = filesystem(self.folder)
        with suppress(OSError):
            files = [info for info in system.ls(path, detail=True) if OUR_FILE.search(info["name"])]
            last_used = {
                info["name"]: info.get("mtime") or system.modified(info["name"]).timestamp()
                for info in files
            }
            cutoff = time.time() - MOST_SECONDS
            total = 0
            for info in sorted(files, key=lambda info: -last_used[info["name"]]):
                total += info["size"]
                if total > MOST_BYTES or last_used[info["name"]] < cutoff:
                    system.rm_file(info["name"])

"""A folder on a file system, which is replaced by renaming."""

import ctypes
import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress

from stacking.errors import InputError
from stacking.storage.access import Access
from stacking.storage.locks import FileLock, Lease
from stacking.storage.outputs.base import Output
from stacking.storage.outputs.manifests import (
    MANIFEST,
    Manifest,
    encode_manifest,
)
from stacking.storage.parts import set_access, write_bytes

AT_FDCWD = -100  # paths count from the working folder
RENAME_EXCHANGE = 2  # macOS has the same number, as RENAME_SWAP


def exchange(first: str, second: str) -> bool:
    """Swap two folders in one step. Returns False where the system or the file system cannot."""
    libc = ctypes.CDLL(None)
    source = os.fsencode(first)
    target = os.fsencode(second)
    if sys.platform == "darwin":
        return libc.renamex_np(source, target, RENAME_EXCHANGE) == 0
    if not hasattr(libc, "renameat2"):
        return False
    return libc.renameat2(AT_FDCWD, source, AT_FDCWD, target, RENAME_EXCHANGE) == 0


def _flush_folder(path: str) -> None:
    """Put its list of names on disk, so that a power cut cannot publish it with files missing."""
    descriptor = os.open(path, os.O_RDONLY)
    with suppress(OSError):  # some file systems cannot
        os.fsync(descriptor)
    os.close(descriptor)


class LocalFolder(Output):
    joins_parts = False
    FINDER_FILE = ".DS_Store"  # macOS leaves one in any folder that it shows

    def _ours(self) -> set[str]:
        return super()._ours() | {self.FINDER_FILE}

    def _lock(self) -> FileLock | Lease:
        if os.path.ismount(self.path):
            raise InputError(
                f"{self.url} is a mount point, which cannot be replaced whole. "
                "Choose a folder inside it."
            )
        return super()._lock()

    def _recover(self) -> None:
        previous = self.beside("previous")
        if os.path.exists(previous) and not os.path.exists(self.path):
            os.rename(previous, self.path)
        self._remove(previous)

    def _keep_access(self, ready: str, folder: Access) -> None:
        """Each file follows its namesake, or else the earlier main file."""
        main_file = self._main_file_access()
        for name in os.listdir(ready):
            path = f"{ready}/{name}"
            access = Access.of(f"{self.path}/{name}") or main_file or Access.of(path)
            if access:
                set_access(path, access.within(folder))
        with suppress(OSError):
            shutil.copy(f"{self.path}/{self.FINDER_FILE}", ready)
        folder.give_to(ready)

    def _swap(self, files: Mapping[str, str], manifest: Manifest) -> None:
        ready = f"{self.staged}/ready"
        self._remove(ready)
        os.makedirs(ready)
        write_bytes(f"{ready}/{MANIFEST}", encode_manifest(manifest))
        for name, staged in files.items():
            os.rename(staged, f"{ready}/{name}")
        _flush_folder(ready)
        earlier_access = Access.of(self.path)
        if earlier_access:
            self._keep_access(ready, earlier_access)
            if exchange(ready, self.path):
                return
            # Two renames, then. If the job dies between them, `_recover` undoes the first.
            os.rename(self.path, self.beside("previous"))
        try:
            os.rename(ready, self.path)
        finally:
            self._recover()

"""Write files that appear whole."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from stacking.storage.access import Access
from stacking.storage.locations import as_os_errors, filesystem, is_local
from stacking.storage.versions import hash_content

OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def whole_file(url: str, access: Access | None = None) -> Iterator[IO[bytes]]:
    """A file that appears only once it is complete and on disk. Two tasks may write it at once.

    A local file gets `access`, or else that of the file that it replaces.
    """
    system, path = filesystem(url)
    if not is_local(system):
        stream = system.open(path, "wb", autocommit=False)
        try:
            with stream:
                yield stream
        except BaseException:
            with suppress(OSError):
                stream.discard()
            raise
        stream.commit()
        return
    draft = f"{path}.{uuid.uuid4().hex}.draft"
    access = access or Access.of(path)
    mode = 0o600 if access else 0o666
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT, mode), "wb") as stream:
            if access:
                access.give_to(draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, path)
    except OSError as error:
        if error.errno in OUT_OF_ROOM:
            error.filename = path  # a failed write does not say where
        raise
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)


def write_bytes(url: str, data: bytes, access: Access | None = None) -> None:
    system, path = filesystem(url)
    if not is_local(system):
        system.pipe_file(path, data)  # one request, where a stream takes three
        return
    with whole_file(url, access) as stream:
        stream.write(data)


def set_access(path: str, access: Access | None) -> None:
    """Only its owner can change a file, so one that a worker wrote as another user is copied."""
    if access is None:
        return
    if os.geteuid() in (0, os.stat(path).st_uid):
        access.give_to(path)
    elif access != Access.of(path):
        with open(path, "rb") as original, whole_file(path, access) as copy:
            shutil.copyfileobj(original, copy)


def read_bytes(url: str) -> bytes:
    system, path = filesystem(url)
    with as_os_errors():
        return bytes(system.cat_file(path))


def content_hash(url: str) -> str:
    return hash_content(*filesystem(url)).version

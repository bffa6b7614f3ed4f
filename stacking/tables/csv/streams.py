"""The bytes of a CSV file, unpacked if it is compressed."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import pyarrow as pa

from stacking.errors import InputError
from stacking.storage.files import File
from stacking.tables import limits
from stacking.tables.csv.cut_short import CutShort

TAIL_BYTES = 2**14
COMPRESSIONS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"BZh9": "bz2",
    b"\xfd7zX": "xz",
    b"PK\x03\x04": "zip",
}


def compression_of(start: bytes) -> str | None:
    return next((name for magic, name in COMPRESSIONS.items() if start.startswith(magic)), None)


def _only_member(stream: IO[bytes], name: str) -> IO[bytes]:
    archive = zipfile.ZipFile(stream)
    members = [
        each
        for each in archive.namelist()
        if not each.endswith("/") and not each.startswith("__MACOSX")
    ]
    if len(members) != 1:
        raise InputError(f"{name} holds {len(members)} files. Unpack it, and pass the folder.")
    try:
        return archive.open(members[0])
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise InputError(
            f"{name} cannot be unpacked here ({error}). Unpack it, and pass the file."
        ) from error


def _unpacked(stream: IO[bytes], compression: str, name: str) -> Any:
    if compression == "zip":
        return _only_member(stream, name)
    return lzma.LZMAFile(stream) if compression == "xz" else pa.input_stream(stream, compression)


class Bounded(io.RawIOBase):
    """Ends after some bytes or, given an error, raises it there."""

    def __init__(self, stream: IO[bytes], size: int, error: Exception | None) -> None:
        self.stream, self.remaining, self.error = stream, size, error
        self.tail = b""  # the last bytes that were read
        self.has_quotes = False
        self.check_tail: Callable[[bytes], None] | None = None  # at the end of the stream
        self.rewrite: Callable[[bytes], bytes] | None = None  # each block, as it is read

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if self.error and not self.remaining:
            raise self.error
        data = self.stream.read(self.remaining if size < 0 else min(size, self.remaining))
        self.remaining -= len(data)
        if self.rewrite:
            data = self.rewrite(data)
        self.tail = (self.tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]
        if not data and self.check_tail:
            self.check_tail(self.tail)
        self.has_quotes = self.has_quotes or b'"' in data
        return data


@contextmanager
def open_bytes(file: File, start: int = 0, end: int | None = None) -> Iterator[Bounded]:
    """A range of a plain file, or all that a compressed one expands to."""
    with file.open() as stream, ExitStack() as opened:
        compression = compression_of(stream.read(4))
        stream.seek(start)
        if not compression:
            yield Bounded(stream, (end or file.size) - start, None)
            return
        too_large = InputError(
            f"{file.url} expands to over {limits.MOST_EXPANSION} times its size. If that is right, "
            "unpack it."
        )
        size = limits.most_unpacked_bytes(file.size)
        try:
            yield Bounded(
                opened.enter_context(_unpacked(stream, compression, file.url)), size, too_large
            )
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
            raise CutShort.damaged(file.url, error) from error


def read_head(file: File) -> bytes:
    with open_bytes(file) as stream:
        return stream.read(limits.MOST_HEADER_BYTES)

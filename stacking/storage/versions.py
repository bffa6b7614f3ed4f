"""Tell whether a file's content has changed.

A *version* changes when the content does, and is the same on every machine and every night.
A *stamp* is cheap to look up, and may change for other reasons too, such as a new owner or a copy.
So an equal stamp saves working out the version again.
"""

import math
import os
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import IO, NamedTuple

import xxhash
from fsspec import AbstractFileSystem

from stacking.storage.locations import is_local, is_web

Info = Mapping[str, object]  # what fsspec says of a file
TIMES = ("mtime", "Last-Modified", "modify", "created")
BLOCK_BYTES = 2**20
SECTION_BYTES = 2**26  # a larger local file's version depends on this number
CLOCK_TICK_SECONDS = 2  # of the coarsest file systems: two writes within it can get equal times


class Content(NamedTuple):
    size: int
    version: str


def _hash_stream(stream: IO[bytes], most_bytes: float = math.inf) -> Content:
    hashed = xxhash.xxh3_128()
    size = 0
    while block := stream.read(int(min(BLOCK_BYTES, most_bytes - size))):
        hashed.update(block)
        size += len(block)
    return Content(size, hashed.hexdigest())


def _hash_section(path: str, start: int) -> Content:
    with open(path, "rb") as stream:
        stream.seek(start)
        return _hash_stream(stream, SECTION_BYTES)


def _hash_in_sections(path: str, size: int) -> Content:
    """On all cores, since a job can start no task until it has its input's version."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sections = list(pool.map(partial(_hash_section, path), range(0, size, SECTION_BYTES)))
    versions = "".join(section.version for section in sections)
    read_bytes = sum(section.size for section in sections)
    return Content(read_bytes, xxhash.xxh3_128_hexdigest(versions.encode()))


def hash_content(system: AbstractFileSystem, path: str) -> Content:
    if is_local(system) and (size := os.path.getsize(path)) > SECTION_BYTES:
        return _hash_in_sections(path, size)
    streaming = {"block_size": 0} if is_web(path) else {}  # not every server sends ranges
    with system.open(path, "rb", **streaming) as stream:
        return _hash_stream(stream)


@lru_cache(maxsize=2**16)
def _hash_once(system: AbstractFileSystem, path: str, stamp: str) -> Content:
    return hash_content(system, path)


class _Memory(NamedTuple):
    """Versions of local files, by path and stamp."""

    earlier: Mapping[str, str]
    met: dict[str, str]


_memory: ContextVar[_Memory | None] = ContextVar("versions", default=None)


@contextmanager
def remembering(earlier: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Inside, no file is hashed that an earlier process met with the same stamp.

    Yields what to pass next time, which fills as files are listed.
    """
    memory = _Memory(earlier, {})
    token = _memory.set(memory)
    try:
        yield memory.met
    finally:
        _memory.reset(token)


def _settled_content(system: AbstractFileSystem, path: str, stamp: str, size: int) -> Content:
    memory = _memory.get() or _Memory({}, {})
    key = f"{stamp} {path}"
    if key in memory.earlier:
        content = Content(size, memory.earlier[key])
    else:
        content = _hash_once(system, path, stamp)
    memory.met[key] = content.version
    return content


def _entity_tag(info: Info) -> str | None:
    tag = str(info.get("ETag") or info.get("etag") or "")
    is_weak = tag.startswith("W/")  # it may stay though bytes change
    return None if is_weak else tag.strip('"')


def stamp_of(system: AbstractFileSystem, path: str, info: Info) -> str:
    if is_local(system):
        status = os.stat(path)
        return f"{status.st_size}-{status.st_ino}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    return f"{info['size']}-{_entity_tag(info) or [info.get(name) for name in TIMES]}"


def content_of(system: AbstractFileSystem, path: str, info: Info) -> Content:
    """A local file's times cannot be its version: `cp -p` keeps mtime, and `chown` moves ctime."""
    if is_local(system):
        status = os.stat(path)
        if time.time() - status.st_ctime < CLOCK_TICK_SECONDS:
            return hash_content(system, path)
        return _settled_content(system, path, stamp_of(system, path, info), status.st_size)
    size = info["size"]
    version = _entity_tag(info) or info.get("mtime")
    if version and isinstance(size, int):
        return Content(size, str(version))
    return hash_content(system, path)

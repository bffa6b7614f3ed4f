"""Find the files of a table, locally or through fsspec, and read them as they were when found."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from glob import has_magic
from typing import IO
from urllib.parse import unquote

from fsspec import AbstractFileSystem

from stacking.credentials import without_credentials
from stacking.errors import InputError, TryLater
from stacking.storage.locations import (
    HADOOP_MARKER,
    as_os_errors,
    full_name,
    is_folder_marker,
    is_web,
)
from stacking.storage.locations import Location as Location
from stacking.storage.locations import filesystem as filesystem
from stacking.storage.locations import is_local as is_local
from stacking.storage.versions import Info, content_of, stamp_of

TABLE_NAME = re.compile(
    r"\.(parquet|parq|pq|snappy|csv|tsv|tab|txt|psv|dat|xlsx?|gz|gzip|zip|zstd?|bz2|xz|c?[0-9]+)$"
    r"|^[^.]*$",
    re.IGNORECASE,
)
HIVE_MISSING = "__HIVE_DEFAULT_PARTITION__"
SPARK_WORK_FOLDER = "_temporary"
# The first hidden step of a path, if Spark keeps unfinished files there.
UNFINISHED = re.compile(rf"(/[^_./][^/]*)*/({SPARK_WORK_FOLDER}|\.spark-staging-[^/]*)(?=/|$)")


class NoSuchTable(InputError):
    pass


@dataclass(frozen=True)
class File:
    url: str  # without credentials, so it may be shown and stored
    size: int
    version: str  # changes when the content does
    keys: tuple[tuple[str, str | None], ...] = ()  # columns from the `key=value` folders above it
    address: str = field(kw_only=True, repr=False, compare=False)  # the URL that opens it
    stamp: str = field(kw_only=True, repr=False, compare=False)

    @property
    def is_local(self) -> bool:
        return os.path.isabs(self.url)

    @contextmanager
    def open(self, cache_type: str | None = None) -> Iterator[IO[bytes]]:
        """Raises TryLater, before or after the reading, unless this is the listed version.

        `cache_type` is fsspec's way of reading ahead in a remote file.
        """
        system, path = filesystem(self.address)
        opener: AbstractFileSystem = io if self.is_local else system
        caching = {"cache_type": cache_type} if cache_type and not self.is_local else {}
        try:
            with as_os_errors(), opener.open(path, "rb", **caching) as stream:
                # S3 refuses each read of another version than the one that was opened.
                is_pinned = "s3" in system.protocol
                self._confirm(system, path, stream.details if is_pinned else None)
                try:
                    yield stream
                except Exception:
                    self._confirm(system, path)  # a file that is being rewritten fails in many ways
                    raise
                if not is_pinned:
                    self._confirm(system, path)
        except FileNotFoundError:
            if is_web(path):
                raise TryLater(
                    f"The server no longer gives {self.url}. If its token has expired, get another."
                ) from None
            raise self._is_another("is gone, or a worker cannot see it") from None
        except PermissionError as error:
            raise InputError(f"Cannot read {self.url}: {error.strerror or error}.") from None

    def _confirm(self, system: AbstractFileSystem, path: str, info: Info | None = None) -> None:
        if info is None:
            system.invalidate_cache()
            info = {} if self.is_local else system.info(path)
        if stamp_of(system, path, info) == self.stamp:
            return
        if content_of(system, path, info) != (self.size, self.version):
            raise self._is_another("has changed, or a worker sees another copy of it") from None

    def _is_another(self, finding: str) -> TryLater:
        return TryLater(
            f"Since the job listed it, {self.url} {finding}. "
            "Run again once it is whole, and the same on every machine."
        )


def _folder_keys(relative_path: str) -> tuple[tuple[str, str | None], ...]:
    """The columns that Hive-style folders stand for, as in `day=2025-01-01/part-0.parquet`."""
    keys: list[tuple[str, str | None]] = []
    for folder in relative_path.split("/")[:-1]:
        key, equals, value = folder.partition("=")
        if equals:
            keys.append((unquote(key), None if value == HIVE_MISSING else unquote(value)))
    return tuple(keys)


def _describe(
    system: AbstractFileSystem, path: str, info: Info, *, root: str, location: Location
) -> File:
    stamp = stamp_of(system, path, info)  # first, so that a write during the hashing outdates it
    content = content_of(system, path, info)
    address = full_name(system, path, location)
    return File(
        url=address if is_local(system) else without_credentials(address),
        size=content.size,
        version=content.version,
        keys=_folder_keys(path[len(root) :]),
        address=address,
        stamp=stamp,
    )


def _natural_order(path: str) -> list[int | str]:
    """A key by which `part-2` sorts before `part-10`."""
    pieces = re.split(r"([0-9]+)", path)  # text and numbers take turns
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def _all_under(system: AbstractFileSystem, folder: str) -> dict[str, Info]:
    """Every file at any depth, and every folder with a final slash: an empty one may matter."""
    entries: dict[str, Info] = {}
    if is_local(system):
        for parent, _, names in os.walk(folder, followlinks=True):
            entries[f"{parent}/"] = {}
            entries |= {f"{parent}/{name}": {} for name in names}
    else:
        for name, info in system.find(folder, withdirs=True, detail=True).items():
            if info["type"] == "directory":
                name += "/"
            entries[name] = info
    return entries


def _folders_above(paths: Iterable[str], root: str) -> set[str]:
    """From the root down."""
    folders = {root}
    for path in paths:
        folder = path.rpartition("/")[0]
        while len(folder) > len(root):
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return folders


def _refuse_unfinished(paths: Iterable[str], root: str) -> None:
    for path in paths:
        if unfinished := UNFINISHED.match(path[len(root) :].removesuffix(HADOOP_MARKER)):
            raise TryLater(
                f"{root}{unfinished[0]} is there, so Spark is still writing the table. "
                "Run again when it has finished. If it failed, write the table again."
            )


def _matching_files(system: AbstractFileSystem, path: str) -> tuple[str, dict[str, Info]]:
    """The folder from which names count, and all the files that the path means."""
    if system.isfile(path):
        info = system.info(path)
        if info["size"] != 0 or not system.isdir(path):  # else it marks a folder
            return path, {path: info}
    if is_web(path) and "?" in path:
        return path, {}
    if system.isdir(path):
        root = path
        matches = {path: {"type": "directory"}}
    elif has_magic(path):
        root = re.split(r"[*?\[]", path)[0].rpartition("/")[0]
        matches = system.glob(path, detail=True)
        work_folders = [f"{folder}/{SPARK_WORK_FOLDER}" for folder in _folders_above(matches, root)]
        _refuse_unfinished(filter(system.exists, work_folders), root)
    else:
        return path, {}

    entries: dict[str, Info] = {}
    for match, info in matches.items():
        if info["type"] == "file" or (is_local(system) and os.path.isfile(match)):
            entries[match] = info
        else:
            entries |= _all_under(system, match)
    _refuse_unfinished(entries, root)

    folders = _folders_above(entries, root)
    visible = {
        name: info
        for name, info in entries.items()
        if not (is_folder_marker(name) or name in folders or re.search(r"/[_.]", name[len(root) :]))
    }
    tables = {
        name: info for name, info in visible.items() if TABLE_NAME.search(name.rpartition("/")[2])
    }
    return root, tables or {name: info for name, info in visible.items() if name in matches}


def list_files(location: Location) -> list[File]:
    """The files of a file, folder or glob, in natural order. `_*` and `.*` are side files."""
    system, path = filesystem(location)
    if not is_web(path):
        path = path.rstrip("/") or "/"
    try:
        with as_os_errors():
            root, entries = _matching_files(system, path)
            names = sorted(entries, key=_natural_order)
            files = [
                _describe(system, name, entries[name], root=root, location=location)
                for name in names
            ]
    except OSError as error:
        cause = "the server refused it" if str(error) == path else error  # fsspec says no more
        raise InputError(f"Cannot list {location}: {cause}.") from None
    if not files:
        remedy = "Check the URL, and that any token is valid" if is_web(path) else "Check the path"
        raise NoSuchTable(f"There is no CSV or parquet file at {location}. {remedy}.")
    return files

"""Find the files of a table, locally or through fsspec."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from glob import has_magic
from typing import IO, Any
from urllib.parse import unquote

import fsspec
from fsspec.implementations.local import LocalFileSystem

from stacking.errors import InputError

Location = str | os.PathLike[str]
TABLE_NAME = re.compile(
    r"\.(parquet|parq|pq|snappy|csv|tsv|tab|txt|psv|dat|xlsx?|gz|gzip|zip|zstd?|bz2|xz|c?[0-9]+)$|^[^.]*$",
    re.IGNORECASE,
)
HIVE_MISSING = "__HIVE_DEFAULT_PARTITION__"


class NoSuchTable(InputError):
    pass


def filesystem(location: Location) -> tuple[Any, str]:
    """The file system and the path in it. A local path is made absolute, since workers have other folders."""
    try:
        system, path = fsspec.core.url_to_fs(os.fspath(location))
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {location}: {error}. For S3, install dask-stacking[s3].") from error
    system.invalidate_cache()
    return system, path


def is_local(system: Any) -> bool:
    return isinstance(system, LocalFileSystem)


def full_name(system: Any, path: str) -> str:
    return path if is_local(system) else system.unstrip_protocol(path)


@dataclass(frozen=True)
class File:
    url: str
    size: int
    version: str  # changes when the content does
    keys: tuple[tuple[str, str | None], ...] = ()  # columns from the `key=value` folders above it

    @property
    def is_local(self) -> bool:
        return os.path.isabs(self.url)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        system, path = (io, self.url) if self.is_local else filesystem(self.url)
        try:
            with system.open(path, "rb") as stream:
                yield stream
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"Cannot read {self.url}: {error.strerror or error}.") from error


def _describe(system: Any, path: str, info: dict[str, Any], root: str) -> File:
    if is_local(system):
        status = os.stat(path)
        size, version = status.st_size, f"{status.st_mtime_ns}-{status.st_ctime_ns}"
    else:
        size, version = info["size"], str(info.get("ETag") or system.ukey(path))
    folders = [folder.split("=", 1) for folder in path[len(root) :].split("/")[:-1] if "=" in folder]
    keys = tuple((unquote(key), None if value == HIVE_MISSING else unquote(value)) for key, value in folders)
    return File(full_name(system, path), size, version, keys)


def _natural_order(path: str) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", path))]


def _found(system: Any, path: str) -> tuple[str, dict[str, Any]]:
    """The folder from which names count, and all the files that the path means."""
    if system.isfile(path):
        return path, {path: system.info(path)}
    if system.isdir(path):
        root, matches = path, {path: {"type": "directory"}}
    elif has_magic(path):
        root, matches = re.split(r"[*?\[]", path)[0].rpartition("/")[0], system.glob(path, detail=True)
    else:
        return path, {}
    found = {}
    for match, info in matches.items():
        if info["type"] == "file":
            found[match] = info
        elif not is_local(system):
            found |= system.find(match, detail=True)
        elif os.path.isfile(match):
            found[match] = info
        else:
            walk = os.walk(match, followlinks=True)
            found |= {f"{folder}/{name}": {} for folder, _, names in walk for name in names}
    visible = {name: info for name, info in found.items() if not re.search(r"/[_.]", name[len(root) :])}
    tables = {name: info for name, info in visible.items() if TABLE_NAME.search(name.rpartition("/")[2])}
    return root, tables or {name: info for name, info in visible.items() if name in matches}


def list_files(location: Location) -> list[File]:
    """A file, a folder or a glob, in natural order. Names that start with `_` or `.` are side files."""
    system, path = filesystem(location)
    try:
        root, found = _found(system, path.rstrip("/") or "/")
        files = [_describe(system, name, found[name], root) for name in sorted(found, key=_natural_order)]
    except OSError as error:
        raise InputError(f"Cannot list {location}: {error}.") from error
    if not files:
        raise NoSuchTable(f"There is no CSV or parquet file at {location}. Check the path.")
    return files

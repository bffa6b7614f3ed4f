"""Find the files of a table, locally or through fsspec, and read them as they were when found."""

import io
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from glob import has_magic
from pathlib import PurePosixPath
from typing import IO, NamedTuple
from urllib.parse import unquote

from fsspec import AbstractFileSystem

from stacking.credentials import without_credentials
from stacking.errors import InputError, TryLater
from stacking.storage.file_names import HIDDEN, Role, role_of
from stacking.storage.locations import (
    HADOOP_MARKER,
    as_os_errors,
    full_name,
    is_web,
)
from stacking.storage.locations import Location as Location
from stacking.storage.locations import filesystem as filesystem
from stacking.storage.locations import is_local as is_local
from stacking.storage.table_formats import DELTA_LOG, logs_in, refuse_versioned_tables
from stacking.storage.versions import Info, content_of, stamp_of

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


class Listing(NamedTuple):
    files: list[File]
    skipped: list[str]  # the names of further files, which may hold rows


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


def _logs_around(system: AbstractFileSystem, root: str, matches: Iterable[str]) -> Iterator[str]:
    """Those of the folders that a path goes through, which a listing of it does not show."""
    folders = _folders_above(matches, root) | set(map(str, PurePosixPath(root).parents))
    for folder in sorted(folders - {".", "/", ""}):
        if "=" not in folder.rpartition("/")[2]:  # there may be thousands of partitions
            yield from logs_in(system, folder)


def _matching_files(
    system: AbstractFileSystem, path: str
) -> tuple[str, dict[str, Info], list[str]]:
    """The folder from which names count, the files that the path means, and those it skips."""
    if system.isfile(path):
        info = system.info(path)
        if info["size"] != 0 or not system.isdir(path):  # else it marks a folder
            return path, {path: info}, []
    if is_web(path) and "?" in path:
        return path, {}, []
    if system.isdir(path):
        root = path
        matches = {path: {"type": "directory"}}
    elif has_magic(path):
        root = re.split(r"[*?\[]", path)[0].rpartition("/")[0]
        matches = system.glob(path, detail=True)
        work_folders = [f"{folder}/{SPARK_WORK_FOLDER}" for folder in _folders_above(matches, root)]
        _refuse_unfinished(filter(system.exists, work_folders), root)
    else:
        return path, {}, []

    entries: dict[str, Info] = {}
    for match, info in matches.items():
        if info["type"] == "file" or (is_local(system) and os.path.isfile(match)):
            entries[match] = info
        else:
            entries |= _all_under(system, match)
    refuse_versioned_tables(entries)
    if entries and not is_web(path):
        refuse_versioned_tables(_logs_around(system, root, matches))
    _refuse_unfinished(entries, root)
    parts, skipped = _choose_parts(entries, root, matches)
    return root, {name: entries[name] for name in parts}, skipped


def _choose_parts(
    entries: Collection[str], root: str, matches: Collection[str]
) -> tuple[list[str], list[str]]:
    """The parts of the table, and the other files that may hold rows."""
    folders = _folders_above(entries, root)
    by_role: dict[Role, list[str]] = {role: [] for role in Role}
    for name in sorted(entries, key=_natural_order):
        if name not in folders:
            by_role[role_of(name[len(root) :])].append(name)
    for name in by_role[Role.OTHER_FORMAT]:
        raise InputError(
            f"{name} may hold rows, in a format that cannot be read. Save it as CSV or parquet, "
            "or pass a glob that leaves it out."
        )
    doubtful = by_role[Role.DOUBTFUL]
    # A glob such as `*.export` says what the parts are called.
    parts = by_role[Role.PART] or [
        name for name in doubtful if name in matches and not HIDDEN.search(name[len(root) :])
    ]
    skipped = sorted(set(doubtful).difference(parts))
    return parts, [name[len(root) + 1 :] for name in skipped]


@contextmanager
def _listing(location: Location) -> Iterator[tuple[AbstractFileSystem, str]]:
    system, path = filesystem(location)
    if not is_web(path):
        path = path.rstrip("/") or "/"
    try:
        with as_os_errors():
            yield system, path
    except OSError as error:
        cause = "the server refused it" if str(error) == path else error  # fsspec says no more
        raise InputError(f"Cannot list {location}: {cause}.") from None


def is_delta(location: Location) -> bool:
    with _listing(location) as (system, path):
        return not is_web(path) and system.isdir(path) and system.isdir(f"{path}/{DELTA_LOG}")


def named_files(folder: Location, names: Sequence[str]) -> list[File]:
    """The files that a table's log names, from its folder down."""
    with _listing(folder) as (system, root):
        entries = _all_under(system, root)
        paths = [f"{root}/{name}" for name in names]
        for path in paths:
            if path not in entries:
                raise InputError(
                    f"The log of {folder} names {path[len(root) + 1 :]}, which is not in that "
                    "folder. Copy the whole table again, or export its rows as parquet."
                )
        return [
            _describe(system, path, entries[path], root=root, location=folder) for path in paths
        ]


def find_files(location: Location) -> Listing:
    """The files of a file, folder or glob, in natural order."""
    with _listing(location) as (system, path):
        root, parts, skipped = _matching_files(system, path)
        files = [
            _describe(system, name, info, root=root, location=location)
            for name, info in parts.items()
        ]
    if not files:
        remedy = "Check the URL, and that any token is valid" if is_web(path) else "Check the path"
        raise NoSuchTable(f"There is no CSV or parquet file at {location}. {remedy}.")
    return Listing(files, skipped)


def list_files(location: Location) -> list[File]:
    return find_files(location).files

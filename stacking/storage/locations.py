"""What may name a file or a folder, and the file system and the path that such a name means."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import fsspec
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from stacking.credentials import without_credentials
from stacking.errors import InputError

Location = str | os.PathLike[str]

URL_ROOT = re.compile(r"([A-Za-z][\w+.-]*)://[^/]*")
HADOOP_MARKER = "_$folder$"


def as_path(value: object, argument: str = "The location") -> str:
    """The message never shows the value, which may be customers' rows."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if not isinstance(value, str):
        given = f"an object of type {type(value).__name__}"
    elif "\n" in value:
        given = "a text of several lines"
    else:
        return value
    raise InputError(f"{argument} must be one path or URL, and is {given}.")


@contextmanager
def as_os_errors() -> Iterator[None]:
    """The clients of HTTP and FTP have errors of their own, which quote the whole URL."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("aiohttp", "ftplib")):
            raise
        raise OSError(without_credentials(str(error))) from None


def filesystem(location: Location) -> tuple[AbstractFileSystem, str]:
    """The file system and the path in it. A local path is absolute, as workers start elsewhere."""
    url = as_path(location)
    try:
        with as_os_errors():
            system, path = fsspec.core.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"Cannot open {url}: {error}. For S3, install dask-stacking[s3]."
        ) from None
    except OSError as error:  # some connect at once
        raise InputError(f"Cannot open {url}: {error}. Check the address and the login.") from None
    system.invalidate_cache()
    return system, path


def is_local(system: AbstractFileSystem) -> bool:
    return isinstance(system, LocalFileSystem)


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def _server(url: str) -> str | None:
    """The start of a URL, such as `ftp://host:21`, if fsspec leaves it out of listed paths."""
    root = URL_ROOT.match(url)
    if not root or "::" in url:
        return None
    try:
        settings = fsspec.get_filesystem_class(root[1])._get_kwargs_from_urls(root[0])
    except (ImportError, ValueError):
        return None  # `filesystem` says what is wrong
    return root[0] if settings else None


def full_name(system: AbstractFileSystem, path: str, location: Location) -> str:
    """The name by which any process can open a path that was found under the location."""
    if is_local(system):
        return path
    if server := _server(as_path(location)):
        container = system._strip_protocol(f"{server}/").strip("/")
        return f"{server}/{path.lstrip('/').removeprefix(container).lstrip('/')}"
    return str(system.unstrip_protocol(path))


def real_name(location: Location) -> str:
    """One spelling for each place, with links resolved. It logs in to no server."""
    url = as_path(location)
    if is_web(url) and "?" in url:
        return url
    if _server(url):
        return url.rstrip("/")
    system, path = filesystem(url)
    if is_local(system):
        return os.path.realpath(path)
    return full_name(system, path.rstrip("/"), url)


def inside(folder: str, name: str) -> str:
    """The URL of a file in a folder. A query stays at the end."""
    if not is_web(folder):
        return f"{folder}/{name}"
    start, mark, query = folder.partition("?")
    return f"{start}/{name}{mark}{query}"


def is_folder_marker(path: str) -> bool:
    """An object store has no folders, so consoles and Hadoop mark one with an empty object."""
    return path.endswith(("/", HADOOP_MARKER))


def names_in(folder: Location) -> set[str]:
    """The files and folders directly in a folder, which need not exist."""
    system, path = filesystem(folder)
    if not system.exists(path):
        return set()
    entries = {entry.rstrip("/") for entry in system.ls(path, detail=False)}
    if not system.isfile(path):
        entries.discard(path.rstrip("/"))  # its own marker
    return {entry.rpartition("/")[2] for entry in entries if not is_folder_marker(entry)}

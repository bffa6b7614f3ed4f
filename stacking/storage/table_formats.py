"""Delta, Iceberg and Hudi keep the files of old versions beside the live ones.

So their folders must never be read as plain files.
"""

import re
from collections.abc import Iterable
from contextlib import suppress

from fsspec import AbstractFileSystem

from stacking.errors import InputError

DELTA_LOG = "_delta_log"
HUDI_LOG = ".hoodie"
MARKERS = {
    "Delta": re.compile(rf"/{DELTA_LOG}/"),
    "Hudi": re.compile(r"/\.hoodie(/|_partition_metadata)"),
    "Iceberg": re.compile(r"/metadata/[^/]*\.metadata\.json(\.gz)?$"),
}


def logs_in(system: AbstractFileSystem, folder: str) -> list[str]:
    """The paths by which a folder may show that it is such a table."""
    paths = []
    with suppress(PermissionError):  # a user may see only a part of a bucket
        for name in (DELTA_LOG, HUDI_LOG):
            if system.isdir(f"{folder}/{name}"):
                paths.append(f"{folder}/{name}/")
        if system.isdir(f"{folder}/metadata"):
            paths += system.ls(f"{folder}/metadata", detail=False)
    return paths


def refuse_versioned_tables(paths: Iterable[str]) -> None:
    for path in paths:
        for name, marker in MARKERS.items():
            if match := marker.search(path):
                raise _refusal(name, path[: match.start()])


def _refusal(name: str, folder: str) -> InputError:
    if name == "Delta":
        return InputError(
            f"{folder} is a Delta table, whose files include overwritten and deleted rows. "
            "Pass that folder itself, with no glob, subfolder or folder above it."
        )
    return InputError(
        f"{folder} is an Apache {name} table, whose files include overwritten and deleted rows. "
        "Export its current rows as parquet, and pass those."
    )

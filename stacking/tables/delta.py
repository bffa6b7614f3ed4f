"""Ask a Delta table's log which parquet files hold its current rows."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa

from stacking.errors import InputError
from stacking.storage.files import File, NoSuchTable, named_files
from stacking.storage.locations import Location, filesystem, is_local
from stacking.storage.table_formats import DELTA_LOG

if TYPE_CHECKING:
    from deltalake import DeltaTable

VERSION_DIGITS = 20  # at the start of the name of each file of the log
# With these, the live files can be read as plain parquet. The first two must also be unused.
KNOWN_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}
EXPORT = "Export its current rows as parquet, and pass those."


@dataclass(frozen=True)
class Snapshot:
    version: str  # with the table's id, since a table that is made anew counts from 0 again
    schema: pa.Schema
    partition_columns: list[str]
    files: list[File]


@contextmanager
def _local_table(location: Location) -> Iterator[str]:
    """A local folder with the table's log.

    A remote log is copied, so that all reading goes through fsspec and its credentials.
    """
    system, path = filesystem(location)
    if is_local(system):
        yield path
        return
    log = f"{path.rstrip('/')}/{DELTA_LOG}"
    names = [name.removeprefix(f"{log}/") for name in system.find(log)]
    if "_last_checkpoint" in names:
        checkpoint = json.loads(system.cat_file(f"{log}/_last_checkpoint"))["version"]
        # The names that start with an underscore sort after those of all versions.
        names = [name for name in names if name >= str(checkpoint).zfill(VERSION_DIGITS)]
    names = [name for name in names if name and not name.endswith("/") and ".." not in name]
    with tempfile.TemporaryDirectory() as folder:
        copies = [os.path.join(folder, DELTA_LOG, name) for name in names]
        system.get([f"{log}/{name}" for name in names], copies)
        yield folder


def _has_deleted_rows(table: "DeltaTable") -> bool:
    from deltalake.exceptions import DeltaError

    try:
        return any(batch.num_rows for batch in table.deletion_vectors())
    except (DeltaError, OSError):  # there is a vector, in a file that was not copied with the log
        return True


def _refuse_unreadable(table: "DeltaTable", location: Location) -> None:
    features = set(table.protocol().reader_features or ())
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        feature = "column mapping"
    elif unknown := features - KNOWN_FEATURES:
        feature = f"the feature {min(unknown)}"
    elif "deletionVectors" in features and _has_deleted_rows(table):
        feature = "deletion vectors"
    else:
        return
    raise InputError(f"{location} is a Delta table with {feature}, which cannot be read. {EXPORT}")


def _live_files(table: "DeltaTable", location: Location, schema: pa.Schema) -> list[File]:
    """Oldest first. A column that was added after a file was written is missing in its rows."""
    if not table.file_uris():
        raise NoSuchTable(f"The Delta table {location} has no rows. Check the path.")
    actions = pa.table(table.get_add_actions(flatten=True))
    actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    files = named_files(location, [unquote(path) for path in actions["path"].to_pylist()])
    partitions = {
        name: actions[f"partition.{name}"].cast(pa.string()).to_pylist()
        for name in table.metadata().partition_columns
    }
    missing = [(name, None) for name in schema.names if name not in partitions]
    return [
        replace(file, keys=(*missing, *((name, cells[row]) for name, cells in partitions.items())))
        for row, file in enumerate(files)
    ]


def read_snapshot(location: Location) -> Snapshot:
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise InputError(
            f"{location} is a Delta table. To read it, install dask-stacking[delta]."
        ) from None
    try:
        with _local_table(location) as folder:
            table = DeltaTable(folder)
            _refuse_unreadable(table, location)
            schema = pa.schema(table.schema().to_arrow())
            return Snapshot(
                version=f"{table.metadata().id}/{table.version()}",
                schema=schema,
                partition_columns=table.metadata().partition_columns,
                files=_live_files(table, location, schema),
            )
    except (DeltaError, OSError, json.JSONDecodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot read the Delta table {location} ({cause}). {EXPORT}") from error

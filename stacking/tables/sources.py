"""Where a table comes from. A job finds its source first, and opens it once it has workers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypedDict

import pyarrow as pa

from stacking.credentials import without_credentials
from stacking.model.schema import Schema
from stacking.progress import log
from stacking.runtime.runner import Runner
from stacking.storage.files import File, Location, NoSuchTable, find_files, is_delta, list_files
from stacking.storage.locations import real_name
from stacking.tables.delta import Snapshot, read_snapshot
from stacking.tables.files import open_files
from stacking.tables.formats import Formats
from stacking.tables.table import PARTITION_CELLS, Table, batch_cells_for, is_binary

SHOWN_FILES = 5


class Version(TypedDict):
    """One part of a source, such as a file, as a manifest records it."""

    url: str
    size: int
    version: str


class Source(ABC):
    """A table as it was when the job found it."""

    @property
    @abstractmethod
    def name(self) -> str:
        """Without credentials, so it may be shown and stored."""

    @property
    @abstractmethod
    def fingerprint(self) -> list[Version]:
        """Two sources with equal fingerprints hold the same rows."""

    @property
    def size(self) -> int:
        """In bytes, as stored."""
        return sum(part["size"] for part in self.fingerprint)

    @property
    def urls(self) -> list[str]:
        """The places that an output must not overlap."""
        return []

    def expecting(self, names: Sequence[str]) -> "Source":
        """The same source. If several lines of a file may be its header, these names settle it."""
        return self

    @abstractmethod
    def has_changed(self) -> bool:
        """Whether it has changed under the job, which may then have read only some of its rows."""

    @abstractmethod
    def open(self, runner: Runner, formats: Formats, schema: Schema | None = None) -> Table:
        """Cut it into partitions. A model's `schema` settles what the source leaves open."""


@dataclass
class FileSource(Source):
    """CSV files, parquet files or workbooks: one file, a folder or a glob."""

    location: str = field(repr=False)  # it may hold credentials
    files: list[File]
    expected: Sequence[str] = field(default=(), kw_only=True)

    @property
    def name(self) -> str:
        return without_credentials(self.location)

    @property
    def fingerprint(self) -> list[Version]:
        return [Version(url=file.url, size=file.size, version=file.version) for file in self.files]

    @property
    def urls(self) -> list[str]:
        return [self.location, *(file.url for file in self.files)]

    def expecting(self, names: Sequence[str]) -> "FileSource":
        return replace(self, expected=names)

    def has_changed(self) -> bool:
        try:
            return list_files(self.location) != self.files
        except NoSuchTable:
            return True

    def open(self, runner: Runner, formats: Formats, schema: Schema | None = None) -> Table:
        runner.check_paths([self.files[0].address])
        saved = schema.formats if schema else {}
        expected = [*schema.columns, *schema.ids, schema.target] if schema else self.expected
        batch_cells = batch_cells_for(schema)
        most_cells = max(PARTITION_CELLS, batch_cells)
        table = open_files(
            runner,
            self.name,
            self.files,
            formats,
            saved=saved,
            expected=expected,
            most_cells=most_cells,
        )
        return replace(table, batch_cells=batch_cells)


@dataclass
class DeltaSource(FileSource):
    """The version of a Delta table that was the latest when the job found it."""

    snapshot: Snapshot

    @property
    def fingerprint(self) -> list[Version]:
        size = sum(file.size for file in self.files)
        return [Version(url=real_name(self.name), size=size, version=self.snapshot.version)]

    def has_changed(self) -> bool:
        return False  # a later commit leaves this version whole

    def open(self, runner: Runner, formats: Formats, schema: Schema | None = None) -> Table:
        table = super().open(runner, formats, schema)
        columns = []
        for column in self.snapshot.schema:
            # Only the files show whether bytes are text.
            stored = table.schema.field(column.name) if is_binary(column.type) else column
            columns.append((column.name, stored.type))
        partition_columns = frozenset(self.snapshot.partition_columns)
        return replace(table, schema=pa.schema(columns), folder_keys=partition_columns)


def _tell_of_skipped(location: Location, names: Sequence[str]) -> None:
    listed = ", ".join(names[:SHOWN_FILES])
    if len(names) > SHOWN_FILES:
        listed += f" and {len(names) - SHOWN_FILES:,} more"
    log.warning(
        "Not read from %s: %s. To have a file read, give it a name such as part-1.csv.",
        without_credentials(str(location)),
        listed,
    )


def source_of(table: Location | Source) -> Source:
    """Raises NoSuchTable if there is nothing at a location."""
    if isinstance(table, Source):
        return table
    if is_delta(table):
        snapshot = read_snapshot(table)
        return DeltaSource(str(table), snapshot.files, snapshot)
    listing = find_files(table)
    if listing.skipped:
        _tell_of_skipped(table, listing.skipped)
    return FileSource(str(table), listing.files)

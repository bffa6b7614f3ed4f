"""Where a table comes from. A job finds its source first, and opens it once it has workers."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypedDict

from stacking.credentials import without_credentials
from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.runtime.runner import Runner
from stacking.storage.files import File, Location, NoSuchTable, list_files
from stacking.tables.files import open_files
from stacking.tables.formats import Formats
from stacking.tables.frames import FrameLayout, frame_table
from stacking.tables.memory import IN_MEMORY, Frame, Values, size_in_memory
from stacking.tables.table import PARTITION_CELLS, Table, batch_cells_for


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

    @abstractmethod
    def has_changed(self) -> bool:
        """Whether finding it again would give other rows, or none."""

    @abstractmethod
    def open(self, runner: Runner, formats: Formats, schema: Schema | None = None) -> Table:
        """Cut it into partitions. A model's `schema` settles what the source leaves open."""


@dataclass
class FileSource(Source):
    """CSV or parquet files: one file, a folder or a glob."""

    location: str = field(repr=False)  # it may hold credentials
    files: list[File]

    @property
    def name(self) -> str:
        return without_credentials(self.location)

    @property
    def fingerprint(self) -> list[Version]:
        return [Version(url=file.url, size=file.size, version=file.version) for file in self.files]

    @property
    def urls(self) -> list[str]:
        return [self.location, *(file.url for file in self.files)]

    def has_changed(self) -> bool:
        try:
            return list_files(self.location) != self.files
        except NoSuchTable:
            return True

    def open(self, runner: Runner, formats: Formats, schema: Schema | None = None) -> Table:
        runner.check_paths([self.files[0].address])
        saved = schema.formats if schema else {}
        batch_cells = batch_cells_for(schema)
        most_cells = max(PARTITION_CELLS, batch_cells)
        table = open_files(
            runner, self.name, self.files, formats, saved=saved, most_cells=most_cells
        )
        return replace(table, batch_cells=batch_cells)


@dataclass(eq=False)
class FrameSource(Source):
    """An array or a data frame, in memory or on Dask, where it stays.

    `names` are those of its columns. `extras` are further columns, such as the labels.
    An extra column that is named in `classes` becomes indices into its sorted classes.
    """

    frame: Frame
    names: Sequence[str]
    extras: Mapping[str, Values] = field(default_factory=dict)
    classes: Mapping[str, Array] = field(default_factory=dict)
    # A frame has no lasting version, so it is never taken for one that an earlier job saw.
    _version: str = field(default_factory=lambda: uuid.uuid4().hex, init=False)

    @property
    def name(self) -> str:
        return IN_MEMORY

    @property
    def fingerprint(self) -> list[Version]:
        return [Version(url=self.name, size=size_in_memory(self.frame), version=self._version)]

    def has_changed(self) -> bool:
        return False

    def open(self, runner: Runner, formats: Formats, schema: Schema | None = None) -> Table:
        # Formats say how files are written, and a frame has been read already.
        return frame_table(runner, self.frame, self.extras, FrameLayout(self.names, self.classes))


def source_of(table: Location | Source) -> Source:
    """Raises NoSuchTable if there is nothing at a location."""
    if isinstance(table, Source):
        return table
    return FileSource(str(table), list_files(table))

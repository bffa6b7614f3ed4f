"""Where the partitions of a meta set go."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import pyarrow as pa

from stacking.model.records import Array
from stacking.tables.batch import compacted
from stacking.tables.duplicates import save_hashes
from stacking.tables.writing import write_parquet


@dataclass
class StoredSet:
    """A meta set, or a part of one, wherever its sink put it."""

    schema: pa.Schema | None = None
    tables: list[pa.Table] = field(default_factory=list)
    urls: list[str] = field(default_factory=list)
    id_hashes: dict[str, list[int]] = field(default_factory=dict)  # for `count_duplicates`

    def __add__(self, later: "StoredSet") -> "StoredSet":
        return StoredSet(
            schema=self.schema or later.schema,
            tables=self.tables + later.tables,
            urls=self.urls + later.urls,
            id_hashes=self.id_hashes | later.id_hashes,
        )


class Sink(ABC):
    @abstractmethod
    def store(self, name: str, tables: list[pa.Table], id_hashes: list[Array]) -> StoredSet: ...


@dataclass(frozen=True)
class ParquetParts(Sink):
    folder: str

    def store(self, name: str, tables: list[pa.Table], id_hashes: list[Array]) -> StoredSet:
        if not tables:
            return StoredSet()
        url = f"{self.folder}/{name}.part"
        stored = StoredSet(schema=tables[0].schema, urls=[url])
        write_parquet(url, stored.schema, tables)
        if id_hashes:
            stored.id_hashes[f"{url}.ids"] = save_hashes(id_hashes, f"{url}.ids")
        return stored


class InMemory(Sink):
    def store(self, name: str, tables: list[pa.Table], id_hashes: list[Array]) -> StoredSet:
        return StoredSet(tables=[compacted(table) for table in tables])


class Nowhere(Sink):
    """For a job that needs only the metrics."""

    def store(self, name: str, tables: list[pa.Table], id_hashes: list[Array]) -> StoredSet:
        return StoredSet()

"""Cut parquet files into pieces by row group, and read a piece in bounded memory."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stacking.errors import InputError
from stacking.tables.batch import Batch, Origin
from stacking.tables.files import File

MOST_SLICES = 4  # of one row group: each slice decodes the rows before it too
LEAST_SLICE_ROWS = 20_000
UNNAMED_INDEXES = ("__index_level_", "__null_dask_index__")


@contextmanager
def open_parquet(file: File) -> Iterator[pq.ParquetFile]:
    with file.open() as stream:
        try:
            source = pa.OSFile(file.url) if file.is_local else stream
            with source, pq.ParquetFile(source, buffer_size=2**16, pre_buffer=False) as parquet:
                yield parquet
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(f"{file.url} is damaged or cut short ({str(error).strip()}). Copy it again.") from error


def _range_index(schema: pa.Schema, rows: int) -> tuple[str, range] | None:
    """pandas stores an evenly spaced index, such as ids from 1, as a note in the metadata and not as a column."""
    if b'"range"' in (schema.metadata or {}).get(b"pandas", b""):
        for index in schema.pandas_metadata["index_columns"]:
            if isinstance(index, dict) and index["name"] is not None and str(index["name"]) not in schema.names:
                values = range(index["start"], index["stop"], index["step"])
                return (str(index["name"]), values) if len(values) == rows else None
    return None


@dataclass(frozen=True)
class ParquetPiece:
    file: File
    names: tuple[str, ...]
    group_rows: tuple[int, ...]
    start: int
    end: int
    index: tuple[str, range] | None = None

    @classmethod
    def whole(cls, file: File) -> tuple["ParquetPiece", pa.Schema]:
        with open_parquet(file) as parquet:
            stored = parquet.schema_arrow
            groups = tuple(parquet.metadata.row_group(index).num_rows for index in range(parquet.num_row_groups))
        schema = pa.schema(field for field in stored if not field.name.startswith(UNNAMED_INDEXES))
        if index := _range_index(stored, sum(groups)):
            schema = schema.append(pa.field(index[0], pa.int64()))
        return cls(file, tuple(schema.names), groups, 0, sum(groups), index), schema

    @property
    def cells(self) -> int:
        return (self.end - self.start) * len(self.names)

    def split(self, cells: int, rows: int | None, parts: int) -> list["ParquetPiece"]:
        if rows:
            cuts = list(range(0, self.end, rows))
        else:
            cuts, position = [0], 0
            size = min(cells // max(len(self.names), 1), max(self.end // parts, LEAST_SLICE_ROWS))
            slices = min(MOST_SLICES, parts // max(len(self.group_rows), 1))
            for group in self.group_rows:
                if position > cuts[-1] and position + group - cuts[-1] > size:
                    cuts.append(position)
                count = max(min(slices, group // LEAST_SLICE_ROWS), 1)
                cuts += [position + group * index // count for index in range(1, count)]
                position += group
        return [replace(self, start=start, end=end) for start, end in zip(cuts, [*cuts[1:], self.end], strict=False)]

    def read(self, columns: Mapping[str, str], batch_rows: int) -> Iterator[Batch]:
        """`columns` maps the names wanted to the file's own."""
        with open_parquet(self.file) as parquet:
            row, stored = 0, [own for own in set(columns.values()) if not self.index or own != self.index[0]]
            for index, size in enumerate(self.group_rows):
                position, row = row, row + size
                if row <= self.start or position >= self.end:
                    continue
                for cells in parquet.iter_batches(batch_rows, [index], stored, use_threads=False):
                    first, last = max(position, self.start), min(position + len(cells), self.end)
                    if first < last:
                        table = pa.Table.from_batches([cells.slice(first - position, last - first)])
                        if self.index:
                            name, values = self.index
                            numbers = values.start + values.step * np.arange(first, last)
                            table = table.append_column(name, pa.array(numbers))
                        table = table.select(list(columns.values())).rename_columns(list(columns))
                        yield Batch(table, [Origin(self.file.url, first, last - first)])
                    position += len(cells)
                    if position >= self.end:
                        return

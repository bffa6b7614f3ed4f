"""Cut parquet files into pieces by row group, and read a piece in bounded memory."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.parquet as pq

from stacking.errors import InputError
from stacking.tables.batch import Batch, Origin
from stacking.tables.files import File, filesystem, is_local

MOST_SLICES = 4  # of one row group: each slice decodes the rows before it too
LEAST_SLICE_ROWS = 20_000


@contextmanager
def open_parquet(file: File) -> Iterator[pq.ParquetFile]:
    with file.open() as stream:
        source = file.url if is_local(filesystem(file.url)[0]) else stream
        try:
            with pq.ParquetFile(source, buffer_size=2**16, pre_buffer=False) as parquet:
                yield parquet
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(f"{file.url} is damaged or cut short ({str(error).strip()}). Copy it again.") from error


@dataclass(frozen=True)
class ParquetPiece:
    file: File
    names: tuple[str, ...]
    group_rows: tuple[int, ...]
    start: int
    end: int

    @classmethod
    def whole(cls, file: File) -> tuple["ParquetPiece", pa.Schema]:
        with open_parquet(file) as parquet:
            schema = pa.schema(field for field in parquet.schema_arrow if not field.name.startswith("__index_level_"))
            groups = tuple(parquet.metadata.row_group(index).num_rows for index in range(parquet.num_row_groups))
        return cls(file, tuple(schema.names), groups, 0, sum(groups)), schema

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
                if position - cuts[-1] >= size:
                    cuts.append(position)
                count = max(min(slices, group // LEAST_SLICE_ROWS), 1)
                cuts += [position + group * index // count for index in range(1, count)]
                position += group
        return [replace(self, start=start, end=end) for start, end in zip(cuts, [*cuts[1:], self.end], strict=False)]

    def read(self, columns: Mapping[str, str], batch_rows: int) -> Iterator[Batch]:
        """`columns` maps the names wanted to the file's own."""
        with open_parquet(self.file) as parquet:
            row = 0
            for index, size in enumerate(self.group_rows):
                position, row = row, row + size
                if row <= self.start or position >= self.end:
                    continue
                for cells in parquet.iter_batches(batch_rows, [index], list(columns.values()), use_threads=False):
                    first, last = max(position, self.start), min(position + len(cells), self.end)
                    if first < last:
                        table = pa.Table.from_batches([cells.slice(first - position, last - first)])
                        table = table.select(list(columns.values())).rename_columns(list(columns))
                        yield Batch(table, [Origin(self.file.url, first, last - first)])
                    position += len(cells)
                    if position >= self.end:
                        return

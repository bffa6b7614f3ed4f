"""Cut parquet files into pieces by row group, and read a piece in bounded memory."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import IO, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from stacking.errors import InputError
from stacking.storage.files import File
from stacking.tables import limits
from stacking.tables.batch import BATCH_BYTES, Batch, Origin
from stacking.tables.declared import with_declarations
from stacking.tables.parquet.read_ahead import ReadAhead
from stacking.tables.parquet.sizes import (
    BUFFER_BYTES,
    StoredColumns,
    byte_range,
    expands_too_far,
    refuse_long_cells,
)
from stacking.tables.table import check_names, is_binary, plain_type

LEAST_SLICE_ROWS = 20_000
BYTES_PER_CELL = 16  # turns budgets of cells into budgets of decoded bytes
SAMPLED_ROWS = 1000
UNNAMED_INDEXES = ("__index_level_", "__null_dask_index__")


@contextmanager
def open_ranges(file: File) -> Iterator[IO[bytes]]:
    """The file, for reading here and there."""
    with file.open(), pa.OSFile(file.url) if file.is_local else ReadAhead(file) as source:
        yield cast(IO[bytes], source)


@contextmanager
def open_parquet(file: File) -> Iterator[tuple[IO[bytes], pq.ParquetFile]]:
    with open_ranges(file) as source:
        try:
            with pq.ParquetFile(
                source,
                buffer_size=BUFFER_BYTES,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",  # in nanoseconds, 9999-12-31 wraps to 1816
            ) as parquet:
                yield source, parquet
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(
                f"{file.url} is damaged or cut short ({str(error).strip()}). Copy it again."
            ) from error


def _row_bytes(file: File, source: IO[bytes], parquet: pq.ParquetFile) -> int:
    """A guess from the footer and, where that costs no download, from the first row group."""
    metadata = parquet.metadata
    if not metadata.num_rows:
        return 0
    groups = range(metadata.num_row_groups)
    average = (
        sum(metadata.row_group(group).total_byte_size for group in groups) // metadata.num_rows
    )
    if file.is_local and metadata.num_rows > LEAST_SLICE_ROWS:
        columns = StoredColumns(file, source, metadata, range(metadata.num_columns))
        return int(max(average, columns.row_bytes(0)))
    return int(average)


def range_index(schema: pa.Schema, rows: int) -> tuple[str, range] | None:
    """pandas keeps an evenly spaced index, such as ids from 1, in the metadata and no column."""
    if b'"range"' in (schema.metadata or {}).get(b"pandas", b""):
        for index in schema.pandas_metadata["index_columns"]:
            if (
                isinstance(index, dict)
                and index["name"] is not None
                and str(index["name"]) not in schema.names
            ):
                values = range(index["start"], index["stop"], index["step"])
                return (str(index["name"]), values) if len(values) == rows else None
    return None


def _holds_text(cells: pa.Array) -> bool:
    """Whether bytes are UTF-8 with no control characters, as packed numbers and hashes are not."""
    try:
        text = cells.cast(pa.string())
    except pa.ArrowInvalid:
        return False
    return not pc.any(pc.match_substring_regex(text, r"[\x00-\x08\x0e-\x1f]")).as_py()


@dataclass(frozen=True)
class ParquetPiece:
    file: File
    names: tuple[str, ...]
    group_rows: tuple[int, ...]
    start: int
    end: int
    index: tuple[str, range] | None = None
    row_bytes: int = 0

    @classmethod
    def whole(cls, file: File) -> tuple["ParquetPiece", pa.Schema]:
        with open_parquet(file) as (source, parquet):
            row_bytes = _row_bytes(file, source, parquet)
            stored = parquet.schema_arrow
            groups = tuple(
                parquet.metadata.row_group(index).num_rows
                for index in range(parquet.num_row_groups)
            )
        schema = pa.schema(field for field in stored if not field.name.startswith(UNNAMED_INDEXES))
        schema = with_declarations(schema, stored)
        if index := range_index(stored, sum(groups)):
            schema = schema.append(pa.field(index[0], pa.int64()))
        piece = cls(file, tuple(schema.names), groups, 0, sum(groups), index, row_bytes)
        for name in piece._text_in_bytes(schema):
            schema = schema.set(schema.get_field_index(name), pa.field(name, pa.string()))
        return piece, schema

    def _text_in_bytes(self, schema: pa.Schema) -> set[str]:
        """The columns of text that are not marked as such, as Impala and old Hive leave them."""
        check_names(schema.names, self.file.url)
        names = {column.name for column in schema if is_binary(plain_type(column.type))}
        if not names or not self.end:
            return names
        try:
            with closing(self._decode(names, SAMPLED_ROWS)) as batches:
                _, first = next(batches)
        except InputError:  # over a limit, which matters only to a job that reads the column
            return set()
        return {name for name in names if _holds_text(first[name])}

    @property
    def cells(self) -> int:
        return (self.end - self.start) * len(self.names)

    @property
    def weight(self) -> int:
        """Its cells, with long ones counted as several."""
        return max(self.cells, (self.end - self.start) * self.row_bytes // BYTES_PER_CELL)

    def _slices_of(self, group_rows: int, parts: int) -> int:
        """A row group that is the share of several threads is cut for them.

        Each slice decodes the rows before it too, which only a thread with no other work should do.
        """
        if not self.file.is_local:  # each slice would download those rows too
            return 1
        threads = round(parts * group_rows / max(self.end, 1))
        return max(min(threads, group_rows // LEAST_SLICE_ROWS), 1)

    def split(self, cells: int, rows: int | None, parts: int) -> list["ParquetPiece"]:
        if rows:
            cuts = list(range(0, self.end, rows))
        else:
            cuts, position = [0], 0
            size = min(
                cells * self.end // max(self.weight, 1), max(self.end // parts, LEAST_SLICE_ROWS)
            )
            for group in self.group_rows:
                if position > cuts[-1] and position + group - cuts[-1] > size:
                    cuts.append(position)
                count = self._slices_of(group, parts)
                cuts += [position + group * index // count for index in range(1, count)]
                position += group
        return [
            replace(self, start=start, end=end)
            for start, end in zip(cuts, [*cuts[1:], self.end], strict=False)
        ]

    def read(self, columns: Mapping[str, str], batch_rows: int) -> Iterator[Batch]:
        """`columns` maps the names wanted to the file's own."""
        allowed_bytes = self._allowed_bytes()
        for first_row, cells in self._decode(set(columns.values()), batch_rows):
            table = pa.Table.from_batches([cells])
            if self.index:
                name, values = self.index
                numbers = values.start + values.step * (first_row + np.arange(len(cells)))
                table = table.append_column(name, pa.array(numbers))
            table = table.select(list(columns.values())).rename_columns(list(columns))
            batch = Batch(table, [Origin(self.file.url, first_row, len(cells))])
            refuse_long_cells(batch)
            allowed_bytes -= batch.text_bytes
            if allowed_bytes < 0:
                raise expands_too_far(self.file)
            yield batch

    def _allowed_bytes(self) -> int:
        """This piece's share of the text that the file may decode to, with room for uneven rows."""
        in_file = max(limits.ALWAYS_DECODED, limits.most_unpacked_bytes(self.file.size))
        share = (self.end - self.start) / max(sum(self.group_rows), 1)
        return int(in_file * share) + limits.ALWAYS_EXPANDED

    def _group_starts(self) -> dict[int, int]:
        """The first row of each row group that has rows of this piece."""
        starts = {}
        row = 0
        for group, size in enumerate(self.group_rows):
            if max(row, self.start) < min(row + size, self.end):
                starts[group] = row
            row += size
        return starts

    def _decode(self, names: set[str], batch_rows: int) -> Generator[tuple[int, pa.RecordBatch]]:
        """The piece's rows, each run of them with the number of its first."""
        if self.index:
            names = names - {self.index[0]}
        starts = self._group_starts()
        with open_parquet(self.file) as (source, parquet):
            stored = StoredColumns.named(names, self.file, source, parquet)
            stored.refuse_expansion()
            if isinstance(source, ReadAhead):
                source.plan([list(map(byte_range, stored.chunks(group))) for group in starts])
            for group, position in starts.items():
                if isinstance(source, ReadAhead) and names:
                    source.forget_before(
                        min(byte_range(chunk).start for chunk in stored.chunks(group))
                    )
                stored.refuse_long_chunks(group)
                rows = min(batch_rows, BATCH_BYTES // max(stored.row_bytes(group), 1) + 1)
                for cells in parquet.iter_batches(rows, [group], list(names), use_threads=False):
                    first = max(position, self.start)
                    last = min(position + len(cells), self.end)
                    if first < last:
                        yield first, cells.slice(first - position, last - first)
                    position += len(cells)
                    if position >= self.end:
                        return

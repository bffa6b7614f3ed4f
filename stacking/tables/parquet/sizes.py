"""How large parquet's columns are once they are decoded, which their size on disk hides."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from stacking.errors import InputError
from stacking.storage.files import File
from stacking.tables import limits
from stacking.tables.batch import BATCH_BYTES, Batch

BUFFER_BYTES = 2**16
SAMPLED_ROWS = 16
NUMBER_BYTES = 8


def byte_range(chunk: pq.ColumnChunkMetaData) -> range:
    start = chunk.data_page_offset
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
        start = chunk.dictionary_page_offset
    return range(start, start + chunk.total_compressed_size)


def _has_huge_cells(chunk: pq.ColumnChunkMetaData) -> bool:
    """Twice the limit on average, since the pages hold more than the cells."""
    return bool(
        chunk.total_uncompressed_size > 2 * limits.MOST_ROW_BYTES * max(chunk.num_values, 1)
    )


def _is_stored_in_full(chunk: pq.ColumnChunkMetaData) -> bool:
    """As ids are: the average cell takes what the least and the greatest do, so few are repeats."""
    statistics = chunk.statistics
    if statistics is None or not statistics.has_min_max:
        return False
    length = len(statistics.min_raw)
    average = chunk.total_uncompressed_size / chunk.num_values
    is_even = abs(len(statistics.max_raw) - length) <= NUMBER_BYTES
    return bool(is_even and max(length, NUMBER_BYTES) <= average <= length + 2 * NUMBER_BYTES)


def _is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _longest_cell(cells: pa.Array) -> int:
    """In bytes. For lists and records, the average."""
    if pa.types.is_dictionary(cells.type):
        return _longest_cell(cells.dictionary)
    if _is_bytes(cells.type):
        return pc.max(pc.binary_length(cells)).as_py() or 0
    return int(cells.nbytes // max(len(cells), 1))


@dataclass(frozen=True)
class StoredColumns:
    """Some columns of an open file."""

    file: File
    source: IO[bytes]
    metadata: pq.FileMetaData
    leaves: Sequence[int]  # parquet's own columns, of which a list or a record can have several

    @classmethod
    def named(
        cls, names: Collection[str], file: File, source: IO[bytes], parquet: pq.ParquetFile
    ) -> "StoredColumns":
        leaves = [leaf for leaf, path in enumerate(parquet.reader.column_paths) if path[0] in names]
        return cls(file, source, parquet.metadata, leaves)

    def chunks(self, group: int) -> list[pq.ColumnChunkMetaData]:
        row_group = self.metadata.row_group(group)
        return [row_group.column(leaf) for leaf in self.leaves]

    def row_bytes(self, group: int) -> int:
        """What a row's text and lists may take. Plain numbers are sized by their count instead."""
        row_group = self.metadata.row_group(group)
        rows = max(row_group.num_rows, 1)
        total = 0
        for leaf in self.leaves:
            chunk = row_group.column(leaf)
            if chunk.physical_type.endswith("BYTE_ARRAY"):
                average = chunk.total_uncompressed_size // rows
                total += max(average, self._hidden_bytes(group, leaf, chunk))
            elif chunk.num_values > rows:
                total += NUMBER_BYTES * chunk.num_values // rows
        return total

    def _hidden_bytes(self, group: int, leaf: int, chunk: pq.ColumnChunkMetaData) -> int:
        """The longest cell of those that are stored once and repeated, wholly or in part."""
        at_most = chunk.total_uncompressed_size * chunk.num_values
        if at_most <= BATCH_BYTES // len(self.leaves) or _has_huge_cells(chunk):
            return 0
        if _is_stored_in_full(chunk):
            return 0
        shares_prefixes = "DELTA_BYTE_ARRAY" in chunk.encodings
        if not shares_prefixes and not any("DICTIONARY" in name for name in chunk.encodings):
            return 0
        # Read as a dictionary, the first row brings all the chunk's entries with it.
        as_dictionary = (
            not shares_prefixes and not self.metadata.schema.column(leaf).max_repetition_level
        )
        reader = pq.ParquetReader()
        reader.open(
            self.source,
            metadata=self.metadata,
            read_dictionary=[leaf] if as_dictionary else None,
            buffer_size=BUFFER_BYTES,
            pre_buffer=False,
        )
        rows = 1 if as_dictionary else SAMPLED_ROWS
        first = next(reader.iter_batches(rows, [group], [leaf], use_threads=False))
        cells = first.column(0)
        while pa.types.is_struct(cells.type):
            cells = cells.field(0)
        return _longest_cell(cells)

    def refuse_long_chunks(self, group: int) -> None:
        """From the footer alone, before a cell that may not fit in memory is decoded."""
        if self.metadata.row_group(group).total_byte_size > limits.MOST_ROW_BYTES:
            for chunk in filter(_has_huge_cells, self.chunks(group)):
                raise _long_cell(f"{self.file.url}: column {chunk.path_in_schema!r}")

    def refuse_expansion(self) -> None:
        """From the footer alone. A value counts as a byte at least, however well it is encoded."""
        limit = limits.most_unpacked_bytes(self.file.size)
        groups = range(self.metadata.num_row_groups)
        all_columns = sum(self.metadata.row_group(group).total_byte_size for group in groups)
        if all_columns + self.metadata.num_rows * len(self.leaves) <= limit:
            return
        chunks = (chunk for group in groups for chunk in self.chunks(group))
        if sum(max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks) > limit:
            raise expands_too_far(self.file)


def expands_too_far(file: File) -> InputError:
    return InputError(
        f"{file.url} expands to over {limits.MOST_EXPANSION} times its size. Leave out its long "
        "columns with --drop, or save it without compression and dictionaries."
    )


def _long_cell(where: str) -> InputError:
    return InputError(
        f"{where} has a cell over the limit of {limits.MOST_ROW_BYTES // 2**20} MiB. Shorten it, "
        "or leave the column out with --drop."
    )


def refuse_long_cells(batch: Batch) -> None:
    if batch.text_bytes <= limits.MOST_ROW_BYTES:
        return
    for name, column in zip(batch.table.column_names, batch.table.columns, strict=True):
        may_be_long = column.get_total_buffer_size() > limits.MOST_ROW_BYTES
        if may_be_long and max(map(_longest_cell, column.chunks)) > limits.MOST_ROW_BYTES:
            raise _long_cell(f"{batch.origins[0].file}: column {name!r}")

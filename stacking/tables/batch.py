"""Rows as they were read, with what it takes to type their cells and to say where one is from."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa

from stacking.errors import InputError

BATCH_BYTES = 2**25  # of text, which a count of cells does not bound


def compacted(table: pa.Table) -> pa.Table:
    """A copy to send to another process. Each slice or chunk would pickle its buffers whole."""
    columns = [
        pa.concat_arrays(column.chunks or [pa.nulls(0, column.type)]) for column in table.columns
    ]
    return pa.table(columns, schema=table.schema)


def text_bytes_of(table: pa.Table) -> int:
    """The size of the columns that are not plain numbers, flags or times."""
    return sum(
        table.column(place).nbytes
        for place, kind in enumerate(table.schema.types)
        if not pa.types.is_primitive(kind)
    )


class Origin(NamedTuple):
    file: str
    first_row: int  # rows below the header of that file before these
    rows: int


class BrokenRow(NamedTuple):
    file: str
    text: str
    reason: str


@dataclass
class Batch:
    table: pa.Table
    origins: list[Origin]
    # The decimal mark of each text column. None is unsettled.
    decimals: Mapping[str, str | None] = field(default_factory=dict)
    broken: list[BrokenRow] = field(default_factory=list)  # lines that are not rows of the table

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((origin.rows for origin in self.origins), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    @cached_property
    def text_bytes(self) -> int:
        return text_bytes_of(self.table)

    def column(self, name: str) -> pa.Array:
        column = self.table.column(name)
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def locate(self, row: int) -> tuple[str, int]:
        """The file of a row, and its number there among the data rows, from 1."""
        place = bisect_right(self._starts, row) - 1
        origin = self.origins[place]
        return origin.file, origin.first_row + int(row) - self._starts[place] + 1

    def describe(self, name: str, row: int) -> str:
        file, number = self.locate(row)
        cell = str(self.table.column(name)[row].as_py())
        return f"{file}, row {number}: column {name!r} has {cell[:60]!r}"

    def slice(self, start: int, end: int) -> "Batch":
        """Its broken lines go with its first row."""
        if start == 0 and end == len(self):
            return self
        origins = []
        for origin, origin_start in zip(self.origins, self._starts, strict=False):
            first = max(start - origin_start, 0)
            last = min(end - origin_start, origin.rows)
            if first < last:
                origins.append(Origin(origin.file, origin.first_row + first, last - first))
        broken = self.broken if start == 0 else []
        return Batch(self.table.slice(start, end - start), origins, self.decimals, broken)

    @staticmethod
    def concat(batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        return Batch(
            pa.concat_tables(batch.table for batch in batches),
            [origin for batch in batches for origin in batch.origins],
            batches[0].decimals,
            [row for batch in batches for row in batch.broken],
        )


def refuse_broken_rows(batch: Batch) -> None:
    if batch.broken:
        row = batch.broken[0]
        raise InputError(
            f"{row.file}: the line {row.text[:80]!r} has {row.reason}. Correct or remove it."
        )

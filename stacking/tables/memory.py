"""Tables that are already in memory: NumPy arrays, and pandas or Arrow tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from stacking.tables.batch import BATCH_BYTES, Batch, Origin, compacted, text_bytes_of
from stacking.tables.table import BATCH_CELLS, batch_rows, check_names, match_columns, plain_type

IN_MEMORY = "The input"

# Users' own objects, from NumPy, pandas, Arrow or Dask. They share no type.
Frame = Any  # rows and columns
Values = Any  # one column


def _holds_ranges(values: Values) -> bool:
    """pandas' intervals and periods, as such or as categories, which Arrow would make records."""
    dtype = getattr(values, "dtype", np.dtype(object))
    if hasattr(dtype, "categories"):
        dtype = dtype.categories.dtype
    return bool(dtype.name.startswith(("interval", "period")))


def to_array(values: Values) -> pa.Array:
    """One column. Objects of mixed types become text, as they would in a CSV file."""
    if _holds_ranges(values):
        values = values.astype(str).where(values.notna())
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        array = pa.array([None if value is None else str(value) for value in values], pa.string())
    return array.cast(plain_type(array.type))


def to_arrow(frame: Frame, names: Sequence[str]) -> pa.Table:
    """Any two-dimensional input, under these names."""
    if hasattr(frame, "iloc"):
        columns = [column for _, column in frame.items()]
    elif hasattr(frame, "__arrow_c_stream__"):
        table = pa.table(frame)
        plain = pa.schema([(field.name, plain_type(field.type)) for field in table.schema])
        return table.cast(plain).rename_columns(list(names))
    else:
        columns = list(np.asarray(frame).T)
    check_names(names, IN_MEMORY)
    return pa.table([to_array(column) for column in columns], list(names))


@dataclass(frozen=True)
class MemoryPartition:
    table: pa.Table

    def __reduce__(self) -> tuple[type["MemoryPartition"], tuple[pa.Table]]:
        return MemoryPartition, (compacted(self.table),)

    def batches(self, schema: pa.Schema, cells: int = BATCH_CELLS) -> Iterator[Batch]:
        spellings = match_columns(schema.names, self.table.column_names, IN_MEMORY)
        table = self.table.select(list(spellings.values())).rename_columns(list(spellings))
        table = table.cast(schema, safe=False)
        rows_by_text = len(table) * BATCH_BYTES // max(text_bytes_of(table), 1) + 1
        rows = min(batch_rows(cells, len(schema)), rows_by_text)
        for start in range(0, len(table), rows):
            part = table.slice(start, rows)
            yield Batch(part, [Origin(IN_MEMORY, start, len(part))])


def size_in_memory(frame: Frame) -> int:
    """In bytes. A Dask collection takes none here."""
    if is_lazy(frame):
        return 0
    if hasattr(frame, "memory_usage"):
        return int(frame.memory_usage(index=False).sum())
    return int(getattr(frame, "nbytes", 0))


def is_lazy(frame: object) -> bool:
    return hasattr(frame, "__dask_graph__")

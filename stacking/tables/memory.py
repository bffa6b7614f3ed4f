"""Tables that are already in memory: NumPy arrays, and pandas or Arrow tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from stacking.tables.batch import BATCH_BYTES, Batch, Origin, compacted, text_bytes_of
from stacking.tables.table import BATCH_CELLS, check_names, match_columns, plain_type

IN_MEMORY = "The input"

# Users' own objects, from NumPy, pandas, Arrow or Dask. They share no type.
Frame = Any  # rows and columns
Values = Any  # one column


def to_array(values: Any) -> pa.Array:
    """One column. Objects of mixed types become text, as they would in a CSV file."""
    kind = getattr(values, "dtype", None)
    if getattr(getattr(kind, "categories", values), "dtype", np.dtype(object)).name.startswith(
        ("interval", "period")
    ):
        values = values.astype(str).where(values.notna())
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        array = pa.array([None if value is None else str(value) for value in values], pa.string())
    return array.cast(plain_type(array.type))


def to_arrow(data: Any, names: Sequence[str] | None = None) -> pa.Table:
    """A data frame under its own names, or any two-dimensional input under the given ones."""
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "iloc"):
        table = pa.table(data)
        table = table.cast(
            pa.schema([(field.name, plain_type(field.type)) for field in table.schema])
        )
        return table.rename_columns(list(names or table.column_names))
    if hasattr(data, "iloc"):
        names, columns = (
            names or [str(name) for name in data.columns],
            [column for _, column in data.items()],
        )
    else:
        columns = list(np.asarray(data).T)
    check_names(names or (), IN_MEMORY)
    return pa.table([to_array(column) for column in columns], list(names or ()))


@dataclass(frozen=True)
class MemoryPartition:
    table: pa.Table

    def __reduce__(self) -> tuple[type["MemoryPartition"], tuple[pa.Table]]:
        return MemoryPartition, (compacted(self.table),)

    def batches(self, schema: pa.Schema, cells: int = BATCH_CELLS) -> Iterator[Batch]:
        columns = match_columns(schema.names, self.table.column_names, IN_MEMORY)
        table = (
            self.table.select(list(columns.values()))
            .rename_columns(list(columns))
            .cast(schema, safe=False)
        )
        rows = max(cells // max(len(schema), 1), 2048)
        rows = min(rows, len(table) * BATCH_BYTES // max(text_bytes_of(table), 1) + 1)
        for start in range(0, len(table), rows):
            yield Batch(part := table.slice(start, rows), [Origin(IN_MEMORY, start, len(part))])


def size_in_memory(frame: Frame) -> int:
    """In bytes. A Dask collection takes none here."""
    if is_lazy(frame):
        return 0
    if hasattr(frame, "memory_usage"):
        return int(frame.memory_usage(index=False).sum())
    return int(getattr(frame, "nbytes", 0))


def is_lazy(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")

"""Tables that are already in memory: NumPy arrays, and pandas, Polars or Arrow tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from stacking.tables.batch import BATCH_BYTES, Batch, Origin, compacted, text_bytes_of
from stacking.tables.parquet.pieces import UNNAMED_INDEXES, range_index
from stacking.tables.table import BATCH_CELLS, batch_rows, check_names, match_columns, plain_type

IN_MEMORY = "The input"

# Users' own objects, from NumPy, pandas, Arrow or Dask. They share no type.
Frame = Any  # rows and columns
Values = Any  # one column


def as_frame(rows: Frame) -> Frame:
    """Polars' frames, and all else that speaks Arrow, become Arrow tables. The rest stays."""
    if hasattr(rows, "iloc") or is_lazy(rows):
        return rows
    if hasattr(rows, "collect_schema"):  # Polars, which may be lazy
        rows = rows.lazy().collect()
    if not hasattr(rows, "__arrow_c_stream__") or isinstance(rows, pa.ChunkedArray):
        return rows
    table = pa.table(rows)
    if index := range_index(table.schema, len(table)):
        name, values = index
        table = table.append_column(name, pa.array(values, pa.int64()))
    names = enumerate(table.column_names)
    return table.select([place for place, name in names if not name.startswith(UNNAMED_INDEXES)])


def is_frame(rows: Frame) -> bool:
    """Whether its columns have names, as an array's do not."""
    return hasattr(rows, "columns")


def column_names(frame: Frame) -> list[str]:
    if isinstance(frame, pa.Table):  # whose `columns` are the cells
        return list(frame.column_names)
    return [str(name) for name in getattr(frame, "columns", ())]


def index_levels(frame: Frame) -> dict[str, int]:
    """As in parquet, a level with a name is a column, unless a column has that name already."""
    if not hasattr(frame, "iloc"):
        return {}
    index = frame._meta.index if is_lazy(frame) else frame.index
    levels = {str(name): level for level, name in enumerate(index.names) if name is not None}
    taken = column_names(frame) if levels else []
    return {name: level for name, level in levels.items() if name not in taken}


def index_names(frame: Frame) -> list[str]:
    return list(index_levels(frame))


def _plain(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    plain = plain_type(cells.type)
    if pa.types.is_dictionary(cells.type):  # Arrow cannot decode one of Polars' string views
        cells = cells.cast(pa.dictionary(cells.type.index_type, plain))
    return cells.cast(plain)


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
    except (pa.ArrowException, OverflowError):
        import pandas as pd

        texts = [None if pd.isna(value) is True else str(value) for value in values]
        array = pa.array(texts, pa.string())
    return _plain(array)


def to_arrow(frame: Frame, names: Sequence[str], where: str = IN_MEMORY) -> pa.Table:
    """Any two-dimensional input, under these names. Further names are those of its index."""
    check_names(names, where)
    if isinstance(frame, pa.Table):
        return pa.table([_plain(column) for column in frame.columns], list(names))
    if hasattr(frame, "iloc"):
        columns = [column for _, column in frame.items()]
        levels = index_levels(frame)
        for name in names[len(columns) :]:
            columns.append(frame.index.get_level_values(levels[name]))
    else:
        columns = list(np.asarray(frame).T)
    return pa.table([to_array(column) for column in columns], list(names))


@dataclass(frozen=True)
class MemoryPartition:
    table: pa.Table = field(repr=False)  # Dask logs the arguments of a task that fails
    name: str = IN_MEMORY
    first_row: int = 0  # in the whole frame

    def __sizeof__(self) -> int:
        """For Dask's accounts of memory."""
        return int(self.table.nbytes)

    def __reduce__(self) -> tuple[type["MemoryPartition"], tuple[pa.Table, str, int]]:
        return MemoryPartition, (compacted(self.table), self.name, self.first_row)

    def batches(self, schema: pa.Schema, cells: int = BATCH_CELLS) -> Iterator[Batch]:
        spellings = match_columns(schema.names, self.table.column_names, self.name)
        table = self.table.select(list(spellings.values())).rename_columns(list(spellings))
        table = table.cast(schema, safe=False)
        rows_by_text = len(table) * BATCH_BYTES // max(text_bytes_of(table), 1) + 1
        rows = min(batch_rows(cells, len(schema)), rows_by_text)
        for start in range(0, len(table), rows):
            part = table.slice(start, rows)
            yield Batch(part, [Origin(self.name, self.first_row + start, len(part))])


def size_in_memory(frame: Frame) -> int:
    """In bytes. A Dask collection takes none here."""
    if is_lazy(frame):
        return 0
    if hasattr(frame, "memory_usage"):
        return int(frame.memory_usage(index=False).sum())
    return int(getattr(frame, "nbytes", 0))


def is_lazy(frame: object) -> bool:
    return hasattr(frame, "__dask_graph__")

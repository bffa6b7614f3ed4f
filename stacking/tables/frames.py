"""Cut an array or a data frame into partitions, whether it is in memory or a Dask collection."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.model.records import Array
from stacking.runtime.runner import Future, Runner
from stacking.tables.declared import declared_as_in
from stacking.tables.memory import (
    Frame,
    MemoryPartition,
    Values,
    is_lazy,
    to_array,
    to_arrow,
)
from stacking.tables.table import PARTITION_CELLS, Partition, Table, common_schema

if TYPE_CHECKING:
    from dask.delayed import Delayed

FRAME_PARTITION_CELLS = PARTITION_CELLS // 4


@dataclass(frozen=True)
class FrameLayout:
    title: str  # for messages
    names: Sequence[str]  # of the frame's own columns
    classes: Mapping[str, Array]  # of the extra columns that become class indices
    partition_rows: int | None = None  # a Dask collection keeps its own partitions

    def partition(self, frame: Frame, extras: Mapping[str, Values]) -> MemoryPartition:
        table = declared_as_in(frame, to_arrow(frame, self.names, self.title))
        for name, values in extras.items():
            column = _as_column(values, name, rows=len(table))
            if name in self.classes:
                order = np.argsort(self.classes[name])
                column = order[np.searchsorted(self.classes[name], column, sorter=order)]
            table = table.append_column(name, to_array(column))
        return MemoryPartition(table, self.title)


def _as_column(values: Values, name: str, rows: int) -> Array:
    column = np.asarray(values)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.shape != (rows,):
        raise InputError(
            f"X, or a partition of it, has {rows} rows, "
            f"and the {name} has the shape {column.shape}."
        )
    return column


def _blocks(collection: Frame) -> list["Delayed"]:
    """The runs of whole rows of a Dask frame, series or array."""
    if hasattr(collection, "map_partitions"):
        return list(collection.to_delayed())
    if collection.ndim == 2:
        collection = collection.rechunk({1: -1})
    return list(collection.to_delayed().ravel())


def _cut_like(values: Values, frame: Frame, blocks: list["Delayed"]) -> Sequence[Values]:
    """An extra column, with a piece for each of the frame's blocks."""
    import dask

    are_arrays = hasattr(values, "rechunk") and hasattr(frame, "rechunk")
    if are_arrays and not np.isnan(values.size + frame.size):
        values = values.rechunk({0: frame.chunks[0]})
    if is_lazy(values):
        pieces = _blocks(values)
        if len(pieces) == len(blocks):
            return pieces
    sizes = dask.compute(*map(dask.delayed(len), blocks))
    return np.split(np.asarray(values), np.cumsum(sizes)[:-1])


def _lazy_partitions(
    runner: Runner, frame: Frame, extras: Mapping[str, Values], layout: FrameLayout
) -> list[Partition | Future[Partition]]:
    import dask

    blocks = _blocks(frame)
    pieces = {name: _cut_like(values, frame, blocks) for name, values in extras.items()}
    as_partition = dask.delayed(layout.partition)
    tasks = [
        as_partition(block, {name: pieces[name][index] for name in extras})
        for index, block in enumerate(blocks)
    ]
    if runner.client:  # the job's own, which need not be Dask's default
        return list(runner.client.compute(tasks))
    return list(dask.compute(*tasks))


def _shared_partitions(
    runner: Runner, frame: Frame, extras: Mapping[str, Values], layout: FrameLayout
) -> list[Partition | Future[Partition]]:
    whole = layout.partition(frame, extras).table
    rows = layout.partition_rows or max(FRAME_PARTITION_CELLS // max(len(layout.names), 1), 1)
    starts = range(0, max(len(whole), 1), rows)
    return [
        runner.share(MemoryPartition(whole.slice(start, rows), layout.title)) for start in starts
    ]


def _types_and_rows(partition: Partition) -> tuple[pa.Schema, int]:
    assert isinstance(partition, MemoryPartition)
    return partition.table.schema, len(partition.table)


def _starting_at(partition: Partition, first_row: int) -> Partition:
    assert isinstance(partition, MemoryPartition)
    return replace(partition, first_row=first_row)


def frame_table(
    runner: Runner, frame: Frame, extras: Mapping[str, Values], layout: FrameLayout
) -> Table:
    if is_lazy(frame):
        partitions = _lazy_partitions(runner, frame, extras, layout)
    else:
        partitions = _shared_partitions(runner, frame, extras, layout)
    schemas, sizes = zip(*runner.gather(runner.map(_types_and_rows, partitions)), strict=True)
    first_rows = accumulate(sizes[:-1], initial=0)
    numbered = [
        runner.submit(_starting_at, partition, first_row)
        for partition, first_row in zip(partitions, first_rows, strict=True)
    ]
    return Table(layout.title, common_schema(schemas), numbered, about_rows=sum(sizes))

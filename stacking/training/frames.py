"""Make a training table of an estimator's arguments, whether they are in memory or Dask collections."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.model.records import Array
from stacking.runtime.connecting import current_client
from stacking.runtime.runner import Runner
from stacking.tables.memory import IN_MEMORY, MemoryPartition, is_lazy, to_array, to_arrow
from stacking.tables.table import PARTITION_CELLS, Table, common_schema

LABEL, WEIGHT, GROUP, FOLD = "label", "sample weight", "sample group", "sample fold"


def _as_partition(
    data: Any, names: Sequence[str], extras: Mapping[str, Any], target: str, classes: Array | None
) -> MemoryPartition:
    table = to_arrow(data, names)
    for name, values in extras.items():
        values = (
            np.asarray(values).reshape(-1)
            if np.ndim(values) == 2 and np.shape(values)[1] == 1
            else np.asarray(values)
        )
        if values.shape != (len(table),):
            raise InputError(
                f"X, or a partition of it, has {len(table)} rows, and the {name} has the shape {values.shape}."
            )
        is_class = name == target and classes is not None
        table = table.append_column(
            name, to_array(np.searchsorted(classes, values) if is_class else values)
        )  # type: ignore[arg-type]
    return MemoryPartition(table)


def _schema_of(partition: MemoryPartition) -> pa.Schema:
    return partition.table.schema


def _blocks(collection: Any) -> list[Any]:
    if hasattr(collection, "map_partitions"):
        return list(collection.to_delayed())
    return list(
        (collection.rechunk({1: -1}) if collection.ndim == 2 else collection).to_delayed().ravel()
    )


def _lazy_partitions(
    data: Any, names: Sequence[str], extras: Mapping[str, Any], target: str, classes: Array | None
) -> list[Any]:
    import dask

    blocks, columns = _blocks(data), {}
    for name, values in extras.items():
        if (
            hasattr(values, "rechunk")
            and hasattr(data, "rechunk")
            and not np.isnan(values.size + data.size)
        ):
            values = values.rechunk({0: data.chunks[0]})
        if is_lazy(values) and len(own := _blocks(values)) == len(blocks):
            columns[name] = own
        else:
            sizes = dask.compute(*map(dask.delayed(len), blocks))
            columns[name] = np.split(np.asarray(values), np.cumsum(sizes)[:-1])
    make = dask.delayed(_as_partition)
    tasks = [
        make(block, names, {name: own[index] for name, own in columns.items()}, target, classes)
        for index, block in enumerate(blocks)
    ]
    client = current_client()
    return list(client.compute(tasks) if client else dask.compute(*tasks))


def frame_table(
    runner: Runner,
    data: Any,
    names: Sequence[str],
    extras: Mapping[str, Any],
    target: str = "",
    classes: Array | None = None,
) -> Table:
    """`extras` are further columns. Labels in the column `target` become indices into `classes`."""
    if is_lazy(data):
        partitions = _lazy_partitions(data, names, extras, target, classes)
    else:
        whole, rows = (
            _as_partition(data, names, extras, target, classes).table,
            max(PARTITION_CELLS // 4 // len(names), 1),
        )
        # `take` copies, whereas a slice would carry the whole table to a worker.
        ranges = [
            np.arange(start, min(start + rows, len(whole))) for start in range(0, len(whole), rows)
        ]
        partitions = [
            runner.share(MemoryPartition(part))
            for part in (map(whole.take, ranges) if ranges[1:] else [whole])
        ]
    return Table(
        IN_MEMORY, common_schema(runner.gather(runner.map(_schema_of, partitions))), partitions
    )

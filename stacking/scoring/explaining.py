"""Find one row of a table, and give its reasons."""

from typing import Any

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.features.reader import CellReader
from stacking.model.stack import Stack
from stacking.runtime.runner import Runner
from stacking.scoring.layout import passed_through
from stacking.scoring.partitions import Scoring, explain_rows
from stacking.scoring.reasons import reasons_of
from stacking.tables.batch import Batch, Origin
from stacking.tables.keys import hash_ids
from stacking.tables.table import Table


def _count(partition: Any, columns: pa.Schema) -> int:
    return sum(map(len, partition.batches(columns)))


def _find(partition: Any, columns: pa.Schema, ids: list[str], wanted: int) -> list[Batch]:
    """`wanted` is the hash of the id or, with no ids, the row's place in the partition."""
    found = []
    for batch in partition.batches(columns):
        keys = hash_ids([batch.column(name) for name in ids]) if ids else np.arange(len(batch))
        for row in np.flatnonzero(keys == wanted)[:2]:
            file, number = batch.locate(row)
            found.append(
                Batch(batch.table.take([row]), [Origin(file, number - 1, 1)], batch.decimals)
            )
        wanted -= 0 if ids else len(batch)
    return found


def explain_row(runner: Runner, stack: Stack, table: Table, row: str) -> dict[str, Any]:
    schema, ids = stack.schema, stack.schema.ids
    columns = table.select(list(dict.fromkeys([*schema.columns, *ids])), "The model needs it.")
    if ids:
        values = row.split(",", len(ids) - 1)
        wanted, what = (
            [int(hash_ids([pa.array([value]) for value in values])[0])] * len(table.partitions),
            f"{','.join(ids)} {row}",
        )
    elif row.isdecimal():
        sizes = runner.gather(
            runner.map(_count, table.partitions, table.select(schema.columns[:1]))
        )
        wanted, what = (int(row) - 1 - np.cumsum([0, *sizes[:-1]])).tolist(), f"number {row}"
    else:
        raise InputError("The model was trained with no --id, so --row is a row's number, from 1.")
    tasks = [
        runner.submit(_find, partition, columns, ids, own)
        for partition, own in zip(table.partitions, wanted, strict=True)
    ]
    if len(found := [batch for batches in runner.gather(tasks) for batch in batches]) != 1:
        raise InputError(
            f"{table.name} has {'several rows' if found else 'no row'} with the {what}."
        )
    job = Scoring(
        CellReader(schema, table.formats), columns, passed_through(schema, ids), table.batch_cells
    )
    explained = explain_rows(found[0], stack, job).to_pylist()[0]
    return {name: value for name, value in explained.items() if not name.startswith("reason_")} | {
        "reasons": reasons_of(explained)
    }

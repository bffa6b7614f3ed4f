"""Give the rows a column that only the table of labels has, such as a chargeback's amount."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from stacking.features.labels import LabelColumns, LabelIndex, Labels
from stacking.runtime.runner import Runner, together
from stacking.tables.batch import Batch
from stacking.tables.keys import hash_ids
from stacking.tables.table import Partition, Table


def _read(partition: Partition, stored: pa.Schema) -> list[Batch]:
    return list(partition.batches(stored))


def _index(parts: list[list[Batch]], stored: pa.Schema, ids: list[str], name: str) -> LabelIndex:
    """Of several entries for one id, the first counts."""
    batches = [batch for part in parts for batch in part]
    entries = pa.concat_tables([batch.table for batch in batches] or [stored.empty_table()])
    hashes, firsts = np.unique(hash_ids([entries[column] for column in ids]), return_index=True)
    values = entries[name].take(firsts).combine_chunks()
    marks = batches[0].decimals if batches else {}
    return LabelIndex(
        ids=hashes,
        values=pa.concat_arrays([values, pa.nulls(1, values.type)]),
        times=None,
        decimals={column: mark for column, mark in marks.items() if column == name},
        positive=None,
    )


def with_label_columns(
    runner: Runner, table: Table, labels: Labels, listed: Table, names: Sequence[str]
) -> Table:
    """`listed` is the table of `labels`. A row that it does not list has missing values."""
    ids = labels.columns.ids
    for name in names:
        stored = listed.select([*ids, name])
        parts = runner.map(_read, listed.partitions, stored)
        column = replace(
            labels,
            columns=LabelColumns(ids=ids, target=name, classes=None),
            index=runner.submit(_index, together(parts), stored, ids, name),
            value_type=stored.field(name).type,
        )
        table = column.join(runner, table)
    return table

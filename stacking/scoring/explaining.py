"""Give the reasons of a night's alerts, or of one row that is looked up in a table."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict, cast

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.features.background_tables import NO_TABLES, BackgroundTables
from stacking.features.stage import FeatureBatch, FeatureReader, FeatureTable, open_features
from stacking.model.level import rows_by_code
from stacking.model.records import Array
from stacking.model.stack import Stack
from stacking.runtime.runner import Future, Runner
from stacking.scoring.alert_rows import AlertRows
from stacking.scoring.alerts import ROW_BITS
from stacking.scoring.layout import passed_cells, passed_through, score_table
from stacking.scoring.plan import ScoringPlan
from stacking.scoring.reasons import Reason, column_effects, reason_columns, reasons_of
from stacking.tables.batch import Batch, Origin
from stacking.tables.formats import Formats
from stacking.tables.keys import hash_ids
from stacking.tables.sources import Source
from stacking.tables.table import Partition


class Explanation(TypedDict):
    """It also has the row's ids and, with many classes, their scores, named as in a score file."""

    score: NotRequired[float]
    prediction: object
    reasons: list[Reason]


def _explain(batch: FeatureBatch, stack: Stack, passed: dict[str, str]) -> pa.Table:
    """The rows of a score file, with the columns of the reasons after them."""
    scores = stack.scores(batch.x, batch.segments)
    effects = column_effects(stack, batch.x, batch.segments)
    table = score_table(stack, passed_cells(batch.raw.table, passed), scores)
    for name, column in reason_columns(stack, batch.raw.table, effects).items():
        table = table.append_column(name, column)
    return table


def explain_batch(batch: FeatureBatch, stack: Stack, ids: Sequence[str] = ()) -> list[Explanation]:
    explanations = []
    for row in _explain(batch, stack, passed_through(stack.schema, ids)).to_pylist():
        scores = {name: value for name, value in row.items() if not name.startswith("reason_")}
        explanations.append(cast(Explanation, scores | {"reasons": reasons_of(row)}))
    return explanations


def _explain_partition(
    number: int, places: Array, ranks: Array, stack: Stack, plan: ScoringPlan
) -> pa.Table:
    """The alerts of one partition, from the cells that were kept when it was scored."""
    batches = AlertRows.load(plan.staged(number, "alerts")).batches(places)
    table = pa.concat_tables(
        _explain(plan.reader.read(batch), stack.exact(), plan.passed) for batch in batches
    )
    if not plan.passed:  # nothing else says which row an alert is
        origins = [origin for batch in batches for origin in batch.origins]
        table = table.add_column(0, "row", pa.array([origin.first_row + 1 for origin in origins]))
        table = table.add_column(0, "file", pa.array([origin.file for origin in origins]))
    return table.add_column(0, "rank", pa.array(ranks[np.argsort(places)]))


def explain_alerts(
    runner: Runner, places: Array, stack: Future[Stack], plan: Future[ScoringPlan]
) -> pa.Table:
    """The table of alerts. `places` are those of its rows, the highest score first."""
    tasks = [
        runner.submit(_explain_partition, number, places[alerts], alerts + 1, stack, plan)
        for number, alerts in rows_by_code(places >> ROW_BITS)
    ]
    return pa.concat_tables(runner.gather(tasks, "Explaining alerts")).sort_by("rank")


def _one_row(batch: Batch, row: int) -> Batch:
    file, number = batch.locate(row)
    return Batch(batch.table.take([row]), [Origin(file, number - 1, 1)], batch.decimals)


def _rows_with_id(partition: Partition, reader: FeatureReader, id_hash: int) -> list[Batch]:
    matches = []
    for batch in reader.batches(partition):
        hashes = hash_ids([batch.raw.column(name) for name in reader.schema.ids])
        rows = np.flatnonzero(hashes == id_hash)[:2]  # two are already too many
        matches += [_one_row(batch.raw, row) for row in rows]
    return matches


def _find_by_id(runner: Runner, features: FeatureTable, row: str) -> Batch:
    ids = features.reader.schema.ids
    values = row.split(",", len(ids) - 1)
    id_hash = int(hash_ids([pa.array([value]) for value in values])[0])
    tasks = runner.map(_rows_with_id, features.partitions, runner.share(features.reader), id_hash)
    matches = [match for in_partition in runner.gather(tasks) for match in in_partition]
    if len(matches) != 1:
        how_many = "several rows" if matches else "no row"
        raise InputError(f"{features.table.name} has {how_many} with the {','.join(ids)} {row}.")
    return matches[0]


def _count_rows(partition: Partition, reader: FeatureReader) -> int:
    return sum(map(len, reader.batches(partition)))


def _row_at(partition: Partition, reader: FeatureReader, place: int) -> Batch:
    for batch in reader.batches(partition):
        if place < len(batch):
            return _one_row(batch.raw, place)
        place -= len(batch)
    raise InputError("The table changed while it was being read. Run again once it is whole.")


def _find_by_number(runner: Runner, features: FeatureTable, row: str) -> Batch:
    if not row.isdecimal():
        raise InputError("The model was trained with no --id, so --row is a row's number, from 1.")
    reader = features.reader
    one_column = runner.share(reader.only(reader.schema.columns[:1]))
    sizes = runner.gather(runner.map(_count_rows, features.partitions, one_column))
    place = int(row) - 1
    for partition, size in zip(features.partitions, sizes, strict=True):
        if 0 <= place < size:
            return runner.result(runner.submit(_row_at, partition, runner.share(reader), place))
        place -= size
    raise InputError(f"{features.table.name} has no row with the number {row}.")


def explain_row(
    runner: Runner,
    stack: Stack,
    source: Source,
    *,
    formats: Formats,
    row: str,
    tables: BackgroundTables = NO_TABLES,
) -> Explanation:
    """`row` is an id or, if the model has none, a number from 1."""
    schema = stack.schema
    features = open_features(
        runner,
        source,
        schema,
        formats,
        background=tables.open(runner, schema, formats),
        also=schema.ids,
        remedy="The model needs it.",
    )
    find = _find_by_id if schema.ids else _find_by_number
    batch = features.reader.read(find(runner, features, row))
    [explanation] = explain_batch(batch, stack, schema.ids)
    return explanation

"""The last pass over the table: every row's out-of-fold outputs, as a meta set and metrics."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from stacking.metrics.learners import meta_set, predictions_by_name
from stacking.metrics.paired import Paired
from stacking.metrics.tally import Tallies, Tally, add_tallies, is_coarse
from stacking.model.level import FEATURES, Level, level_inputs
from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.runtime.runner import Future, Runner, together
from stacking.tables.keys import hash_ids, uniform
from stacking.training.copies import distinct_shares
from stacking.training.levels import FittedLevel
from stacking.training.out_of_fold import Predictions, fill_in
from stacking.training.plan import TrainingPlan
from stacking.training.rows import BatchRows, Rows
from stacking.training.sinks import Sink, StoredSet
from stacking.training.table import NumberedPartition, NumberingReader

PAIRING_STREAM = 4


@dataclass
class MetaTrainSet:
    """`tallies` and `paired` have each of `predictor_names`, in that order."""

    stored: StoredSet
    tallies: Tallies
    paired: Paired

    def __add__(self, later: "MetaTrainSet") -> "MetaTrainSet":
        return MetaTrainSet(
            stored=self.stored + later.stored,
            tallies=add_tallies([self.tallies, later.tallies]),
            paired=self.paired + later.paired,
        )


@dataclass(frozen=True)
class _MetaPass:
    schema: Schema
    outlines: list[Level]  # without their fits
    sink: Sink
    coarse: bool
    class_weights: Array | None  # which undo the copies of each class
    # With no id, and not every row in the set, each needs its place in the table.
    numbers_rows: bool


def make_meta_train_set(
    runner: Runner, plan: TrainingPlan, levels: list[FittedLevel], sink: Sink
) -> MetaTrainSet:
    table = plan.table
    has_every_row = table.folds.predicts_every_row and not table.census.skipped.total()
    meta_pass = _MetaPass(
        schema=plan.schema,
        outlines=[level.empty_level() for level in plan.levels],
        sink=sink,
        coarse=is_coarse(table.census.rows, len(plan.schema.classes)),
        class_weights=distinct_shares(runner, plan),
        numbers_rows=not has_every_row and not plan.schema.ids,
    )
    # A level whose every row was in the sample has no row left to predict, and so needs no fits.
    no_fits: Future[Level | None] = runner.share(None)
    fold_fits = together(level.fold_fits or no_fits for level in levels)
    kept = together([level.predictions for level in levels])
    reader = table.numbering_reader(runner)
    shared = runner.share(meta_pass)
    parts = [
        runner.submit(_meta_part, partition, reader, shared, kept, fold_fits)
        for partition in table.partitions(runner)
    ]
    return runner.total(parts, "Reducing to the meta set")


def _out_of_fold(
    rows: Rows, kept: list[Predictions], fold_fits: list[Level | None]
) -> list[Predictions]:
    """Level by level. A row that one level has no output for gets none from those above."""
    levels: list[Predictions] = []
    for level_kept, level in zip(kept, fold_fits, strict=True):
        if level is None:
            levels.append(level_kept.of_rows(rows.numbers))
            continue
        if levels:
            rows = rows.where(levels[-1].has(rows.numbers))
        sources = [rows.x, *(below.outputs_of(rows.numbers) for below in levels)]
        levels.append(
            fill_in(level_kept, level, replace(rows, x=level_inputs(level.reads, sources)))
        )
    return levels


def _meta_part(
    partition: NumberedPartition,
    reader: NumberingReader,
    meta_pass: _MetaPass,
    kept: list[Predictions],
    fold_fits: list[Level | None],
) -> MetaTrainSet:
    ids = meta_pass.schema.ids
    needs_features = any(FEATURES in level.reads for level in fold_fits if level)
    first_row = partition.offsets.read
    tables = []
    id_hashes = []
    total = None
    for read in reader.read(partition, features=needs_features, also=ids):
        levels = _out_of_fold(read.rows, kept, fold_fits)
        tables.append(_meta_table(read, first_row, levels, meta_pass))
        if ids:
            usable_ids = [read.batch.column(name).filter(read.is_usable) for name in ids]
            id_hashes.append(hash_ids(usable_ids))
        judged = _judge(read.rows, levels, meta_pass)
        total = judged if total is None else total + judged
        first_row += len(read.batch)
    assert total is not None
    stored = meta_pass.sink.store(f"train-{partition.offsets.partition}", tables, id_hashes)
    return replace(total, stored=stored)


def _meta_table(
    read: BatchRows, first_row: int, levels: list[Predictions], meta_pass: _MetaPass
) -> pa.Table:
    """The rows that the first level has an output for."""
    schema = meta_pass.schema
    first = levels[0]
    has_output = first.has(read.rows.numbers)
    places_in_batch = np.flatnonzero(read.is_usable)[has_output]
    leading = {name: read.batch.column(name).take(places_in_batch) for name in schema.ids}
    if meta_pass.numbers_rows:
        leading["row"] = pa.array(first_row + places_in_batch)
    fold_name = "_fold" if "fold" in (*schema.ids, schema.target) else "fold"
    leading[fold_name] = pa.array(first.folds)
    outputs = [level.outputs_of(first.numbers) for level in levels]
    return meta_set(schema, leading, read.rows.y[has_output], meta_pass.outlines, outputs)


def _judge(rows: Rows, levels: list[Predictions], meta_pass: _MetaPass) -> MetaTrainSet:
    """On the rows that the last level predicted, so that all predictors are judged alike."""
    rows = replace(rows, x=rows.x[:0]).where(levels[-1].has(rows.numbers))
    if meta_pass.class_weights is not None:
        weights = meta_pass.class_weights[rows.strata]
        rows.weights = weights if rows.weights is None else weights * rows.weights
    classes = len(meta_pass.schema.classes)
    outputs = [level.outputs_of(rows.numbers) for level in levels]
    by_name: dict[str, Array] = predictions_by_name(meta_pass.outlines, outputs)
    tallies = {
        name: Tally.of(predictions, rows.y, classes, rows.weights, rows.amounts, meta_pass.coarse)
        for name, predictions in by_name.items()
    }
    lots = uniform(rows.numbers, PAIRING_STREAM)
    paired = Paired.of(np.array(list(by_name.values())), rows.y, classes, rows.weights, lots)
    return MetaTrainSet(StoredSet(), tallies, paired)

"""The last passes of training: every row's out-of-fold outputs, and the test table's, partition by partition."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from stacking.evaluation.labelled import LabelReader
from stacking.evaluation.sums import Measures, Sums
from stacking.features.reader import CellReader
from stacking.metrics.learners import meta_set, predictions_by_name
from stacking.metrics.paired import Paired
from stacking.metrics.tally import Tallies, Tally, add_tallies
from stacking.model.level import Level, level_inputs
from stacking.model.records import Array
from stacking.model.stack import Stack
from stacking.runtime.runner import add_up
from stacking.tables.batch import compacted
from stacking.tables.duplicates import save_hashes
from stacking.tables.keys import hash_ids, uniform
from stacking.tables.writing import write_parquet
from stacking.training.folds import Folds, numbered_rows
from stacking.training.rows import RowReader, Rows
from stacking.training.samples import Known

PAIRING_STREAM = 4


@dataclass
class MetaPart:
    """A meta set is in `tables` or, if it was written, in the files `urls`."""

    tallies: Tallies = field(default_factory=dict)
    schema: pa.Schema | None = None
    tables: list[pa.Table] = field(default_factory=list)
    urls: list[str] = field(default_factory=list)
    hashes: dict[str, list[int]] = field(default_factory=dict)
    paired: list[Paired] = field(default_factory=list)  # of the meta train set; at most one
    sums: list[Sums] = field(default_factory=list)  # of a test table with labels; at most one

    def judge(self, levels: list[Level], outputs: list[Array], rows: Rows, coarse: bool) -> None:
        """On the rows that have an output of the last level, so that all predictors are judged alike."""
        is_judged = ~np.isnan(outputs[-1][0])
        rows = rows.where(is_judged)
        classes = levels[0].classes
        predictions = predictions_by_name(levels, [each[:, is_judged] for each in outputs])
        tallies = {
            name: Tally.of(each, rows.y, classes, rows.weights, rows.amounts, coarse)
            for name, each in predictions.items()
        }
        self.tallies = add_tallies([self.tallies, tallies])
        lots = uniform(rows.numbers, PAIRING_STREAM)
        paired = Paired.of(
            np.array(list(predictions.values())), rows.y, classes, rows.weights, lots
        )
        self.paired = _total([*self.paired, paired])

    def keep(self, tables: Iterable[pa.Table], url: str | None) -> "MetaPart":
        """With no URL the tables stay in memory, and with an empty one they are dropped."""
        self.tables = [table for table in tables if url != ""]
        self.schema = self.tables[0].schema if self.tables else None
        if url and self.tables:
            write_parquet(url, self.schema, self.tables)
            self.tables, self.urls = [], [url]
        self.tables = list(map(compacted, self.tables))
        return self

    @staticmethod
    def merge(parts: list["MetaPart"]) -> "MetaPart":
        return MetaPart(
            add_tallies([part.tallies for part in parts]),
            next((part.schema for part in parts if part.schema), None),
            [table for part in parts for table in part.tables],
            [url for part in parts for url in part.urls],
            {url: starts for part in parts for url, starts in part.hashes.items()},
            _total([paired for part in parts for paired in part.paired]),
            _total([sums for part in parts for sums in part.sums]),
        )


def _total(items: list[Any]) -> list[Any]:
    return [add_up(items)] if items else []


@dataclass
class TrainingPass:
    folds: Folds
    outlines: list[Level]  # without their fits
    coarse: bool
    numbered: (
        bool  # whether rows need their place in the table, having no id and not all being there
    )


def _out_of_fold(rows: Rows, known: list[Known], held_out: list[Level | None]) -> list[Array]:
    sources: list[Any] = [rows.x]
    for own, level in zip(known, held_out, strict=True):
        outputs = own.outputs_of(rows.numbers)
        if level is not None and rows.folds is not None:
            has_inputs = [~np.isnan(each[0]) for each in sources[1:]]
            rest = np.flatnonzero(np.all([np.isnan(outputs[0]), *has_inputs], axis=0))
            x = level_inputs(level.reads, sources).take(rest, axis=1)
            outputs[:, rest] = level.held_out(x, rows.segments[rest], rows.folds[:, rest])
        sources.append(outputs)
    return sources[1:]


def meta_train_part(
    partition: Any,
    before: Array,
    first_row: int,
    url: str | None,
    reader: RowReader,
    job: TrainingPass,
    known: list[Known],
    held_out: list[Level | None],
) -> MetaPart:
    part, schema, hashes = MetaPart(), reader.schema, []
    needs_features = any(level is not None and 0 in level.reads for level in held_out)

    def tables(row: int) -> Iterator[pa.Table]:
        for batch, rows, usable in numbered_rows(
            partition, before, reader, job.folds, needs_features, schema.ids
        ):
            assert rows.folds is not None
            outputs = _out_of_fold(rows, known, held_out)
            part.judge(job.outlines, outputs, rows, job.coarse)
            folds, (is_known, places) = rows.folds[0].copy(), known[0].find(rows.numbers)
            folds[is_known] = known[0].folds[places]
            leading = {name: batch.column(name).filter(usable) for name in schema.ids}
            if leading:
                hashes.append(hash_ids(list(leading.values()), same_types=True))
            elif job.numbered:
                leading["row"] = pa.array(row + np.flatnonzero(usable))
            row += len(batch)
            leading["fold" if "fold" not in (*schema.ids, schema.target) else "_fold"] = pa.array(
                folds
            )
            yield meta_set(schema, leading, rows.y, job.outlines, outputs).filter(
                ~np.isnan(outputs[0][0])
            )

    part.keep(tables(first_row), url)
    if url and hashes:
        part.hashes = {f"{url}.ids": save_hashes(hashes, f"{url}.ids")}
    return part


@dataclass
class TestPass:
    cells: CellReader
    columns: pa.Schema
    batch_cells: int
    labels: LabelReader | None  # if the table has them
    measures: Measures


def meta_test_part(partition: Any, url: str | None, stack: Stack, job: TestPass) -> MetaPart:
    part, schema = MetaPart(), stack.schema

    def tables() -> Iterator[pa.Table]:
        for batch in partition.batches(job.columns, job.batch_cells):
            y = None
            if job.labels:
                rows, outputs = job.labels.read(batch, 0, [stack], with_learners=True)
                part.sums = _total([*part.sums, Sums.of(rows, job.measures)])
                y = rows.y
            else:
                encoded = job.cells.all_features(batch)
                outputs = stack.outputs(encoded.x, encoded.segments)
            yield meta_set(
                schema, {name: batch.column(name) for name in schema.ids}, y, stack.levels, outputs
            )

    return part.keep(tables(), url)

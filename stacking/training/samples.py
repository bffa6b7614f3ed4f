"""Gather the rows that the fits need onto workers: all of them or, past the cap, a sample."""

import operator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stacking.features.reader import CellReader
from stacking.model.form import Form
from stacking.model.level import level_inputs, rows_by_code
from stacking.model.records import Array, Record, digest
from stacking.runtime.runner import Future, Runner
from stacking.steps.step import Columns
from stacking.tables.keys import uniform
from stacking.tables.table import Table
from stacking.training.census import class_of
from stacking.training.folds import Folds, numbered_rows
from stacking.training.rows import RowReader, Rows
from stacking.training.streams import Draw

MOST_SHARDS = 128
SHARD_ROWS = 8192
SEGMENT_OVERHEAD_ROWS = 128  # a segment costs about as much as these rows do, however small it is


@dataclass
class Sample:
    rows: Rows  # in the table's order
    unlabeled: Rows | None
    totals: Array  # the table's rows of each class, or of each segment and class
    digest: str = ""
    fitted_steps: dict[Any, tuple[list[Form], Columns]] = field(
        default_factory=dict
    )  # tasks on one worker share these

    def __post_init__(self) -> None:
        self.digest = digest([self.rows, self.unlabeled, self.totals])

    def __sizeof__(self) -> int:
        """For Dask's accounts of memory."""
        return sum(rows.__sizeof__() for rows in (self.rows, self.unlabeled) if rows is not None)


def sampling_shifts(rows: Rows, totals: Array) -> Array:
    """The log of how many of the table's rows each sampled row stands for, by class."""
    return np.log(
        np.maximum(totals, 1) / np.maximum(np.bincount(class_of(rows), minlength=len(totals)), 1)
    )


@dataclass(eq=False)
class Known(Record):
    """A level's out-of-fold outputs for rows of the sample."""

    numbers: Array  # rising
    outputs: Array  # (outputs, rows)
    folds: Array  # of the first repeat

    @staticmethod
    def concat(parts: list["Known"]) -> "Known":
        numbers = np.concatenate([part.numbers for part in parts])
        order = np.argsort(numbers)
        return Known(
            numbers[order],
            np.hstack([part.outputs for part in parts])[:, order],
            np.concatenate([part.folds for part in parts])[order],
        )

    def find(self, numbers: Array) -> tuple[Array, Array]:
        """Which of these rows are known, and where those are."""
        places = np.searchsorted(self.numbers, numbers)
        is_known = np.append(self.numbers, -1)[places] == numbers
        return is_known, places[is_known]

    def outputs_of(self, numbers: Array) -> Array:
        is_known, places = self.find(numbers)
        outputs = np.full((len(self.outputs), len(numbers)), np.nan)
        outputs[:, is_known] = self.outputs[:, places]
        return outputs


@dataclass
class Sampling:
    rates: Array  # (segments + 1, classes), or one row for all
    seed: int

    def keeps(self, rows: Rows) -> Array:
        draws = uniform(rows.numbers, Draw.SAMPLE.stream(self.seed))
        return draws < self.rates[rows.segments % len(self.rates), class_of(rows)]


def deal_segments(sizes: Array) -> Array:
    """The shard of each segment. A shard is one task, which fits many small segments."""
    costs = np.where(sizes > 0, sizes + SEGMENT_OVERHEAD_ROWS, 0)
    return np.unique(
        (np.cumsum(costs) - np.maximum(costs, 1)).clip(0)
        // max(SHARD_ROWS, costs.sum() // MOST_SHARDS),
        return_inverse=True,
    )[1]


def _in_shards(parts: list[Rows], shard_of: Array) -> list[Rows]:
    rows = Rows.concat(parts)
    if not shard_of.any():
        return [rows]
    places = dict(rows_by_code(shard_of[rows.segments]))
    return [rows.take(places.get(shard, np.empty(0, int))) for shard in range(shard_of.max() + 1)]


def _sample_partition(
    partition: Any,
    before: Array,
    reader: RowReader,
    folds: Folds,
    sampling: Sampling,
    shard_of: Array,
) -> list[Rows]:
    batches = numbered_rows(partition, before, reader, folds, features=True)
    return _in_shards([rows.where(sampling.keeps(rows)) for _, rows, _ in batches], shard_of)


def _count_rows(partition: Any, columns: Any) -> int:
    return sum(map(len, partition.batches(columns)))


def _sample_unlabeled(
    partition: Any,
    before: int,
    cells: CellReader,
    columns: Any,
    sampling: Sampling,
    shard_of: Array,
) -> list[Rows]:
    parts = [
        Rows(
            np.zeros(0),
            np.zeros(0, np.int32),
            np.zeros(0, int),
            np.zeros((len(cells.schema.features), 0)),
        )
    ]
    for batch in partition.batches(columns):
        encoded, size = cells.all_features(batch), len(batch)
        segments = np.full(size, -1, np.int32) if encoded.segments is None else encoded.segments
        rows = Rows(np.zeros(size), segments, before + np.arange(size), encoded.x)
        parts.append(rows.where(sampling.keeps(rows)))
        before += size
    return _in_shards(parts, shard_of)


def _join_shard(labelled: list[Rows], unlabeled: list[Rows], totals: Array) -> Sample:
    return Sample(Rows.concat(labelled), Rows.concat(unlabeled) if unlabeled else None, totals)


def gather_unlabeled(
    runner: Runner, table: Table, cells: CellReader, room: float, seed: int, shard_of: Array
) -> list[Future]:
    """`room` is the most rows to keep."""
    columns = table.select(cells.schema.columns)
    sizes = runner.gather(
        runner.map(_count_rows, table.partitions, table.select(cells.schema.columns[:1]))
    )
    sampling, shared = Sampling(np.array([[room / max(sum(sizes), 1)]]), seed), runner.share(cells)
    starts = np.cumsum([0, *sizes]).tolist()
    return [
        runner.submit(_sample_unlabeled, each, start, shared, columns, sampling, shard_of)
        for each, start in zip(table.partitions, starts, strict=False)
    ]


def gather_shards(
    runner: Runner,
    table: Table,
    befores: list[Array],
    reader: Future,
    folds: Folds,
    sampling: Sampling,
    shard_of: Array,
    unlabeled: list[Future],
) -> list[Future]:
    """Route every sampled row to the shard of its segment. A table with no segments makes one shard."""
    common = reader, *map(runner.share, (folds, sampling, shard_of))
    labelled = [
        runner.submit(_sample_partition, each, before, *common)
        for each, before in zip(table.partitions, befores, strict=True)
    ]
    totals = runner.share(folds.totals)
    return [
        runner.submit(
            _join_shard,
            runner.map(operator.getitem, labelled, shard),
            runner.map(operator.getitem, unlabeled, shard),
            totals,
        )
        for shard in range(shard_of.max() + 1)
    ]


def _level_rows(shard: Sample, known: list[Known], reads: list[int], sampling: Sampling) -> Rows:
    """The rows that every earlier level has an output for, with the columns that this level reads."""
    rows = shard.rows if 0 in reads else replace(shard.rows, x=None)
    rows = rows.where(
        np.all([sampling.keeps(rows), *(each.find(rows.numbers)[0] for each in known)], axis=0)
    )
    sources: list[Any] = [rows.x, *(each.outputs_of(rows.numbers) for each in known)]
    return replace(rows, x=level_inputs(reads, sources))


def _count_eligible(shard: Sample, known: list[Known], classes: int) -> Array:
    """(2, classes): the shard's rows, and those of them that every earlier level has an output for."""
    labels = class_of(shard.rows)
    is_known = np.all(
        [np.ones(len(labels), bool), *(each.find(shard.rows.numbers)[0] for each in known)], axis=0
    )
    return np.array([np.bincount(each, minlength=classes) for each in (labels, labels[is_known])])


def _join_pool(parts: list[Rows], counts: list[Array], totals: Array) -> Sample:
    rows, (sampled, eligible) = Rows.concat(parts), np.sum(counts, axis=0)
    # Rows that are out for their fold, such as the first block in time, are not a sampling to correct for.
    return Sample(
        rows.take(np.argsort(rows.numbers)),
        None,
        np.round(totals * eligible / np.maximum(sampled, 1)).astype(np.int64)[None],
    )


def gather_pool(
    runner: Runner,
    shards: list[Future],
    known: list[Future],
    reads: list[int],
    sampling: Sampling,
    totals: Array,
) -> Future:
    """One sample over all segments, for a later level or for the pooled learner."""
    parts, counts = (
        runner.map(_level_rows, shards, known, reads, sampling),
        runner.map(_count_eligible, shards, known, len(totals)),
    )
    return runner.submit(_join_pool, parts, counts, totals)

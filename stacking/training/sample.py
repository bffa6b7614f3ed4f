"""Gather the rows that the fits need onto workers: all of them or, past the cap, a sample."""

from dataclasses import dataclass, field, replace
from itertools import accumulate, chain

import numpy as np

from stacking.features.stage import FeatureReader, FeatureTable
from stacking.model.level import FEATURES, level_inputs, rows_by_code
from stacking.model.records import Array
from stacking.runtime.runner import Future, Runner, together
from stacking.tables.table import Partition
from stacking.training.cap import Sampling
from stacking.training.out_of_fold import Predictions
from stacking.training.own_samples import OwnSamples
from stacking.training.plan import TrainingPlan
from stacking.training.rows import Rows
from stacking.training.shard import Shard
from stacking.training.table import NumberedPartition, NumberingReader

MOST_SHARDS = 128
SHARD_ROWS = 8192
SEGMENT_OVERHEAD_ROWS = 128  # a segment costs about as much as these rows do, however small it is


@dataclass(frozen=True)
class Sample:
    """The rows of a level's fits.

    Nothing is scattered, so Dask can make again what a lost worker held.
    """

    shards: list[Future[Shard]]  # for the fits of each segment
    pool: Future[Shard]  # for the fits on all segments together
    own: OwnSamples = field(default_factory=dict)  # for the fits that draw their own rows


def assign_shards(rows_per_segment: Array) -> Array:
    """The shard of each segment. A shard is one task, which fits many small segments."""
    costs = np.where(rows_per_segment > 0, rows_per_segment + SEGMENT_OVERHEAD_ROWS, 0)
    cost_per_shard = max(SHARD_ROWS, costs.sum() // MOST_SHARDS)
    starts = (np.cumsum(costs) - np.maximum(costs, 1)).clip(0)
    return np.unique(starts // cost_per_shard, return_inverse=True)[1]


@dataclass(frozen=True)
class _Routing:
    sampling: Sampling
    shard_of_segment: Array

    def sampled(self, rows: Rows) -> Rows:
        return rows.where(self.sampling.keeps(rows))

    def by_shard(self, parts: list[Rows]) -> list[Rows]:
        rows = Rows.concat(parts)
        shards = self.shard_of_segment.max() + 1
        if shards == 1:
            return [rows]
        places = dict(rows_by_code(self.shard_of_segment[rows.segments]))
        return [rows.take(places.get(shard, np.empty(0, int))) for shard in range(shards)]


def _sample_partition(
    partition: NumberedPartition, reader: NumberingReader, routing: _Routing
) -> list[Rows]:
    batches = reader.read(partition, features=True)
    return routing.by_shard([routing.sampled(read.rows) for read in batches])


def _count_rows(partition: Partition, reader: FeatureReader) -> int:
    return sum(map(len, reader.only(reader.schema.columns[:1]).batches(partition)))


def _sample_unlabeled(
    partition: Partition, first_row: int, reader: FeatureReader, routing: _Routing
) -> list[Rows]:
    parts = []
    for batch in chain([reader.empty()], reader.batches(partition)):
        rows = Rows.of(np.zeros(len(batch)), batch.segments)
        parts.append(routing.sampled(replace(rows, x=batch.x, numbers=rows.numbers + first_row)))
        first_row += len(batch)
    return routing.by_shard(parts)


def _draw_unlabeled(
    runner: Runner, plan: TrainingPlan, table: FeatureTable, shard_of_segment: Array
) -> list[Future[list[Rows]]]:
    reader = runner.share(table.reader)
    sizes = runner.gather(runner.map(_count_rows, table.partitions, reader))
    room = max(plan.caps.sampled_counts.sum(), plan.recipe.max_cells / len(plan.schema.features))
    sampling = Sampling(np.array([[room / max(sum(sizes), 1)]]), plan.recipe.seed)
    routing = runner.share(_Routing(sampling, shard_of_segment))
    first_rows = accumulate(sizes, initial=0)
    return [
        runner.submit(_sample_unlabeled, partition, first_row, reader, routing)
        for partition, first_row in zip(table.partitions, first_rows, strict=False)
    ]


def _join_shard(labelled: list[Rows], unlabeled: list[Rows], totals: Array) -> Shard:
    return Shard(Rows.concat(labelled), Rows.concat(unlabeled) if unlabeled else None, totals)


def draw_sample(runner: Runner, plan: TrainingPlan, unlabeled_table: FeatureTable | None) -> Sample:
    """One pass, which routes every sampled row to the shard of its segment."""
    shard_of_segment = assign_shards(plan.caps.sampled_counts.sum(axis=1))
    routing = runner.share(_Routing(plan.caps.table, shard_of_segment))
    reader = plan.table.numbering_reader(runner)
    labelled = runner.map(_sample_partition, plan.table.partitions(runner), reader, routing)
    unlabeled = []
    if unlabeled_table:
        unlabeled = _draw_unlabeled(runner, plan, unlabeled_table, shard_of_segment)
    totals = runner.share(plan.table.census.counts)
    count = shard_of_segment.max() + 1
    parts = zip(runner.unzip(labelled, count), runner.unzip(unlabeled, count), strict=True)
    shards = [
        runner.submit(_join_shard, together(labelled_parts), together(unlabeled_parts), totals)
        for labelled_parts, unlabeled_parts in parts
    ]
    if plan.schema.segment is None:
        return Sample(shards, pool=shards[0])
    return Sample(shards, pool=draw_pool(runner, plan, shards, below=[]))


@dataclass(frozen=True)
class _PoolPart:
    rows: Rows
    sampled: Array  # the shard's rows, by class
    eligible: Array  # those of them that every level below has an output for


def _pool_part(
    shard: Shard, below: list[Predictions], reads: list[int], sampling: Sampling
) -> _PoolPart:
    rows = shard.rows
    is_eligible = np.ones(len(rows), bool)
    for predictions in below:
        is_eligible &= predictions.has(rows.numbers)
    classes = shard.totals.shape[1]
    sampled = np.bincount(rows.strata, minlength=classes)
    eligible = np.bincount(rows.strata[is_eligible], minlength=classes)
    if FEATURES not in reads:
        rows = replace(rows, x=rows.x[:0])  # so that they are not copied
    rows = rows.where(is_eligible & sampling.keeps(rows))
    sources = [rows.x, *(predictions.outputs_of(rows.numbers) for predictions in below)]
    return _PoolPart(replace(rows, x=level_inputs(reads, sources)), sampled, eligible)


def _join_pool(parts: list[_PoolPart], class_totals: Array) -> Shard:
    rows = Rows.concat([part.rows for part in parts])
    sampled = np.sum([part.sampled for part in parts], axis=0)
    eligible = np.sum([part.eligible for part in parts], axis=0)
    # Rows that no fold predicts, such as the first block in time, are not a sampling to correct
    # for.
    totals = np.round(class_totals * eligible / np.maximum(sampled, 1)).astype(np.int64)
    return Shard(rows.take(np.argsort(rows.numbers)), None, totals[None])


def draw_pool(
    runner: Runner,
    plan: TrainingPlan,
    shards: list[Future[Shard]],
    below: list[Future[Predictions]],
) -> Future[Shard]:
    """The rows of all segments for the level above `below`, with the columns that it reads."""
    level = plan.levels[len(below)]
    parts = runner.map(
        _pool_part, shards, together(below), level.reads, plan.caps.levels[level.index]
    )
    return runner.submit(_join_pool, together(parts), plan.table.census.class_totals)

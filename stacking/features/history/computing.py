"""Compute features over partitions: events go to a bucket by their key, and features return."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from stacking.features.history.entity import EntityHistory, Streams
from stacking.features.history.events import NO_KEY, NOT_ASKED, Counting, Events
from stacking.features.history.reading import ROW_BITS, ReadPartition
from stacking.model.per_row import PerRow
from stacking.model.records import Array
from stacking.runtime.runner import Future, Runner, together
from stacking.runtime.shuffle import in_buckets, transposed
from stacking.tables.batch import Batch
from stacking.tables.table import BATCH_CELLS, Partition, Table

ROWS_PER_BUCKET = 200_000  # a bucket is sorted in the processor's cache
MOST_BUCKETS = 1024
FEWEST_SHARED_ROWS = 20_000  # for each thread; fewer are not worth another task
ROWS_TURNED_AT_ONCE = 2**13  # from row by row to feature by feature, inside the cache
SIZE_OVERSTATED = 4
MOST_PARTITION_ROWS = 500_000  # with their features, rows are far wider than in the table


@dataclass(frozen=True, kw_only=True)
class EntityJob:
    entity: int
    counting: Counting
    buckets: int
    slice_starts: Array  # the place of the first row of each partition that comes out

    def history_of(self, events: Events, summaries: Sequence[Streams]) -> EntityHistory:
        return EntityHistory(events, summaries, self.entity, self.counting)


@dataclass(eq=False)
class _Answers(PerRow):
    """Features on their way back to one partition."""

    rows: Array
    features: Array  # (features, rows), but stored row by row


def count_buckets(rows: int, threads: int) -> int:
    at_least = min(threads, rows // FEWEST_SHARED_ROWS)
    return min(max(-(-rows // ROWS_PER_BUCKET), at_least, 1), MOST_BUCKETS)


def _split_events(read: ReadPartition, job: EntityJob) -> list[Events]:
    events = read.events.where(read.events.keys[job.entity] != NO_KEY)
    return in_buckets(events, events.keys[job.entity], job.buckets)


def _split_summary(summary: Streams, job: EntityJob) -> list[Streams]:
    rows = in_buckets(summary.rows, summary.rows.keys, job.buckets)
    labels = in_buckets(summary.labels, summary.labels.keys, job.buckets)
    return [Streams(*pair) for pair in zip(rows, labels, strict=True)]


def bucket_inputs(
    runner: Runner,
    parts: Sequence[Future[ReadPartition]],
    summary: Future[Streams] | None,
    job: Future[EntityJob],
    buckets: int,
) -> list[tuple[Future[list[Events]], Future[list[Streams]]]]:
    """For each bucket, all that is known of its keys."""
    events = transposed(runner, runner.map(_split_events, parts, job), buckets)
    summaries = transposed(
        runner, runner.map(_split_summary, [summary] if summary else [], job), buckets
    )
    return list(zip(events, summaries, strict=True))


def answer_bucket(blocks: list[Events], summaries: list[Streams], job: EntityJob) -> list[_Answers]:
    """The asking table's blocks come first and in order, so its rows win over their copies."""
    events = Events.concat(blocks)
    places = events.places[events.places != NOT_ASKED]
    features = job.history_of(events, summaries).features()
    edges = np.append(np.searchsorted(places, job.slice_starts), len(places))
    return [
        _Answers(places[start:end] - first_place, features[start:end].copy().T)
        for first_place, start, end in zip(job.slice_starts, edges, edges[1:], strict=False)
    ]


@dataclass(frozen=True)
class Slice:
    partition: int
    start: int
    rows: int

    @property
    def first_place(self) -> int:
        return (self.partition << ROW_BITS) + self.start


def cut_into_slices(rows_by_partition: Sequence[int]) -> list[Slice]:
    slices = []
    for partition, rows in enumerate(rows_by_partition):
        count = max(-(-rows // MOST_PARTITION_ROWS), 1)
        edges = [rows * index // count for index in range(count + 1)]
        slices += [
            Slice(partition, start, end - start)
            for start, end in zip(edges, edges[1:], strict=False)
        ]
    return slices


@dataclass(frozen=True)
class ExtendedPartition:
    """Some rows of a partition, with their features of history as further columns."""

    partition: Partition
    start: int
    names: list[str]
    features: Array  # (features, rows)

    def __sizeof__(self) -> int:
        """Overstated, so that Dask spills partitions early and leaves room for the fits."""
        return SIZE_OVERSTATED * self.features.nbytes

    def batches(self, schema: pa.Schema, cells: int = BATCH_CELLS) -> Iterator[Batch]:
        place_of = {name: place for place, name in enumerate(self.names)}
        stored = pa.schema(field for field in schema if field.name not in place_of)
        end = self.start + self.features.shape[1]
        position = 0
        for batch in self.partition.batches(stored, cells * len(stored) // len(schema)):
            first = max(self.start - position, 0)
            last = min(end - position, len(batch))
            if first < last or (not len(batch) and self.start <= position <= end):
                rows = slice(position + first - self.start, position + last - self.start)
                part = batch.slice(first, last)
                columns = [
                    self.features[place_of[name], rows] if name in place_of else part.table[name]
                    for name in schema.names
                ]
                yield replace(part, table=pa.table(columns, schema=schema))
            position += len(batch)
            if position > end:
                return


def _gather_answers(answers: list[_Answers], out: Array) -> None:
    """`out` is (features, rows). A row with no key or no time gets no answer, and so has none."""
    edges = [*range(0, out.shape[1], ROWS_TURNED_AT_ONCE), out.shape[1]]
    cuts = [np.searchsorted(answer.rows, edges) for answer in answers]
    for index, (first, last) in enumerate(pairwise(edges)):
        block = np.full((last - first, len(out)), np.nan, np.float32)
        for answer, cut in zip(answers, cuts, strict=True):
            inside = slice(cut[index], cut[index + 1])
            block[answer.rows[inside] - first] = answer.features.T[inside]
        out[:, first:last] = block.T


def _extend(
    partition: Partition, cut: Slice, names: list[str], by_entity: list[list[_Answers]]
) -> ExtendedPartition:
    features = np.empty((len(names), cut.rows), np.float32)
    first = 0
    for answers in by_entity:
        last = first + len(answers[0].features)
        _gather_answers(answers, features[first:last])
        first = last
    return ExtendedPartition(partition, cut.start, names, features)


def extend_table(
    runner: Runner,
    table: Table,
    slices: list[Slice],
    names: list[str],
    answers: list[list[Future[list[_Answers]]]],
) -> Table:
    """`answers` has each entity's buckets."""
    by_entity = [transposed(runner, buckets, len(slices)) for buckets in answers]
    shared_names = runner.share(names)
    partitions = []
    for index, cut in enumerate(slices):
        of_slice = together([entity[index] for entity in by_entity])
        partition = table.partitions[cut.partition]
        partitions.append(runner.submit(_extend, partition, cut, shared_names, of_slice))
    schema = pa.schema([*table.schema, *((name, pa.float32()) for name in names)])
    return replace(table, schema=schema, partitions=partitions)

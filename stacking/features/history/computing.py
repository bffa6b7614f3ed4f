"""Compute features over partitions: events go to a bucket by their key, and features return."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa

from stacking.features.history.entity import EntityHistory, Streams
from stacking.features.history.events import NO_KEY, NOT_ASKED, Counting, Events
from stacking.features.history.reading import ROW_BITS, ReadPartition
from stacking.features.history.turning import place_rows, turn_to_features
from stacking.model.records import Array
from stacking.runtime.runner import URGENT, Future, Runner, together
from stacking.runtime.shuffle import in_buckets, in_bundles, transposed
from stacking.tables.batch import Batch
from stacking.tables.sieve import Sieve
from stacking.tables.table import BATCH_CELLS, Partition, Table, WrapsPartition

ROWS_PER_BUCKET = 30_000  # a bucket is sorted in the processor's cache
MOST_BUCKETS = 512  # unless there are more bundles
ROWS_PER_BUNDLE = 600_000  # the buckets that one task answers, one after another
FEWEST_SHARED_ROWS = 20_000  # for each thread; fewer are not worth another task
ROWS_TURNED_AT_ONCE = 2**13  # from row by row to feature by feature, inside the cache
SIZE_OVERSTATED = 4
MOST_PARTITION_ROWS = 500_000  # with their features, rows are far wider than in the table


@dataclass(frozen=True, kw_only=True)
class Dealing:
    """Keys are dealt into buckets, and buckets travel in bundles."""

    buckets: int
    bundles: int

    @classmethod
    def of(cls, rows: int, threads: int) -> "Dealing":
        busy_threads = max(min(threads, rows // FEWEST_SHARED_ROWS), 1)
        bundles = busy_threads * max(-(-rows // (busy_threads * ROWS_PER_BUNDLE)), 1)
        wanted = min(-(-rows // ROWS_PER_BUCKET), MOST_BUCKETS)
        return cls(buckets=bundles * max(-(-wanted // bundles), 1), bundles=bundles)


@dataclass(frozen=True, kw_only=True)
class EntityJob:
    entity: int
    counting: Counting
    dealing: Dealing
    slice_starts: Array  # the place of the first row of each partition that comes out
    folds_before: float = -np.inf  # earlier rows go into the next summary
    asked_keys: Sieve | None = None  # None passes every key

    def may_be_asked(self, keys: Array) -> Array:
        return self.asked_keys.passes(keys) if self.asked_keys else np.ones(len(keys), bool)


@dataclass(eq=False)
class _Answers:
    """Features on their way back to one partition."""

    rows: Array
    features: Array  # (rows, features)

    def __sizeof__(self) -> int:
        return self.rows.nbytes + self.features.nbytes


def for_keys_of(job: EntityJob, asking: list[ReadPartition]) -> EntityJob:
    """A night has few of all the keys, and the past of the others need not be gone through."""
    keys = np.concatenate([read.events.keys[job.entity] for read in asking])
    return replace(job, asked_keys=Sieve.of(keys))


def _split_events(read: ReadPartition, job: EntityJob) -> list[list[Events]]:
    events = read.events
    keys = events.keys[job.entity]
    is_needed = job.may_be_asked(keys) | (events.times < job.folds_before)
    buckets = in_buckets(events, keys, job.dealing.buckets, among=is_needed & (keys != NO_KEY))
    return in_bundles(buckets, job.dealing.bundles)


def _split_summary(summary: Streams, job: EntityJob) -> list[list[Streams]]:
    rows = in_buckets(summary.rows, summary.rows.keys, job.dealing.buckets)
    labels = in_buckets(summary.labels, summary.labels.keys, job.dealing.buckets)
    buckets = [Streams(*pair) for pair in zip(rows, labels, strict=True)]
    return in_bundles(buckets, job.dealing.bundles)


def bundle_inputs(
    runner: Runner,
    parts: Sequence[Future[ReadPartition]],
    summary: Future[Streams] | None,
    job: Future[EntityJob],
    bundles: int,
) -> list[tuple[Future[list[list[Events]]], Future[list[list[Streams]]]]]:
    """For each bundle, all that is known of its keys: by part, and then by bucket."""
    events = transposed(runner, runner.map(_split_events, parts, job), bundles)
    summaries = transposed(
        runner, runner.map(_split_summary, [summary] if summary else [], job), bundles
    )
    return list(zip(events, summaries, strict=True))


def buckets_of(
    blocks: list[list[Events]], summaries: list[list[Streams]]
) -> Iterator[tuple[list[Events], list[Streams]]]:
    """The asking table's blocks come first and in order, so its rows win over their copies."""
    for bucket in range(len(blocks[0])):
        yield [part[bucket] for part in blocks], [part[bucket] for part in summaries]


def _answer_bucket(
    blocks: list[Events], summaries: list[Streams], job: EntityJob
) -> list[_Answers]:
    events = Events.concat(
        [block.where(job.may_be_asked(block.keys[job.entity])) for block in blocks]
    )
    summaries = [
        Streams(*(stream.where(job.may_be_asked(stream.keys)) for stream in (old.rows, old.labels)))
        for old in summaries
    ]
    features, positions = EntityHistory(events, summaries, job.entity, job.counting).features()
    places = events.places[events.places != NOT_ASKED]
    edges = np.append(np.searchsorted(places, job.slice_starts), len(places))
    return [
        _Answers(places[start:end] - first_place, features.take(positions[start:end], axis=0))
        for first_place, start, end in zip(job.slice_starts, edges, edges[1:], strict=False)
    ]


def answer_bundle(
    blocks: list[list[Events]], summaries: list[list[Streams]], job: EntityJob
) -> list[list[_Answers]]:
    """By slice, and then by bucket."""
    by_bucket = [_answer_bucket(*bucket, job) for bucket in buckets_of(blocks, summaries)]
    return [list(of_slice) for of_slice in zip(*by_bucket, strict=True)]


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
class ExtendedPartition(WrapsPartition):
    """Some rows of a partition, with their features of history as further columns."""

    partition: Partition
    start: int
    names: list[str]
    features: Array  # (features, rows)

    def __sizeof__(self) -> int:
        """Overstated, so that Dask spills partitions early and leaves room for the fits."""
        return super().__sizeof__() + SIZE_OVERSTATED * self.features.nbytes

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


def _bare(partition: Partition) -> Partition:
    if not isinstance(partition, ExtendedPartition):
        return partition
    return replace(partition, names=[], features=partition.features[:0].copy())


def without_history(runner: Runner, table: Table) -> Table:
    """The same rows in the same partitions, for passes that should not unspill their features."""
    return replace(table, partitions=runner.map(_bare, table.partitions, priority=URGENT))


def _gather_answers(answers: list[_Answers], out: Array) -> None:
    """`out` is (features, rows). A row with no key or no time gets no answer, and so has none."""
    done = [0] * len(answers)
    for first in range(0, out.shape[1], ROWS_TURNED_AT_ONCE):
        rows = min(ROWS_TURNED_AT_ONCE, out.shape[1] - first)
        block = np.full((rows, len(out)), np.nan, np.float32)
        for index, answer in enumerate(answers):
            done[index] = place_rows(answer.rows, answer.features, done[index], block, first)
        turn_to_features(block, out, first)


def _extend(
    partition: Partition, cut: Slice, names: list[str], by_entity: list[list[list[_Answers]]]
) -> ExtendedPartition:
    features = np.empty((len(names), cut.rows), np.float32)
    first = 0
    for bundles in by_entity:
        answers = list(chain.from_iterable(bundles))
        last = first + answers[0].features.shape[1]
        _gather_answers(answers, features[first:last])
        first = last
    return ExtendedPartition(partition, cut.start, names, features)


def extend_table(
    runner: Runner,
    table: Table,
    slices: list[Slice],
    names: list[str],
    answers: list[list[Future[list[list[_Answers]]]]],
) -> Table:
    """`answers` has each entity's bundles."""
    by_entity = [transposed(runner, bundles, len(slices)) for bundles in answers]
    shared_names = runner.share(names)
    partitions = []
    for index, cut in enumerate(slices):
        of_slice = together([entity[index] for entity in by_entity])
        partition = table.partitions[cut.partition]
        partitions.append(runner.submit(_extend, partition, cut, shared_names, of_slice))
    schema = pa.schema([*table.schema, *((name, pa.float32()) for name in names)])
    return replace(table, schema=schema, partitions=partitions)

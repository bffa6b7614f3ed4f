"""Count the usable rows by segment and class. From these counts, any worker can number its rows."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from stacking.model.records import Array
from stacking.runtime.runner import Future, Runner, add_up
from stacking.tables.keys import mix
from stacking.tables.table import Partition, Table
from stacking.training.rows import RowReader

MOST_USEFUL_IMBALANCE = (
    30  # past this many rows of the largest class for each other row, more add little
)
GROUP_BUCKETS = 4096  # groups are hashed into these, and buckets are dealt out to the folds


@dataclass
class Census:
    # (segments + 1, classes), the last for rows with no segment; a regression has one class.
    counts: Array
    bucket_counts: Array  # (GROUP_BUCKETS, classes), if there are groups
    skipped: Counter[str]  # rows that training cannot use, by reason
    first_time: float = np.inf
    last_time: float = -np.inf

    def __add__(self, other: "Census") -> "Census":
        return Census(
            counts=self.counts + other.counts,
            bucket_counts=self.bucket_counts + other.bucket_counts,
            skipped=self.skipped + other.skipped,
            first_time=min(self.first_time, other.first_time),
            last_time=max(self.last_time, other.last_time),
        )

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    @property
    def class_totals(self) -> Array:
        return self.counts.sum(axis=0)

    @property
    def effective_rows(self) -> float:
        """The size of the table, or of a typical segment, without the surplus of a huge class."""
        counts = self.counts[self.counts.any(axis=1)]
        if not len(counts):
            return 0
        sizes = counts.sum(axis=1)
        if counts.shape[1] > 1:
            minorities = sizes - counts.max(axis=1)
            sizes = np.minimum(sizes, (MOST_USEFUL_IMBALANCE + 1) * minorities)
        return float(np.median(sizes))


@dataclass(frozen=True)
class RowOffsets:
    """Where a partition starts in its table."""

    partition: int
    usable: Array  # the earlier partitions' rows, as `Census.counts` counts them
    read: int  # all their rows, usable or not


def bucket_of(groups: Array) -> Array:
    return (mix(groups) % np.uint64(GROUP_BUCKETS)).astype(np.intp)


def _count_partition(partition: Partition, reader: RowReader) -> Census:
    schema = reader.schema
    classes = max(len(schema.classes), 1)
    segments = len(schema.segment.categories) if schema.segment else 0
    has_groups = reader.roles.group or reader.roles.copies
    census = Census(
        counts=np.zeros((segments + 1, classes), np.int64),
        bucket_counts=np.zeros((GROUP_BUCKETS if has_groups else 0, classes), np.int64),
        skipped=Counter(),
    )
    for read in reader.read(partition, features=False):
        rows = read.rows
        census.skipped.update(read.skipped)
        np.add.at(census.counts, (rows.segments, rows.strata), 1)
        if rows.groups is not None:
            np.add.at(census.bucket_counts, (bucket_of(rows.groups), rows.strata), 1)
        if rows.times is not None:
            census.first_time = float(rows.times.min(initial=census.first_time))
            census.last_time = float(rows.times.max(initial=census.last_time))
    return census


def take_census(
    runner: Runner, table: Table, reader: Future[RowReader]
) -> tuple[Census, list[RowOffsets]]:
    """The table's census, and each partition's offsets."""
    parts = runner.gather(runner.map(_count_partition, table.partitions, reader))
    offsets = []
    usable = np.zeros_like(parts[0].counts)
    read = 0
    for index, part in enumerate(parts):
        offsets.append(RowOffsets(index, usable, read))
        usable = usable + part.counts
        read += part.rows + part.skipped.total()
    return add_up(parts), offsets

"""Count the usable rows by segment and class, in one pass that reads no feature unless rows have copies."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from stacking.model.records import Array
from stacking.tables.keys import mix
from stacking.training.rows import RowReader, Rows

MOST_TELLING_RATIO = 30
GROUP_BUCKETS = 4096  # groups are hashed into these, and buckets are dealt out to the folds


@dataclass
class Census:
    counts: Array  # (segments + 1, classes), the last for rows with no segment; a regression has one class
    buckets: Array  # (GROUP_BUCKETS, classes), if there are groups
    skipped: Counter[str]
    first_time: float = np.inf
    last_time: float = -np.inf

    def __add__(self, other: "Census") -> "Census":
        times = min(self.first_time, other.first_time), max(self.last_time, other.last_time)
        return Census(
            self.counts + other.counts,
            self.buckets + other.buckets,
            self.skipped + other.skipped,
            *times,
        )

    @property
    def telling_rows(self) -> float:
        """The size of the table, or of a typical segment. Past a ratio, more rows of one class add little."""
        counts = self.counts[self.counts.any(axis=1)]
        others = counts.sum(axis=1) - counts.max(axis=1) if counts.shape[1] > 1 else counts[:, 0]
        return (
            float(np.median(np.minimum(counts.sum(axis=1), (MOST_TELLING_RATIO + 1) * others)))
            if len(counts)
            else 0
        )


def class_of(rows: Rows) -> Array:
    return rows.y.astype(np.intp) if rows.y.dtype.kind == "i" else np.zeros(len(rows), np.intp)


def bucket_of(groups: Array) -> Array:
    return (mix(groups) % np.uint64(GROUP_BUCKETS)).astype(np.intp)


def count_partition(partition: Any, reader: RowReader) -> Census:
    schema = reader.schema
    classes, segments = (
        max(len(schema.classes), 1),
        len(schema.segment.categories) if schema.segment else 0,
    )
    buckets = GROUP_BUCKETS if reader.roles.group or reader.roles.has_copies else 0
    census = Census(
        np.zeros((segments + 1, classes), np.int64),
        np.zeros((buckets, classes), np.int64),
        Counter(),
    )
    for batch in reader.batches(partition, features=False):
        rows, _ = reader.read(batch, False, census.skipped)
        np.add.at(census.counts, (rows.segments, class_of(rows)), 1)
        if rows.groups is not None:
            np.add.at(census.buckets, (bucket_of(rows.groups), class_of(rows)), 1)
        if rows.times is not None:
            census.first_time = float(rows.times.min(initial=census.first_time))
            census.last_time = float(rows.times.max(initial=census.last_time))
    return census

"""Assign rows to folds, in a way that depends on a row's place in the table and not on the partitions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stacking.model.records import Array
from stacking.tables.batch import Batch
from stacking.tables.keys import mix
from stacking.training.census import bucket_of, class_of
from stacking.training.rows import RowReader, Rows
from stacking.training.streams import Draw

NO_FOLD = -1  # a row that is only ever fitted
REFIT = -2  # the fold of a fit on all rows


class Split(NamedTuple):
    """The rows of one fit: it predicts those in its fold, and is fitted on the others or on those before a time."""

    repeat: int
    scheme: int
    fold: int
    serves: bool  # whether it scores new rows
    before: float | None = None

    def predicted(self, rows: Rows) -> Array:
        assert rows.folds is not None
        return rows.folds[self.scheme] == self.fold

    def fitted(self, rows: Rows) -> Array:
        return (
            ~self.predicted(rows)
            if self.before is None or rows.times is None
            else rows.times < self.before
        )

    def __str__(self) -> str:
        return ("the refit" if self.fold == REFIT else f"fold {self.fold}") + (
            f" of repeat {self.repeat}" if self.repeat else ""
        )


def ranks_within(strata: Array) -> Array:
    """How many earlier rows each row has in its stratum."""
    order = np.argsort(strata.astype(np.min_scalar_type(strata.max(initial=0))), kind="stable")
    counts, ranks = np.bincount(strata), np.empty(len(strata), np.int64)
    ranks[order] = np.arange(len(strata)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks


def shuffled(ranks: Array, sizes: Array, keys: Array) -> Array:
    """Where each rank lands in a random permutation of its size, without building it: a Feistel network."""
    places, pending = ranks.astype(np.uint64), np.arange(len(ranks))
    halves = ((np.frexp(sizes)[1] + 1) // 2).astype(np.uint64)
    while len(pending):  # a place past the end goes round again
        half, key = halves[pending], keys[pending]
        mask = (np.uint64(1) << half) - np.uint64(1)
        left, right = places[pending] >> half, places[pending] & mask
        for turn in range(4):
            left, right = right, left ^ (mix(right ^ key, turn) & mask)
        places[pending] = left << half | right
        pending = pending[places[pending].astype(np.int64) >= sizes[pending]]
    return places.astype(np.int64)


def deal_groups(buckets: Array, parts: int, seed: int) -> Array:
    """A part for each bucket of groups, so that every class is spread as evenly as the groups allow."""
    shares = buckets / np.maximum(buckets.sum(axis=0), 1)
    sizes = shares.max(axis=1) * np.random.default_rng(seed).uniform(0.5, 1, len(shares))
    loads, dealt = np.zeros((parts, buckets.shape[1])), np.zeros(len(buckets), np.int64)
    for bucket in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]:
        dealt[bucket] = np.argmin(loads @ shares[bucket] + 1e-12 * loads.sum(axis=1))
        loads[dealt[bucket]] += shares[bucket]
    return dealt


@dataclass
class Folds:
    kind: str  # "stratified", "plain", "mixture", "grouped", "column" or "forward"
    count: int
    repeats: int
    seed: int
    totals: Array  # the census's counts
    shuffle: bool = True
    holdout: float | None = None
    starts: Sequence[float] = ()  # of the blocks, forward in time
    dealt: list[Array] = field(default_factory=list)  # for each repeat, if there are groups

    @property
    def parts(self) -> int:
        """With a holdout, the last `count` parts make it up, and are the folds of the later levels."""
        return max(round(self.count / self.holdout), self.count + 1) if self.holdout else self.count

    def _parts(self, rows: Rows, before: Array) -> list[Array]:
        if rows.given_folds is not None or rows.times is not None:
            fixed = (
                np.searchsorted(self.starts, rows.times, "right") - 1
                if rows.times is not None
                else rows.given_folds
            )
            return [np.asarray(fixed)] * self.repeats
        if rows.groups is not None:
            return [dealt[bucket_of(rows.groups)] for dealt in self.dealt]
        strata, totals = rows.segments % len(self.totals), self.totals
        if self.kind == "plain":
            totals, before = totals.sum(axis=1), before.sum(axis=1)
        else:
            strata = strata * totals.shape[1] + class_of(rows)
        totals = totals.ravel()
        ranks, sizes = before.ravel()[strata] + ranks_within(strata), totals[strata]
        if not self.shuffle:  # contiguous, and the first folds take the remainder
            size, extra = np.divmod(sizes, self.parts)
            return [
                np.maximum(ranks // (size + 1), (ranks - extra) // np.maximum(size, 1))
            ] * self.repeats
        turns = (np.cumsum(totals) - totals)[
            strata
        ]  # so that the remainders do not all go to the first folds
        streams = [Draw.FOLDS.stream(self.seed + 1000 * repeat) for repeat in range(self.repeats)]
        return [
            (shuffled(ranks, sizes, mix(strata, stream)) + turns) % self.parts for stream in streams
        ]

    def assign(self, rows: Rows, before: Array) -> Array:
        """(schemes, rows). `before` counts the table's earlier rows as the census does."""
        parts = np.array(self._parts(rows, before))
        if self.holdout:
            later = np.maximum(parts[:1] - (self.parts - self.count), NO_FOLD)
            parts = np.vstack([np.minimum(later, 0), later])
        return parts.astype(np.int16)

    def splits(
        self, level: int, repeats: int, refit: bool, gap: float, earliest: float
    ) -> list[Split]:
        """The records of a level's fits. Forward in time, `earliest` is the time of the first row that it has."""
        found = []
        for repeat in range(repeats):
            scheme = min(level, 1) if self.holdout else repeat
            if self.kind == "forward":
                found += [
                    Split(repeat, scheme, fold, False, start - gap)
                    for fold, start in enumerate(self.starts)
                    if start - gap > earliest
                ]
            else:
                found += [
                    Split(repeat, scheme, fold, not refit)
                    for fold in range(1 if self.holdout and not level else self.count)
                ]
            if refit or self.kind == "forward":
                found.append(Split(repeat, scheme, REFIT, True))
        return found


def numbered_rows(
    partition: Any,
    before: Array,
    reader: RowReader,
    folds: Folds,
    features: bool,
    more: Sequence[str] = (),
) -> Iterator[tuple[Batch, Rows, Array]]:
    """Each batch of a partition, its usable rows with their numbers and folds, and which of its rows those are."""
    before = before.copy()
    for batch in reader.batches(partition, features, more):
        rows, usable = reader.read(batch, features)
        rows.numbers, rows.folds = before.sum() + np.arange(len(rows)), folds.assign(rows, before)
        np.add.at(before, (rows.segments, class_of(rows)), 1)
        yield batch, rows, usable

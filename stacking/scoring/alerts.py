"""The K highest rows of all partitions. Ties go to the earlier row."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from stacking.model.records import Array, Record
from stacking.runtime.runner import Future, Runner
from stacking.tables.batch import Batch
from stacking.tables.keys import hash_ids, mix
from stacking.tables.parsing.numbers import folded, is_missing
from stacking.tables.table import Partition, Table

ROW_BITS = 40  # a place is the partition's number, then the row's in it


@dataclass(eq=False)
class Candidates(Record):
    scores: Array
    places: Array
    keys: Array  # one alert for each

    @classmethod
    def none(cls) -> "Candidates":
        return cls(np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.uint64))

    def best_with(self, other: "Candidates", count: int) -> "Candidates":
        """The `count` highest of both, in order, and each key by its highest row alone."""
        scores = np.append(self.scores, other.scores)
        places = np.append(self.places, other.places)
        keys = np.append(self.keys, other.keys)
        order = np.lexsort((places, -scores))
        firsts = np.unique(keys[order], return_index=True)[1]
        order = order[np.sort(firsts)[:count]]
        return Candidates(scores[order], places[order], keys[order])


def is_listed(hashes: Array, listed: Array) -> Array:
    """`listed` is sorted, so a batch costs a search for each row and no pass over the list."""
    if not len(listed):
        return np.zeros(len(hashes), bool)
    places = np.searchsorted(listed, hashes).clip(max=len(listed) - 1)
    return np.asarray(listed[places] == hashes)


@dataclass
class AlertRule:
    count: int
    per: str | None
    excluded_by: list[str]  # the columns that an excluded row is known by

    def add(
        self,
        best: Candidates,
        batch: Batch,
        *,
        rows: Array,
        scores: Array,
        first_place: int,
        excluded: Array | None,
    ) -> Candidates:
        """`rows` are those of the batch that have the `scores`."""
        floor = best.scores[-1] if len(best.scores) == self.count else -np.inf
        if excluded is None and self.per is None and len(scores) > self.count:
            floor = max(floor, np.partition(scores, -self.count)[-self.count])
        is_high = scores >= floor
        rows = rows[is_high]
        scores = scores[is_high]
        if excluded is not None:
            hashes = hash_ids([batch.column(name).take(rows) for name in self.excluded_by])
            is_open = ~is_listed(hashes, excluded)
            rows = rows[is_open]
            scores = scores[is_open]
        places = first_place + rows
        keys = mix(places)
        if self.per:  # rows with no card are not one card
            owners = batch.column(self.per).take(rows)
            keys = np.where(is_missing(folded(owners), ()), keys, hash_ids([owners]))
        return best.best_with(Candidates(scores, places, keys), self.count)


def _listed_ids(partition: Partition, columns: pa.Schema) -> Array:
    hashes = []
    for batch in partition.batches(columns):
        listed = batch.table.drop_null()
        if len(listed):
            hashes.append(hash_ids([column.combine_chunks() for column in listed.columns]))
    return _distinct(hashes)


def _distinct(parts: list[Array]) -> Array:
    return np.unique(np.concatenate([np.empty(0, np.uint64), *parts]))


def excluded_ids(runner: Runner, table: Table, names: list[str]) -> Future[Array]:
    """The sorted hashes of the columns `names` of the table that --exclude names."""
    columns = table.select(names, "--exclude needs the --per column or, with none, the model's id.")
    return runner.reduce(_distinct, runner.map(_listed_ids, table.partitions, columns))

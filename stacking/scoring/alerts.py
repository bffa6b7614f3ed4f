"""The K highest rows of all partitions. Ties go to the earlier row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from stacking.model.records import Array, Record
from stacking.runtime.runner import Future, Runner
from stacking.tables.batch import Batch
from stacking.tables.keys import hash_ids, mix
from stacking.tables.parsing.numbers import folded, is_missing
from stacking.tables.table import Table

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
        scores, places, keys = (
            np.append(getattr(self, name), getattr(other, name))
            for name in ("scores", "places", "keys")
        )
        order = np.lexsort((places, -scores))
        order = order[np.sort(np.unique(keys[order], return_index=True)[1])[:count]]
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
        rows: Array,
        scores: Array,
        first_place: int,
        excluded: Array | None,
    ) -> Candidates:
        """`rows` are those of the batch that have the `scores`."""
        floor = best.scores[-1] if len(best.scores) == self.count else -np.inf
        if excluded is None and self.per is None and len(scores) > self.count:
            floor = max(floor, np.partition(scores, -self.count)[-self.count])
        rows, scores = rows[scores >= floor], scores[scores >= floor]
        if excluded is not None:
            hashes = hash_ids([batch.column(name).take(rows) for name in self.excluded_by])
            is_open = ~is_listed(hashes, excluded)
            rows, scores = rows[is_open], scores[is_open]
        places = first_place + rows
        keys = mix(places)
        if self.per:  # rows with no card are not one card
            owners = batch.column(self.per).take(rows)
            keys = np.where(is_missing(folded(owners), ()), keys, hash_ids([owners]))
        return best.best_with(Candidates(scores, places, keys), self.count)


def _listed_ids(partition: Any, columns: pa.Schema) -> Array:
    batches = (batch.table.drop_null().combine_chunks() for batch in partition.batches(columns))
    return _distinct(
        [hash_ids([column.chunk(0) for column in table.columns]) for table in batches if len(table)]
    )


def _distinct(parts: list[Array]) -> Array:
    return np.unique(np.concatenate([np.empty(0, np.uint64), *parts]))


def excluded_ids(runner: Runner, table: Table, names: list[str]) -> Future:
    columns = table.select(names, "--exclude needs the --per column or, with none, the model's id.")
    return runner.reduce(_distinct, runner.map(_listed_ids, table.partitions, columns))

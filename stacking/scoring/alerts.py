"""The K highest rows of all partitions. Ties go to the earlier row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from stacking.model.records import Array, Record
from stacking.tables.batch import Batch
from stacking.tables.keys import hash_ids, is_missing_id, mix

ALERTS_FILE = "_alerts.parquet"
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


@dataclass
class AlertRule:
    count: int
    per: str | None
    excluded_by: list[str]  # the columns that an excluded row is known by
    missing: Sequence[str]  # further words for a row with no card
    cooling: Array  # the hashes of the cards that were alerted lately

    def cooled_cards(self, cards: pa.Array | pa.ChunkedArray) -> Array:
        """The hash of each of these cells that is cooling down."""
        hashes = hash_ids([cards])[~is_missing_id(cards, self.missing)]
        return hashes[np.isin(hashes, self.cooling)]

    def add(
        self,
        best: Candidates,
        batch: Batch,
        *,
        rows: Array,
        scores: Array,
        first_place: int,
    ) -> Candidates:
        """`rows` are those of the batch that have the `scores`."""
        floor = best.scores[-1] if len(best.scores) == self.count else -np.inf
        if self.per is None and len(scores) > self.count:
            floor = max(floor, np.partition(scores, -self.count)[-self.count])
        is_high = scores >= floor
        rows = rows[is_high]
        scores = scores[is_high]
        places = first_place + rows
        keys = mix(places)
        if self.per:  # rows with no card are not one card
            owners = batch.column(self.per).take(rows)
            keys = np.where(is_missing_id(owners, self.missing), keys, hash_ids([owners]))
        is_open = np.isin(keys, self.cooling, invert=True)
        return best.best_with(
            Candidates(scores[is_open], places[is_open], keys[is_open]), self.count
        )

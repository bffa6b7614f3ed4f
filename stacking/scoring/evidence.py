"""What the checks need of a night's rows. It adds up over batches, and does not grow with them."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from stacking.errors import InputError
from stacking.features.kinds import kind_of
from stacking.features.reader import CellReader
from stacking.model.fitted_rows import content_hashes
from stacking.model.records import Array, Record
from stacking.scoring.checks.digits import rounded_example
from stacking.tables.batch import Batch
from stacking.tables.keys import mix
from stacking.tables.parsing.dates import wall_clock, zone_style

SAMPLED_ROWS = 5000
FEWEST_SAMPLED_ROWS = 200
SAMPLED_CELLS = 200_000
SKETCHED_ROWS = 128


def _lowest(keys: Array, count: int) -> Array:
    """The places of the `count` lowest keys, in no order."""
    if len(keys) <= count:
        return np.arange(len(keys))
    return np.argpartition(keys, count)[:count]


@dataclass(eq=False)
class RowSketch(Record):
    """The distinct rows with the lowest hashes: a fair draw that finds all of a row's copies."""

    hashes: Array  # rising
    copies: Array

    @classmethod
    def of(cls, row_hashes: Array) -> "RowSketch":
        hashes, copies = np.unique(mix(row_hashes), return_counts=True)
        return cls(hashes[:SKETCHED_ROWS].copy(), copies[:SKETCHED_ROWS].copy())

    def contenders(self, row_hashes: Array) -> "RowSketch":
        """Of the rows that may enter this sketch. Soon they are few, and cheap to sort."""
        if len(self.hashes) == SKETCHED_ROWS:
            row_hashes = row_hashes[mix(row_hashes) <= self.hashes[-1]]
        return RowSketch.of(row_hashes)

    def __add__(self, other: "RowSketch") -> "RowSketch":
        hashes, places = np.unique(np.append(self.hashes, other.hashes), return_inverse=True)
        copies = np.bincount(places, np.append(self.copies, other.copies)).astype(np.int64)
        return RowSketch(hashes[:SKETCHED_ROWS], copies[:SKETCHED_ROWS])

    def as_text(self) -> str:
        pairs = np.column_stack([self.hashes, self.copies.astype(np.uint64)])
        return pairs.astype(">u8").tobytes().hex()

    @classmethod
    def from_text(cls, text: str) -> "RowSketch":
        pairs = np.frombuffer(bytes.fromhex(text), ">u8").reshape(-1, 2)
        return cls(pairs[:, 0].astype(np.uint64), pairs[:, 1].astype(np.int64))


@dataclass(eq=False)
class RowSample(Record):
    """The rows that drew the lowest lots."""

    lots: Array
    x: Array  # (features, rows)
    times: Array  # seconds by the clock that each was written in; NaN where unknown
    scores: Array  # the highest of each row

    @staticmethod
    def size(features: int) -> int:
        return int(np.clip(SAMPLED_CELLS // features, FEWEST_SAMPLED_ROWS, SAMPLED_ROWS))

    def contenders(self, lots: Array) -> Array:
        """The places of the lots that may enter the sample."""
        size = self.size(len(self.x))
        if len(self.lots) < size:
            return _lowest(lots, size)
        return np.flatnonzero(lots < self.lots.max())

    def __add__(self, other: "RowSample") -> "RowSample":
        lots = np.append(self.lots, other.lots)
        kept = _lowest(lots, self.size(len(self.x)))
        return RowSample(
            lots=lots[kept],
            x=np.hstack([self.x, other.x])[:, kept],
            times=np.append(self.times, other.times)[kept],
            scores=np.append(self.scores, other.scores)[kept],
        )


@dataclass(eq=False)
class Evidence(Record):
    sample: RowSample
    sketch: RowSketch  # by content alone, since a copy may have a new id or a new time
    exact_sketch: RowSketch  # by the ids and all features
    zones: dict[str, dict[str, int]] = field(default_factory=dict)  # rows, by column and zone style
    last_time: float = -np.inf  # of any row; only read for a model with a gap
    rounded: dict[str, str] = field(default_factory=dict)  # an id that lost digits, by column

    @classmethod
    def none(cls, features: int) -> "Evidence":
        sample = RowSample(
            np.zeros(0, np.uint64), np.zeros((features, 0)), np.zeros(0), np.zeros(0)
        )
        no_rows = RowSketch.of(np.zeros(0, np.uint64))
        return cls(sample, no_rows, no_rows)

    def __add__(self, other: "Evidence") -> "Evidence":
        zones = {
            column: dict(Counter(self.zones.get(column)) + Counter(other.zones.get(column)))
            for column in self.zones | other.zones
        }
        return Evidence(
            sample=self.sample + other.sample,
            sketch=self.sketch + other.sketch,
            exact_sketch=self.exact_sketch + other.exact_sketch,
            zones=zones,
            last_time=max(self.last_time, other.last_time),
            rounded=other.rounded | self.rounded,
        )


@dataclass
class EvidenceReader:
    cells: CellReader
    time: str | None  # the column that says which day a row is of
    per: str | None  # the column of cards, if alerts are by card

    def add(
        self,
        known: Evidence,
        batch: Batch,
        *,
        rows: Array,
        x: Array,
        scores: Array,
        id_hashes: Array,
        first_place: int,
    ) -> Evidence:
        """`rows` are those of the batch that have the features `x`, `scores` and `id_hashes`."""
        lots = mix(first_place + rows)
        drawn = known.sample.contenders(lots)
        sample = RowSample(
            lots=lots[drawn],
            x=x[:, drawn],
            times=self._times(batch, rows[drawn]),
            scores=scores[:, drawn].max(axis=0),
        )
        zones = {
            column: {style: len(rows)}
            for column in self.cells.schema.clock_columns
            if (style := zone_style(batch.column(column)))
        }
        contents, exact = self._hashes(x, id_hashes)
        return known + Evidence(
            sample=sample,
            sketch=known.sketch.contenders(contents),
            exact_sketch=known.exact_sketch.contenders(exact),
            zones=zones,
            last_time=self._last_time(batch),
            rounded=self._rounded_ids(batch),
        )

    def _hashes(self, x: Array, id_hashes: Array) -> tuple[Array, Array]:
        """Of the features that do not come of a time, and of the whole rows."""
        features = self.cells.schema.features
        is_timed = np.array([kind_of(feature).follows_calendar for feature in features])
        if is_timed.all():
            exact = content_hashes(x) ^ id_hashes
            return exact, exact
        if not is_timed.any():
            contents = content_hashes(x)
            return contents, contents ^ id_hashes
        contents = content_hashes(x[~is_timed])
        return contents, mix(contents) ^ content_hashes(x[is_timed]) ^ id_hashes

    def _rounded_ids(self, batch: Batch) -> dict[str, str]:
        return {
            name: example
            for name in filter(None, [*self.cells.schema.ids, self.per])
            if (example := rounded_example(batch.table[name], is_card=name == self.per))
        }

    def _last_time(self, batch: Batch) -> float:
        if self.time and self.cells.schema.gap:
            with suppress(InputError):
                times = self.cells.dates(batch, self.time).values
                return float(np.nanmax(times, initial=-np.inf))
        return -np.inf

    def _times(self, batch: Batch, rows: Array) -> Array:
        if self.time and len(rows):
            table = batch.table.select([self.time]).take(rows)
            table = table.set_column(0, self.time, wall_clock(table[0].combine_chunks()))
            with suppress(InputError):  # a time that no feature needs may be unreadable
                return self.cells.dates(Batch(table, batch.origins), self.time).values
        return np.full(len(rows), np.nan)

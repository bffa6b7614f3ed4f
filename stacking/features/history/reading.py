"""Read a partition's rows as events."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from stacking.features.history.coverage import Coverage
from stacking.features.history.events import NO_KEY, NOT_ASKED, Events
from stacking.features.history.two_way import two_way_keys
from stacking.features.labels import KNOWN_AT, Labels
from stacking.features.reader import CellReader
from stacking.model.history import History
from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.runtime.runner import Future, Runner
from stacking.tables.batch import Batch
from stacking.tables.keys import hash_ids, is_missing_id, mix
from stacking.tables.table import Partition, Table

ROW_BITS = 40  # a place is the partition's number, then the row's in it
CELLS_AT_ONCE = 2**19  # so that the many passes over a batch stay in the cache
Span = tuple[float, float]


@dataclass
class Contents:
    """What some partitions held."""

    rows: list[int]  # of each partition
    spans: dict[str, Span] = field(default_factory=dict)  # the first and last time in each file
    coverage: Coverage = field(default_factory=Coverage)
    checksum: int = 0  # of the rows that count, whatever their order; their labels are left out

    def __add__(self, later: "Contents") -> "Contents":
        spans = dict(self.spans)
        for file, (first, last) in later.spans.items():
            earlier = spans.get(file, (first, last))
            spans[file] = min(earlier[0], first), max(earlier[1], last)
        checksum = (self.checksum + later.checksum) % 2**64
        return Contents(self.rows + later.rows, spans, self.coverage + later.coverage, checksum)

    @property
    def first(self) -> float:
        return min((first for first, _ in self.spans.values()), default=np.inf)

    @property
    def last(self) -> float:
        return max((last for _, last in self.spans.values()), default=-np.inf)


@dataclass
class ReadPartition:
    events: Events
    contents: Contents

    def __sizeof__(self) -> int:
        return self.events.__sizeof__()


def checksum_of(events: Events) -> int:
    events = events.where(~events.is_folded)
    hashes = mix(events.ids ^ events.times.view(np.uint64))
    for values in (*events.keys, *np.nan_to_num(events.amounts).view(np.uint64)):
        hashes = mix(hashes ^ values)
    return int(hashes.sum(dtype=np.uint64))


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """Which rows of a table are of use."""

    asks: bool  # they get features
    folded_before: float = -np.inf  # a summary has the earlier ones
    up_to: float = np.inf  # later ones are in no asked row's past


@dataclass(frozen=True, kw_only=True)
class EventReader:
    history: History
    cells: CellReader
    columns: pa.Schema
    wanted: Wanted
    replays_labels: bool  # they come from a table of their own, which a summary leaves out
    lists_positives: bool

    def _keys(self, batch: Batch, entity: list[str]) -> Array:
        columns = [batch.column(name) for name in entity]
        keys = hash_ids(columns)
        for cells in columns:
            keys[is_missing_id(cells, self.cells.formats.missing)] = NO_KEY
        return keys

    def _times(self, batch: Batch, name: str) -> Array:
        """An unreadable cell counts as missing, or one bad row would stop every later night."""
        is_date = self.history.time_kind == "date" and name != KNOWN_AT
        reading = self.cells.dates(batch, name) if is_date else self.cells.numbers(batch, name)
        return np.where(np.isfinite(reading.values), reading.values + 0.0, np.nan)

    def _events(self, batch: Batch, first_place: int) -> Events:
        history = self.history
        schema = self.cells.schema
        size = len(batch)
        assert schema.time is not None
        times = self._times(batch, schema.time)
        keys = np.array([self._keys(batch, entity) for entity in history.entities])
        for pair in history.two_way:
            keys[pair] = two_way_keys(*keys[history.sides_of(pair)])
        amounts = [self.cells.numbers(batch, name).values for name in history.amounts]
        if schema.ids:
            ids = hash_ids([batch.column(name) for name in schema.ids])
        else:
            ids = np.zeros(size, np.uint64)
            for values in (*keys, *(np.nan_to_num(values).view(np.uint64) for values in amounts)):
                ids = mix(ids ^ values)
        label_times = None
        if schema.label_time:
            name = KNOWN_AT if self.replays_labels else schema.label_time
            label_times = (
                self._times(batch, name) if name in self.columns.names else np.full(size, np.nan)
            )
        return Events(
            keys=keys,
            times=times,
            amounts=np.reshape(amounts, (len(amounts), size)),
            ids=ids,
            labels=self.cells.labels(batch)
            if schema.target in self.columns.names
            else np.full(size, np.nan),
            label_times=label_times,
            places=first_place + np.arange(size) if self.wanted.asks else np.full(size, NOT_ASKED),
            is_folded=times < self.wanted.folded_before,
        )

    def _of_use(self, events: Events) -> Events:
        is_of_use = (events.times >= self.history.origin) & (events.times <= self.wanted.up_to)
        is_replayed = self.replays_labels & is_listed(events, self.lists_positives)
        return events.where(is_of_use & (is_replayed | ~events.is_folded))

    def read(self, partition: Partition, number: int) -> ReadPartition:
        parts = [self._events(Batch(self.columns.empty_table(), []), 0)]
        contents = Contents([])
        rows = 0
        for batch in partition.batches(self.columns, CELLS_AT_ONCE):
            events = self._events(batch, (number << ROW_BITS) + rows)
            spans = _spans(batch, events.times)
            events = self._of_use(events)
            contents += Contents([], spans, Coverage.of(events, self.history), checksum_of(events))
            parts.append(events)
            rows += len(batch)
        return ReadPartition(Events.concat(parts), replace(contents, rows=[rows]))


def is_listed(events: Events, lists_positives: bool) -> Array:
    """Whether the table of labels has each row."""
    return events.labels == 1 if lists_positives else ~np.isnan(events.labels)


def _spans(batch: Batch, times: Array) -> dict[str, Span]:
    contents = Contents([])
    start = 0
    for origin in batch.origins:
        stretch = times[start : start + origin.rows]
        span = np.fmin.reduce(stretch, initial=np.inf), np.fmax.reduce(stretch, initial=-np.inf)
        contents += Contents([], {origin.file: (float(span[0]), float(span[1]))})
        start += origin.rows
    return contents.spans


def _read(partition: Partition, number: int, reader: EventReader) -> ReadPartition:
    return reader.read(partition, number)


def _contents(read: ReadPartition) -> Contents:
    return read.contents


def read_events(
    runner: Runner, table: Table, schema: Schema, labels: Labels | None, wanted: Wanted
) -> tuple[list[Future[ReadPartition]], Contents]:
    history = schema.history
    assert history is not None and schema.time is not None
    if not table.schema.names:  # an empty file
        return [], Contents([0] * len(table.partitions))
    names = [schema.time, *history.columns, *schema.ids]
    if history.uses_labels:
        if labels:
            table = labels.join(runner, table)
        label_time = KNOWN_AT if labels else schema.label_time
        names += [name for name in (schema.target, label_time) if name and table.has(name)]
    reader = EventReader(
        history=history,
        cells=CellReader(schema, table.formats),
        columns=table.select(list(dict.fromkeys(names)), "The features of history need it."),
        wanted=wanted,
        replays_labels=bool(labels),
        lists_positives=bool(labels and labels.lists_positives),
    )
    shared = runner.share(reader)
    parts = [
        runner.submit(_read, partition, number, shared)
        for number, partition in enumerate(table.partitions)
    ]
    return parts, runner.total(runner.map(_contents, parts))

"""The cells of a partition's best rows, kept while it is scored so that it is not read again."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import pyarrow as pa

from stacking.model.records import Array
from stacking.storage.parts import read_bytes, write_bytes
from stacking.tables.batch import Batch, Origin


@dataclass(frozen=True)
class _Source:
    origin: Origin
    decimals: int  # a place in `AlertRows.decimals`


@dataclass
class AlertRows:
    """Rows in the order of their places."""

    table: pa.Table
    places: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    sources: list[_Source] = field(default_factory=list)
    decimals: list[Mapping[str, str | None]] = field(default_factory=list)

    def update(self, batch: Batch, first_place: int, best_places: Array) -> None:
        """Keep just the rows at `best_places`, of which the batch has those from `first_place`."""
        new_rows = np.sort(best_places[best_places >= first_place]) - first_place
        if not len(new_rows):
            return
        if batch.decimals not in self.decimals:
            self.decimals.append(batch.decimals)
        decimals = self.decimals.index(batch.decimals)
        self._keep(best_places)
        self.table = pa.concat_tables([self.table, batch.table.take(new_rows)])
        self.places = np.append(self.places, first_place + new_rows)
        for file, number in map(batch.locate, new_rows):
            self.sources.append(_Source(Origin(file, number - 1, 1), decimals))

    def _keep(self, places: Array) -> None:
        rows = np.flatnonzero(np.isin(self.places, places))
        self.table = self.table.take(rows)
        self.places = self.places[rows]
        self.sources = [self.sources[row] for row in rows]

    def batches(self, places: Array) -> list[Batch]:
        """The rows at `places`, in a batch for each run that shares its decimal marks."""
        self._keep(places)
        batches = []
        start = 0
        for decimals, sources in groupby(self.sources, key=lambda source: source.decimals):
            origins = [source.origin for source in sources]
            cells = self.table.take(np.arange(start, start + len(origins)))
            batches.append(Batch(cells, origins, self.decimals[decimals]))
            start += len(origins)
        return batches

    def save(self, url: str) -> None:
        notes = {
            "places": self.places.tolist(),
            "sources": [(source.origin, source.decimals) for source in self.sources],
            "decimals": self.decimals,
        }
        schema = self.table.schema.with_metadata({"rows": json.dumps(notes)})
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, schema) as writer:
            writer.write_table(self.table)
        write_bytes(url, sink.getvalue().to_pybytes())

    @classmethod
    def load(cls, url: str) -> "AlertRows":
        table = pa.ipc.open_stream(read_bytes(url)).read_all()
        notes = json.loads(table.schema.metadata[b"rows"])
        return cls(
            table=table.replace_schema_metadata(),
            places=np.array(notes["places"], np.int64),
            sources=[_Source(Origin(*origin), decimals) for origin, decimals in notes["sources"]],
            decimals=notes["decimals"],
        )

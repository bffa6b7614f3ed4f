"""The one stage from a source to features. Every job takes its partitions and its `x` from here.

On the driver, `open_features` or `features_of` checks the columns and gives a `FeatureTable`.
On a worker, its `FeatureReader` turns each of its partitions into a stream of `FeatureBatch`es.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.features.background import NO_BACKGROUND, Background
from stacking.features.history.adding import add_history
from stacking.features.history.use import HistoryUse
from stacking.features.kinds import kind_of
from stacking.features.kinds.base import Encoding
from stacking.features.reader import CellReader
from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.runtime.runner import Future, Runner
from stacking.tables.batch import Batch, refuse_broken_rows
from stacking.tables.formats import Formats
from stacking.tables.parsing.numbers import is_readable
from stacking.tables.sources import Source
from stacking.tables.table import BATCH_CELLS, Partition, Table


def _refuse_nested_cells(batch: Batch, name: str) -> None:
    cell_type = batch.table.schema.field(name).type
    if not is_readable(cell_type):
        file = batch.origins[0].file
        raise InputError(f"{file}: column {name!r} holds {cell_type}. Save it as plain values.")


def _refuse_unreadable_rows(encoding: Encoding) -> None:
    if encoding.unreadable:
        row, reason = next(iter(encoding.unreadable.items()))
        file, number = encoding.batch.locate(row)
        raise InputError(
            f"{file}, row {number}: {reason}. Correct it, or name the word with --missing."
        )


@dataclass
class FeatureBatch:
    """Some rows, as a model sees them. Each part is worked out when it is first asked for."""

    raw: Batch  # the cells as they were read, with those of the further columns
    reader: "FeatureReader"

    def __len__(self) -> int:
        return len(self.raw)

    @cached_property
    def _encoded(self) -> tuple[Array, Encoding]:
        if self.reader.strict:
            refuse_broken_rows(self.raw)
        schema = self.reader.schema
        features = schema.features
        x = np.empty((len(features), len(self)))
        encoding = Encoding(self.reader.cells, self.raw)
        for index, feature in enumerate(features):
            _refuse_nested_cells(self.raw, schema.stored_column(feature))
            x[index] = kind_of(feature).read(feature, encoding)
        if self.reader.strict:
            _refuse_unreadable_rows(encoding)
        return x, encoding

    @property
    def x(self) -> Array:
        """(features, rows), with NaN for a missing value."""
        x, _ = self._encoded
        return x

    @property
    def unreadable(self) -> dict[int, str]:
        """By row, why one of its cells cannot be read. `raw.broken` has lines that are no rows."""
        _, encoding = self._encoded
        return encoding.unreadable

    @property
    def unseen(self) -> dict[str, int]:
        """By column, how many cells hold a category that training did not see."""
        _, encoding = self._encoded
        return encoding.unseen

    @cached_property
    def segments(self) -> Array | None:
        """(rows,): codes, or POOLED. None if the model has no segments."""
        return self.reader.cells.segments(self.raw)

    @cached_property
    def labels(self) -> Array:
        """(rows,): class indices or values, or NaN. The target must be among the columns."""
        return self.reader.cells.labels(self.raw)


@dataclass(frozen=True)
class FeatureReader:
    """All that a worker needs to read a partition. It is small, and may be part of a task."""

    cells: CellReader
    columns: pa.Schema  # those that are read: the model's, and then the further ones
    batch_cells: int = BATCH_CELLS
    strict: bool = True  # whether a cell that cannot be read is an error, or is only reported

    @property
    def schema(self) -> Schema:
        return self.cells.schema

    def read(self, raw: Batch) -> FeatureBatch:
        return FeatureBatch(raw, self)

    def empty(self) -> FeatureBatch:
        """No rows, in arrays of the right shapes."""
        return self.read(Batch(self.columns.empty_table(), []))

    def batches(self, partition: Partition) -> Iterator[FeatureBatch]:
        return map(self.read, partition.batches(self.columns, self.batch_cells))

    def only(self, names: Sequence[str]) -> "FeatureReader":
        """A reader of just these of its columns, for a pass that does not ask for `x`."""
        fields = [self.columns.field(name) for name in dict.fromkeys(names)]
        return replace(self, columns=pa.schema(fields))


@dataclass(frozen=True)
class FeatureTable:
    table: Table
    reader: FeatureReader
    history: HistoryUse | None = None
    accepted: dict[str, str] = field(default_factory=dict)  # findings about the history, by check

    @property
    def partitions(self) -> Sequence[Partition | Future[Partition]]:
        return self.table.partitions


def reader_of(
    table: Table, schema: Schema, *, also: Sequence[str] = (), remedy: str = "", strict: bool = True
) -> FeatureReader:
    """A further reader of a `FeatureTable`'s partitions, such as a second model needs."""
    names = list(
        dict.fromkeys([*schema.columns, *map(schema.stored_column, schema.features), *also])
    )
    if strict or table.schema.names:
        columns = table.select(names, remedy)
    else:
        columns = pa.schema([(name, pa.string()) for name in names])
    return FeatureReader(CellReader(schema, table.formats), columns, table.batch_cells, strict)


def features_of(
    runner: Runner,
    table: Table,
    schema: Schema,
    *,
    background: Background = NO_BACKGROUND,
    also: Sequence[str] = (),
    optional: Sequence[str] = (),
    remedy: str = "",
    strict: bool = True,
) -> FeatureTable:
    """The stage, for a table that is open already.

    Beside the model's columns, those in `also` are read, and those in `optional` that the table
    has. `remedy` ends the message about a column that it lacks. Unless the reader is `strict`,
    the job must set aside each batch's `unreadable` and broken rows, and an empty file is a table
    with no rows.
    """
    if background.labels and schema.target in (*also, *optional):
        table = background.labels.join(runner, table)
    further = [*also, *filter(table.has, optional)]
    if strict or table.schema.names:  # before any work on its history
        table.select([*schema.columns, *further], remedy)
    use = None
    accepted: dict[str, str] = {}
    if schema.history:
        table, use, accepted = add_history(runner, table, schema, background)
    reader = reader_of(table, schema, also=further, remedy=remedy, strict=strict)
    return FeatureTable(table, reader, use, accepted)


def open_features(
    runner: Runner,
    source: Source,
    schema: Schema,
    formats: Formats,
    *,
    background: Background = NO_BACKGROUND,
    also: Sequence[str] = (),
    optional: Sequence[str] = (),
    remedy: str = "",
    strict: bool = True,
) -> FeatureTable:
    """Open a source for a model. `features_of` describes the keywords."""
    table = source.open(runner, formats, schema)
    return features_of(
        runner,
        table,
        schema,
        also=also,
        background=background,
        optional=optional,
        remedy=remedy,
        strict=strict,
    )

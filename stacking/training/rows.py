"""The labelled rows of a table, as training sees them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.features.reader import CellReader
from stacking.features.roles import Roles
from stacking.model import fitted_rows
from stacking.model.records import Array, Record
from stacking.tables.batch import Batch
from stacking.tables.keys import as_keys, category_codes, hash_ids, hash_text, mix
from stacking.tables.table import Table


@dataclass(eq=False)
class Rows(Record):
    """The last axis of each array runs over the rows."""

    y: Array
    segments: Array  # POOLED where there is none
    numbers: Array  # among the table's usable rows, which no partitioning changes
    x: Array | None = None
    folds: Array | None = None  # (schemes, rows)
    weights: Array | None = None
    times: Array | None = None
    groups: Array | None = None
    amounts: Array | None = None
    given_folds: Array | None = None
    ids: Array | None = None  # hashes

    def __len__(self) -> int:
        return len(self.y)

    def __sizeof__(self) -> int:
        """For Dask's accounts of memory."""
        return sum(getattr(self, name).nbytes for name in self._present())

    def _present(self) -> list[str]:
        return [field.name for field in fields(self) if getattr(self, field.name) is not None]

    def take(self, indices: Array) -> "Rows":
        return replace(
            self, **{name: getattr(self, name).take(indices, axis=-1) for name in self._present()}
        )

    def where(self, is_kept: Array) -> "Rows":
        return self if is_kept.all() else self.take(np.flatnonzero(is_kept))

    @staticmethod
    def concat(parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        return Rows(
            **{
                name: np.concatenate([getattr(part, name) for part in parts], axis=-1)
                for name in parts[0]._present()
            }
        )


def content_hashes(rows: Rows) -> Array:
    """(rows,): equal for rows that have the same segment and features."""
    assert rows.x is not None
    return mix(rows.segments) ^ fitted_rows.content_hashes(rows.x)


class RowReader:
    def __init__(self, table: Table, roles: Roles) -> None:
        self.roles, self.schema = roles, roles.schema
        classes = (
            list(range(len(self.schema.classes))) if roles.coded_labels else self.schema.classes
        )
        self.cells = CellReader(replace(self.schema, classes=classes), table.formats)
        segment = self.schema.segment and self.schema.segment.column
        facts = [
            self.schema.target,
            segment,
            self.schema.time,
            roles.weight,
            roles.group,
            roles.amount,
            roles.fold,
        ]
        self.facts = [name for name in facts if name]
        self.types = table.schema

    @cached_property
    def _fold_keys(self) -> pa.Array:
        return pa.array(self.roles.fold_keys, pa.large_string())

    def columns(self, features: bool, more: Sequence[str] = ()) -> pa.Schema:
        features = features or self.roles.has_copies
        names = dict.fromkeys(
            [*self.facts, *((*self.schema.columns, *self.schema.ids) if features else ()), *more]
        )
        return pa.schema([self.types.field(name) for name in names])

    def batches(self, partition: Any, features: bool, more: Sequence[str] = ()) -> Iterator[Batch]:
        """At least one, so that an empty partition gives arrays of the right shapes."""
        columns, batch = self.columns(features, more), None
        for batch in partition.batches(columns):
            yield batch
        if batch is None:
            yield Batch(columns.empty_table(), [])

    def read(
        self, batch: Batch, features: bool, skipped: Counter[str] | None = None
    ) -> tuple[Rows, Array]:
        """The usable rows, yet to be numbered, and which of the batch's they are."""
        roles, cells = self.roles, self.cells
        y, segments = cells.labels(batch), cells.segments(batch)
        rows = Rows(
            y, np.full(len(y), -1, np.int32) if segments is None else segments, np.arange(len(y))
        )
        unusable = {"no_label": np.isnan(y)}
        if self.schema.time:
            rows.times = cells.strictly(batch, self.schema.time, roles.time_kind)
            unusable |= {"no_time": np.isnan(rows.times), "unripe": rows.times >= roles.ripe_before}
        if roles.weight:
            rows.weights = cells.strictly(batch, roles.weight)
            self._require(
                (rows.weights >= 0) & np.isfinite(rows.weights) | np.isnan(y),
                batch,
                roles.weight,
                "a weight of 0 or more",
            )
            unusable["no_weight"] = rows.weights == 0
        if roles.fold:
            rows.given_folds = category_codes(batch.column(roles.fold), self._fold_keys)
            self._require((rows.given_folds >= 0) | np.isnan(y), batch, roles.fold, "a fold")
        if roles.group:
            rows.groups = hash_text(as_keys(batch.column(roles.group)))
        if roles.amount:
            rows.amounts = np.nan_to_num(np.abs(cells.strictly(batch, roles.amount)), posinf=0)
        usable = np.ones(len(y), bool)
        for reason, is_so in unusable.items():
            if skipped is not None:
                skipped[reason] += int((usable & is_so).sum())
            usable &= ~is_so
        if features or roles.has_copies:
            rows.x = cells.all_features(batch).x
            if self.schema.ids:
                rows.ids = hash_ids([batch.column(name) for name in self.schema.ids])
        if roles.has_copies:
            rows.groups = content_hashes(rows)
        rows = rows.where(usable)
        if self.schema.classes:
            rows.y = rows.y.astype(np.int16)
        return rows, usable

    @staticmethod
    def _require(is_fine: Array, batch: Batch, name: str, what: str) -> None:
        if not is_fine.all():
            raise InputError(
                f"{batch.describe(name, int(np.argmin(is_fine)))}, and every labelled row needs {what}."
            )

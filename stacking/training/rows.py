"""The labelled rows of a table, as training sees them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from stacking.check_names import HISTORY_CHECKS
from stacking.errors import InputError
from stacking.features.background import Background
from stacking.features.labels import KNOWN_AT
from stacking.features.likeness import Likeness
from stacking.features.roles import Roles
from stacking.features.stage import FeatureBatch, FeatureReader, features_of
from stacking.model.fitted_rows import content_hashes
from stacking.model.level import POOLED
from stacking.model.per_row import PerRow
from stacking.model.records import Array, Record
from stacking.runtime.runner import Runner
from stacking.tables.batch import Batch
from stacking.tables.keys import category_codes, hash_ids, mix
from stacking.tables.table import Partition, Table


@dataclass(eq=False, kw_only=True)
class Rows(PerRow, Record):
    y: Array  # class indices, or values
    segments: Array  # POOLED where there is none
    numbers: Array  # each row's place among the table's usable rows, whatever the partitions
    x: Array  # (features, rows); it has no features where they were not read
    folds: Array  # (schemes, rows): see `Split.scheme`
    weights: Array | None = None
    times: Array | None = None
    groups: Array | None = None  # hashes
    amounts: Array | None = None  # what missing each row would cost
    given_folds: Array | None = None  # from the user's fold column
    ids: Array | None = None  # hashes

    @classmethod
    def of(cls, y: Array, segments: Array | None) -> "Rows":
        """With no features or folds yet, and numbered from 0."""
        size = len(y)
        return cls(
            y=y,
            segments=np.full(size, POOLED, np.int32) if segments is None else segments,
            numbers=np.arange(size),
            x=np.empty((0, size)),
            folds=np.empty((0, size), np.int16),
        )

    @property
    def strata(self) -> Array:
        """Each row's class, as an index. A regression has one."""
        if self.y.dtype.kind == "i":
            return self.y.astype(np.intp)
        return np.zeros(len(self), np.intp)

    def content_hashes(self, likeness: Likeness) -> Array:
        """Equal for rows that have the same segment, and features that are so alike."""
        return mix(self.segments) ^ content_hashes(likeness.compared(self.x))


@dataclass(frozen=True)
class BatchRows:
    batch: Batch
    rows: Rows  # those that training can use
    is_usable: Array  # for each row of the batch
    skipped: Counter[str]  # the others, by reason


def open_rows(
    runner: Runner, table: Table, roles: Roles, background: Background
) -> tuple[Table, "RowReader"]:
    """Take the table through the feature stage, with the columns that training needs besides."""
    also = [*_role_columns(roles), *roles.schema.ids]
    # The checks of a history compare it with this very one.
    background = replace(background, accept=HISTORY_CHECKS)
    features = features_of(runner, table, roles.stored_schema, background=background, also=also)
    return features.table, RowReader(features.reader, roles)


def _role_columns(roles: Roles) -> list[str]:
    schema = roles.schema
    names = [schema.target, schema.time, roles.weight, roles.group, roles.amount, roles.fold]
    names.append(roles.label_time)
    if schema.segment:
        names.append(schema.segment.column)
    return [name for name in names if name]


class RowReader:
    def __init__(self, features: FeatureReader, roles: Roles) -> None:
        self.features = features
        self.roles = roles
        self.schema = roles.schema

    def read(
        self, partition: Partition, *, features: bool, also: Sequence[str] = ()
    ) -> Iterator[BatchRows]:
        """At least one batch, so that an empty partition gives arrays of the right shapes."""
        features = features or bool(self.roles.copies)  # they then decide the folds
        reader = self.features
        if not features:
            reader = reader.only([*_role_columns(self.roles), *also])
        is_empty = True
        for batch in reader.batches(partition):
            is_empty = False
            yield self._read_batch(batch, features)
        if is_empty:
            yield self._read_batch(reader.empty(), features)

    @cached_property
    def _fold_keys(self) -> pa.Array:
        return pa.array(self.roles.fold_keys, pa.large_string())

    def _read_roles(self, features: FeatureBatch) -> Rows:
        roles = self.roles
        cells = self.features.cells
        batch = features.raw
        rows = Rows.of(features.labels, features.segments)
        if roles.label_time and roles.label_time != KNOWN_AT:  # --labels has left late ones out
            known_at = cells.strictly(batch, roles.label_time, "date")
            rows.y = np.where(known_at >= roles.known_before, np.nan, rows.y)
        has_label = ~np.isnan(rows.y)
        if self.schema.time:
            rows.times = cells.strictly(batch, self.schema.time, roles.time_kind)
        if roles.weight:
            rows.weights = cells.strictly(batch, roles.weight)
            is_weight = (rows.weights >= 0) & np.isfinite(rows.weights)
            _refuse_any(has_label & ~is_weight, batch, roles.weight, "a weight of 0 or more")
        if roles.fold:
            rows.given_folds = category_codes(batch.column(roles.fold), self._fold_keys)
            _refuse_any(has_label & ~(rows.given_folds >= 0), batch, roles.fold, "a fold")
        if roles.group:
            rows.groups = hash_ids([batch.column(roles.group)])
        if roles.amount:
            rows.amounts = np.nan_to_num(np.abs(cells.strictly(batch, roles.amount)), posinf=0)
        return rows

    def _reasons_to_skip(self, rows: Rows) -> Iterator[tuple[str, Array]]:
        yield "no_label", np.isnan(rows.y)
        if rows.times is not None:
            yield "no_time", np.isnan(rows.times)
            yield "unripe", rows.times >= self.roles.ripe_before
        if rows.weights is not None:
            yield "no_weight", rows.weights == 0

    def _read_batch(self, batch: FeatureBatch, features: bool) -> BatchRows:
        rows = self._read_roles(batch)
        if features:
            rows.x = batch.x
        if features and self.schema.ids:
            rows.ids = hash_ids([batch.raw.column(name) for name in self.schema.ids])
        if self.roles.copies:
            rows.groups = rows.content_hashes(self.roles.copies)
        is_usable = np.ones(len(rows), bool)
        skipped: Counter[str] = Counter()
        for reason, applies in self._reasons_to_skip(rows):
            skipped[reason] = int(np.count_nonzero(is_usable & applies))
            is_usable &= ~applies
        rows = rows.where(is_usable)
        if self.schema.classes:
            rows.y = rows.y.astype(np.int16)
        return BatchRows(batch.raw, rows, is_usable, skipped)


def _refuse_any(is_wrong: Array, batch: Batch, column: str, what: str) -> None:
    if is_wrong.any():
        cell = batch.describe(column, int(np.argmax(is_wrong)))
        raise InputError(f"{cell}, and every labelled row needs {what}.")

"""Read the label table, and score it with the sides that are models."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa

from stacking.evaluation.budgets import NO_DAY
from stacking.evaluation.details import NO_DETAILS, Details
from stacking.evaluation.rows import LabelledRows, Period, days_of
from stacking.evaluation.truth import FINAL, Cutoffs
from stacking.features.labels import KNOWN_AT
from stacking.features.stage import FeatureReader, reader_of
from stacking.metrics.learners import predictions_by_name
from stacking.model.fitted_rows import NO_TWIN
from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.model.stack import Stack
from stacking.scoring.alerts import ROW_BITS
from stacking.tables.batch import Batch, refuse_broken_rows
from stacking.tables.keys import hash_ids, mix
from stacking.tables.table import Partition, Table

REMEDY = "Evaluation needs the label, the features of a model, and the id of scores."


@dataclass
class LabelReader:
    labels: FeatureReader  # it reads every column that is needed, and makes no features
    models: list[FeatureReader]
    join_ids: list[str]  # none, if only models are judged
    time_columns: dict[str, str]  # the kind of each that the table has
    details: Details
    day_of_file: Mapping[str, int]  # if the table has a file or a folder for each day
    cutoffs: Cutoffs

    @classmethod
    def of(
        cls,
        table: Table,
        schema: Schema,
        models: Sequence[Schema],
        periods: Sequence[Period],
        *,
        join_ids: Sequence[str] = (),
        details: Details = NO_DETAILS,
        day_of_file: Mapping[str, int] | None = None,
        cutoffs: Cutoffs = FINAL,
    ) -> "LabelReader":
        time_columns = {
            period.column: period.kind for period in periods if table.has(period.column)
        }
        dated = [period.column for period in periods if period.kind == "date"]
        if cutoffs.ripe_before < math.inf and not join_ids and not any(map(table.has, dated)):
            table.select(dated, "It tells which rows are old enough for their labels to be final.")
        names = [schema.target, *join_ids, *time_columns]
        if cutoffs.known_before < math.inf:
            names.append(KNOWN_AT)
        names += details.names
        for model in models:
            names += [*model.columns, *map(model.stored_column, model.features)]
            if all(map(table.has, model.ids)):
                names += model.ids
        label_schema = replace(schema, features=[], segment=None, history=None)
        return cls(
            labels=reader_of(table, label_schema, also=names, remedy=REMEDY),
            models=[reader_of(table, model) for model in models],
            join_ids=list(join_ids),
            time_columns=time_columns,
            details=details,
            day_of_file=day_of_file or {},
            cutoffs=cutoffs,
        )

    @property
    def columns(self) -> pa.Schema:
        return self.labels.columns

    @property
    def has_dates(self) -> bool:
        return "date" in self.time_columns.values()

    def _known_labels(self, batch: Batch) -> Array:
        y = self.labels.read(batch).labels
        if self.cutoffs.known_before == math.inf:
            return y
        known_at = batch.column(KNOWN_AT).to_numpy(zero_copy_only=False)
        return np.where(known_at >= self.cutoffs.known_before, self.cutoffs.unlisted, y)

    def times_of(self, rows: LabelledRows, period: Period | None) -> Array | None:
        """The rows' times in the period's column, if the table has it."""
        if period is None or period.column not in self.time_columns:
            return None
        return rows.times[list(self.time_columns).index(period.column)]

    def _days(self, batch: Batch, dates: Sequence[Array]) -> Array:
        """The day of a row's file, as for a night, and otherwise that of its time."""
        if self.day_of_file and all(origin.file in self.day_of_file for origin in batch.origins):
            days = np.array([self.day_of_file[origin.file] for origin in batch.origins], np.int32)
            return np.repeat(days, [origin.rows for origin in batch.origins])
        if dates:
            return days_of(dates[0])
        return np.full(len(batch), NO_DAY, np.int32)

    def _without_sides(self, batch: Batch, first_place: int, models: int) -> LabelledRows:
        refuse_broken_rows(batch)
        schema = self.labels.schema
        size = len(batch)
        places = first_place + np.arange(size)
        ids = [batch.column(name) for name in self.join_ids]
        keys = hash_ids(ids) if ids else mix(places)
        times = {
            name: self.labels.cells.strictly(batch, name, kind)
            for name, kind in self.time_columns.items()
        }
        dates = [times[name] for name, kind in self.time_columns.items() if kind == "date"]
        outputs = len(schema.classes) if schema.task == "multiclass" else 1
        is_unripe = np.zeros(size, bool)
        if dates and self.cutoffs.ripe_before < math.inf:
            is_unripe = ~(dates[0] < self.cutoffs.ripe_before)  # as is a row with no time
        return LabelledRows(
            keys=keys,
            places=places,
            y=self._known_labels(batch),
            times=np.reshape(list(times.values()), (len(times), size)),
            days=self._days(batch, dates),
            owners=self.details.owners(batch, keys),
            amounts=self.details.amounts(batch),
            groups=self.details.groups(batch),
            scores=np.empty((models, outputs, size)),
            alerted=np.zeros((models, size), bool),
            twins=np.full((models, size), NO_TWIN, np.int8),
            fitted=np.zeros(size, bool),
            unripe=is_unripe,
            reviewable=np.ones(size, bool),
            learners=None,
        )

    def _mark_fitted(
        self, rows: LabelledRows, batch: Batch, side: int, stack: Stack, x: Array
    ) -> None:
        period = Period.of(stack.training_period)
        times = self.times_of(rows, period)
        is_listed = np.zeros(len(batch), bool)
        ids = stack.schema.ids
        if stack.fitted_rows and ids and set(ids) <= set(self.columns.names):
            id_hashes = hash_ids([batch.column(name) for name in ids])
            is_listed = stack.fitted_rows.includes(x, id_hashes)
        rows.fitted |= is_listed
        if period and times is not None:
            rows.fitted |= period.has_times(times)
        elif stack.fitted_rows:
            rows.twins[side] = stack.fitted_rows.twins(x)
            rows.fitted |= stack.fitted_rows.with_unlisted(x, is_listed)

    def read(
        self, batch: Batch, first_place: int, stacks: Sequence[Stack], with_learners: bool
    ) -> tuple[LabelledRows, list[Array]]:
        """Every row, with NaN for a missing label; and each level's outputs in the first model."""
        rows = self._without_sides(batch, first_place, len(stacks))
        first_outputs: list[Array] = []
        for side, (stack, reader) in enumerate(zip(stacks, self.models, strict=True)):
            features = reader.read(batch)
            is_complete = with_learners and side == 0
            outputs = stack.outputs(features.x, features.segments, complete=is_complete)
            rows.scores[side] = outputs[-1]
            rows.alerted[side] = stack.decide(outputs[-1])
            self._mark_fitted(rows, batch, side, stack, features.x)
            if is_complete:
                first_outputs = outputs
                *learners, _ = predictions_by_name(stack.levels, outputs).values()
                rows.learners = np.array(learners)
        return rows, first_outputs

    def batches(
        self, partition: Partition, index: int, stacks: Sequence[Stack], *, with_learners: bool
    ) -> Iterator[LabelledRows]:
        """The first has no rows, so that an empty partition gives arrays of the right shapes."""
        place = index << ROW_BITS
        for batch in chain([self.labels.empty()], self.labels.batches(partition)):
            rows, _ = self.read(batch.raw, place, stacks, with_learners)
            yield rows
            place += len(batch)

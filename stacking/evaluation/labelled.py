"""Read the label table, and score it with the sides that are models."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from stacking.evaluation.budgets import NO_DAY
from stacking.evaluation.rows import LabelledRows, Period, days_of, owner_keys
from stacking.features.reader import CellReader
from stacking.metrics.learners import predictions_by_name
from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.model.stack import Stack
from stacking.tables.batch import Batch, refuse_broken_rows
from stacking.tables.keys import hash_ids, mix
from stacking.tables.table import Table


@dataclass
class LabelReader:
    cells: CellReader  # of the labels
    columns: pa.Schema
    batch_cells: int
    model_cells: list[CellReader]
    join_ids: list[str]  # none, if only models are judged
    time_columns: dict[str, str]  # the kind of each that the table has
    per: str | None

    @classmethod
    def of(
        cls,
        table: Table,
        schema: Schema,
        models: Sequence[Schema],
        periods: Sequence[Period],
        join_ids: Sequence[str] = (),
        per: str | None = None,
    ) -> "LabelReader":
        time_columns = {
            period.column: period.kind for period in periods if table.has(period.column)
        }
        names = [schema.target, *join_ids, *time_columns]
        if per:
            names.append(per)
        for model in models:
            names += model.columns
            if all(map(table.has, model.ids)):
                names += model.ids
        remedy = "Evaluation needs the label, the features of a model, and the id of scores."
        return cls(
            cells=CellReader(schema, table.formats),
            columns=table.select(list(dict.fromkeys(names)), remedy),
            batch_cells=table.batch_cells,
            model_cells=[CellReader(model, table.formats) for model in models],
            join_ids=list(join_ids),
            time_columns=time_columns,
            per=per,
        )

    def times_of(self, rows: LabelledRows, period: Period | None) -> Array | None:
        """The rows' times in the period's column, if the table has it."""
        if period is None or period.column not in self.time_columns:
            return None
        return rows.times[list(self.time_columns).index(period.column)]

    def _without_sides(self, batch: Batch, first_place: int, models: int) -> LabelledRows:
        refuse_broken_rows(batch)
        size = len(batch)
        places = first_place + np.arange(size)
        keys = (
            hash_ids([batch.column(name) for name in self.join_ids])
            if self.join_ids
            else mix(places)
        )
        times = {
            name: self.cells.strictly(batch, name, kind) for name, kind in self.time_columns.items()
        }
        dates = [times[name] for name, kind in self.time_columns.items() if kind == "date"]
        outputs = len(self.cells.schema.classes) if self.cells.schema.task == "multiclass" else 1
        return LabelledRows(
            keys=keys,
            places=places,
            y=self.cells.labels(batch),
            times=np.reshape(list(times.values()), (len(times), size)),
            days=days_of(dates[0]) if dates else np.full(size, NO_DAY, np.int32),
            owners=owner_keys(batch.column(self.per), keys) if self.per else None,
            scores=np.empty((models, outputs, size)),
            alerted=np.zeros((models, size), bool),
            twins=np.zeros((models, size), bool),
            fitted=np.zeros(size, bool),
            reviewable=np.ones(size, bool),
            learners=None,
        )

    def _mark_fitted(
        self, rows: LabelledRows, batch: Batch, side: int, stack: Stack, x: Array
    ) -> None:
        period = Period.of(stack.training_period)
        times = self.times_of(rows, period)
        if period and times is not None:
            rows.fitted |= period.has_times(times)
        elif stack.fitted_rows:
            rows.twins[side] = stack.fitted_rows.has_twin(x)
        ids = stack.schema.ids
        if stack.fitted_rows and ids and set(ids) <= set(self.columns.names):
            rows.fitted |= stack.fitted_rows.includes(
                x, hash_ids([batch.column(name) for name in ids])
            )

    def read(
        self, batch: Batch, first_place: int, stacks: Sequence[Stack], with_learners: bool
    ) -> tuple[LabelledRows, list[Array]]:
        """Every row, with NaN for a missing label; and the outputs of each level of the first model."""
        rows = self._without_sides(batch, first_place, len(stacks))
        first_outputs: list[Array] = []
        for side, (stack, cells) in enumerate(zip(stacks, self.model_cells, strict=True)):
            encoded = cells.all_features(batch)
            is_complete = with_learners and side == 0
            outputs = stack.outputs(encoded.x, encoded.segments, complete=is_complete)
            rows.scores[side] = outputs[-1]
            rows.alerted[side] = stack.decide(outputs[-1])
            self._mark_fitted(rows, batch, side, stack, encoded.x)
            if is_complete:
                first_outputs = outputs
                rows.learners = np.array(list(predictions_by_name(stack.levels, outputs).values()))[
                    :-1
                ]
        return rows, first_outputs

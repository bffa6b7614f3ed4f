"""What every partition of one table needs, beside the model: what to read, and what to write."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.features.reader import CellReader
from stacking.model.outputs import output_width
from stacking.model.stack import Stack
from stacking.scoring.alerts import AlertRule
from stacking.scoring.layout import passed_cells, passed_through, score_table
from stacking.scoring.options import ScoreOptions
from stacking.tables.parsing.numbers import is_readable
from stacking.tables.table import Table


@dataclass
class ScoringPlan:
    cells: CellReader
    columns: pa.Schema  # those that are read
    batch_cells: int
    passed: dict[str, str]  # the output's name for each id and kept column
    time: str | None  # the column that says which day a row is of
    alerts: AlertRule | None
    folder: str  # where files are staged

    def staged(self, partition_number: int, suffix: str) -> str:
        return f"{self.folder}/{partition_number}.{suffix}"

    def output_schema(self, stack: Stack) -> pa.Schema:
        no_scores = np.zeros((output_width(len(stack.schema.classes)), 0))
        no_cells = passed_cells(self.columns.empty_table(), self.passed)
        return score_table(stack, no_cells, no_scores).schema


def _time_column(stack: Stack, table: Table, is_dated: bool) -> str | None:
    """The one that dated the training rows. Unless it makes a feature, only --date reads it."""
    period = stack.about["period"]
    if not period or period["kind"] != "date":
        return None
    if not is_dated and period["column"] not in stack.schema.columns:
        return None
    try:
        [column] = table.select([period["column"]])
    except InputError:  # a night need not have it
        return None
    return column.name if is_readable(column.type) else None


def plan_scoring(
    stack: Stack, table: Table, options: ScoreOptions, *, folder: str, is_dated: bool
) -> ScoringPlan:
    schema = stack.schema
    kept = [*schema.ids, *options.keep]
    if options.per:
        kept.append(options.per)
    time = _time_column(stack, table, is_dated)
    names = [*schema.columns, *kept]
    if time:
        names.append(time)
    names = list(dict.fromkeys(names))
    if table.schema.names:
        columns = table.select(names, "The model, --keep or --per needs it.")
    else:  # an empty file has no header, and is for the check `empty` to judge
        columns = pa.schema([(name, pa.string()) for name in names])
    alerts = None
    if options.alerts:
        alerts = AlertRule(options.alerts, options.per, options.alert_columns(schema.ids))
    return ScoringPlan(
        cells=CellReader(schema, table.formats),
        columns=columns,
        batch_cells=table.batch_cells,
        passed=passed_through(schema, kept),
        time=time,
        alerts=alerts,
        folder=folder,
    )

"""What every partition of one table needs, beside the model: what to read, and what to write."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from stacking.features.background import Background
from stacking.features.stage import FeatureReader, FeatureTable, open_features
from stacking.model.outputs import output_width
from stacking.model.stack import Stack
from stacking.runtime.runner import Runner
from stacking.scoring.alerts import AlertRule
from stacking.scoring.cooldown import Cooldown
from stacking.scoring.layout import passed_cells, passed_through, score_table
from stacking.scoring.options import ScoreOptions
from stacking.scoring.reasons import DEFAULT_REASONS, reason_schema
from stacking.tables.parsing.numbers import is_readable
from stacking.tables.sources import Source


@dataclass
class ScoringPlan:
    reader: FeatureReader
    passed: dict[str, str]  # the output's name for each id and kept column
    time: str | None  # the column that says which day a row is of
    alerts: AlertRule | None
    reasons: int  # of an alert, and of a row of the scores if they have any
    scores_have_reasons: bool
    folder: str  # where files are staged

    def staged(self, partition_number: int, suffix: str) -> str:
        return f"{self.folder}/{partition_number}.{suffix}"

    def output_schema(self, stack: Stack) -> pa.Schema:
        return self._schema(stack, self.reasons if self.scores_have_reasons else 0)

    def no_alerts(self, stack: Stack) -> pa.Table:
        columns = self._schema(stack, self.reasons)
        return columns.insert(0, pa.field("rank", pa.int64())).empty_table()

    def _schema(self, stack: Stack, reasons: int) -> pa.Schema:
        no_scores = np.zeros((output_width(len(stack.schema.classes)), 0))
        no_cells = passed_cells(self.reader.columns.empty_table(), self.passed)
        return pa.schema([*score_table(stack, no_cells, no_scores).schema, *reason_schema(reasons)])


def _time_column(stack: Stack) -> str | None:
    """The one that dated the training rows."""
    period = stack.about["period"]
    if period and period["kind"] == "date":
        return period["column"]
    return None


def open_night(
    runner: Runner,
    source: Source,
    stack: Stack,
    options: ScoreOptions,
    *,
    is_dated: bool,
    background: Background,
) -> FeatureTable:
    """Unless the time column makes a feature, only --date and a gap read it. It may be absent."""
    time = _time_column(stack)
    return open_features(
        runner,
        source,
        stack.schema,
        options.formats,
        background=background,
        also=options.passed_columns(stack.schema.ids),
        optional=[time] if time and (is_dated or stack.schema.gap) else [],
        remedy="The model, --keep or --per needs it.",
        strict=False,
    )


def plan_scoring(
    stack: Stack,
    reader: FeatureReader,
    options: ScoreOptions,
    folder: str,
    cooldown: Cooldown | None,
) -> ScoringPlan:
    schema = stack.schema
    time = _time_column(stack)
    has_time = time in reader.columns.names and is_readable(reader.columns.field(time).type)
    alerts = None
    if options.alerts:
        alerts = AlertRule(
            count=options.alerts,
            per=options.per,
            excluded_by=options.alert_columns(schema.ids),
            missing=reader.cells.formats.missing,
            cooling=cooldown.entities if cooldown else np.empty(0, np.uint64),
        )
    return ScoringPlan(
        reader=reader,
        passed=passed_through(schema, options.passed_columns(schema.ids)),
        time=time if has_time else None,
        alerts=alerts,
        reasons=options.reasons or DEFAULT_REASONS,
        scores_have_reasons=bool(options.reasons) and schema.task == "binary",
        folder=folder,
    )

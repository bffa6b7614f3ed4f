"""What an evaluation reads: its sides, the rows, their labels and their history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from stacking.errors import InputError
from stacking.evaluation.past_scores import PastScores
from stacking.evaluation.sides import ModelSide, Side
from stacking.evaluation.truth import FINAL, Cutoffs
from stacking.features.background import NO_BACKGROUND, Background
from stacking.features.history.adding import HISTORY_CHECKS
from stacking.features.labels import LabelColumns, Labels, labels_for, open_labels
from stacking.model.schema import Schema
from stacking.runtime.runner import Runner
from stacking.storage.files import Location
from stacking.storage.models import LoadedModel, load_model, model_file
from stacking.tables.formats import Formats
from stacking.tables.sources import Source
from stacking.tables.table import Table


def find_contender(
    location: Location, trust: Sequence[str], exact: bool
) -> LoadedModel | PastScores:
    if model_file(location):
        return load_model(location, trust, exact)
    return PastScores.find(location)


def as_day(day: str | date | None) -> date | None:
    if not isinstance(day, str):
        return day
    try:
        return date.fromisoformat(day)
    except ValueError:
        raise InputError(f"--as-of {day!r} is not a day. Write it as 2025-01-31.") from None


def judging_labels(
    runner: Runner, source: Source, side: Side, formats: Formats, label_time: str | None
) -> Labels:
    """The column of the labels' times is the named one, or else the model's if they have it."""
    schema = side.schema
    is_numbered = any(period.kind == "number" for period in side.periods)
    wanted = LabelColumns(
        ids=schema.ids,
        target=schema.target,
        classes=schema.classes,
        time=label_time or schema.label_time,
        needs_time=bool(label_time),
        time_kind="number" if is_numbered else "date",
    )
    return open_labels(runner, source, wanted, formats.or_saved(schema.formats))


@dataclass(frozen=True, kw_only=True)
class OpenEvaluation:
    sides: list[Side]
    table: Table
    labels: Labels | None = None  # in place of the table's target column
    cutoffs: Cutoffs = FINAL


@dataclass(frozen=True, kw_only=True)
class EvaluationInput:
    contenders: list[LoadedModel | PastScores]  # the one that is judged, and any champion
    table: Source | None
    labels: Source | None
    history: Source | None
    label_time: str | None
    as_of: date | None
    accept: Sequence[str]
    formats: Formats
    amount: str | None = None  # the column of what each row is worth
    by: Sequence[str] = ()  # columns whose subgroups are judged apart
    metric: str | None = None  # that the champion must be beaten on

    def __post_init__(self) -> None:
        models = [model for model in self.contenders if isinstance(model, LoadedModel)]
        if models and not self.table:
            raise InputError("A model is judged on a table of rows. Name one after the model.")
        if not self.table and not self.labels:
            raise InputError("Scores are judged by labels. Name a table of them with --labels.")
        if (self.label_time or self.as_of) and not self.labels:
            raise InputError(
                "--label-time and --as-of say which of the --labels are known. Name those."
            )
        if self.history and not any(model.stack.schema.history for model in models):
            raise InputError(
                "Only a model that was trained with --entity reads a history. Leave out --history."
            )
        if unknown := set(self.accept) - {*HISTORY_CHECKS}:
            raise InputError(
                f"An evaluation has no check {min(unknown)!r} to accept. "
                f"It has: {', '.join(HISTORY_CHECKS)}."
            )

    def open(self, runner: Runner) -> OpenEvaluation:
        sides = [self._side(runner, contender) for contender in self.contenders]
        first = sides[0]
        if self.table:
            table = self.table.open(runner, self.formats, first.schema)
        else:
            assert isinstance(first, PastScores)
            table = first.open_rows(runner)
        if not self.labels:
            return OpenEvaluation(sides=sides, table=table)
        labels = judging_labels(runner, self.labels, first, self.formats, self.label_time)
        cutoffs = Cutoffs.of(
            labels,
            gap=max(side.schema.gap for side in sides),  # so that they meet on the same rows
            as_of=self.as_of,
            is_dated=any(side.periods for side in sides),
        )
        return OpenEvaluation(sides=sides, table=table, labels=labels, cutoffs=cutoffs)

    def _side(self, runner: Runner, contender: LoadedModel | PastScores) -> Side:
        if isinstance(contender, PastScores):
            return contender
        stack = contender.stack
        background = self._background(runner, stack.schema)
        return ModelSide.on_workers(runner, runner.share(stack), background)

    def _background(self, runner: Runner, schema: Schema) -> Background:
        """As a night would have it."""
        if not schema.history:
            return NO_BACKGROUND
        if self.label_time and schema.label_time:  # the column may have another name by now
            schema = replace(schema, label_time=self.label_time)
        return Background(
            history=[self.history] if self.history else [],
            labels=labels_for(runner, self.labels, schema, self.formats),
            accept=self.accept,
        )

"""What an evaluation reads: its sides, the rows, their labels and their history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from stacking.check_names import HISTORY_CHECKS
from stacking.errors import InputError
from stacking.evaluation.dated import DatedSource
from stacking.evaluation.details import NO_DETAILS, Details, KeptCells
from stacking.evaluation.grouping import choose_grouping
from stacking.evaluation.label_columns import with_label_columns
from stacking.evaluation.past_scores import PastScores
from stacking.evaluation.sides import ModelSide, Side
from stacking.evaluation.truth import FINAL, Cutoffs
from stacking.features.background import NO_BACKGROUND, Background
from stacking.features.background_tables import BackgroundTables
from stacking.features.labels import LabelColumns, Labels, open_labels
from stacking.features.reader import CellReader
from stacking.model.schema import Schema
from stacking.runtime.runner import Runner
from stacking.storage.files import Location
from stacking.storage.models import LoadedModel, load_model, model_file
from stacking.tables.formats import Formats
from stacking.tables.sources import Source
from stacking.tables.table import Table

DETAIL_REMEDY = "Score with --keep for that column, or name a table that has it after the scores."


def find_contender(
    location: Location, trust: Sequence[str], exact: bool, days: Sequence[str] = ()
) -> LoadedModel | PastScores:
    if model_file(location):
        return load_model(location, trust, exact)
    return PastScores.find(location, days)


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
    table_is_scores: bool = False  # its rows are those of the first side
    days: Sequence[str] = ()  # that were asked for
    day_of_file: Mapping[str, int] = field(default_factory=dict)
    details: Details = NO_DETAILS
    kept_in_scores: Sequence[str] = ()  # the details that the first side has
    score_cells: CellReader | None = None  # which reads those
    known_of_positives: Sequence[str] = ()  # the details that only a list of positives has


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
    days: Sequence[str] = ()  # that the scores and the table were chosen by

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
        self._check_review()

    def _check_review(self) -> None:
        if self.metric and len(self.contenders) < 2:
            raise InputError(
                "--metric says what a champion must be beaten on. Name one with --against."
            )
        if self.amount and self.schema.task != "binary":
            raise InputError(
                f"--amount is what the positives are worth, and a {self.schema.task} model has no "
                "positives. Leave it out, or pass the column to --by."
            )
        has_nights = any(
            isinstance(scores, PastScores) and scores.is_dated for scores in self.contenders
        )
        if self.days and not has_nights and not isinstance(self.table, DatedSource):
            raise InputError(
                "--date picks nights of scores that were made with --date, or fills {date} in the "
                "table's path, as in 'in/{date}.parquet'. There is neither here."
            )

    @property
    def schema(self) -> Schema:
        first = self.contenders[0]
        return first.schema if isinstance(first, PastScores) else first.stack.schema

    @property
    def urls(self) -> list[str]:
        """The places that the page must not overlap."""
        scores = [side.source for side in self.contenders if isinstance(side, PastScores)]
        sources = filter(None, [*scores, self.table, self.labels, self.history])
        return [url for source in sources for url in source.urls]

    def open(self, runner: Runner, per: str | None = None) -> OpenEvaluation:
        sides = [self._side(runner, contender) for contender in self.contenders]
        first = sides[0]
        if self.table:
            table = self.table.open(runner, self.formats, first.schema)
        else:
            assert isinstance(first, PastScores)
            table = first.open_rows(runner)
        opened = OpenEvaluation(
            sides=sides,
            table=table,
            table_is_scores=not self.table,
            days=self.days,
            day_of_file=self.table.day_of_file if isinstance(self.table, DatedSource) else {},
        )
        if self.labels:
            labels = judging_labels(runner, self.labels, first, self.formats, self.label_time)
            cutoffs = Cutoffs.of(
                labels,
                gap=max(side.schema.gap for side in sides),  # so that they meet on the same rows
                as_of=self.as_of,
                is_dated=any(side.periods for side in sides),
            )
            opened = replace(opened, labels=labels, cutoffs=cutoffs)
        return self._with_details(runner, opened, per)

    def _with_label_columns(
        self, runner: Runner, opened: OpenEvaluation, names: Sequence[str]
    ) -> OpenEvaluation:
        labels = opened.labels
        if not names or not labels or not self.labels:
            return opened
        formats = self.formats.or_saved(self.schema.formats)
        formats = replace(formats, delimiter=None, header=None, skip_rows=None)
        listed = self.labels.expecting(labels.columns.ids).open(runner, formats)
        names = list(filter(listed.has, names))
        return replace(
            opened,
            table=with_label_columns(runner, opened.table, labels, listed, names),
            known_of_positives=names if labels.lists_positives else [],
        )

    def _with_details(
        self, runner: Runner, opened: OpenEvaluation, per: str | None
    ) -> OpenEvaluation:
        """Each column comes from the scores, or else from the table, or else from the labels."""
        first = opened.sides[0]
        details = Details(per=per, amount=self.amount, by=self.by)
        names = list(dict.fromkeys(details.names))
        kept = list(filter(first.has, names)) if isinstance(first, PastScores) else []
        others = [name for name in names if name not in kept]
        # A card that only the positives have would give them away.
        absent = [name for name in others if not opened.table.has(name) and name != per]
        opened = self._with_label_columns(runner, opened, absent)
        table = opened.table
        table.find(others, DETAIL_REMEDY if isinstance(first, PastScores) else "")

        cells = CellReader(first.schema, table.formats if self.table else self.formats)
        score_cells = KeptCells(first.schema, self.formats)
        scored = table
        if isinstance(first, PastScores) and self.table and set(self.by).intersection(kept):
            scored = first.open_rows(runner)
        groupings = [
            choose_grouping(runner, scored, name, score_cells)
            if name in kept
            else choose_grouping(runner, table, name, cells)
            for name in self.by
        ]
        return replace(
            opened,
            details=replace(details, cells=cells, groupings=groupings),
            kept_in_scores=kept,
            score_cells=score_cells,
        )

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
        tables = BackgroundTables(self.history, self.labels, self.accept)
        return tables.open(runner, schema, self.formats)

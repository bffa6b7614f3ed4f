"""The tables that a training reads."""

import math
from dataclasses import dataclass, replace

from stacking.check_names import TRAINING_CHECKS
from stacking.errors import InputError
from stacking.evaluation.truth import FINAL, Cutoffs
from stacking.features.background import Background
from stacking.features.background_tables import optional_history
from stacking.features.labels import KNOWN_AT, LabelColumns, Labels, open_labels
from stacking.features.stage import FeatureTable, open_features
from stacking.features.timing import start_of
from stacking.model.schema import Label, Schema
from stacking.recipes.recipe import Recipe
from stacking.runtime.runner import Runner
from stacking.storage.files import Location
from stacking.storage.publishing import refuse_overlap
from stacking.tables.formats import Formats
from stacking.tables.sources import Source, source_of
from stacking.tables.table import Table
from stacking.training.plan import TrainingPlan, TrainingRequest, plan_training

SAME_COLUMNS = "It needs the columns of the training table."


@dataclass(frozen=True)
class HeldOutTable:
    """The table of --test."""

    features: FeatureTable  # with its labels, if it has any
    background: Background
    cutoffs: Cutoffs


@dataclass(frozen=True)
class PlannedTraining:
    plan: TrainingPlan
    test: HeldOutTable | None
    unlabeled: FeatureTable | None


@dataclass(frozen=True)
class TrainingInput:
    """A recipe, and the sources of the tables that it names."""

    name: str
    recipe: Recipe
    table: Source
    test: Source | None = None
    unlabeled: Source | None = None
    history: Source | None = None
    labels: Source | None = None
    earlier_days: Source | None = None  # a backtest's further history

    @classmethod
    def find(cls, table: Location, recipe: Recipe, name: str) -> "TrainingInput":
        if unknown := set(recipe.accept) - {*TRAINING_CHECKS}:
            raise InputError(
                f"Training has no check {min(unknown)!r} to accept. "
                f"It has: {', '.join(TRAINING_CHECKS)}."
            )
        return cls(
            name=name,
            recipe=recipe,
            table=source_of(table),
            test=source_of(recipe.test) if recipe.test else None,
            unlabeled=source_of(recipe.unlabeled) if recipe.unlabeled else None,
            history=optional_history(recipe.history or None),
            labels=source_of(recipe.labels) if recipe.labels else None,
        )

    @property
    def size(self) -> int:
        """Of the training table, in bytes."""
        return self.table.size

    @property
    def sources(self) -> dict[str, Source]:
        """By role."""
        roles = ("table", "test", "unlabeled", "history", "earlier_days", "labels")
        return {role: getattr(self, role) for role in roles if getattr(self, role)}

    @property
    def past(self) -> list[Source]:
        return [source for source in (self.history, self.earlier_days) if source]

    def plan(self, runner: Runner, estimator_classes: list[Label] | None = None) -> PlannedTraining:
        """Every table is checked before any fit."""
        formats = Formats(**Formats.take_from(dict(self.recipe)))
        recipe = self.recipe
        # With a table of labels, this one need not have the target.
        expected = recipe.id if self.labels else [*filter(None, [recipe.target])]
        table = self.table.expecting(expected).open(runner, formats)
        labels = self._open_labels(runner, table, formats)
        if labels:
            listed_ids = labels.ids_in(runner, table)
            matched = labels.count_matches(runner, listed_ids, table.name)
            table = labels.join(runner, table)
            if recipe.positive is None and labels.lists_positives:
                recipe = recipe.model_copy(update={"positive": labels.positive})
        background = Background(history=self.past, labels=labels)
        request = TrainingRequest(
            table, recipe, self.name, estimator_classes, background, self.sources
        )
        plan = plan_training(runner, request)
        if labels:
            if self.past and matched < labels.count:
                for source in self.past:
                    listed_ids += labels.ids_in(runner, source.open(runner, formats, plan.schema))
                matched = labels.count_matches(runner, listed_ids, table.name)
            _tell_of_matches(plan, labels, matched)
        schema = plan.schema
        if labels and labels.columns.time and (self.test or self.unlabeled):
            # A later row's history has the labels known by its own time, also those after --as-of.
            assert self.labels is not None
            uncut = replace(labels.columns, known_before=math.inf)
            labels = open_labels(runner, self.labels, uncut, formats)
        # The training rows are the past of any other table.
        background = Background(
            history=[*background.history, self.table], labels=labels, accept=recipe.accept
        )
        test = unlabeled = None
        if self.test:
            test = self._open_test(runner, self.test, schema, formats, background)
        if self.unlabeled:
            unlabeled = open_features(
                runner, self.unlabeled, schema, formats, background=background, remedy=SAME_COLUMNS
            )
        return PlannedTraining(plan, test, unlabeled)

    def _open_test(
        self,
        runner: Runner,
        source: Source,
        schema: Schema,
        formats: Formats,
        background: Background,
    ) -> HeldOutTable:
        features = open_features(
            runner,
            source,
            schema,
            formats,
            also=schema.ids,
            optional=[schema.target, KNOWN_AT, *filter(None, [schema.time])],
            background=background,
            remedy=SAME_COLUMNS,
        )
        cutoffs = FINAL
        if background.labels:
            cutoffs = Cutoffs.of(
                background.labels,
                gap=schema.gap,
                as_of=self.recipe.as_of,
                is_dated=bool(schema.time),
            )
        return HeldOutTable(features, background, cutoffs)

    def _open_labels(self, runner: Runner, table: Table, formats: Formats) -> Labels | None:
        if not self.labels:
            return None
        recipe = self.recipe
        if recipe.target is None:
            raise InputError("Name the label with --target, even if no table has such a column.")
        has_plain_gap = recipe.gap_length and not recipe.gap[-1].isalpha()
        wanted = LabelColumns(
            ids=table.find(recipe.id),
            target=recipe.target,
            classes=None,
            time=recipe.label_time,
            time_kind="number" if has_plain_gap else "date",
            known_before=math.inf if has_plain_gap else start_of(recipe.as_of),
        )
        return open_labels(runner, self.labels, wanted, formats)

    def refuse_overlap(self, out: Location) -> None:
        refuse_overlap(out, [url for source in self.sources.values() for url in source.urls])

    def refuse_changes(self) -> None:
        for source in self.sources.values():
            if source.has_changed():
                raise InputError(
                    f"{source.name} changed during the run. Train again once it is complete."
                )


def _tell_of_matches(plan: TrainingPlan, labels: Labels, matched: int) -> None:
    if labels.lists_positives:
        plan.journal.note(
            f"{labels.name} lists the positives. "
            "Any other row is negative once it is older than the gap."
        )
    if matched < labels.count:
        also = " or of its history" if plan.request.background.history else ""
        plan.journal.note(
            f"{labels.count - matched:,} of the {labels.count:,} ids in {labels.name} match no row "
            f"of {plan.table.name}{also}."
        )

"""The tables that a training reads."""

from dataclasses import dataclass

from stacking.errors import InputError
from stacking.features.stage import FeatureTable, open_features
from stacking.model.schema import Label
from stacking.recipes.recipe import Recipe
from stacking.runtime.runner import Runner
from stacking.storage.files import Location
from stacking.storage.publishing import refuse_overlap
from stacking.tables.formats import Formats
from stacking.tables.sources import Source, source_of
from stacking.training.plan import TrainingPlan, TrainingRequest, plan_training

CHECKS = ("leak",)
SAME_COLUMNS = "It needs the columns of the training table."


@dataclass(frozen=True)
class PlannedTraining:
    plan: TrainingPlan
    test: FeatureTable | None
    unlabeled: FeatureTable | None


@dataclass(frozen=True)
class TrainingInput:
    """A recipe, and the sources of the tables that it names."""

    name: str
    recipe: Recipe
    table: Source
    test: Source | None = None
    unlabeled: Source | None = None

    @classmethod
    def find(cls, table: Location, recipe: Recipe, name: str) -> "TrainingInput":
        if unknown := set(recipe.accept) - {*CHECKS}:
            raise InputError(
                f"Training has no check {min(unknown)!r} to accept. It has: {', '.join(CHECKS)}."
            )
        return cls(
            name=name,
            recipe=recipe,
            table=source_of(table),
            test=source_of(recipe.test) if recipe.test else None,
            unlabeled=source_of(recipe.unlabeled) if recipe.unlabeled else None,
        )

    @property
    def size(self) -> int:
        """Of the training table, in bytes."""
        return self.table.size

    @property
    def sources(self) -> list[Source]:
        return [source for source in (self.table, self.test, self.unlabeled) if source]

    def plan(self, runner: Runner, estimator_classes: list[Label] | None = None) -> PlannedTraining:
        """Every table is checked before any fit."""
        formats = Formats(**Formats.take_from(dict(self.recipe)))
        target = [self.recipe.target] if self.recipe.target else []
        table = self.table.expecting(target).open(runner, formats)
        plan = plan_training(
            runner, TrainingRequest(table, self.recipe, self.name, estimator_classes)
        )
        schema = plan.schema
        test = unlabeled = None
        if self.test:
            optional = [schema.target, schema.time] if schema.time else [schema.target]
            test = open_features(
                runner,
                self.test,
                schema,
                formats,
                also=schema.ids,
                optional=optional,
                remedy=SAME_COLUMNS,
            )
        if self.unlabeled:
            unlabeled = open_features(runner, self.unlabeled, schema, formats, remedy=SAME_COLUMNS)
        return PlannedTraining(plan, test, unlabeled)

    def refuse_overlap(self, out: Location) -> None:
        refuse_overlap(out, [url for source in self.sources for url in source.urls])

    def refuse_changes(self) -> None:
        for source in self.sources:
            if source.has_changed():
                raise InputError(
                    f"{source.name} changed during the run. Train again once it is complete."
                )

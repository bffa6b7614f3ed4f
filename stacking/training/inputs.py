"""The tables that a training reads."""

from dataclasses import dataclass

from stacking.errors import InputError
from stacking.recipes.recipe import Recipe
from stacking.runtime.runner import Runner
from stacking.storage.files import File, Location, list_files
from stacking.storage.publishing import refuse_overlap
from stacking.tables.formats import Formats
from stacking.tables.table import Table, open_table, open_table_for
from stacking.training.plan import TrainingPlan, TrainingRequest, plan_training

CHECKS = ("leak",)


@dataclass(frozen=True)
class PlannedTraining:
    plan: TrainingPlan
    test: Table | None
    unlabeled: Table | None


@dataclass
class TrainingInput:
    """A recipe, and the files of the tables that it names."""

    name: str
    recipe: Recipe
    locations: dict[str, str]
    files: dict[str, list[File]]

    @classmethod
    def find(cls, table: Location, recipe: Recipe, name: str) -> "TrainingInput":
        if unknown := set(recipe.accept) - {*CHECKS}:
            raise InputError(
                f"Training has no check {min(unknown)!r} to accept. It has: {', '.join(CHECKS)}."
            )
        named = {"train": str(table), "test": recipe.test, "unlabeled": recipe.unlabeled}
        locations = {role: location for role, location in named.items() if location}
        files = {role: list_files(location) for role, location in locations.items()}
        return cls(name, recipe, locations, files)

    @property
    def size(self) -> int:
        """Of the training table, in bytes."""
        return sum(file.size for file in self.files["train"])

    def plan(self, runner: Runner) -> PlannedTraining:
        """Every table is checked before any fit."""
        runner.check_paths([files[0].address for files in self.files.values()])
        formats = Formats(**Formats.take_from(dict(self.recipe)))
        table = open_table(self.locations["train"], self.files["train"], runner, formats)
        plan = plan_training(runner, TrainingRequest(table, self.recipe, self.name))
        schema = plan.schema

        def open_other(role: str, also: list[str]) -> Table | None:
            if role not in self.locations:
                return None
            other = open_table_for(schema, self.locations[role], self.files[role], runner, formats)
            other.select([*schema.columns, *also], "It needs the columns of the training table.")
            return other

        return PlannedTraining(plan, open_other("test", schema.ids), open_other("unlabeled", []))

    def refuse_overlap(self, out: Location) -> None:
        urls = [file.url for files in self.files.values() for file in files]
        refuse_overlap(out, [*self.locations.values(), *urls])

    def refuse_changes(self) -> None:
        for role, location in self.locations.items():
            if list_files(location) != self.files[role]:
                raise InputError(
                    f"{location} changed during the run. Train again once it is complete."
                )

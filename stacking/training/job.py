"""The training job: from table files to a published model folder."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stacking.errors import InputError
from stacking.metrics.summaries import without_plots
from stacking.metrics.tally import is_coarse
from stacking.model.stack import MODEL_FILE, Stack
from stacking.recipes.recipe import Recipe
from stacking.runtime.checkpoints import Checkpoints
from stacking.tables.cells import CellReader
from stacking.tables.duplicates import count_duplicates
from stacking.tables.files import File, Location, list_files
from stacking.tables.formats import Formats
from stacking.tables.keys import name_key
from stacking.tables.parts import join_parquet, write_bytes
from stacking.tables.publishing import Output, real_name, refuse_overlap
from stacking.tables.table import Table, open_table, open_table_for
from stacking.tasks import Future, Runner
from stacking.training.meta_sets import MetaPart, meta_test_part
from stacking.training.pipeline import Training
from stacking.training.summary import summarise_run

CHECKPOINT_FOLDER = ".stacking-checkpoints"
CHECKS = ("leak",)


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
            raise InputError(f"Training has no check {min(unknown)!r} to accept. It has: {', '.join(CHECKS)}.")
        named = {"train": str(table), "test": recipe.test, "unlabeled": recipe.unlabeled}
        locations = {role: location for role, location in named.items() if location}
        return cls(name, recipe, locations, {role: list_files(location) for role, location in locations.items()})

    def start(self, runner: Runner) -> tuple[Training, Table | None, Table | None]:
        """The training, its test table and its unlabeled table, all checked before any fit."""
        runner.check_paths([files[0].url for files in self.files.values()])
        formats = Formats(**Formats.take_from(dict(self.recipe)))
        training = Training(
            runner, open_table(self.locations["train"], self.files["train"], runner, formats), self.recipe, self.name
        )
        schema, others = training.schema, {}
        for role in self.locations.keys() - {"train"}:
            others[role] = open_table_for(schema, self.locations[role], self.files[role], runner, formats)
            others[role].select(
                [*schema.columns, *(schema.ids if role == "test" else ())],
                "It needs the columns of the training table.",
            )
        return training, others.get("test"), others.get("unlabeled")

    def refuse_changes(self) -> None:
        for role, location in self.locations.items():
            if list_files(location) != self.files[role]:
                raise InputError(f"{location} changed during the run. Train again once it is complete.")


def default_checkpoints(output: Output, folder: Location | None, recipe: Recipe) -> Checkpoints | None:
    if folder == "none":
        return None
    return Checkpoints(real_name(folder or f"{output.url.rpartition('/')[0]}/{CHECKPOINT_FOLDER}"), recipe.trust)


def run_test(training: Training, stack: Future, table: Table, folder: str) -> MetaPart:
    schema, runner = training.schema, training.runner
    has_label = name_key(schema.target) in map(name_key, table.schema.names)
    columns = table.select(list(dict.fromkeys([*schema.columns, *schema.ids, *[schema.target] * has_label])))
    common = (
        stack,
        runner.share(CellReader(schema, table.formats)),
        columns,
        is_coarse(table.about_rows, len(schema.classes)),
        table.batch_cells,
    )
    parts = [
        runner.submit(meta_test_part, each, folder and f"{folder}/test-{index}.part", *common)
        for index, each in enumerate(table.partitions)
    ]
    return runner.results([runner.reduce(MetaPart.merge, parts, "Scoring the test table")])[0]


def _write_model(stack: Stack, url: str) -> str:
    write_bytes(url, data := stack.to_bytes())
    return hashlib.sha256(data).hexdigest()


def train_to_folder(
    runner: Runner,
    found: TrainingInput,
    output: Output,
    checkpoints: Checkpoints | None,
    render: Callable[[dict[str, Any]], str],
) -> dict[str, Any]:
    folder = output.staging(runner)
    training, test_table, unlabeled = found.start(runner)
    stack = training.run(unlabeled, checkpoints, folder)
    staged = {MODEL_FILE: f"{folder}/model.part"}
    written, sets = runner.submit(_write_model, stack, staged[MODEL_FILE]), {"meta_train.parquet": training.meta_train}
    if test_table:
        with training.timed("meta test set"):
            sets["meta_test.parquet"] = test = run_test(training, stack, test_table, folder)
        if not test.urls:
            raise InputError(f"{test_table.name} has no rows. Leave out --test, or name another table.")
    with training.timed("report and saving"):
        staged |= {name: f"{folder}/{name}.part" for name in (*sets, "metrics.json", "report.html")}
        joins = [
            runner.submit(join_parquet, tuple(part.urls), part.schema, staged[name]) for name, part in sets.items()
        ]
        if duplicates := count_duplicates(runner, training.meta_train.hashes):
            training.note(
                f"{duplicates:,} rows repeat an earlier row's id. If they are one case, pass it as --group too."
            )
        summary = summarise_run(training, stack, test.tallies if test_table else {})
        summary["rows"]["duplicate_ids"] = duplicates
        summary = {"model": output.url, "model_hash": runner.gather([written, *joins])[0], **summary}
    write_bytes(staged["report.html"], render(summary).encode())
    write_bytes(
        staged["metrics.json"], json.dumps(summary := without_plots(summary), indent=1, ensure_ascii=False).encode()
    )
    found.refuse_changes()
    output.publish(staged, {"model_hash": summary["model_hash"]})
    if checkpoints:
        checkpoints.prune()
    return summary


def refuse_overlaps(found: TrainingInput, out: Location) -> None:
    refuse_overlap(out, [*found.locations.values(), *(file.url for files in found.files.values() for file in files)])

"""The training job: from table files to a published model folder."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stacking.errors import InputError
from stacking.evaluation.engine import ModelSide
from stacking.evaluation.job import describe_outcome
from stacking.evaluation.labelled import LabelReader
from stacking.evaluation.outcome import OneClass, settle
from stacking.evaluation.sums import Measures
from stacking.features.reader import CellReader
from stacking.metrics.summaries import without_plots
from stacking.metrics.tally import is_coarse
from stacking.model.stack import MODEL_FILE, Stack
from stacking.recipes.recipe import Recipe
from stacking.runtime.runner import Future, Runner
from stacking.storage.checkpoints import Checkpoints
from stacking.storage.files import File, Location, list_files
from stacking.storage.parts import write_bytes
from stacking.storage.publishing import Output, real_name, refuse_overlap
from stacking.tables.duplicates import count_duplicates
from stacking.tables.formats import Formats
from stacking.tables.table import Table, open_table, open_table_for
from stacking.tables.writing import join_parquet
from stacking.training.meta_sets import MetaPart, TestPass, meta_test_part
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
            raise InputError(
                f"Training has no check {min(unknown)!r} to accept. It has: {', '.join(CHECKS)}."
            )
        named = {"train": str(table), "test": recipe.test, "unlabeled": recipe.unlabeled}
        locations = {role: location for role, location in named.items() if location}
        return cls(
            name,
            recipe,
            locations,
            {role: list_files(location) for role, location in locations.items()},
        )

    def start(self, runner: Runner) -> tuple[Training, Table | None, Table | None]:
        """The training, its test table and its unlabeled table, all checked before any fit."""
        runner.check_paths([files[0].address for files in self.files.values()])
        formats = Formats(**Formats.take_from(dict(self.recipe)))
        training = Training(
            runner,
            open_table(self.locations["train"], self.files["train"], runner, formats),
            self.recipe,
            self.name,
        )
        schema, others = training.schema, {}
        for role in self.locations.keys() - {"train"}:
            others[role] = open_table_for(
                schema, self.locations[role], self.files[role], runner, formats
            )
            others[role].select(
                [*schema.columns, *(schema.ids if role == "test" else ())],
                "It needs the columns of the training table.",
            )
        return training, others.get("test"), others.get("unlabeled")

    def refuse_changes(self) -> None:
        for role, location in self.locations.items():
            if list_files(location) != self.files[role]:
                raise InputError(
                    f"{location} changed during the run. Train again once it is complete."
                )


def default_checkpoints(
    output: Output, folder: Location | None, recipe: Recipe
) -> Checkpoints | None:
    if folder == "none":
        return None
    return Checkpoints(
        real_name(folder or f"{output.url.rpartition('/')[0]}/{CHECKPOINT_FOLDER}"), recipe.trust
    )


def run_test(
    training: Training, stack: Future, table: Table, folder: str
) -> tuple[MetaPart, dict[str, Any] | None]:
    """The meta test set, and the test figures if the table's labels give any."""
    schema, runner = training.schema, training.runner
    side = ModelSide.on_workers(runner, stack)
    labels = None
    if table.has(schema.target):
        labels = LabelReader.of(table, schema, [schema], [side.period] if side.period else [])
    job = TestPass(
        cells=CellReader(schema, table.formats),
        columns=labels.columns
        if labels
        else table.select(list(dict.fromkeys([*schema.columns, *schema.ids]))),
        batch_cells=table.batch_cells,
        labels=labels,
        measures=Measures(len(schema.classes), is_coarse(table.about_rows, len(schema.classes))),
    )
    shared = runner.share(job)
    parts = [
        runner.submit(
            meta_test_part, partition, folder and f"{folder}/test-{index}.part", stack, shared
        )
        for index, partition in enumerate(table.partitions)
    ]
    test: MetaPart = runner.results(
        [runner.reduce(MetaPart.merge, parts, "Scoring the test table")]
    )[0]
    if not test.urls:
        raise InputError(f"{table.name} has no rows. Leave out --test, or name another table.")
    if not test.sums or not test.sums[0].labelled:
        return test, None
    try:
        outcome = settle(test.sums[0], [side.twin_share], schema, table.name)
    except OneClass as error:
        training.note(f"There are no test figures. {error}")
        return test, None
    if outcome.fitted:
        training.note(
            f"The test figures leave out {outcome.fitted:,} rows from the training rows or their period."
        )
    return test, describe_outcome(outcome, side)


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
    folder = output.staging(runner.check_paths)
    training, test_table, unlabeled = found.start(runner)
    stack = training.run(unlabeled, checkpoints, folder)
    staged = {MODEL_FILE: f"{folder}/model.part"}
    written, sets = (
        runner.submit(_write_model, stack, staged[MODEL_FILE]),
        {"meta_train.parquet": training.meta_train},
    )
    test_figures = None
    if test_table:
        with training.timed("meta test set"):
            sets["meta_test.parquet"], test_figures = run_test(training, stack, test_table, folder)
    with training.timed("report and saving"):
        staged |= {name: f"{folder}/{name}.part" for name in (*sets, "metrics.json", "report.html")}
        joins = [
            runner.submit(join_parquet, tuple(part.urls), part.schema, staged[name])
            for name, part in sets.items()
        ]
        if duplicates := count_duplicates(runner, training.meta_train.hashes):
            training.note(
                f"{duplicates:,} rows repeat an earlier row's id. If they are one case, pass it as --group too."
            )
        summary = summarise_run(training, stack, test_figures)
        summary["rows"]["duplicate_ids"] = duplicates
        summary = {
            "model": output.url,
            "model_hash": runner.gather([written, *joins])[0],
            **summary,
        }
    write_bytes(staged["report.html"], render(summary).encode())
    write_bytes(
        staged["metrics.json"],
        json.dumps(summary := without_plots(summary), indent=1, ensure_ascii=False).encode(),
    )
    found.refuse_changes()
    output.publish(staged, {"model_hash": summary["model_hash"]})
    if checkpoints:
        checkpoints.prune()
    return summary


def refuse_overlaps(found: TrainingInput, out: Location) -> None:
    refuse_overlap(
        out,
        [
            *found.locations.values(),
            *(file.url for files in found.files.values() for file in files),
        ],
    )

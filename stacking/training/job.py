"""The training job: from tables to a published model folder."""

import hashlib
import json
from collections.abc import Callable
from typing import cast

from stacking.metrics.summaries import without_plots
from stacking.model.stack import MODEL_FILE, Stack
from stacking.recipes.recipe import Recipe
from stacking.runtime.runner import Runner
from stacking.storage.checkpoints import Checkpoints
from stacking.storage.files import Location
from stacking.storage.models import METRICS_FILE
from stacking.storage.parts import write_bytes
from stacking.storage.publishing import Output, real_name
from stacking.tables.duplicates import count_duplicates
from stacking.tables.writing import join_parquet
from stacking.training.inputs import TrainingInput
from stacking.training.meta_test import make_meta_test_set
from stacking.training.sinks import ParquetParts
from stacking.training.summary import TrainingSummary, summarise_run
from stacking.training.train import TrainedStack, train_stack

CHECKPOINT_FOLDER = ".stacking-checkpoints"


def default_checkpoints(
    output: Output, folder: Location | None, recipe: Recipe
) -> Checkpoints | None:
    if folder == "none":
        return None
    beside_the_model = f"{output.url.rpartition('/')[0]}/{CHECKPOINT_FOLDER}"
    return Checkpoints(real_name(folder or beside_the_model), recipe.trust)


def train_to_folder(
    runner: Runner,
    inputs: TrainingInput,
    output: Output,
    checkpoints: Checkpoints | None,
    render: Callable[[TrainingSummary], str],
) -> TrainingSummary:
    """Workers write every file into a staging folder, which is then published whole."""
    folder = output.staging(runner.check_paths)
    staged: dict[str, str] = {}

    def stage(name: str) -> str:
        staged[name] = f"{folder}/{name}.part"
        return staged[name]

    planned = inputs.plan(runner)
    timed = planned.plan.journal.timed
    sink = ParquetParts(folder)
    trained = train_stack(
        runner, planned.plan, unlabeled=planned.unlabeled, checkpoints=checkpoints, sink=sink
    )
    model_hash = runner.submit(_write_model, trained.stack, stage(MODEL_FILE))

    meta_sets = {"meta_train.parquet": trained.meta_train.stored}
    test_figures = None
    if planned.test:
        with timed("meta test set"):
            meta_test, test_figures = make_meta_test_set(runner, trained, planned.test, sink)
        meta_sets["meta_test.parquet"] = meta_test

    with timed("report and saving"):
        joins = [
            runner.submit(join_parquet, tuple(stored.urls), stored.schema, stage(name))
            for name, stored in meta_sets.items()
        ]
        summary = summarise_run(
            runner,
            trained,
            model=output.url,
            model_hash=model_hash,
            test=test_figures,
            duplicate_ids=_count_duplicate_ids(runner, trained),
        )
        runner.wait(joins)
    for name, content in report_files(summary, render).items():
        write_bytes(stage(name), content)
    inputs.refuse_changes()
    output.publish(staged, {"model_hash": summary["model_hash"]})
    if checkpoints:
        checkpoints.prune()
    return cast(TrainingSummary, without_plots(dict(summary)))


def report_files(
    summary: TrainingSummary, render: Callable[[TrainingSummary], str]
) -> dict[str, bytes]:
    """What lies beside a model, by name."""
    metrics = json.dumps(without_plots(dict(summary)), indent=1, ensure_ascii=False)
    return {METRICS_FILE: metrics.encode(), "report.html": render(summary).encode()}


def _write_model(stack: Stack, url: str) -> str:
    """Returns its hash."""
    data = stack.to_bytes()
    write_bytes(url, data)
    return hashlib.sha256(data).hexdigest()


def _count_duplicate_ids(runner: Runner, trained: TrainedStack) -> int:
    duplicates = count_duplicates(runner, trained.meta_train.stored.id_hashes)
    if duplicates:
        trained.plan.journal.note(
            f"{duplicates:,} rows repeat an earlier row's id. "
            "If they are one case, pass it as --group too."
        )
    return duplicates

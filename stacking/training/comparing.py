"""Train several recipes on the same folds, and say which differences are more than noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stacking.errors import InputError
from stacking.metrics.evaluation import evaluate_models
from stacking.metrics.paired import Paired
from stacking.runtime.checkpoints import Checkpoints
from stacking.tables.keys import uniform
from stacking.tasks import Runner
from stacking.training.census import class_of
from stacking.training.job import TrainingInput
from stacking.training.samples import Known, Sample, sampling_shifts

# Whatever decides the rows, their labels and their folds.
SHARED_KEYS = (
    "target",
    "positive",
    "task",
    "weight",
    "segment",
    "group",
    "time",
    "gap",
    "as_of",
    "seed",
    "folds",
    "test",
    "missing",
)


def _paired_out_of_fold(sample: Sample, known: list[Known], classes: int) -> list[dict[str, Any]]:
    rows = sample.rows
    weights = np.exp(sampling_shifts(rows, sample.totals[0]))[class_of(rows)] * (
        1 if rows.weights is None else rows.weights
    )
    predictions = np.array([each.outputs_of(rows.numbers) for each in known])
    kept = ~np.isnan(predictions).any(axis=(0, 1))
    return Paired.of(
        predictions[..., kept], rows.y[kept], classes, weights[kept], uniform(rows.numbers[kept], 4)
    ).differences()


def compare_recipes(runner: Runner, inputs: Sequence[TrainingInput], checkpoints: Checkpoints | None) -> dict[str, Any]:
    """Every recipe takes the first one's folds, and is compared with it."""
    for found in inputs[1:]:
        found.recipe = found.recipe.model_copy(update={key: getattr(inputs[0].recipe, key) for key in SHARED_KEYS})
    started = [found.start(runner) for found in inputs]
    trainings, test = [training for training, _, _ in started], started[0][1]
    if len({(training.folds.kind, training.rows) for training in trainings}) > 1:
        raise InputError("These recipes would split the table differently. Say how with --time COLUMN or --time none.")
    stacks = [training.run(unlabeled, checkpoints, "") for training, _, unlabeled in started]
    schema, known = trainings[0].schema, [training.levels[-1].known for training in trainings]
    gaps = runner.call(_paired_out_of_fold, trainings[0].meta_sample, known, len(schema.classes))
    recipes: list[dict[str, Any]] = []
    for training, gap in zip(trainings, [None, *gaps], strict=True):
        tally = training.meta_train.tallies["stack"]
        out_of_fold = {
            "scores": tally.metrics(),
            "decisions": tally.decisions(training.threshold),
            "against_first": gap,
        }
        recipes.append(
            {
                "name": training.name,
                "threshold": training.threshold,
                "seconds": sum(training.seconds.values()),
                "out_of_fold": out_of_fold,
            }
        )
    if test:
        tallies, rivals, gaps = evaluate_models(runner, stacks, [training.schema for training in trainings], test)
        for recipe, tally, gap in zip(recipes, [tallies["stack"], *rivals], [None, *gaps], strict=True):
            recipe["test"] = {
                "scores": tally.metrics(),
                "decisions": tally.decisions(recipe["threshold"]),
                "against_first": gap,
            }
    if checkpoints:
        checkpoints.prune()
    return {"task": schema.task, "classes": schema.classes, "folds": trainings[0].folds.kind, "recipes": recipes}

"""Train several recipes on the same folds, and say which differences are more than noise."""

from collections.abc import Sequence
from typing import Any

from stacking.errors import InputError
from stacking.evaluation.engine import ModelSide, judge
from stacking.evaluation.job import describe_side
from stacking.metrics.paired import Gap
from stacking.runtime.runner import Runner
from stacking.storage.checkpoints import Checkpoints
from stacking.training.job import TrainingInput
from stacking.training.pipeline import Training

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


def _out_of_fold_gaps(trainings: Sequence[Training]) -> list[dict[str, Gap]]:
    """On rows drawn from the whole table, whichever rows each recipe sampled for its fits."""
    first, *others = (training.meta_train.paired[0].among([-1]) for training in trainings)
    return [first.beside(other).differences()[0] for other in others]


def compare_recipes(
    runner: Runner, inputs: Sequence[TrainingInput], checkpoints: Checkpoints | None
) -> dict[str, Any]:
    """Every recipe takes the first one's folds, and is compared with it."""
    for found in inputs[1:]:
        found.recipe = found.recipe.model_copy(
            update={key: getattr(inputs[0].recipe, key) for key in SHARED_KEYS}
        )
    started = [found.start(runner) for found in inputs]
    trainings, test = [training for training, _, _ in started], started[0][1]
    if len({(training.folds.kind, training.rows) for training in trainings}) > 1:
        raise InputError(
            "These recipes would split the table differently. Say how with --time COLUMN or --time none."
        )
    stacks = [training.run(unlabeled, checkpoints, "") for training, _, unlabeled in started]
    schema = trainings[0].schema
    gaps = _out_of_fold_gaps(trainings)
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
        judged = judge(
            runner, [ModelSide.on_workers(runner, stack) for stack in stacks], test
        ).judged
        assert judged.paired is not None
        for side, gap in enumerate([None, *judged.paired.differences()]):
            figures = describe_side(judged, side)
            recipes[side]["test"] = figures | {
                "scores": figures["scores"]["stack"],
                "against_first": gap,
            }
    if checkpoints:
        checkpoints.prune()
    return {
        "task": schema.task,
        "classes": schema.classes,
        "folds": trainings[0].folds.kind,
        "recipes": recipes,
    }

"""Train several recipes on the same folds, and say which differences are more than noise."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NotRequired, TypedDict

from stacking.errors import InputError
from stacking.evaluation.engine import ModelSide, judge
from stacking.evaluation.job import describe_side
from stacking.metrics.paired import Gap
from stacking.model.schema import Label
from stacking.runtime.runner import Runner
from stacking.storage.checkpoints import Checkpoints
from stacking.tables.table import Table
from stacking.training.inputs import TrainingInput
from stacking.training.sinks import Nowhere
from stacking.training.train import TrainedStack, train_stack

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


class Figures(TypedDict):
    scores: Mapping[str, object]
    decisions: Mapping[str, object]
    against_first: dict[str, Gap] | None


class ComparedRecipe(TypedDict):
    name: str
    threshold: float
    seconds: float
    out_of_fold: Figures
    test: NotRequired[Figures]


class Comparison(TypedDict):
    task: str
    classes: list[Label]
    folds: str
    recipes: list[ComparedRecipe]


def compare_recipes(
    runner: Runner, inputs: Sequence[TrainingInput], checkpoints: Checkpoints | None
) -> Comparison:
    """Every recipe takes the first one's folds, and is compared with it."""
    shared = {key: getattr(inputs[0].recipe, key) for key in SHARED_KEYS}
    planned = [
        replace(recipe_input, recipe=recipe_input.recipe.model_copy(update=shared)).plan(runner)
        for recipe_input in inputs
    ]
    tables = [training.plan.table for training in planned]
    if len({(table.folds.kind, table.census.rows) for table in tables}) > 1:
        raise InputError(
            "These recipes would split the table differently. "
            "Say how with --time COLUMN or --time none."
        )
    trained = [
        train_stack(
            runner,
            training.plan,
            unlabeled=training.unlabeled,
            checkpoints=checkpoints,
            sink=Nowhere(),
        )
        for training in planned
    ]
    recipes = [_describe(stack, first=trained[0]) for stack in trained]
    if planned[0].test:
        for recipe, figures in zip(
            recipes, _on_test(runner, trained, planned[0].test.table), strict=True
        ):
            recipe["test"] = figures
    if checkpoints:
        checkpoints.prune()
    first = trained[0].plan
    return Comparison(
        task=first.schema.task,
        classes=first.schema.classes,
        folds=first.table.folds.kind,
        recipes=recipes,
    )


def _describe(trained: TrainedStack, first: TrainedStack) -> ComparedRecipe:
    gaps = None
    if trained is not first:
        # These rows are drawn from the whole table, whichever rows each recipe sampled for its
        # fits.
        stacks = first.meta_train.paired.among([-1]).beside(trained.meta_train.paired.among([-1]))
        gaps = stacks.differences()[0]
    tally = trained.meta_train.tallies["stack"]
    return ComparedRecipe(
        name=trained.plan.request.recipe_name,
        threshold=trained.threshold,
        seconds=sum(trained.plan.journal.seconds.values()),
        out_of_fold=Figures(
            scores=tally.metrics(), decisions=tally.decisions(trained.threshold), against_first=gaps
        ),
    )


def _on_test(runner: Runner, trained: list[TrainedStack], test: Table) -> list[Figures]:
    sides = [ModelSide.on_workers(runner, stack.stack) for stack in trained]
    judged = judge(runner, sides, test).judged
    assert judged.paired is not None
    return [
        Figures(
            scores=judged.sides[side].metrics(),
            decisions=describe_side(judged, side)["decisions"],
            against_first=gaps,
        )
        for side, gaps in enumerate([None, *judged.paired.differences()])
    ]

"""Train several recipes on the same folds, and say which differences are more than noise."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NotRequired, TypedDict

from stacking.errors import InputError
from stacking.evaluation.engine import judge
from stacking.evaluation.inputs import OpenEvaluation
from stacking.evaluation.job import describe_side
from stacking.evaluation.sides import ModelSide, Side
from stacking.metrics.paired import Gap
from stacking.model.schema import Label
from stacking.runtime.runner import Runner
from stacking.storage.checkpoints import Checkpoints
from stacking.training.inputs import HeldOutTable, TrainingInput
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
    "labels",
    "label_time",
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


def _on_the_same_rows(inputs: Sequence[TrainingInput]) -> list[TrainingInput]:
    first = inputs[0]
    shared = {key: getattr(first.recipe, key) for key in SHARED_KEYS}
    if first.labels:
        shared["id"] = first.recipe.id
    has_entities = any(recipe_input.recipe.entity for recipe_input in inputs)
    aligned = []
    for recipe_input in inputs:
        recipe = recipe_input.recipe.model_copy(update=shared)
        history = recipe_input.history
        if has_entities and not recipe.entity:  # it shows what the others gain by their history
            recipe = recipe.model_copy(update={"history": None, "amount": (), "windows": ()})
            history = None
        aligned.append(
            replace(
                recipe_input, recipe=recipe, test=first.test, labels=first.labels, history=history
            )
        )
    return aligned


def compare_recipes(
    runner: Runner, inputs: Sequence[TrainingInput], checkpoints: Checkpoints | None
) -> Comparison:
    """Every recipe takes the first one's folds, and is compared with it."""
    planned = [recipe_input.plan(runner) for recipe_input in _on_the_same_rows(inputs)]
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
    if tests := [training.test for training in planned if training.test]:
        for recipe, figures in zip(recipes, _on_test(runner, trained, tests), strict=True):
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


def _on_test(
    runner: Runner, trained: list[TrainedStack], tests: list[HeldOutTable]
) -> list[Figures]:
    """`tests` has the one table, as each recipe opened it."""
    sides: list[Side] = [
        ModelSide.on_workers(runner, stack.stack, test.background)
        for stack, test in zip(trained, tests, strict=True)
    ]
    opened = OpenEvaluation(sides=sides, table=tests[0].features.table, cutoffs=tests[0].cutoffs)
    judged = judge(runner, opened).judged
    assert judged.paired is not None
    return [
        Figures(
            scores=judged.sides[side].metrics(),
            decisions=describe_side(judged, side)["decisions"],
            against_first=gaps,
        )
        for side, gaps in enumerate([None, *judged.paired.differences()])
    ]

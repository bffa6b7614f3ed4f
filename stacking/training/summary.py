"""What a training run reports: the content of metrics.json."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

import numpy as np

from stacking.metrics.summaries import describe_tallies
from stacking.metrics.tally import HEADLINES, LOWER_IS_BETTER
from stacking.model.level import Level
from stacking.model.outputs import from_probability, learner_probabilities
from stacking.model.schema import Label
from stacking.model.screen import ScreenSummary
from stacking.model.stack import Choice, Stack
from stacking.runtime.runner import Future, Runner, add_up
from stacking.training.assembly import search_choices
from stacking.training.fitter import Effort
from stacking.training.meta_train import MetaTrainSet
from stacking.training.out_of_fold import Predictions
from stacking.training.own_samples import rows_in_any_sample
from stacking.training.plan import TrainingPlan
from stacking.training.train import TrainedStack

MOST_CORRELATED_ROWS = 50_000
VERDICTS = {
    "better": "Stacking helped",
    "worse": "Stacking did not help",
    "no clear difference": "Stacking made no clear difference",
}


class FoldsSummary(TypedDict):
    kind: str
    count: int
    repeats: int


class LearnerSummary(TypedDict):
    name: str
    level: int
    weight: float | None  # in the default meta model
    fit_seconds: float


class Removal(TypedDict):
    learner: str
    step: str
    rows_per_fit: float


class TrainingSummary(TypedDict):
    model: str
    model_hash: str
    recipe: str
    task: str
    target: str
    classes: list[Label]
    threshold: float | None
    rows: dict[str, int]  # read, used, fitted, duplicate_ids, and those left out by reason
    features: list[str]
    feature_types: dict[str, str]  # "number", "flag", "category", "date" or "history", by feature
    left_out: dict[str, str]  # the reason, by column
    folds: FoldsSummary
    fits: dict[str, int]  # total and reused
    learners: list[LearnerSummary]  # that ran
    skipped: dict[str, str]  # the learners that did not, each with the reason
    time_limit: str | None
    searches: dict[str, list[Choice]]  # by learner
    removed: list[Removal]
    out_of_fold: Mapping[str, object]
    test: Mapping[str, object] | None
    verdict: str
    screen: ScreenSummary | None  # if the recipe asked for one
    correlation: list[list[float]]  # of the first level's learners
    importance: dict[str, float]
    notes: list[str]
    seconds: dict[str, float]
    segments: NotRequired[dict[str, int]]  # total, fitted and pooled


def summarise_run(
    runner: Runner,
    trained: TrainedStack,
    *,
    model: str,
    model_hash: Future[str],
    test: Mapping[str, object] | None,
    duplicate_ids: int,
) -> TrainingSummary:
    plan = trained.plan
    schema = plan.schema
    census = plan.table.census
    weights = runner.submit(_meta_weights, trained.stack)
    first_level = plan.levels[0].empty_level()
    correlation = runner.submit(_correlation, trained.levels[0].predictions, first_level)
    importances = runner.submit(_importance, trained.stack)
    effort = add_up(level.effort for level in trained.levels)
    summary = TrainingSummary(
        model=model,
        model_hash=runner.result(model_hash),
        recipe=plan.request.recipe_name,
        task=schema.task,
        target=schema.target,
        classes=schema.classes,
        threshold=trained.threshold if schema.task == "binary" else None,
        rows={
            "read": plan.roles.rows,
            "used": census.rows,
            "fitted": rows_in_any_sample(plan),
            **census.skipped,
            "duplicate_ids": duplicate_ids,
        },
        features=[feature.name for feature in schema.features],
        feature_types={feature.name: feature.kind for feature in schema.features},
        left_out=plan.roles.left_out,
        folds=FoldsSummary(
            kind=plan.table.folds.kind,
            count=plan.table.folds.count,
            repeats=int(plan.recipe.repeats),
        ),
        fits={"total": effort.fits, "reused": effort.reused},
        learners=_learners(plan, effort, runner.result(weights)),
        skipped=plan.skipped_learners,
        time_limit=plan.recipe.time_limit,
        searches=search_choices(trained.levels),
        removed=_removals(plan, effort),
        out_of_fold=describe_tallies(trained.meta_train.tallies, trained.threshold),
        test=test,
        verdict=_verdict(trained.meta_train, schema.task),
        screen=runner.result(runner.submit(_screen, trained.stack)),
        correlation=runner.result(correlation),
        importance=runner.result(importances),
        notes=plan.journal.notes,
        seconds=plan.journal.seconds,
    )
    if schema.segment:
        total = len(schema.segment.categories)
        fitted = trained.levels[0].own_segments
        summary["segments"] = {"total": total, "fitted": fitted, "pooled": total - fitted}
    return summary


def _importance(stack: Stack) -> dict[str, float]:
    return stack.about.get("importance", {})


def _screen(stack: Stack) -> ScreenSummary | None:
    return stack.about.get("screen")


def _learners(
    plan: TrainingPlan, effort: Effort, weights: dict[str, float]
) -> list[LearnerSummary]:
    return [
        LearnerSummary(
            name=learner.name,
            level=level.index + 1,
            weight=weights.get(learner.name),
            fit_seconds=effort.seconds.get(learner.name, 0.0),
        )
        for level in plan.levels
        for learner in level.learners
    ]


def _removals(plan: TrainingPlan, effort: Effort) -> list[Removal]:
    fits = {learner.name: len(level.splits) for level in plan.levels for learner in level.learners}
    removals = []
    for key, rows in effort.removed.items():
        learner, step = key.rsplit("/", 1)
        if learner in fits:  # the pooled learner is not listed
            removals.append(Removal(learner=learner, step=step, rows_per_fit=rows / fits[learner]))
    return removals


def _meta_weights(stack: Stack) -> dict[str, float]:
    return {
        stack.levels[level - 1].learners[place]: weight
        for (level, place), weight in stack.meta_weights.items()
    }


def _correlation(predictions: Predictions, level: Level) -> list[list[float]]:
    """Of the learners' logits, or of their values."""
    outputs = predictions.outputs[:, :: len(predictions) // MOST_CORRELATED_ROWS + 1]
    by_learner = list(learner_probabilities(outputs, [level.output] * len(level.learners)))
    if level.classes:
        by_learner = [from_probability(probabilities, "logit") for probabilities in by_learner]
    with np.errstate(all="ignore"):
        matrix = np.corrcoef([values.ravel() for values in by_learner])
    return list(np.nan_to_num(np.atleast_2d(matrix)).round(4).tolist())


def _verdict(meta_train: MetaTrainSet, task: str) -> str:
    """The stack against the best of its learners and their mean."""
    metric = HEADLINES[task]
    names = list(meta_train.tallies)
    measured = {name: dict(tally.metrics())[metric] for name, tally in meta_train.tallies.items()}
    values = {name: value for name, value in measured.items() if isinstance(value, float)}
    if "stack" not in values:
        return ""
    stack = values.pop("stack")
    choose_best = min if metric in LOWER_IS_BETTER else max
    best = choose_best(values, key=lambda name: values[name])
    pair = meta_train.paired.among([names.index(best), names.index("stack")])
    gap = pair.differences()[0].get(metric)
    if gap is None:
        return ""
    rival = "the plain mean" if best == "mean" else best
    metric_name = metric.replace("_", " ").replace("rmse", "RMSE")
    return (
        f"{VERDICTS[gap['verdict']]}: out-of-fold {metric_name} is {stack:,.5g}, "
        f"against {values[best]:,.5g} for {rival} "
        f"(95% interval of the difference: {gap['low']:+.2g} to {gap['high']:+.2g})."
    )

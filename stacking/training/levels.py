"""Fit one level on the cluster, and reduce its tasks to the level and its out-of-fold outputs."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from stacking.model.fit import compact
from stacking.model.level import Level, Shelved
from stacking.runtime.runner import URGENT, Future, Runner, add_up, together
from stacking.storage.checkpoints import Checkpoints
from stacking.training.fit_tasks import TaskResult
from stacking.training.fitter import Effort
from stacking.training.folds.base import Split
from stacking.training.level_plans import LevelPlan
from stacking.training.level_tasks import TaskStarter
from stacking.training.out_of_fold import Predictions, average_repeats, fill_in
from stacking.training.plan import TrainingPlan
from stacking.training.sample import Sample, draw_pool
from stacking.training.shard import Shard

Purpose = Literal["serving", "out of fold"]  # to score new rows, or the table's own


@dataclass(frozen=True)
class FittedLevel:
    serving: Future[Level]  # the fits that score new rows
    predictions: Future[Predictions]  # out of fold, for the rows that the level was fitted on
    # The fits that each held out a fold. They predict the rows that the sample lacks, if any.
    fold_fits: Future[Level] | None
    effort: Effort
    own_segments: int  # that have fits of their own
    out_of_time: list[str]  # the learners that the time limit left out


def sample_for_level(
    runner: Runner, plan: TrainingPlan, sample: Sample, below: list[FittedLevel]
) -> Sample:
    """The first level reads the sample.

    Each later one reads a pool of outputs from those below it.
    """
    if not below:
        return sample
    pool = draw_pool(runner, plan, sample.shards, [level.predictions for level in below])
    return Sample(shards=[], pool=pool)


def fit_level(
    runner: Runner,
    plan: TrainingPlan,
    level: LevelPlan,
    inputs: Sample,
    checkpoints: Checkpoints | None,
) -> FittedLevel:
    """One task for each pooled fit, and one for each shard of segments."""
    starter = TaskStarter(runner, plan, level, inputs, checkpoints)
    is_limited = level.index == 0 and plan.recipe.time_limit
    tasks = starter.start_within_limit() if is_limited else starter.start_all()
    pooled = tasks.pooled
    segments = len(starter.segment_names)

    reports = runner.map(_report, [*pooled.values(), *tasks.by_shard], priority=URGENT)
    title = "the meta model" if level is plan.levels[-1] else level.title
    efforts, segment_counts = zip(*runner.gather(reports, f"Fitting {title}"), strict=True)
    _tell_of_fallbacks(plan, segments, sum(segment_counts))
    empty_level = level.empty_level()

    def gather_fits(purpose: Purpose, shards: list[Future[TaskResult]]) -> Future[Level]:
        specs = [spec for spec in pooled if _is_for(purpose, spec.split)]
        places = [spec.place for spec in specs]
        outline = _Outline(empty_level.only(tasks.places), places, segments, purpose)
        results = together(pooled[spec] for spec in specs)
        return runner.submit(_assemble, outline, results, together(shards))

    if tasks.by_shard:
        fallback = gather_fits("out of fold", shards=[])
        parts = [
            runner.submit(_with_fallback, result, fallback, shard)
            for result, shard in zip(tasks.by_shard, inputs.shards, strict=True)
        ]
        predictions = runner.submit(Predictions.joined, together(parts))
    else:
        places = [spec.place for spec in pooled]
        predictions = runner.submit(_side_by_side, together(pooled.values()), places)
    fold_fits = None
    if plan.caps.drops_rows_by(level.index):
        fold_fits = gather_fits("out of fold", tasks.by_shard)
    return FittedLevel(
        serving=gather_fits("serving", tasks.by_shard),
        predictions=predictions,
        fold_fits=fold_fits,
        effort=add_up(efforts),
        own_segments=sum(segment_counts),
        out_of_time=[
            name for place, name in enumerate(empty_level.learners) if place not in tasks.places
        ],
    )


def _is_for(purpose: Purpose, split: Split) -> bool:
    return split.serves if purpose == "serving" else split.holds_out


def _report(result: TaskResult) -> tuple[Effort, int]:
    return result.effort, len(result.segments)


def _tell_of_fallbacks(plan: TrainingPlan, segments: int, own_segments: int) -> None:
    if own_segments < segments:
        plan.journal.note(
            f"{segments - own_segments:,} of {segments:,} segments are too small or have one "
            "class, and use the pooled learner."
        )


@dataclass(frozen=True)
class _Outline:
    level: Level  # with no fits yet
    places: list[int]  # of the learner of each pooled fit
    segments: int
    purpose: Purpose


def _assemble(outline: _Outline, pooled: list[TaskResult], by_shard: list[TaskResult]) -> Level:
    fits = [
        replace(result.fits[0], learner=place)
        for result, place in zip(pooled, outline.places, strict=True)
    ]
    segments: list[Shelved] = [None] * outline.segments  # which falls back to the pooled fits
    is_serving = outline.purpose == "serving"
    for result in by_shard:
        for packed in result.segments:
            segments[packed.segment] = packed.serving if is_serving else packed.held_out
    return replace(outline.level, fits=compact(fits), segments=segments)


def _side_by_side(results: list[TaskResult], places: list[int]) -> Predictions:
    """Each learner's mean over the repeats, in the order of the level."""
    by_learner = defaultdict(list)
    for result, place in zip(results, places, strict=True):
        by_learner[place].append(result.predictions)
    means = [average_repeats(by_learner[place]) for place in sorted(by_learner)]
    return replace(means[0], outputs=np.vstack([mean.outputs for mean in means]))


def _with_fallback(result: TaskResult, fallback: Level, shard: Shard) -> Predictions:
    """The pooled learner predicts the rows of segments that have no fits of their own."""
    return fill_in(result.predictions, fallback, shard.rows)

"""Fit one level on the cluster, and reduce its tasks to the level and its out-of-fold outputs."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from stacking.model.fit import compact
from stacking.model.level import Level, Shelved
from stacking.runtime.runner import URGENT, Future, Runner, add_up, together
from stacking.storage.checkpoints import Checkpoints
from stacking.training.fit_spec import FitSpec
from stacking.training.fit_tasks import FitTask, TaskResult, run_fit_task
from stacking.training.fitter import Effort
from stacking.training.level_plans import LevelPlan
from stacking.training.out_of_fold import Predictions, average_repeats, fill_in
from stacking.training.plan import TrainingPlan
from stacking.training.quartiles import with_table_quartiles
from stacking.training.sample import Sample, draw_pool
from stacking.training.shard import Shard


@dataclass(frozen=True)
class FittedLevel:
    serving: Future[Level]  # the fits that score new rows
    predictions: Future[Predictions]  # out of fold, for the rows that the level was fitted on
    held_out: Future[Level] | None  # the fits that predict the table's other rows, if there are any
    effort: Effort
    own_segments: int  # that have fits of their own


def level_inputs(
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
    """One task for each fit on all rows, and one for each shard of segments."""

    def digest_of(task: FitTask) -> str:
        return task.digest() if checkpoints else ""

    segment_names = (
        plan.schema.segment.categories if plan.schema.segment and level.segment_fits else []
    )
    by_shard: list[Future[TaskResult]] = []
    if level.segment_fits:
        task = FitTask(
            fits=level.segment_fits,
            checkpoints=checkpoints,
            segment_names=segment_names,
            min_segment_rows=plan.recipe.min_segment_rows,
        )
        by_shard = runner.map(run_fit_task, inputs.shards, runner.share(task), digest_of(task))

    by_fit: dict[FitSpec, Future[TaskResult]] = {}
    fits = with_table_quartiles(runner, plan, level, inputs.pool)
    for spec in sorted(fits, key=lambda spec: (-spec.learner.cost, spec.place)):  # long fits first
        # Learners of one cost take turns, so that two perceptrons seldom fight for a worker's GIL.
        priority = spec.learner.cost - level.splits.index(spec.split) / len(level.splits)
        task = FitTask(fits=[spec], checkpoints=checkpoints)
        by_fit[spec] = runner.submit(
            run_fit_task, inputs.pool, task, digest_of(task), priority=priority
        )

    reports = runner.map(_report, [*by_fit.values(), *by_shard], priority=URGENT)
    title = "the meta model" if level is plan.levels[-1] else level.title
    efforts, segment_counts = zip(*runner.gather(reports, f"Fitting {title}"), strict=True)
    _tell_of_fallbacks(plan, len(segment_names), sum(segment_counts))

    def gather_fits(*, serving: bool, shards: list[Future[TaskResult]]) -> Future[Level]:
        specs = [
            spec for spec in by_fit if (spec.split.serves if serving else spec.split.holds_out)
        ]
        outline = _Outline(
            level.empty_level(), [spec.place for spec in specs], len(segment_names), serving
        )
        return runner.submit(
            _assemble, outline, together([by_fit[spec] for spec in specs]), together(shards)
        )

    if by_shard:
        fallback = gather_fits(serving=False, shards=[])
        parts = [
            runner.submit(_with_fallback, result, fallback, shard)
            for result, shard in zip(by_shard, inputs.shards, strict=True)
        ]
        predictions = runner.submit(Predictions.joined, together(parts))
    else:
        places = [spec.place for spec in by_fit]
        predictions = runner.submit(_side_by_side, together(list(by_fit.values())), places)
    return FittedLevel(
        serving=gather_fits(serving=True, shards=by_shard),
        predictions=predictions,
        held_out=gather_fits(serving=False, shards=by_shard)
        if plan.caps.drops_rows_by(level.index)
        else None,
        effort=add_up(efforts),
        own_segments=sum(segment_counts),
    )


def _report(result: TaskResult) -> tuple[Effort, int]:
    return result.effort, len(result.segments)


def _tell_of_fallbacks(plan: TrainingPlan, segments: int, own_segments: int) -> None:
    if own_segments < segments:
        plan.journal.note(
            f"{segments - own_segments:,} of {segments:,} segments are too small or have one "
            "class, "
            "and use the pooled learner."
        )


@dataclass(frozen=True)
class _Outline:
    level: Level  # with no fits yet
    places: list[int]  # of the learner of each fit on all rows
    segments: int
    serving: bool  # or else held out


def _assemble(
    outline: _Outline, on_all_rows: list[TaskResult], by_shard: list[TaskResult]
) -> Level:
    fits = [
        replace(result.fits[0], learner=place)
        for result, place in zip(on_all_rows, outline.places, strict=True)
    ]
    segments: list[Shelved] = [None] * outline.segments  # which falls back to the fits on all rows
    for result in by_shard:
        for packed in result.segments:
            segments[packed.segment] = packed.serving if outline.serving else packed.held_out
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

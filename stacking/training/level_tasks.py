"""Start the tasks of one level: all at once, or learner by learner under a time limit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stacking.model.fit import compact
from stacking.model.level import Shelved, shelve, unshelve
from stacking.recipes.recipe import length_of
from stacking.runtime.runner import URGENT, Future, Runner, add_up, together
from stacking.storage.checkpoints import Checkpoints
from stacking.training.fit_spec import FitSpec
from stacking.training.fit_tasks import (
    FitTask,
    SegmentFits,
    TaskResult,
    run_fit_task,
    saved_seconds,
    with_predictions,
)
from stacking.training.level_plans import LevelPlan
from stacking.training.plan import TrainingPlan
from stacking.training.quartiles import with_table_quartiles
from stacking.training.sample import Sample
from stacking.training.shard import Shard
from stacking.training.time_limit import Candidate, Job, Timetable

CLOSING_SHARE = 0.1  # of a time limit, kept for the meta sets, the importances and the report
FEWEST_THREADED_ROWS = 50_000


@dataclass(frozen=True)
class LevelTasks:
    places: list[int]  # in the level's plan, of the learners that take part
    pooled: dict[FitSpec, Future[TaskResult]]  # with their places among those that take part
    by_shard: list[Future[TaskResult]]


@dataclass(frozen=True)
class TaskStarter:
    runner: Runner
    plan: TrainingPlan
    level: LevelPlan
    inputs: Sample
    checkpoints: Checkpoints | None

    @property
    def segment_names(self) -> Sequence[str]:
        segment = self.plan.schema.segment
        return segment.categories if segment and self.level.segment_fits else []

    def start_all(self) -> LevelTasks:
        by_shard: list[Future[TaskResult]] = []
        if self.level.segment_fits:
            task = self._segment_task(self.level.segment_fits)
            shared = self.runner.share(task)
            by_shard = self.runner.map(run_fit_task, self.inputs.shards, shared, task.digest())
        return LevelTasks(list(range(len(self.level.learners))), self._start_pooled(), by_shard)

    def start_within_limit(self) -> LevelTasks:
        """Returns once the learners that have the time are fitted."""
        if self.level.segment_fits:
            return self._segments_within_limit()
        specs = self._by_learner(self._pooled_fits())
        results = self._run_within_limit(
            [[self._job(*self._pooled_task(spec)) for spec in of_learner] for of_learner in specs]
        )
        pooled = {
            replace(spec, place=new_place): result
            for new_place, place in enumerate(results)
            for spec, result in zip(specs[place], results[place], strict=True)
        }
        return LevelTasks(list(results), pooled, by_shard=[])

    def _segments_within_limit(self) -> LevelTasks:
        """A task has one learner's fits in one shard, so that a learner can be left out."""
        pooled = self._start_pooled()
        self.runner.wait(list(pooled.values()))
        tasks = map(self._segment_task, self._by_learner(self.level.segment_fits))
        results = self._run_within_limit(
            [[self._job(shard, task) for shard in self.inputs.shards] for task in tasks]
        )
        by_shard = [
            self.runner.submit(_join_learners, together(of_shard))
            for of_shard in zip(*results.values(), strict=True)
        ]
        return LevelTasks(list(results), pooled, by_shard)

    def _run_within_limit(self, jobs: list[list[Job]]) -> dict[int, list[Future[TaskResult]]]:
        """`jobs` and the results are by the place of their learner."""
        assert self.plan.recipe.time_limit
        limit = length_of(self.plan.recipe.time_limit)
        journal = self.plan.journal
        closing_seconds = CLOSING_SHARE * limit
        if self.plan.caps.table.drops_rows:  # the meta pass then reads all features again
            closing_seconds += journal.seconds["gathering"]
        later_fits = [fit for level in self.plan.levels[1:] for fit in level.fits]
        # Costs count in jobs, and all of a learner's jobs together make one fit for each split.
        fits_per_job = len(self.level.splits) / len(jobs[0])
        timetable = Timetable(
            self.runner,
            [Candidate(*pair) for pair in zip(self.level.learners, jobs, strict=True)],
            seconds=limit - journal.elapsed() - closing_seconds,
            later_cost=sum(fit.learner.full_cost for fit in later_fits) / fits_per_job,
        )
        return timetable.run()

    def _job(self, shard: Future[Shard], task: FitTask) -> Job:
        digest = task.digest()
        saved = None
        if self.checkpoints:
            saved = self.runner.submit(saved_seconds, shard, self.checkpoints, digest)
        return Job(partial(self._start, shard, task, digest), saved)

    def _start(
        self, shard: Future[Shard], task: FitTask, digest: str, priority: float = 0
    ) -> Future[TaskResult]:
        result = self.runner.submit(run_fit_task, shard, task, digest, priority=priority)
        if task.fits[0].per_segment or shard is self.inputs.pool:
            return result
        return self.runner.submit(with_predictions, result, task, self.inputs.pool, priority=URGENT)

    def _start_pooled(self) -> dict[FitSpec, Future[TaskResult]]:
        splits = self.level.splits
        long_first = sorted(self._pooled_fits(), key=lambda spec: (-spec.learner.cost, spec.place))
        results = {}
        for spec, threads in zip(long_first, self._threads(len(long_first)), strict=True):
            # Learners of one cost take turns, so that two perceptrons seldom fight for a GIL.
            priority = spec.learner.cost - splits.index(spec.split) / len(splits)
            shard, task = self._pooled_task(spec, threads)
            results[spec] = self._start(shard, task, task.digest(), priority)
        return results

    def _threads(self, fits: int) -> list[int]:
        """For each fit, in the order of starting. The last ones share the threads left over."""
        runner = self.runner
        learners = self.level.learners
        is_large = self.plan.table.census.effective_rows >= FEWEST_THREADED_ROWS
        # A user's learner may set LightGBM's threads for the whole process.
        is_safe = all(learner.is_built_in for learner in learners)
        # Only fits of one learner end together. A thread that waits for a busy core is slow.
        last = fits % runner.threads if len(learners) == 1 or fits < runner.threads else 0
        if not (last and is_large and is_safe) or self.level.segment_fits:
            return [1] * fits
        return [1] * (fits - last) + [min(runner.threads // last, runner.threads_per_host)] * last

    def _pooled_fits(self) -> list[FitSpec]:
        return with_table_quartiles(self.runner, self.plan, self.level, self.inputs.pool)

    def _by_learner(self, fits: list[FitSpec]) -> list[list[FitSpec]]:
        places = range(len(self.level.learners))
        return [[fit for fit in fits if fit.place == place] for place in places]

    def _pooled_task(self, spec: FitSpec, threads: int = 1) -> tuple[Future[Shard], FitTask]:
        shard = self.inputs.own.get((spec.learner.name, spec.split), self.inputs.pool)
        fit = self.plan.caps.as_fitted(spec)
        return shard, FitTask(fits=[fit], checkpoints=self.checkpoints, threads=threads)

    def _segment_task(self, fits: list[FitSpec]) -> FitTask:
        return FitTask(
            fits=fits,
            checkpoints=self.checkpoints,
            segment_names=self.segment_names,
            min_segment_rows=self.plan.recipe.min_segment_rows,
        )


def _join_learners(results: list[TaskResult]) -> TaskResult:
    """What one task would have given, from those of each learner in one shard."""
    outputs = np.vstack([result.predictions.outputs for result in results])
    segments = [
        SegmentFits(
            segment=by_learner[0].segment,
            serving=_shelve_together([fits.serving for fits in by_learner]),
            held_out=_shelve_together([fits.held_out for fits in by_learner]),
        )
        for by_learner in zip(*(result.segments for result in results), strict=True)
    ]
    return TaskResult(
        predictions=replace(results[0].predictions, outputs=outputs),
        effort=add_up(result.effort for result in results),
        segments=segments,
    )


def _shelve_together(by_learner: list[Shelved]) -> Shelved:
    fits = [
        replace(fit, learner=place)
        for place, shelved in enumerate(by_learner)
        for fit in unshelve(shelved)
    ]
    return shelve(compact(fits))

"""Fit one level on the cluster, and reduce its fits to the level and its out-of-fold outputs."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stacking.model.fit import compact
from stacking.model.level import Level, Shelved
from stacking.model.records import digest
from stacking.runtime.runner import Future, Runner, add_up
from stacking.storage.checkpoints import Checkpoints
from stacking.training.fit_tasks import FoldResult, ShardResult, fit_fold, fit_shard, learner_digest
from stacking.training.fits import Effort, Quartiles
from stacking.training.folds import REFIT, Split
from stacking.training.plan import LevelPlan
from stacking.training.samples import Known, Sample


class FittedLevel(NamedTuple):
    serving: Future  # a Level, for new rows
    held_out: Future  # a Level, for the training rows that were not in the sample; or None if there are none
    known: Future
    effort: Effort


def _level_of(results: list[FoldResult], plan: LevelPlan) -> Level:
    return replace(plan.empty_level(), fits=compact([result.fit for result in results]))


def _reduce_folds(fold_results: list[FoldResult], learners: int) -> Known:
    """Each learner's mean, over the repeats, of its output for each row."""
    results = [(result.fit.learner, result.known) for result in fold_results]
    numbers = np.unique(np.concatenate([known.numbers for index, known in results if index == 0]))
    sums, counts = (
        np.zeros((learners, len(results[0][1].outputs), len(numbers))),
        np.zeros((learners, 1, len(numbers))),
    )
    folds = np.zeros(len(numbers), np.int16)
    for index, known in results:
        places = np.searchsorted(numbers, known.numbers)
        sums[index][:, places] += known.outputs
        counts[index, 0, places] += 1
        folds[places] = known.folds
    return Known(numbers, np.vstack(list(sums / counts)), folds)


def _total_effort(results: list[FoldResult]) -> Effort:
    return add_up([result.effort for result in results])


def _with_segments(
    pooled: Level, results: list[ShardResult], plan: LevelPlan, segments: int, which: str
) -> Level:
    shelves: list[Shelved] = [None] * segments
    for result in results:
        for code, shelved in zip(result.segments, getattr(result, which), strict=True):
            shelves[code] = shelved
    return replace(plan.empty_level(), fits=pooled.fits, segments=shelves)


def _shard_outputs(sample: Sample, result: ShardResult, pooled: Level, learners: int) -> Known:
    """With the pooled learner's output for the rows that fall back."""
    rows = sample.rows.take(np.flatnonzero(~np.isin(sample.rows.segments, result.segments)))
    assert rows.x is not None and rows.folds is not None
    outputs = np.tile(pooled.held_out(rows.x, None, rows.folds), (learners, 1))
    is_held = ~np.isnan(outputs[0])
    return Known.concat(
        [result.known, Known(rows.numbers[is_held], outputs[:, is_held], rows.folds[0, is_held])]
    )


def _summary(result: ShardResult) -> tuple[Effort, int]:
    return result.effort, len(result.segments)


@dataclass
class LevelTrainer:
    runner: Runner
    checkpoints: Checkpoints | None
    needs_held_out: bool

    def _key(self, plan: LevelPlan, index: int) -> str:
        return learner_digest(plan, index) if self.checkpoints else ""

    def fit(
        self,
        sample: Future,
        plan: LevelPlan,
        label: str,
        quartiles: Quartiles,
        for_fallback: bool = False,
    ) -> FittedLevel:
        """One task for each fold and learner."""
        runner, shared = self.runner, self.runner.share(plan)
        tasks: list[tuple[Split, Future]] = []
        for index, learner in sorted(enumerate(plan.learners), key=lambda pair: -pair[1].kind.cost):
            key = self._key(plan, index)
            for place, split in enumerate(plan.splits):
                # Learners of one cost take turns, so that two perceptrons seldom fight for a worker's GIL.
                priority = learner.kind.cost - place / len(plan.splits)
                own = {
                    place: found
                    for place, found in quartiles.items()
                    if place == (plan.chains[index][: len(place[0])], split)
                }
                arguments = (
                    sample,
                    shared,
                    index,
                    split,
                    runner.share(own) if own else {},
                    self.checkpoints,
                    key,
                )
                tasks.append((split, runner.submit(fit_fold, *arguments, priority=priority)))
        results, held = (
            [future for _, future in tasks],
            [future for split, future in tasks if split.fold != REFIT],
        )
        runner.wait(results, label)
        return FittedLevel(
            runner.submit(_level_of, [future for split, future in tasks if split.serves], shared),
            runner.submit(_level_of, held, shared) if self.needs_held_out or for_fallback else None,
            runner.submit(_reduce_folds, held, len(plan.learners)),
            runner.call(_total_effort, results),
        )

    def fit_segments(
        self,
        shards: list[Future],
        pool: Future,
        plan: LevelPlan,
        names: list[str],
        fewest_rows: int,
    ) -> tuple[FittedLevel, int]:
        """One task for each shard of segments. Also returns how many segments have fits of their own."""
        assert plan.pooled is not None
        runner, shared = self.runner, self.runner.share(plan)
        key = digest([self._key(plan, index) for index in range(len(plan.learners))])
        results = runner.map(
            fit_shard, shards, shared, runner.share(names), fewest_rows, self.checkpoints, key
        )
        pooled = self.fit(pool, plan.pooled, "", {}, for_fallback=True)
        summaries = runner.gather(runner.map(_summary, results, priority=1e6), "Fitting segments")
        outputs = [
            runner.submit(_shard_outputs, *pair, pooled.held_out, len(plan.learners))
            for pair in zip(shards, results, strict=True)
        ]
        level = FittedLevel(
            runner.submit(_with_segments, pooled.serving, results, shared, len(names), "serving"),
            runner.submit(_with_segments, pooled.held_out, results, shared, len(names), "held_out")
            if self.needs_held_out
            else None,
            runner.submit(Known.concat, outputs),
            add_up([pooled.effort, *(effort for effort, _ in summaries)]),
        )
        return level, sum(count for _, count in summaries)

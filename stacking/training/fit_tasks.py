"""The task that makes fits. Its result is saved under a digest of all that decides it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stacking.model.fit import Fit, compact
from stacking.model.level import POOLED, Level, Shelved, rows_by_code, shelve
from stacking.model.outputs import output_width
from stacking.model.records import Record, digest
from stacking.storage.checkpoints import Checkpoints
from stacking.training.code_digests import code_digest, learner_digest
from stacking.training.fit_spec import FitSpec
from stacking.training.fitter import Effort, FitScope, Fitter
from stacking.training.out_of_fold import Predictions, predict_held_out
from stacking.training.quiet import one_quiet_thread
from stacking.training.rows import Rows
from stacking.training.shard import Shard


@dataclass(frozen=True, kw_only=True)
class FitTask:
    """One pooled fit, or all the fits of each segment in a shard, since those are tiny."""

    fits: Sequence[FitSpec]
    checkpoints: Checkpoints | None
    segment_names: Sequence[str] = ()  # of the whole table
    min_segment_rows: int = 0
    threads: int = 1  # for each fit; they change no result

    @property
    def places(self) -> list[int]:
        """Of its learners, in their level."""
        return sorted({spec.place for spec in self.fits})

    def digest(self) -> str:
        """Of all that decides the result, but for the rows. Only checkpoints need one."""
        if not self.checkpoints:
            return ""
        learners = {spec.place: spec.learner for spec in self.fits}
        digests = {place: learner_digest(learner) for place, learner in learners.items()}
        fits = [
            [
                digests[spec.place],
                repr(spec.steps),
                spec.keeps_range,
                self._split_key(spec),
                list(spec.quartiles.values()),
            ]
            for spec in self.fits
        ]
        first = self.fits[0]
        return digest(
            [fits, repr(first.level), first.folds.identity, self.min_segment_rows, code_digest()]
        )

    @staticmethod
    def _split_key(spec: FitSpec) -> str:
        # Only a segment's fits are packed by whether they serve, so `refit = true` reuses the
        # others.
        return repr(spec.split if spec.per_segment else replace(spec.split, serves=True))


@dataclass(eq=False)
class SegmentFits(Record):
    segment: int
    serving: Shelved
    held_out: Shelved


@dataclass(eq=False)
class TaskResult(Record):
    predictions: Predictions  # of the task's learners, for the rows that its fits held out
    effort: Effort
    fits: list[Fit] = field(default_factory=list)  # pooled
    segments: list[SegmentFits] = field(default_factory=list)


def run_fit_task(shard: Shard, task: FitTask, task_digest: str) -> TaskResult:
    with one_quiet_thread():
        if task.checkpoints is None:
            return _compute(shard, task)
        key = _key(shard, task_digest)
        result, is_reused = task.checkpoints.get_or_compute(key, lambda: _compute(shard, task))
    if is_reused:
        result.effort.reused = result.effort.fits
    return result


def with_predictions(result: TaskResult, task: FitTask, shard: Shard) -> TaskResult:
    """For a pooled fit that had rows of its own: its outputs for those of the shard."""
    [spec] = task.fits
    held_out = result.fits if spec.split.holds_out else []
    fitter = Fitter(FitScope.whole(shard), spec)
    return replace(result, predictions=_predict(fitter, task, held_out))


def saved_seconds(shard: Shard, checkpoints: Checkpoints, task_digest: str) -> float | None:
    """How long a task's fits took, if its result is among the checkpoints."""
    saved = checkpoints.load(_key(shard, task_digest))
    return sum(saved.effort.seconds.values()) if isinstance(saved, TaskResult) else None


def _key(shard: Shard, task_digest: str) -> str:
    return digest([shard.digest, task_digest])


def _compute(shard: Shard, task: FitTask) -> TaskResult:
    level = task.fits[0].level
    width = len(task.places) * output_width(len(level.labels))
    result = TaskResult(Predictions.none(width), Effort())
    predictions = [result.predictions]
    for segment, scope in _scopes(shard, task):
        fitter = Fitter(scope, task.fits[0])
        fits = compact(
            [fitter.fit(spec, task.places.index(spec.place), task.threads) for spec in task.fits]
        )
        fitter.release_rows()
        serving = [fit for fit, spec in zip(fits, task.fits, strict=True) if spec.split.serves]
        held_out = [fit for fit, spec in zip(fits, task.fits, strict=True) if spec.split.holds_out]
        predictions.append(_predict(fitter, task, held_out))
        result.effort += fitter.effort
        if segment == POOLED:
            result.fits = fits
        else:
            # A segment's fits are packed at once, so that a model of many segments stays small.
            packed = shelve(serving)
            result.segments.append(
                SegmentFits(segment, packed, packed if held_out == serving else shelve(held_out))
            )
    result.predictions = Predictions.joined(predictions)
    return result


def _predict(fitter: Fitter, task: FitTask, held_out: list[Fit]) -> Predictions:
    setting = task.fits[0].level
    names = {spec.place: spec.learner.name for spec in task.fits}
    learners = [names[place] for place in task.places]
    level = Level(
        learners=learners,
        reads=[],
        output=setting.output,
        classes=len(setting.labels),
        fits=held_out,
    )
    predictions = predict_held_out(level, fitter.rows)
    where = task.fits[0].split if len(task.fits) == 1 else "a fold"
    for name, outputs in zip(learners, np.split(predictions.outputs, len(learners)), strict=True):
        with fitter.naming_failures(f"learner {name} on {where}"):
            if not np.isfinite(outputs).all():
                raise ValueError("it predicts NaN or infinity")
    return predictions


def _scopes(shard: Shard, task: FitTask) -> Iterator[tuple[int, FitScope]]:
    """Each segment's code and rows. Segments that cannot have fits of their own are left out."""
    if not task.fits[0].per_segment:
        yield POOLED, FitScope.whole(shard)
        return
    unlabeled_places = (
        {} if shard.unlabeled is None else dict(rows_by_code(shard.unlabeled.segments))
    )
    for segment, places in rows_by_code(shard.rows.segments):
        rows = shard.rows.take(places)
        if segment == POOLED or not _can_stand_alone(rows, task):
            continue
        unlabeled = None
        if shard.unlabeled is not None:
            unlabeled = shard.unlabeled.x.take(unlabeled_places.get(segment, places[:0]), axis=1)
        yield (
            segment,
            FitScope(rows, unlabeled, shard.totals[segment], {}, task.segment_names[segment]),
        )


def _can_stand_alone(rows: Rows, task: FitTask) -> bool:
    """Whether a segment is large enough, with two classes of two rows each in every fit."""
    if len(rows) < task.min_segment_rows:
        return False
    fewest_classes = 2 if task.fits[0].level.labels else 1
    for split in {spec.split for spec in task.fits}:
        counts = np.bincount(rows.strata[split.is_fitted(rows)])
        if (
            np.count_nonzero(counts > 1) < fewest_classes
            or 2 * counts.sum() < task.min_segment_rows
        ):
            return False
    return True

"""The tasks that fit a level, each saved under a hash of all that decides it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from typing import Any

import joblib
import numpy as np

import stacking
from stacking.model.fit import Bank, Fit, compact
from stacking.model.level import Shelved, rows_by_code, shelve
from stacking.model.records import Array, Record, digest
from stacking.storage.checkpoints import Checkpoints
from stacking.training.census import class_of
from stacking.training.code_digests import our_code_digest, user_code_digest
from stacking.training.fits import Effort, Fitter, Quartiles
from stacking.training.folds import REFIT, Split
from stacking.training.plan import LevelPlan
from stacking.training.quiet import one_quiet_thread
from stacking.training.rows import Rows
from stacking.training.samples import Known, Sample

LIBRARIES = ("numpy", "scipy", "scikit-learn", "lightgbm")


@dataclass(eq=False)
class FoldResult(Record):
    fit: Fit
    known: Known
    effort: Effort


@dataclass(eq=False)
class ShardResult(Record):
    segments: list[int]
    serving: list[Shelved]
    held_out: list[Shelved]
    known: Known
    effort: Effort


@cache
def library_versions() -> dict[str, str]:
    return {
        "dask-stacking": stacking.__version__,
        **{name: metadata.version(name) for name in LIBRARIES},
    }


def learner_digest(plan: LevelPlan, index: int) -> str:
    """Of all that decides a learner's fits, but for the rows."""
    learner, chains = (
        plan.learners[index],
        [plan.chains[index], plan.chains[0] if plan.on_mixture else ()],
    )
    searched = learner.search.params if learner.search else {}
    estimator = joblib.hash(learner.estimator), user_code_digest([learner.estimator, searched])
    settings = (
        replace(learner, estimator=None),
        chains,
        plan.columns,
        plan.kinds,
        plan.output,
        plan.labels,
        plan.seed,
        plan.gap,
    )
    return digest(
        [estimator, repr(settings), plan.on_mixture, library_versions(), our_code_digest()]
    )


def _saved(checkpoints: Checkpoints | None, key: list[Any], compute: Callable[[], Any]) -> Any:
    with one_quiet_thread():
        result, is_reused = (
            checkpoints.get_or_compute(digest(key), compute) if checkpoints else (compute(), False)
        )
    result.effort.reused = result.effort.fits * is_reused
    return result


def table_fitter(sample: Sample, plan: LevelPlan) -> Fitter:
    unlabeled = sample.unlabeled.x if sample.unlabeled is not None else None
    return Fitter(plan, sample.rows, unlabeled, sample.totals.sum(axis=0), sample.fitted_steps)


def fit_fold(
    sample: Sample,
    plan: LevelPlan,
    index: int,
    split: Split,
    quartiles: Quartiles,
    checkpoints: Checkpoints | None,
    key: str,
) -> FoldResult:
    def compute() -> FoldResult:
        fitter = table_fitter(sample, plan)
        fit = replace(fitter.fit(index, split, quartiles), learner=0)
        fitter.last = None
        held = fitter.rows.take(np.flatnonzero(split.predicted(fitter.rows)))
        assert held.x is not None and held.folds is not None
        outputs = Bank([fit], 1, len(plan.labels), plan.output).apply(held.x)
        fitter.check_outputs(outputs, [index], split)
        return FoldResult(fit, Known(held.numbers, outputs, held.folds[0]), fitter.effort)

    result = _saved(
        checkpoints,
        [sample.digest, key, split._replace(serves=True), list(quartiles.values())],
        compute,
    )
    result.fit.learner = index
    return result


def _can_stand_alone(rows: Rows, plan: LevelPlan, fewest_rows: int) -> bool:
    """Whether a segment is large enough, with two classes of two rows each in every fit."""
    if len(rows) < fewest_rows:
        return False
    fitted = (np.bincount(class_of(rows)[split.fitted(rows)]) for split in plan.splits)
    return all(
        np.count_nonzero(counts > 1) >= (2 if plan.labels else 1)
        and 2 * counts.sum() >= fewest_rows
        for counts in fitted
    )


def _by_segment(rows: Rows | None) -> dict[int, Array]:
    return {} if rows is None else dict(rows_by_code(rows.segments))


def fit_shard(
    sample: Sample,
    plan: LevelPlan,
    names: list[str],
    fewest_rows: int,
    checkpoints: Checkpoints | None,
    key: str,
) -> ShardResult:
    """Every fit of every segment in a shard. `names` are those of all segments."""
    level, learners = plan.empty_level(), range(len(plan.learners))

    def compute() -> ShardResult:
        result = ShardResult(
            [],
            [],
            [],
            Known(np.zeros(0, int), np.zeros((level.width, 0)), np.zeros(0, np.int16)),
            Effort(),
        )
        known, unlabeled_places = [result.known], _by_segment(sample.unlabeled)
        for code, places in _by_segment(sample.rows).items():
            if code < 0 or not _can_stand_alone(
                rows := sample.rows.take(places), plan, fewest_rows
            ):
                continue
            unlabeled = None
            if sample.unlabeled is not None:
                unlabeled = sample.unlabeled.take(unlabeled_places.get(code, places[:0])).x
            fitter = Fitter(plan, rows, unlabeled, sample.totals[code], {}, names[code])
            records = [(index, split) for split in plan.splits for index in learners]
            fits = compact([fitter.fit(index, split, {}) for index, split in records])
            serving = [fit for fit, (_, split) in zip(fits, records, strict=True) if split.serves]
            held = [fit for fit in fits if fit.fold != REFIT]
            assert rows.x is not None and fitter.rows.folds is not None
            outputs = replace(level, fits=held).held_out(rows.x, None, fitter.rows.folds)
            is_held = np.any([split.predicted(fitter.rows) for split in plan.splits], axis=0)
            fitter.check_outputs(outputs[:, is_held], learners)
            known.append(
                Known(rows.numbers[is_held], outputs[:, is_held], fitter.rows.folds[0, is_held])
            )
            result.segments.append(code)
            result.serving.append(shelve(serving))
            result.held_out.append(result.serving[-1] if held == serving else shelve(held))
            result.effort += fitter.effort
        result.known = Known.concat(known)
        return result

    return _saved(checkpoints, [sample.digest, key, plan.splits, fewest_rows], compute)

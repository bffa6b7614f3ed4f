"""On a large table, try the learners on a few rows, to find those that are not worth their fits.

Each learner is tried on the same share of the rows that it would get, so one that can hold ten
times as many keeps that advantage.
"""

import numpy as np

from stacking.learners.families.weights import Weights
from stacking.learners.learner import FitSetting
from stacking.learners.losses import mean_loss
from stacking.model.records import Array
from stacking.recipes.sizes import LARGE_ROWS
from stacking.runtime.runner import Future, Runner, together
from stacking.steps.step import Columns, FitRows
from stacking.storage.checkpoints import Checkpoints
from stacking.tables.keys import uniform
from stacking.training.fit_spec import FitSpec
from stacking.training.fit_tasks import FitTask, TaskResult, run_fit_task, with_predictions
from stacking.training.own_samples import as_fit_takes_it
from stacking.training.plan import TrainingPlan
from stacking.training.rows import Rows
from stacking.training.sample import Sample
from stacking.training.shard import Shard
from stacking.training.streams import Draw

TRIAL_ROWS = 100_000  # for the learner that gets most
JUDGED_ROWS = 40_000
LEAST_GAIN = 0.005  # of the loss, as a share


def _thinned(pool: Shard, is_eligible: Array, shares: Array, seed: int) -> Shard:
    """`shares` is by class."""
    rows = pool.rows
    lots = uniform(rows.numbers, Draw.TRIAL.stream(seed))
    return Shard(rows.where(is_eligible & (lots < shares[rows.strata])), None, pool.totals)


def _fitted_rows(pool: Shard, spec: FitSpec, shares: Array) -> Shard:
    return as_fit_takes_it(_thinned(pool, spec.split.is_fitted(pool.rows), shares, spec.seed), spec)


def _judged_rows(pool: Shard, spec: FitSpec) -> Shard:
    is_held_out = spec.split.is_held_out(pool.rows)
    counts = np.bincount(pool.rows.strata[is_held_out], minlength=pool.totals.shape[1])
    shares = JUDGED_ROWS / len(counts) / np.maximum(counts, 1)
    return _thinned(pool, is_held_out, shares, spec.seed)


def _blended_loss(outputs: list[Array], rows: Rows, spec: FitSpec) -> float:
    x = np.vstack(outputs)
    classes = len(spec.level.labels)
    judged = FitRows(
        x=x,
        columns=Columns.numbered("output", len(x)),
        y=rows.strata if classes else rows.y,
        classes=classes,
        inner=np.zeros(len(rows)),
        weights=rows.weights,
    )
    kinds = [spec.level.output] * len(outputs)
    setting = FitSetting(seed=spec.seed, input_kinds=kinds, gap=0, is_one_of_many=False)
    return mean_loss(Weights(name="trial").fit(judged, setting).form.apply(x), judged)


def _worthwhile(results: list[TaskResult], judged: Shard, spec: FitSpec) -> list[int]:
    """Their places: the best learner, and then each that still lowers the blend's loss enough."""
    outputs = [result.predictions.outputs for result in results]
    if not len(judged.rows):
        return list(range(len(outputs)))
    chosen: list[int] = []
    loss = np.inf
    while others := [place for place in range(len(outputs)) if place not in chosen]:
        losses = [
            _blended_loss([outputs[place] for place in (*chosen, other)], judged.rows, spec)
            for other in others
        ]
        if min(losses) > loss * (1 - LEAST_GAIN):
            break
        loss = min(losses)
        chosen.append(others[losses.index(loss)])
    return chosen


def needs_trial(plan: TrainingPlan) -> bool:
    level = plan.levels[0]
    is_large = plan.table.census.effective_rows > LARGE_ROWS
    return plan.recipe.trial and is_large and len(level.learners) > 1 and not level.segment_fits


def idle_learners(
    runner: Runner, plan: TrainingPlan, sample: Sample, checkpoints: Checkpoints | None
) -> list[str]:
    """The learners of the first level that added next to nothing."""
    level = plan.levels[0]
    split = [split for split in level.splits if split.holds_out and not split.repeat][-1]
    specs = [plan.caps.as_fitted(spec) for spec in level.fits if spec.split == split]
    rates = np.array([plan.caps.rates_of(spec.learner.name) for spec in specs])
    rows = rates @ plan.table.census.class_totals * plan.table.folds.fitted_share([split])
    shares = rates / plan.caps.table.rates[0] * TRIAL_ROWS / rows.max()

    judged = runner.submit(_judged_rows, sample.pool, specs[0])
    results: list[Future[TaskResult]] = []
    for spec, class_shares in zip(specs, shares, strict=True):
        task = FitTask(fits=[spec], checkpoints=checkpoints)
        fitted = runner.submit(_fitted_rows, sample.pool, spec, class_shares)
        result = runner.submit(
            run_fit_task, fitted, task, task.digest(), priority=spec.learner.cost
        )
        results.append(runner.submit(with_predictions, result, task, judged))
    runner.wait(results, "Trying the learners")
    kept = runner.result(runner.submit(_worthwhile, together(results), judged, specs[0]))
    return [spec.learner.name for place, spec in enumerate(specs) if place not in kept]

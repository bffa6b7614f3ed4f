"""Past the cap, give each fit of the first level a sample of its own, in bytes if it takes bins.

The steps that read no label are fitted once, on the level's common sample. One pass over the table
then bins each row once, and hands it to every fit that drew it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from stacking.model.form import Form, in_blocks
from stacking.model.records import Array
from stacking.runtime.runner import Future, Runner, together
from stacking.steps.binning import BLOCK_ROWS, as_bytes
from stacking.steps.chain import Chain, FittedSteps, apply_forms
from stacking.steps.step import Columns
from stacking.training.cap import BINNED_CELLS_PER_CELL, Sampling
from stacking.training.fit_spec import FitSpec
from stacking.training.fitter import FitScope, Fitter
from stacking.training.folds.base import Split
from stacking.training.plan import TrainingPlan
from stacking.training.quiet import one_quiet_thread
from stacking.training.rows import Rows
from stacking.training.shard import Shard
from stacking.training.table import NumberedPartition, NumberingReader

OwnSamples = Mapping[tuple[str, Split], Future[Shard]]  # by learner and split


@dataclass(frozen=True)
class _Draw:
    """Fits with equal draws share their rows."""

    split: Split
    rates: tuple[float, ...]  # by class
    seed: int
    binning: Chain  # the steps up to and with the bins; none if the rows stay as they are

    def keeps(self, rows: Rows) -> Array:
        sampling = Sampling(np.array([self.rates]), self.seed)
        return self.split.is_fitted(rows) & sampling.keeps(rows)


@dataclass(frozen=True)
class _SharedSteps:
    fitted: FittedSteps
    binnings: dict[Chain, tuple[list[Form], Columns]]
    origin: str  # the digest of the rows that they were fitted on


def _draw_of(plan: TrainingPlan, spec: FitSpec) -> _Draw:
    return _Draw(
        split=spec.split,
        rates=tuple(plan.caps.own[spec.learner.name].rates),
        seed=spec.seed,
        binning=spec.binning,
    )


def _fit_shared_steps(pool: Shard, specs: list[FitSpec]) -> _SharedSteps:
    with one_quiet_thread():
        fitter = Fitter(FitScope.whole(pool), specs[0])
        by_binning = {spec.binning: fitter.shared_steps(spec) for spec in specs}
    by_binning.pop((), None)
    return _SharedSteps(dict(pool.fitted_steps), by_binning, pool.digest)


def _in_bytes(x: Array, forms: list[Form], columns: Columns) -> Array:
    return in_blocks(lambda block: as_bytes(apply_forms(forms, block), columns), x, BLOCK_ROWS)


def as_fit_takes_it(sample: Shard, spec: FitSpec) -> Shard:
    """In bytes, if the fit is binned, with the shared steps fitted on these very rows."""
    if not spec.binning:
        return sample
    shared = _fit_shared_steps(sample, [spec])
    rows = replace(sample.rows, x=_in_bytes(sample.rows.x, *shared.binnings[spec.binning]))
    return replace(sample, rows=rows, origin=shared.origin)


def _draw_from_partition(
    partition: NumberedPartition, reader: NumberingReader, draws: list[_Draw], shared: _SharedSteps
) -> list[Rows]:
    parts: list[list[Rows]] = [[] for _ in draws]
    for read in reader.read(partition, features=True):
        rows = replace(read.rows, ids=None, amounts=None)
        is_kept = np.array([draw.keeps(rows) for draw in draws])
        is_wanted = np.logical_or.reduce(is_kept)
        rows = rows.where(is_wanted)
        by_binning: dict[Chain, Rows] = {(): rows}
        for binning, (forms, columns) in shared.binnings.items():
            by_binning[binning] = replace(rows, x=_in_bytes(rows.x, forms, columns))
        for part, draw, is_drawn in zip(parts, draws, is_kept, strict=True):
            part.append(by_binning[draw.binning].where(is_drawn[is_wanted]))
    return [Rows.concat(part) for part in parts]


def _join_sample(parts: list[Rows], draw: _Draw, shared: _SharedSteps) -> Shard:
    rows = Rows.concat(parts)
    stands_for = np.bincount(rows.strata, minlength=len(draw.rates)) / draw.rates
    totals = np.round(stands_for).astype(np.int64)[None]
    return Shard(rows, None, totals, fitted_steps=dict(shared.fitted), origin=shared.origin)


def _tell_of_samples(plan: TrainingPlan) -> None:
    sizes = ", ".join(f"{rows:,} for {name}" for name, rows in plan.rows_per_fit.items())
    plan.journal.note(
        f"Fits are capped at {plan.recipe.max_cells:,} cells (max_cells), or "
        f"{BINNED_CELLS_PER_CELL} times as many binned ones. Each draws its own sample of rows, "
        f"corrected for: about {sizes}. Every row still gets its out-of-fold output."
    )


def draw_own_samples(runner: Runner, plan: TrainingPlan, pool: Future[Shard]) -> OwnSamples:
    """Returns once they are drawn, so that no fit competes with the pass for memory."""
    caps = plan.caps
    specs = [caps.as_fitted(spec) for spec in plan.levels[0].fits if spec.learner.name in caps.own]
    if not specs:
        return {}
    _tell_of_samples(plan)
    draw_by_fit = {(spec.learner.name, spec.split): _draw_of(plan, spec) for spec in specs}
    draws = list(dict.fromkeys(draw_by_fit.values()))
    shared = runner.submit(_fit_shared_steps, pool, runner.share(specs))
    partitions = plan.table.partitions(runner)
    reader = plan.table.numbering_reader(runner)
    drawn = runner.map(_draw_from_partition, partitions, reader, runner.share(draws), shared)
    parts_by_draw = runner.unzip(drawn, len(draws))
    del drawn  # so that each part is freed once its sample is joined
    samples = {
        draw: runner.submit(_join_sample, together(parts_by_draw.pop(0)), draw, shared)
        for draw in draws
    }
    runner.wait(list(samples.values()), "Drawing the samples of the fits")
    return {fit: samples[draw] for fit, draw in draw_by_fit.items()}


def rows_in_any_sample(plan: TrainingPlan) -> int:
    """About how many of the table's rows some fit of the first level learns from."""
    level = plan.levels[0]
    if not plan.caps.own:
        return round(plan.caps.sampled_counts.sum())
    rates = np.max([plan.caps.rates_of(learner.name) for learner in level.learners], axis=0)
    draws = sum(plan.table.folds.fitted_share([split]) for split in level.splits)
    return round(plan.table.census.class_totals @ (1 - (1 - rates) ** draws))

"""Training, from a table to a stack. The commands, the functions and the estimators all come through here."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from stacking.errors import CheckFailed, InputError
from stacking.features.reader import CellReader
from stacking.features.roles import assign_roles
from stacking.metrics.tally import is_coarse
from stacking.metrics.thresholds import choose_threshold
from stacking.model.fitted_rows import FittedRows, RowHashes
from stacking.model.level import Level
from stacking.model.schema import Schema
from stacking.model.stack import Stack
from stacking.progress import log
from stacking.recipes.recipe import Recipe
from stacking.runtime.runner import Future, Runner, add_up
from stacking.storage.checkpoints import Checkpoints
from stacking.tables.table import Table
from stacking.training import cap, samples
from stacking.training.baseline import summarise
from stacking.training.census import count_partition
from stacking.training.choosing_folds import choose_folds
from stacking.training.copies import count_repeats
from stacking.training.fences import quartiles_over_partitions
from stacking.training.fit_tasks import library_versions
from stacking.training.leaks import leaking_columns
from stacking.training.levels import FittedLevel, LevelTrainer
from stacking.training.meta_sets import MetaPart, TrainingPass, meta_train_part
from stacking.training.plan import LevelPlan, plan_levels
from stacking.training.rows import RowReader
from stacking.training.samples import Known, Sample

POOLED_CELL_SHARE = 0.125  # of the cap: the pooled learner is a fallback, and must be cheap
SKIPPED = {
    "no_label": "have no label",
    "no_weight": "have a weight of 0",
    "no_time": "have no time",
    "unripe": "are younger than the gap, so their labels are unripe",
}


def _row_hashes(shard: Sample) -> RowHashes:
    assert shard.rows.x is not None
    return RowHashes.of(shard.rows.x, shard.rows.ids)


def _assemble(
    levels: list[Level],
    schema: Schema,
    threshold: float,
    sample: Sample,
    scores: Known,
    about: dict[str, Any],
    hashes: list[RowHashes],
) -> Stack:
    stack = Stack(schema, levels, threshold, None, about, FittedRows.of(hashes))
    stack.baseline = summarise(stack, sample, scores)
    return stack


class Training:
    """Making one reads the table's labels and refuses what cannot work. `run` then does the work."""

    def __init__(
        self,
        runner: Runner,
        table: Table,
        recipe: Recipe,
        name: str,
        classes: list[Any] | None = None,
    ) -> None:
        """An estimator passes its `classes`, and a table of their indices. It takes its input as it is."""
        self.runner, self.table, self.recipe, self.name = runner, table, recipe, name
        self.as_estimator = as_estimator = classes is not None
        self.notes: list[str] = []
        self.seconds: dict[str, float] = {}
        self.own_segments = 0
        with self.timed("reading"):
            self.roles = assign_roles(table, runner, recipe, keep_numbers=as_estimator)
            if classes:
                self.roles.schema.classes, self.roles.coded_labels = classes, True
            self.schema = self.roles.schema
            self._plan()
        self._tell_of_table()

    def _plan(self) -> None:
        """Count the rows, and settle their folds, the levels and the sampling."""
        runner = self.runner
        self.reader = runner.share(RowReader(self.table, self.roles))
        parts = runner.gather(runner.map(count_partition, self.table.partitions, self.reader))
        self.census = add_up(parts)
        self.recipe = recipe = self.recipe.for_size(
            self.census.telling_rows, len(self.schema.features)
        )
        self.befores = list(
            accumulate((part.counts for part in parts[:-1]), initial=0 * parts[0].counts)
        )
        self.first_rows = list(
            accumulate(
                (int(part.counts.sum()) + part.skipped.total() for part in parts[:-1]), initial=0
            )
        )
        self.folds = choose_folds(
            self.table,
            runner,
            self.reader,
            self.roles,
            self.census,
            recipe,
            lenient=self.as_estimator,
        )
        self.rows, self.totals = int(self.census.counts.sum()), self.census.counts.sum(axis=0)
        self.plans = plan_levels(
            recipe, self.schema, self.folds, self.census.telling_rows, self.census.first_time
        )
        self.rates = cap.sampling_rates(
            self.census.counts, self.plans[0], self.folds, recipe.max_cells
        )
        self.kept = self.census.counts * self.rates
        cap.refuse_what_cannot_finish(
            self.kept[self.kept.sum(axis=1).argmax()],
            self.plans[0],
            self.folds,
            runner.memory_per_thread,
        )
        caps = [level.max_cells or recipe.max_cells for level in recipe.levels] + [recipe.max_cells]
        self.later_rates = [
            self._pool_rates(*pair) for pair in zip(self.plans[1:], caps, strict=True)
        ]

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[phase] = self.seconds.get(phase, 0) + time.perf_counter() - start

    def note(self, text: str) -> None:
        self.notes.append(text)
        log.info("%s", text)

    def _tell_of_table(self) -> None:
        if self.schema.task == "binary":
            self.note(
                f"The positive class is {self.schema.classes[1]!r}: {self.totals[1]:,} of {self.rows:,} rows."
            )
        for text in self.roles.notes:
            self.note(text)
        for reason in dict.fromkeys(self.roles.left_out.values()):
            names = [name for name, own in self.roles.left_out.items() if own == reason]
            more = f" and {len(names) - 5} more" if names[5:] else ""
            self.note(
                f"Left out, as {reason}: {', '.join(names[:5])}{more}. --feature or --categorical keeps a column."
            )
        for reason, count in self.census.skipped.items():
            if count:
                self.note(f"{count:,} rows {SKIPPED[reason]}, and are left out.")
        if (self.rates < 1).any():
            self.note(
                f"Fits are capped at {self.recipe.max_cells:,} cells (max_cells), so they use a sample of about "
                f"{self.kept.sum():,.0f} rows, corrected for. Every row still gets its out-of-fold output."
            )

    def _pool_rates(self, plan: LevelPlan, max_cells: float) -> samples.Sampling:
        rates = cap.sampling_rates(self.totals[None], plan, self.folds, int(max_cells))
        cap.refuse_what_cannot_finish(
            np.minimum(self.totals * rates[0], self.kept.sum(axis=0)),
            plan,
            self.folds,
            self.runner.memory_per_thread,
        )
        return samples.Sampling(rates, self.recipe.seed)

    def _gather(self, unlabeled: Table | None) -> list[Future]:
        runner, seed, shard_of, extra = (
            self.runner,
            self.recipe.seed,
            samples.deal_segments(self.kept.sum(axis=1)),
            [],
        )
        if unlabeled:
            room = max(self.kept.sum(), self.recipe.max_cells / len(self.schema.features))
            extra = samples.gather_unlabeled(
                runner, unlabeled, CellReader(self.schema, unlabeled.formats), room, seed, shard_of
            )
        return samples.gather_shards(
            runner,
            self.table,
            self.befores,
            self.reader,
            self.folds,
            samples.Sampling(self.rates, seed),
            shard_of,
            extra,
        )

    def _has_copies(self, shards: list[Future]) -> bool:
        if (
            self.roles.group or self.schema.time
        ):  # a copy has its row's group and time, and so its fold
            return False
        return bool(self.runner.map_reduce(count_repeats, add_up, shards).are_copies)

    def _keep_copies_together(self) -> None:
        self.roles = replace(self.roles, has_copies=True)
        self._plan()
        where = "an inner fold" if self.roles.fold else "a fold"
        self.note(f"Some rows are copies of others, so rows with the same features share {where}.")

    def _refuse_leaks(self) -> None:
        if not self.as_estimator and "leak" not in self.recipe.accept:
            for column in self.runner.call(leaking_columns, self.sample, self.schema):
                raise CheckFailed.named(
                    "leak",
                    f"Column {column!r} of {self.table.name} alone gives {self.schema.target!r} away, so it is "
                    f"probably not known when a row is scored. Leave it out with --drop {column}.",
                )

    def _fit_first_level(self, trainer: LevelTrainer, shards: list[Future]) -> FittedLevel:
        plan, segment = self.plans[0], self.schema.segment
        if segment is None:
            quartiles = quartiles_over_partitions(
                self.runner,
                self.table,
                self.befores,
                self.reader,
                self.folds,
                self.sample,
                plan,
                self.rates[0],
            )
            return trainer.fit(self.sample, plan, "Fitting level 1", quartiles)
        level, self.own_segments = trainer.fit_segments(
            shards, self.sample, plan, segment.categories, self.recipe.min_segment_rows
        )
        if fallen := len(segment.categories) - self.own_segments:
            self.note(
                f"{fallen:,} of {len(segment.categories):,} segments are too small or have one class, "
                "and use the pooled learner."
            )
        return level

    def run(
        self, unlabeled: Table | None, checkpoints: Checkpoints | None, folder: str | None
    ) -> Future:
        """Returns the stack. Parts of the meta train set go to `folder`; with None they stay in memory."""
        runner = self.runner
        trainer = LevelTrainer(runner, checkpoints, bool((self.rates < 1).any()))
        with self.timed("gathering"):
            shards = self._gather(unlabeled)
            if self._has_copies(shards):
                del shards  # or the workers would hold two samples
                self._keep_copies_together()
                shards = self._gather(unlabeled)
            self.sample = shards[0]
            if pooled := self.plans[0].pooled:
                sampling = self._pool_rates(pooled, self.recipe.max_cells * POOLED_CELL_SHARE)
                self.sample = samples.gather_pool(runner, shards, [], [0], sampling, self.totals)
            runner.wait([self.sample])
            self._refuse_leaks()
        with self.timed("level 1"):
            self.levels = [self._fit_first_level(trainer, shards)]
        for plan, sampling in zip(self.plans[1:], self.later_rates, strict=True):
            phase = "meta model" if plan is self.plans[-1] else f"level {len(self.levels) + 1}"
            trainer.needs_held_out |= bool((sampling.rates < 1).any())
            with self.timed(phase):
                self.meta_sample = samples.gather_pool(
                    runner,
                    shards,
                    [level.known for level in self.levels],
                    plan.reads,
                    sampling,
                    self.totals,
                )
                self.levels.append(
                    trainer.fit(
                        self.meta_sample, plan, f"Fitting {phase.replace('meta', 'the meta')}", {}
                    )
                )
        with self.timed("meta train set"):
            self.meta_train = self._reduce(folder)
        self.threshold = self._threshold()
        if period := self.roles.period:
            period = period | (
                {"start": self.census.first_time, "end": self.census.last_time}
                if self.schema.time
                else {}
            )
        about = {
            "recipe": self.name,
            "rows": self.rows,
            "period": period,
            "versions": library_versions(),
        }
        serving = [level.serving for level in self.levels]
        return runner.submit(
            _assemble,
            serving,
            self.schema,
            self.threshold,
            self.sample,
            self.levels[-1].known,
            about,
            runner.map(_row_hashes, shards),
        )

    def _reduce(self, folder: str | None) -> MetaPart:
        runner, is_partial = (
            self.runner,
            self.rows < self.roles.rows or self.folds.kind == "forward" or bool(self.folds.holdout),
        )
        job = TrainingPass(
            self.folds,
            [plan.empty_level() for plan in self.plans],
            is_coarse(self.rows, len(self.schema.classes)),
            is_partial,
        )
        common = (
            self.reader,
            runner.share(job),
            [level.known for level in self.levels],
            [level.held_out for level in self.levels],
        )
        places = enumerate(zip(self.table.partitions, self.befores, self.first_rows, strict=True))
        merged = runner.reduce(
            MetaPart.merge,
            [
                runner.submit(
                    meta_train_part, *place, folder and f"{folder}/train-{index}.part", *common
                )
                for index, place in places
            ],
            "Reducing to the meta set",
        )
        return runner.results([merged])[0]

    def _threshold(self) -> float:
        recipe, tally = self.recipe, self.meta_train.tallies["stack"]
        if self.schema.task != "binary":
            return 0.5
        if not tally.curves[0].sums[0].any() and not recipe.threshold[0].isdigit():
            raise InputError(
                f"No held-out row of {self.table.name} is positive, so there is nothing to judge by. Add later rows."
            )
        return choose_threshold(
            tally.curves[0], recipe.threshold, recipe.review_cost, recipe.miss_cost
        )

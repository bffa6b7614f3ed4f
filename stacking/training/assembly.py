"""Put the fitted levels together as the model that is saved."""

import json
from collections import Counter
from dataclasses import replace

from stacking.model.fitted_rows import FittedRows, RowHashes
from stacking.model.level import Level
from stacking.model.near_twins import Grid
from stacking.model.stack import About, Choice, Stack
from stacking.runtime.runner import Future, Runner, add_up, together
from stacking.training.baseline import summarise
from stacking.training.code_digests import library_versions
from stacking.training.importance import affordable_scores, importance
from stacking.training.levels import FittedLevel
from stacking.training.out_of_fold import Predictions
from stacking.training.plan import TrainingPlan
from stacking.training.sample import Sample
from stacking.training.screening.serving import with_screen
from stacking.training.shard import Shard


def list_fitted_rows(runner: Runner, plan: TrainingPlan, sample: Sample) -> Future[FittedRows]:
    grid = runner.submit(_grid, sample.pool, plan.table.census.rows)
    hashes = together(runner.map(_hash_rows, sample.shards, grid))
    # A training period covers the fits' own samples too.
    is_partial = bool(sample.own) and not plan.schema.time
    return runner.submit(FittedRows.of, hashes, grid, is_partial)


def assemble(
    runner: Runner,
    plan: TrainingPlan,
    sample: Sample,
    levels: list[FittedLevel],
    *,
    fitted_rows: Future[FittedRows],
    threshold: float,
) -> Future[Stack]:
    census = plan.table.census
    period = plan.roles.period
    if period and plan.schema.time:  # without the rows whose labels were unripe
        period = period | {"start": census.first_time, "end": census.last_time}
    about = About(
        recipe=plan.request.recipe_name,
        rows=census.rows,
        period=period,
        versions=library_versions(),
        time_limit=plan.recipe.time_limit,
        skipped=plan.skipped_learners,
        searches=search_choices(levels),
    )
    outline = Stack(schema=plan.schema, levels=[], threshold=threshold, about=about)
    serving = together([level.serving for level in levels])
    stack = runner.submit(
        _complete, runner.share(outline), serving, fitted_rows, sample.pool, levels[-1].predictions
    )
    if not plan.schema.segment:  # or a column's part would differ from segment to segment
        stack = runner.submit(_with_importance, stack, sample.pool, affordable_scores(plan))
    return with_screen(runner, plan, stack, sample.pool, levels[-1].predictions)


def search_choices(levels: list[FittedLevel]) -> dict[str, list[Choice]]:
    """By learner, the commonest first."""
    effort = add_up(level.effort for level in levels)
    return {
        learner: [
            Choice(params=json.loads(params), fits=fits)
            for params, fits in Counter(dict(sorted(counts.items()))).most_common()
        ]
        for learner, counts in sorted(effort.chosen.items())
    }


def _with_importance(stack: Stack, pool: Shard, scores: int) -> Stack:
    return replace(stack, about=stack.about | {"importance": importance(stack, pool, scores)})


def _grid(pool: Shard, rows: int) -> Grid:
    return Grid.of(pool.rows.x, rows)


def _hash_rows(shard: Shard, grid: Grid) -> RowHashes:
    return RowHashes.of(shard.rows.x, shard.rows.ids, grid)


def _complete(
    outline: Stack, levels: list[Level], fitted_rows: FittedRows, pool: Shard, scores: Predictions
) -> Stack:
    stack = replace(outline, levels=levels, fitted_rows=fitted_rows)
    stack.baseline = summarise(stack, pool, scores)
    return stack

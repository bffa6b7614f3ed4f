"""Give a finished stack the screen that its recipe asks for, where that does no harm."""

from dataclasses import replace

import numpy as np

from stacking.features.kinds import kind_of
from stacking.model.fit import Fit
from stacking.model.level import FEATURES, Level
from stacking.model.outputs import Average
from stacking.model.records import Array
from stacking.model.screen import Screen, ScreenSummary
from stacking.model.stack import Stack
from stacking.runtime.runner import Future, Runner, together
from stacking.training.baseline import with_served_scores
from stacking.training.out_of_fold import Predictions
from stacking.training.plan import TrainingPlan
from stacking.training.screening.booster import fit_booster
from stacking.training.screening.check import Check
from stacking.training.screening.cut import MOST_SHARE, HeldOut, choose_cut
from stacking.training.screening.examples import (
    PARTS,
    Budget,
    Draw,
    Examples,
    draw_examples,
    score_examples,
    table_weights,
)
from stacking.training.shard import Shard

FEWEST_ROWS = 10_000
FEWEST_POSITIVES = 50
MOST_FLAGGED_SHARE = MOST_SHARE / 2  # as many again lie too near the threshold to be held back
TOO_MANY_PASS = "over half of the rows would need the whole stack"
IN_FRONT = Budget(
    rows=12_000,
    mixtures=8_000,
    held_out_share=0.5,
    checked_rows=8_000,
    features=32,
    trees=96,
    learning_rate=0.15,
    bins=63,
)
ALONE = Budget(
    rows=60_000,
    mixtures=40_000,
    held_out_share=0.2,
    checked_rows=20_000,
    features=128,
    trees=320,
    learning_rate=0.12,
    bins=255,
)


def with_screen(
    runner: Runner,
    plan: TrainingPlan,
    stack: Future[Stack],
    pool: Future[Shard],
    out_of_fold: Future[Predictions],
) -> Future[Stack]:
    """The stack as it is to be served. `out_of_fold` has its scores."""
    if not plan.recipe.screen:
        return stack
    is_alone = plan.recipe.screen == "alone"
    if not is_alone:
        reason = runner.result(runner.submit(_why_hopeless, stack, pool, out_of_fold))
        if reason:
            return runner.submit(_without_screen, stack, reason)
    budget = ALONE if is_alone else IN_FRONT
    draw = runner.submit(draw_examples, stack, pool, out_of_fold, budget, plan.recipe.seed)
    parts = runner.map(score_examples, range(PARTS), stack, pool, draw)
    examples = runner.submit(Examples.joined, together(parts))
    finish = _booster_alone if is_alone else _behind_screen
    return runner.submit(finish, stack, pool, out_of_fold, draw, examples)


def _why_hopeless(stack: Stack, pool: Shard, out_of_fold: Predictions) -> str | None:
    if stack.schema.task != "binary":
        return "the target is not binary"
    if stack.schema.segment:
        return "the model has segments"
    has_score = out_of_fold.has(pool.rows.numbers)
    positives = np.count_nonzero(pool.rows.y[has_score])
    if len(pool.rows) < FEWEST_ROWS or positives < FEWEST_POSITIVES:
        return "there are too few rows or positives to show that one does no harm"
    is_flagged = out_of_fold.of_rows(pool.rows.numbers).outputs[0] >= stack.threshold
    if np.average(is_flagged, weights=table_weights(pool)[has_score]) > MOST_FLAGGED_SHARE:
        return TOO_MANY_PASS
    return None


def _described(stack: Stack, summary: ScreenSummary) -> Stack:
    return replace(stack, about=stack.about | {"screen": summary})


def _without_screen(stack: Stack, reason: str) -> Stack:
    return _described(stack, ScreenSummary(kind="none", reason=reason, share=1.0, changes={}))


def _check(
    stack: Stack, pool: Shard, out_of_fold: Predictions, draw: Draw, examples: Examples
) -> Check:
    return Check(
        task=stack.schema.task,
        exact=examples.checked_scores,
        out_of_fold=out_of_fold.outputs_of(pool.rows.numbers[draw.checked]),
        y=pool.rows.y[draw.checked],
        weights=draw.checked_weights,
    )


def _limits(stack: Stack, x: Array) -> Array:
    """(features, 2): the range of the rows. Counters and dates leave theirs on any later day."""
    assert stack.baseline is not None
    limits = np.column_stack([np.fmin.reduce(x, axis=1), np.fmax.reduce(x, axis=1)]).astype(float)
    is_category = np.array([kind_of(feature).is_category for feature in stack.schema.features])
    limits[stack.baseline.follows_calendar[:-1] & ~is_category] = -np.inf, np.inf
    limits[np.isnan(limits[:, 0])] = np.inf, -np.inf  # it was always missing
    return limits


def _behind_screen(
    stack: Stack, pool: Shard, out_of_fold: Predictions, draw: Draw, examples: Examples
) -> Stack:
    rows = pool.rows
    steps, trees = fit_booster(stack.schema, draw, examples)
    screen = Screen(
        steps=steps,
        trees=trees,
        cut=-np.inf,
        ceiling=0.0,
        limits=_limits(stack, rows.x),
        may_be_missing=np.isnan(rows.x.min(axis=1)),
        exact_baseline=stack.baseline,
    )
    logits = screen.logits(rows.x)
    held_out = HeldOut(
        logits=logits[draw.held_out],
        out_of_fold=out_of_fold.outputs_of(rows.numbers[draw.held_out])[0],
        weights=table_weights(pool)[draw.held_out],
    )
    cut = choose_cut(
        held_out,
        _check(stack, pool, out_of_fold, draw, examples),
        logits[draw.checked],
        threshold=stack.threshold,
        positives=int(pool.totals[:, 1].sum()),
    )
    if cut is None:
        return _without_screen(stack, TOO_MANY_PASS)
    served = replace(stack, screen=replace(screen, cut=cut.logit, ceiling=cut.ceiling))
    summary = ScreenSummary(kind="in front", reason=None, share=cut.share, changes=cut.changes)
    return with_served_scores(_described(served, summary), pool, out_of_fold)


def _as_levels(stack: Stack, draw: Draw, examples: Examples) -> list[Level]:
    """The booster as a stack's one learner, under a meta model that only hands its output on."""
    classes = len(stack.schema.classes)
    steps, trees = fit_booster(stack.schema, draw, examples)
    booster = Fit(
        learner=0,
        scheme=0,
        fold=0,
        steps=steps,
        form=trees,
        link="margin" if classes else "value",
        classes=np.arange(classes),
        shifts=np.zeros(classes),
        limits=None if classes else np.array([examples.margins.min(), examples.margins.max()]),
    )
    mean = Average(kinds=["probability"], vote=False)
    meta = replace(booster, steps=[], form=mean, link="share" if classes else "value")
    return [
        Level(["booster"], [FEATURES], "probability", classes, [booster]),
        Level(stack.levels[-1].learners, [1], "probability", classes, [meta]),
    ]


def _booster_alone(
    stack: Stack, pool: Shard, out_of_fold: Predictions, draw: Draw, examples: Examples
) -> Stack:
    served = replace(stack, levels=_as_levels(stack, draw, examples))
    scores = served.scores(pool.rows.x.take(draw.checked, axis=1))
    changes = _check(stack, pool, out_of_fold, draw, examples).changes(scores)
    summary = ScreenSummary(kind="alone", reason=None, share=0.0, changes=changes)
    return with_served_scores(_described(served, summary), pool, out_of_fold)

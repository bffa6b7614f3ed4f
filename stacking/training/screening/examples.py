"""The rows that the booster learns from and is checked on, and what the stack makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stacking.model.outputs import from_probability
from stacking.model.records import Array
from stacking.model.stack import Stack
from stacking.training.out_of_fold import Predictions
from stacking.training.shard import Shard, sampling_shifts

PARTS = 4  # tasks that share the scoring of the examples
CELLS_AT_ONCE = 2**21
FOCUS = 0.01  # about this share of the table, from the top, is drawn most often
MIXTURES_PER_ROW = 10
RANDOM_STREAM = 5


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What a booster may cost."""

    rows: int
    mixtures: int
    held_out_share: float
    checked_rows: int
    features: int  # it reads only the most important
    trees: int
    learning_rate: float
    bins: int


@dataclass(frozen=True, kw_only=True)
class Draw:
    """Places among the pool's rows."""

    budget: Budget
    features: Array  # that the booster reads
    fitted: Array
    mixed: Array  # (2, mixtures)
    held_out: Array  # rows that have out-of-fold scores, and that the booster sees nothing of
    checked: Array  # those of them that the whole stack scores
    checked_weights: Array  # how much of the table each stands for
    seed: int


@dataclass(frozen=True)
class Examples:
    x: Array  # (the booster's features, rows)
    margins: Array  # (outputs, rows): logits, logs of several classes' shares, or values
    checked_scores: Array  # (outputs, checked rows)

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        return cls(
            x=np.hstack([part.x for part in parts]),
            margins=np.hstack([part.margins for part in parts]),
            checked_scores=np.hstack([part.checked_scores for part in parts]),
        )


def table_weights(pool: Shard) -> Array:
    """How many of the table's rows each of the pool's stands for."""
    return np.exp(sampling_shifts(pool.rows, pool.totals.sum(axis=0)))[pool.rows.strata]


def _strongest_features(stack: Stack, most: int) -> Array:
    moves = stack.about["importance"]
    strengths = np.array([moves[feature.column] for feature in stack.schema.features])
    return np.sort(np.argsort(-strengths, kind="stable")[:most])


def _focus(scores: Array, weights: Array) -> Array:
    """Larger for higher scores. A row with no score counts as a middling one."""
    order = np.argsort(-np.nan_to_num(scores, nan=np.nanmedian(scores)), kind="stable")
    shares_above = np.empty(len(scores))
    shares_above[order] = np.cumsum(weights[order]) / weights.sum()
    return 1 / (shares_above + FOCUS)


def _priority_sample(sizes: Array, count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """`count` places, drawn in proportion to `sizes`, and the chance that each had."""
    if len(sizes) <= count:
        return np.arange(len(sizes)), np.ones(len(sizes))
    priorities = sizes / (1 - random.random(len(sizes)))
    bar = np.partition(priorities, -count - 1)[-count - 1]
    places = np.flatnonzero(priorities > bar)
    return places, np.minimum(sizes[places] / bar, 1)


def draw_examples(
    stack: Stack, pool: Shard, out_of_fold: Predictions, budget: Budget, seed: int
) -> Draw:
    random = np.random.default_rng([seed, RANDOM_STREAM])
    rows = pool.rows
    weights = table_weights(pool)
    sizes = weights
    if stack.schema.task == "binary":
        sizes = weights * _focus(out_of_fold.outputs_of(rows.numbers)[0], weights)
    if rows.weights is not None:
        weights = weights * rows.weights

    scored = random.permutation(np.flatnonzero(out_of_fold.has(rows.numbers)))
    held_out = np.sort(scored[: max(int(len(rows) * budget.held_out_share), 1)])
    others = np.delete(np.arange(len(rows)), held_out)
    fitted, _ = _priority_sample(sizes[others], budget.rows, random)
    checked, chances = _priority_sample(sizes[held_out], budget.checked_rows, random)
    mixtures = min(budget.mixtures, MIXTURES_PER_ROW * len(others))
    high_rows = random.choice(others, mixtures, p=sizes[others] / sizes[others].sum())
    return Draw(
        budget=budget,
        features=_strongest_features(stack, budget.features),
        fitted=others[fitted],
        mixed=np.array([high_rows, random.choice(others, mixtures)]),
        held_out=held_out,
        checked=held_out[checked],
        checked_weights=weights[held_out[checked]] / chances,
        seed=seed,
    )


def _mixtures(x: Array, pairs: Array, random: np.random.Generator) -> Array:
    """The first row of each pair, with some cells of the second.

    They show the booster what lies between the few rows that score high and the many that do not.
    """
    first, second = pairs
    is_replaced = random.random((len(x), len(first)), np.float32) < random.random(len(first))
    return np.where(is_replaced, x.take(second, axis=1), x.take(first, axis=1))


def score_examples(part: int, stack: Stack, pool: Shard, draw: Draw) -> Examples:
    """One of `PARTS`, in blocks, so that a wide table takes no more memory than a narrow one."""
    random = np.random.default_rng([draw.seed, RANDOM_STREAM, part + 1])
    x = pool.rows.x
    cells = len(x) * (len(draw.fitted) + draw.mixed.shape[1] + len(draw.checked))
    blocks = cells // (PARTS * CELLS_AT_ONCE) + 1

    def in_blocks(places: Array) -> list[Array]:
        return np.array_split(places, PARTS * blocks, axis=-1)[part * blocks : (part + 1) * blocks]

    examples = []
    for fitted, mixed, checked in zip(
        in_blocks(draw.fitted), in_blocks(draw.mixed), in_blocks(draw.checked), strict=True
    ):
        shown = np.hstack([x.take(fitted, axis=1), _mixtures(x, mixed, random)])
        scores = stack.scores(np.hstack([shown, x.take(checked, axis=1)]))
        margins, checked_scores = np.hsplit(scores, [shown.shape[1]])
        if stack.schema.classes:
            margins = from_probability(margins, "logit")
        examples.append(Examples(shown[draw.features], margins, checked_scores))
    return Examples.joined(examples)

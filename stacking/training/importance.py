"""How much a stack leans on each column."""

import numpy as np

from stacking.model.outputs import logit
from stacking.model.records import Array
from stacking.model.stack import Stack
from stacking.tables.keys import uniform
from stacking.training.plan import TrainingPlan
from stacking.training.shard import Shard

IMPORTANCE_SCORES = 40_000
SLOW_TO_SCORE = 10  # a stack with such learners as an SVM gets so many times fewer trial rows
FEWEST_ROWS = 20
MOST_ROWS = 1000
CELLS_AT_ONCE = 2**21
LOT_STREAM = 3


def affordable_scores(plan: TrainingPlan) -> int:
    if all(learner.is_quick_to_score for learner in plan.levels[0].learners):
        return IMPORTANCE_SCORES
    return IMPORTANCE_SCORES // SLOW_TO_SCORE


def importance(stack: Stack, shard: Shard, scores: int) -> dict[str, float]:
    """How far the score's logit (or the prediction) moves, on average, when a column is shuffled.

    About `scores` rows are scored in all. The most important column comes first.
    """
    columns = stack.schema.feature_columns
    count = min(max(scores // len(columns), FEWEST_ROWS), MOST_ROWS)
    # As many rows of each class, or a rare class's columns would seem not to matter.
    strata = shard.rows.strata
    lots = uniform(shard.rows.numbers, LOT_STREAM) * np.bincount(strata)[strata]
    rows = shard.rows.take(np.argsort(lots)[:count])
    shuffled = rows.x[:, np.random.default_rng(0).permutation(len(rows))]
    column_of_feature = np.array([feature.column for feature in stack.schema.features])

    def margins(variants: list[Array]) -> Array:
        """(outputs, variants, rows)"""
        served = stack.scores(np.hstack(variants), np.tile(rows.segments, len(variants)))
        served = served.reshape(len(served), len(variants), -1)
        return logit(served) if stack.schema.classes else served

    unchanged = margins([rows.x])
    moves: dict[str, float] = {}
    columns_at_once = max(CELLS_AT_ONCE // rows.x.size, 1)
    for start in range(0, len(columns), columns_at_once):
        group = columns[start : start + columns_at_once]
        variants = [
            np.where((column_of_feature == name)[:, None], shuffled, rows.x) for name in group
        ]
        changes = np.abs(margins(variants) - unchanged).mean(axis=(0, 2))
        moves.update(zip(group, changes.tolist(), strict=True))
    return dict(sorted(moves.items(), key=lambda item: -item[1]))

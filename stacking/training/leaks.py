"""Find a column that alone gives the label away."""

import numpy as np

from stacking.errors import CheckFailed
from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.runtime.runner import Runner
from stacking.tables.keys import uniform
from stacking.training.folds.base import ranks_within
from stacking.training.plan import TrainingPlan
from stacking.training.rows import Rows
from stacking.training.sample import Sample
from stacking.training.shard import Shard

ROWS_PER_CLASS = 2000
MOST_IMBALANCE = 10
FEWEST_EXPECTED_CHANGES = 30  # with less evidence, a strong column can look perfect
MOST_CHANGES = 0.01  # of those that chance would give
LEAST_RANK_CORRELATION = 0.9999
MOST_CODES = 30  # numbers with more values are measurements, which are tied only if rows repeat
LOT_STREAM = 1


def refuse_leaks(runner: Runner, plan: TrainingPlan, sample: Sample) -> None:
    if plan.request.is_lenient or "leak" in plan.recipe.accept:
        return
    columns = runner.result(runner.submit(leaking_columns, sample.pool, plan.schema))
    if columns:
        raise CheckFailed.named(
            "leak",
            f"Column {columns[0]!r} of {plan.table.name} alone gives {plan.schema.target!r} away, "
            "so "
            "it is probably not known when a row is scored. "
            f"Leave it out with --drop {columns[0]}.",
        )


def leaking_columns(shard: Shard, schema: Schema) -> list[str]:
    rows = _some_of_each_class(shard.rows)
    columns = []
    for feature, values in zip(schema.features, rows.x, strict=True):
        if schema.classes:
            leaks = _gives_classes_away(values, rows.strata, is_category=bool(feature.categories))
        else:
            leaks = _ranks_the_target(values, rows.y)
        if leaks:
            columns.append(feature.column)
    return columns


def _some_of_each_class(rows: Rows) -> Rows:
    """In random order."""
    order = np.argsort(uniform(rows.numbers, LOT_STREAM))
    strata = rows.strata[order]
    second_largest = np.sort(np.bincount(strata, minlength=2))[-2]
    size = min(ROWS_PER_CLASS, MOST_IMBALANCE * second_largest) or ROWS_PER_CLASS
    return rows.take(order[ranks_within(strata) < size])


def _gives_classes_away(values: Array, y: Array, is_category: bool) -> bool:
    """By its values or, like a reason that only frauds have, by being there at all."""
    is_missing = np.isnan(values).astype(float)
    return _sorts_the_classes(values, y, is_category) or _sorts_the_classes(is_missing, y, True)


def _sorts_the_classes(values: Array, y: Array, is_category: bool) -> bool:
    """In the column's order, with ties at random, the label of a give-away hardly ever changes."""
    order = np.argsort(values, kind="stable")
    values = values[order]
    label_changes = np.diff(y[order]) != 0
    is_tie = (values[1:] == values[:-1]) | (np.isnan(values[1:]) & np.isnan(values[:-1]))
    chance_of_change = 1 - np.sum((np.bincount(y) / len(y)) ** 2)
    # Codes have no order, so only rows with one value are compared, and nearly all must have
    # company.
    if is_tie.mean() > 0.9 and (is_category or np.count_nonzero(~is_tie) < MOST_CODES):
        expected = chance_of_change * is_tie.sum()
        seen = label_changes[is_tie].sum()
    elif is_category:
        return False
    else:
        expected = chance_of_change * len(label_changes)
        unavoidable = len(np.unique(y)) - 1
        seen = label_changes.sum() - unavoidable
    return bool(expected >= FEWEST_EXPECTED_CHANGES and seen <= MOST_CHANGES * expected)


def _mid_ranks(values: Array) -> Array:
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / 2


def _ranks_the_target(values: Array, y: Array) -> bool:
    if len(y) < FEWEST_EXPECTED_CHANGES or np.isnan(values).any() or values.min() == values.max():
        return False
    correlation = np.corrcoef(_mid_ranks(values), _mid_ranks(y))[0, 1]
    return bool(abs(correlation) > LEAST_RANK_CORRELATION)

"""Find a column that alone gives the label away."""

import numpy as np

from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.tables.keys import uniform
from stacking.training.census import class_of
from stacking.training.folds import ranks_within
from stacking.training.samples import Sample

ROWS_PER_CLASS = 2000
FEWEST_EXPECTED_CHANGES = 30  # with less evidence, a strong column can look perfect
MOST_CHANGES = 0.01  # of those that chance would give
LEAST_RANK_CORRELATION = 0.9999
MOST_CODES = (
    30  # numbers with more values are measurements, which may be tied only because rows repeat
)


def _sorts_the_classes(values: Array, y: Array, is_category: bool) -> bool:
    """In the column's order, with ties at random, the label of a give-away hardly ever changes."""
    order = np.argsort(values, kind="stable")
    values, changes = values[order], np.diff(y[order]) != 0
    is_tie = (values[1:] == values[:-1]) | np.isnan(values[1:]) & np.isnan(values[:-1])
    by_chance = 1 - np.sum((np.bincount(y) / len(y)) ** 2)
    # Codes have no order, so only rows with one value are compared, and nearly all rows must have company.
    if is_tie.mean() > 0.9 and (is_category or np.count_nonzero(~is_tie) < MOST_CODES):
        expected, seen = by_chance * is_tie.sum(), changes[is_tie].sum()
    elif is_category:
        return False
    else:
        expected, seen = by_chance * len(changes), changes.sum() - len(np.unique(y)) + 1
    return bool(expected >= FEWEST_EXPECTED_CHANGES and seen <= MOST_CHANGES * expected)


def _ranks_the_target(values: Array, y: Array) -> bool:
    if len(y) < FEWEST_EXPECTED_CHANGES or np.isnan(values).any() or values.min() == values.max():
        return False
    ranks = [
        np.searchsorted(np.sort(each), each) + np.searchsorted(np.sort(each), each, "right")
        for each in (values, y)
    ]
    return bool(abs(np.corrcoef(ranks)[0, 1]) > LEAST_RANK_CORRELATION)


def _gives_classes_away(values: Array, y: Array, is_category: bool) -> bool:
    """By its values or, like a reason that only frauds have, by being there at all."""
    return _sorts_the_classes(values, y, is_category) or _sorts_the_classes(
        np.isnan(values) * 1.0, y, True
    )


def leaking_columns(sample: Sample, schema: Schema) -> list[str]:
    order = np.argsort(uniform(sample.rows.numbers, 1))
    labels = class_of(sample.rows)[order]
    size = min(ROWS_PER_CLASS, 10 * np.sort(np.bincount(labels, minlength=2))[-2] or ROWS_PER_CLASS)
    rows = sample.rows.take(order[ranks_within(labels) < size])
    assert rows.x is not None
    return [
        feature.column
        for feature, values in zip(schema.features, rows.x, strict=True)
        if (
            _gives_classes_away(values, class_of(rows), feature.kind == "category")
            if schema.classes
            else _ranks_the_target(values, rows.y)
        )
    ]

"""Why a row scores as it does: how far the score falls when one column takes typical values."""

from collections.abc import Mapping
from typing import TypedDict, cast

import numpy as np
import pyarrow as pa

from stacking.features.kinds import kind_of
from stacking.model.outputs import logit
from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.model.stack import Stack
from stacking.scoring.usual import usual_values

DEFAULT_REASONS = 4
LEAST_EFFECT = 0.02  # of the row's largest
SCORES_PER_ROW = 160  # wide tables get fewer typical values for each column, to stay near this
CHUNK_CELLS = 2**21
MOST_ROWS_AT_ONCE = 4096


class Reason(TypedDict):
    column: str
    value: str | None  # as the table had it
    usual: str  # in training
    effect: float


def _typical_rows(stack: Stack) -> Array:
    """(count, features): an odd count of sets of typical values, as many as are affordable."""
    assert stack.baseline is not None
    typical = stack.baseline.typical.T
    affordable = min(SCORES_PER_ROW // len(stack.schema.feature_columns), len(typical))
    odd_count = max((affordable - 1) | 1, 1)
    return typical[:odd_count]


def _margins(stack: Stack, x: Array, segments: Array | None) -> Array:
    scores = stack.exact().scores(x, segments)
    if stack.schema.classes:
        return logit(scores, 1e-15)
    return scores


def column_effects(stack: Stack, x: Array, segments: Array | None) -> Array:
    """(columns, rows), in logits of the predicted class's score, or in the target's units."""
    schema = stack.schema
    places = {name: place for place, name in enumerate(schema.feature_columns)}
    column_of_feature = np.array([places[feature.column] for feature in schema.features])
    typical_rows = _typical_rows(stack)
    margins = _margins(stack, x, segments)
    predicted = margins.argmax(axis=0)
    chunk = max(CHUNK_CELLS // len(x), 1)

    effects = np.zeros((len(places), x.shape[1]))
    for typical in typical_rows[:, :, None]:
        # A cell that is typical already needs no second score.
        is_typical = (x == typical) | (np.isnan(x) & np.isnan(typical))
        differs = np.zeros(effects.shape, bool)
        np.logical_or.at(differs, column_of_feature, ~is_typical)
        all_rows, all_columns = np.nonzero(differs.T)
        for start in range(0, len(all_rows), chunk):
            rows = all_rows[start : start + chunk]
            columns = all_columns[start : start + chunk]
            is_replaced = column_of_feature[:, None] == columns
            changed = np.where(is_replaced, typical, x.take(rows, axis=1))
            their_segments = None if segments is None else segments[rows]
            falls = margins[:, rows] - _margins(stack, changed, their_segments)
            effects[columns, rows] += falls[predicted[rows], np.arange(len(rows))]
    return effects / len(typical_rows)


def reason_schema(count: int) -> pa.Schema:
    parts = {"": pa.string(), "_value": pa.string(), "_usual": pa.string(), "_effect": pa.float64()}
    return pa.schema(
        (f"reason_{place + 1}{suffix}", kind)
        for place in range(count)
        for suffix, kind in parts.items()
    )


def _values(schema: Schema, cells: pa.Table, chosen: Array, is_absent: Array) -> pa.Array:
    """The text of each row's chosen column. No other cell is described, which may be slow."""
    names = schema.feature_columns
    kinds = {feature.column: kind_of(feature) for feature in schema.features}
    texts = np.full(len(chosen), None, object)
    for column in np.unique(chosen[~is_absent]):
        rows = np.flatnonzero((chosen == column) & ~is_absent)
        name = names[column]
        texts[rows] = kinds[name].describe(schema, name, cells.take(rows)).to_pylist()
    return pa.array(texts, pa.string())


def _strongest(stack: Stack, cells: pa.Table, effects: Array, count: int) -> pa.Table:
    names = pa.array(stack.schema.feature_columns)
    usual = pa.array(usual_values(stack))
    rows = np.arange(effects.shape[1])
    strongest_first = np.argsort(-effects, axis=0, kind="stable")
    least_effect = LEAST_EFFECT * np.abs(effects).max(axis=0)
    columns = []
    for place in range(count):
        chosen = strongest_first[min(place, len(names) - 1)]
        effect = effects[chosen, rows]
        is_absent = (effect <= least_effect) | (place >= len(names))
        indices = pa.array(chosen, mask=is_absent)
        columns += [
            names.take(indices),
            _values(stack.schema, cells, chosen, is_absent),
            usual.take(indices),
            pa.array(effect, mask=is_absent),
        ]
    return pa.table(columns, schema=reason_schema(count))


def with_reasons(
    scores: pa.Table,
    stack: Stack,
    *,
    cells: pa.Table,
    x: Array,
    segments: Array | None,
    count: int,
    is_explained: Array | None = None,
) -> pa.Table:
    """The rows of a score file, with the columns of `count` reasons after them.

    `cells` has the rows as the user's table had them. Those that are not explained get nulls.
    """
    if is_explained is None:
        is_explained = np.ones(len(scores), bool)
    explained = np.flatnonzero(is_explained)
    parts = [reason_schema(count).empty_table()]
    for start in range(0, len(explained), MOST_ROWS_AT_ONCE):
        rows = explained[start : start + MOST_ROWS_AT_ONCE]
        their_segments = None if segments is None else segments[rows]
        effects = column_effects(stack, x.take(rows, axis=1), their_segments)
        parts.append(_strongest(stack, cells.take(rows), effects, count))
    places = pa.array(np.cumsum(is_explained) - 1, mask=~is_explained)
    reasons = pa.concat_tables(parts).take(places)
    for name in reasons.column_names:
        scores = scores.append_column(name, reasons[name])
    return scores


def reasons_of(row: Mapping[str, object]) -> list[Reason]:
    """From a row of `with_reasons`."""
    reasons: list[Reason] = []
    while row.get(name := f"reason_{len(reasons) + 1}") is not None:
        cells = {key: row[f"{name}_{key}"] for key in ("value", "usual", "effect")}
        reasons.append(cast(Reason, {"column": row[name], **cells}))
    return reasons

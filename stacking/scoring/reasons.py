"""Why a row scores as it does: how far the score falls when one column takes typical values."""

from collections.abc import Mapping
from typing import TypedDict, cast

import numpy as np
import pyarrow as pa

from stacking.features.kinds import kind_of
from stacking.model.outputs import logit
from stacking.model.records import Array
from stacking.model.stack import Stack

MOST_REASONS = 4
LEAST_EFFECT = 0.02  # of the row's largest
SCORES_PER_ROW = 160  # wide tables get fewer typical values for each column, to stay near this
CHUNK_CELLS = 2**21


class Reason(TypedDict):
    column: str
    value: str | None  # as the table had it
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


def reason_columns(stack: Stack, cells: pa.Table, effects: Array) -> dict[str, pa.Array]:
    """`cells` has the rows as the user's table had them. `effects` is (columns, rows)."""
    names = stack.schema.feature_columns
    rows = np.arange(effects.shape[1])
    kinds = {feature.column: kind_of(feature) for feature in stack.schema.features}
    text = pa.concat_arrays([kinds[name].describe(stack.schema, name, cells) for name in names])
    strongest_first = np.argsort(-effects, axis=0, kind="stable")
    least_effect = LEAST_EFFECT * np.abs(effects).max(axis=0)
    columns = {}
    for place in range(MOST_REASONS):
        chosen = strongest_first[min(place, len(names) - 1)]
        effect = effects[chosen, rows]
        is_absent = (effect <= least_effect) | (place >= len(names))
        name = f"reason_{place + 1}"
        columns[name] = pa.array(names).take(pa.array(chosen, mask=is_absent))
        columns[f"{name}_value"] = text.take(pa.array(chosen * len(rows) + rows, mask=is_absent))
        columns[f"{name}_effect"] = pa.array(effect, mask=is_absent)
    return columns


def reasons_of(row: Mapping[str, object]) -> list[Reason]:
    """From a row of `reason_columns`."""
    reasons = []
    for place in range(MOST_REASONS):
        name = f"reason_{place + 1}"
        if row[name] is not None:
            cells = {
                "column": row[name],
                "value": row[f"{name}_value"],
                "effect": row[f"{name}_effect"],
            }
            reasons.append(cast(Reason, cells))
    return reasons

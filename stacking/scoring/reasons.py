"""Why a row scores as it does: how far the score falls when one column takes typical values instead."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacking.model.outputs import logit
from stacking.model.records import Array
from stacking.model.stack import Stack

MOST_REASONS = 4
LEAST_EFFECT = 0.02  # of the row's largest
SCORES_PER_ROW = 160  # wide tables get fewer typical values for each column, to stay near this
CHUNK_CELLS = 2**21


def column_effects(stack: Stack, x: Array, segments: Array | None) -> Array:
    """(columns, rows), in logits of the score (of the predicted class) or in the target's units."""
    schema, baseline = stack.schema, stack.baseline
    assert baseline is not None
    places = {name: place for place, name in enumerate(schema.feature_columns)}
    owners = np.array([places[feature.column] for feature in schema.features])
    typical = baseline.typical[
        :, : max((min(SCORES_PER_ROW // len(places), baseline.typical.shape[1]) - 1) | 1, 1)
    ]

    def margins(x: Array, segments: Array | None) -> Array:
        return (
            logit(stack.scores(x, segments), 1e-15) if schema.classes else stack.scores(x, segments)
        )

    own, effects = margins(x, segments), np.zeros((len(places), x.shape[1]))
    for values in typical.T:
        differs = np.zeros(
            effects.shape, bool
        )  # a cell that is typical already needs no second score
        np.logical_or.at(
            differs, owners, ~((x == values[:, None]) | np.isnan(x) & np.isnan(values[:, None]))
        )
        all_rows, all_columns = np.nonzero(differs.T)
        for start in range(0, len(all_rows), size := max(CHUNK_CELLS // len(x), 1)):
            rows, columns = all_rows[start : start + size], all_columns[start : start + size]
            changed = np.where(owners[:, None] == columns, values[:, None], x.take(rows, axis=1))
            falls = own[:, rows] - margins(changed, None if segments is None else segments[rows])
            effects[columns, rows] += falls[own.argmax(axis=0)[rows], np.arange(len(rows))]
    return effects / typical.shape[1]


def _as_text(cells: pa.Array) -> pa.Array:
    text = cells.cast(pa.string())
    return (
        pc.replace_substring_regex(text, r"\.0+($|[Z+-])", r"\1")
        if pa.types.is_timestamp(cells.type)
        else text
    )


def reason_columns(stack: Stack, cells: pa.Table, effects: Array) -> dict[str, pa.Array]:
    """`cells` has the rows as the user's table had them."""
    names, rows, found = stack.schema.feature_columns, np.arange(effects.shape[1]), {}
    text = pa.concat_arrays([_as_text(cells[name].combine_chunks()) for name in names])
    order = np.argsort(-effects, axis=0, kind="stable")
    for place in range(MOST_REASONS):
        chosen = order[min(place, len(names) - 1)]
        effect = effects[chosen, rows]
        is_absent = (effect <= LEAST_EFFECT * np.abs(effects).max(axis=0)) | (place >= len(names))
        found[f"reason_{place + 1}"] = pa.array(names).take(pa.array(chosen, mask=is_absent))
        found[f"reason_{place + 1}_value"] = text.take(
            pa.array(chosen * len(rows) + rows, mask=is_absent)
        )
        found[f"reason_{place + 1}_effect"] = pa.array(effect, mask=is_absent)
    return found


def reasons_of(row: dict[str, Any]) -> list[dict[str, Any]]:
    """From a row of `reason_columns`."""
    keys = [key for place in range(MOST_REASONS) if row[key := f"reason_{place + 1}"] is not None]
    return [
        {"column": row[key], "value": row[f"{key}_value"], "effect": row[f"{key}_effect"]}
        for key in keys
    ]

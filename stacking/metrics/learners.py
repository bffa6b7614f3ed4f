"""Tally every learner of a stack, their plain mean and the stack, and lay their outputs out as a meta set."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from stacking.metrics.tally import Tallies, Tally
from stacking.model.level import Level, output_names
from stacking.model.outputs import learner_probabilities
from stacking.model.records import Array
from stacking.model.schema import Schema


def tally_levels(
    levels: Sequence[Level],
    outputs: Sequence[Array],
    y: Array,
    coarse: bool,
    weights: Array | None = None,
    amounts: Array | None = None,
) -> Tallies:
    """On the rows that have a label and an output of the last level, so that all are judged alike."""
    judged = np.flatnonzero(~np.isnan(y) & ~np.isnan(outputs[-1][0]))
    predictions: dict[str, Array] = {}
    for level, own in zip(levels, outputs, strict=True):
        each = learner_probabilities(own[:, judged], [level.output] * len(level.learners))
        predictions |= dict(zip(level.learners, each, strict=True))
        predictions.setdefault("mean", each.mean(axis=0))
    weights, amounts = (None if each is None else each[judged] for each in (weights, amounts))
    return {
        name: Tally.of(own, y[judged], levels[0].classes, weights, amounts, coarse) for name, own in predictions.items()
    }


def label_array(schema: Schema, y: Array) -> pa.Array:
    """Class indices or values, in the user's own labels."""
    if not schema.classes:
        return pa.array(y, from_pandas=True)
    return pa.array(schema.classes).take(pa.array(y, from_pandas=True).cast(pa.int32()) if y.dtype.kind == "f" else y)


def meta_set(
    schema: Schema, leading: Mapping[str, pa.Array], y: Array | None, level: Level, outputs: Array
) -> pa.Table:
    label = {} if y is None else {schema.target: label_array(schema, y)}
    return pa.table(
        {**leading, **label, **dict(zip(output_names(level.learners, schema.classes), outputs, strict=True))}
    )

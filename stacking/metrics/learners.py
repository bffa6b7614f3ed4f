"""The predictions inside a stack, by name and as a meta set."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from stacking.model.level import Level, output_names
from stacking.model.outputs import learner_probabilities
from stacking.model.records import Array
from stacking.model.schema import Schema


def predictor_names(levels: Sequence[Level]) -> list[str]:
    """Each learner, then the plain mean of the first level, and last the stack."""
    learners = [name for level in levels for name in level.learners]
    return [*learners[:-1], "mean", learners[-1]]


def predictions_by_name(levels: Sequence[Level], outputs: Sequence[Array]) -> dict[str, Array]:
    """Probabilities or values, (outputs, rows), for each of `predictor_names`."""
    by_level = [
        learner_probabilities(level_outputs, [level.output] * len(level.learners))
        for level, level_outputs in zip(levels, outputs, strict=True)
    ]
    *learners, stack = np.concatenate(by_level)
    return dict(
        zip(predictor_names(levels), [*learners, by_level[0].mean(axis=0), stack], strict=True)
    )


def label_array(schema: Schema, y: Array) -> pa.Array:
    """Class indices or values, in the user's own labels."""
    if not schema.classes:
        return pa.array(y, from_pandas=True)
    return pa.array(schema.classes).take(
        pa.array(y, from_pandas=True).cast(pa.int32()) if y.dtype.kind == "f" else y
    )


def meta_set(
    schema: Schema,
    leading: Mapping[str, pa.Array],
    y: Array | None,
    levels: Sequence[Level],
    outputs: Sequence[Array],
) -> pa.Table:
    """The leading columns, the label, the first level's outputs and the stack's own score."""
    columns = dict(leading)
    if y is not None:
        columns[schema.target] = label_array(schema, y)
    for level, level_outputs in ((levels[0], outputs[0]), (levels[-1], outputs[-1])):
        for name, values in zip(
            output_names(level.learners, schema.classes), level_outputs, strict=True
        ):
            columns[f"_{name}" if name in columns else name] = pa.array(values, from_pandas=True)
    return pa.table(columns)

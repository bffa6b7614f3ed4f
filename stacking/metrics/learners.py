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
    predictions = [*learners, by_level[0].mean(axis=0), stack]
    return dict(zip(predictor_names(levels), predictions, strict=True))


def label_array(schema: Schema, y: Array) -> pa.Array:
    """Class indices or values, in the user's own labels."""
    if not schema.classes:
        return pa.array(y, from_pandas=True)
    indices = pa.array(y, from_pandas=True).cast(pa.int32())  # NaN becomes a missing label
    return pa.array(schema.classes).take(indices)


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
    for index in (0, -1):
        names = output_names(levels[index].learners, schema.classes)
        for name, values in zip(names, outputs[index], strict=True):
            free_name = f"_{name}" if name in columns else name
            columns[free_name] = pa.array(values, from_pandas=True)
    return pa.table(columns)

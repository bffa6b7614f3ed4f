"""The columns of a score file."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from stacking.metrics.learners import label_array
from stacking.model.level import output_names
from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.model.stack import Stack


def score_names(schema: Schema) -> list[str]:
    return output_names(["score"], schema.classes) if schema.classes else ["prediction"]


def passed_through(schema: Schema, columns: Sequence[str]) -> dict[str, str]:
    """The name in the output of each id or kept column: one that the output uses itself gets a prefix."""
    own, names = {name.lower() for name in (*score_names(schema), "prediction", "date", "rank")}, {}
    for column in dict.fromkeys(columns):
        names[column] = column
        while (
            names[column].lower() in own
            or names[column].startswith("reason_")
            or (names[column] != column and names[column] in columns)
        ):
            names[column] = f"input_{names[column]}"
    return names


def score_table(stack: Stack, leading: Mapping[str, pa.Array], scores: Array) -> pa.Table:
    columns = {**leading, **dict(zip(score_names(stack.schema), scores, strict=True))}
    if stack.schema.classes:
        columns["prediction"] = label_array(stack.schema, stack.decide(scores))
    return pa.table(columns)

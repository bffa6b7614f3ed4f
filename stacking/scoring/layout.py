"""The columns of a score file."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from stacking.metrics.learners import label_array
from stacking.model.level import output_names
from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.model.stack import Stack


def score_names(schema: Schema) -> list[str]:
    if schema.classes:
        return output_names(["score"], schema.classes)
    return ["prediction"]


def passed_through(schema: Schema, columns: Sequence[str]) -> dict[str, str]:
    """The output's name for each id or kept column. One that the output needs gets a prefix."""
    reserved = {name.lower() for name in (*score_names(schema), "prediction", "date", "rank")}

    def is_reserved(name: str) -> bool:
        return name.lower() in reserved or name.startswith("reason_")

    names = {}
    for column in columns:
        name = column
        while is_reserved(name) or (name != column and name in columns):
            name = f"input_{name}"
        names[column] = name
    return names


def passed_cells(cells: pa.Table, passed: Mapping[str, str]) -> dict[str, pa.Array]:
    """The id and kept columns, under the names that `passed_through` gave them."""
    return {name: cells[column] for column, name in passed.items()}


def score_table(stack: Stack, leading: Mapping[str, pa.Array], scores: Array) -> pa.Table:
    columns = {**leading, **dict(zip(score_names(stack.schema), scores, strict=True))}
    if stack.schema.classes:
        columns["prediction"] = label_array(stack.schema, stack.decide(scores))
    return pa.table(columns)

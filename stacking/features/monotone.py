"""Which features must move the score one way, for the columns that --monotone names."""

from collections.abc import Mapping
from dataclasses import dataclass

from stacking.errors import InputError, suggestion
from stacking.features.history.formulas import Groups
from stacking.model.schema import Feature, Schema
from stacking.tables.keys import name_key

SIGNS = {"+": 1, "-": -1}


@dataclass(frozen=True)
class Directions:
    signs: tuple[int, ...]  # by feature: 1 or -1, or 0 if it does not follow such a column
    unordered: tuple[str, ...]  # features that follow one, but not always the same way


def feature_directions(schema: Schema, monotone: Mapping[str, str]) -> Directions:
    if monotone and schema.task == "multiclass":
        raise InputError(
            "--monotone needs one score, and this target has several classes. Remove it."
        )
    signs = dict.fromkeys((feature.name for feature in schema.features), 0)
    unordered = []
    for name, direction in monotone.items():
        column = _number_named(schema, name)
        signs[column] = SIGNS[direction]
        for feature in _set_against_the_past(schema, column):
            if feature.part.startswith("z "):
                signs[feature.name] = SIGNS[direction]
            elif feature.part.startswith("over "):  # a ratio turns round with a negative mean
                unordered.append(feature.name)
    return Directions(tuple(signs.values()), tuple(unordered))


def _number_named(schema: Schema, name: str) -> str:
    features = [each for each in schema.features if name_key(each.column) == name_key(name)]
    if not features:
        raise InputError(
            f"--monotone names {name!r}, which is not a feature. "
            f"{suggestion(name, schema.feature_columns)}"
        )
    column = features[0].column
    is_entity = schema.history and any(column in entity for entity in schema.history.entities)
    is_segment = schema.segment and schema.segment.column == column
    if features[0].kind not in ("number", "flag") or is_entity or is_segment:
        raise InputError(
            f"--monotone needs a quantity, and column {column!r} is not read as one. "
            f"Remove it, or pass --number {column}."
        )
    return column


def _set_against_the_past(schema: Schema, column: str) -> list[Feature]:
    history = schema.history
    if not history:
        return []
    groups = {Groups(history, entity).amount(column) for entity in range(len(history.entities))}
    return [feature for feature in schema.features if feature.column in groups]

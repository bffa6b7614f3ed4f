"""A feature of an entity's past. The stage has added it to the batch as a column of its own."""

import re

import pyarrow as pa

from stacking.features.history.sentences import describe
from stacking.features.kinds.base import Candidate, Encoding, FeatureKind
from stacking.model.records import Array
from stacking.model.schema import Feature, Schema


class Historical(FeatureKind):
    """`Feature.column` names a group, such as "card amount", and `Feature.part` a statistic."""

    follows_calendar = True  # counts and ages grow by nature

    def make(self, candidate: Candidate) -> list[Feature]:
        return []  # they come of --entity, and of no one column

    def read(self, feature: Feature, encoding: Encoding) -> Array:
        schema = encoding.cells.schema
        return encoding.batch.column(schema.stored_column(feature)).to_numpy(zero_copy_only=False)

    def describe(self, schema: Schema, column: str, cells: pa.Table) -> pa.Array:
        features = [feature for feature in schema.features if feature.column == column]
        group = cells.select([schema.stored_column(feature) for feature in features])
        rows = group.rename_columns([feature.part for feature in features]).to_pylist()
        return pa.array([describe(schema, column, row) for row in rows], pa.string())

    def usual(self, schema: Schema, features: list[Feature], values: list[float]) -> str:
        parts = {feature.part: value for feature, value in zip(features, values, strict=True)}
        return re.sub(r"\bthis (?!one\b)", "the ", describe(schema, features[0].column, parts))

"""A column of yes and no, in any spelling, as 1 and 0."""

from stacking.features.kinds.base import Candidate, Encoding, FeatureKind
from stacking.model.records import Array
from stacking.model.schema import Feature, Schema
from stacking.tables.parsing.numbers import read_flags


class Flag(FeatureKind):
    def make(self, candidate: Candidate) -> list[Feature]:
        if not candidate.is_plain("flag"):
            return []
        return [Feature(candidate.name, "flag")]

    def read(self, feature: Feature, encoding: Encoding) -> Array:
        reading = read_flags(encoding.batch.column(feature.column), encoding.cells.formats.missing)
        # Another word, such as "maybe", is like a new category: its row is still scored.
        encoding.unseen[feature.column] = len(reading.unreadable)
        return reading.values

    def usual(self, schema: Schema, features: list[Feature], values: list[float]) -> str:
        return "yes" if values[0] >= 0.5 else "no"

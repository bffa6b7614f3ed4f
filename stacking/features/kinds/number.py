"""A column of numbers, as it stands."""

from stacking.features.kinds.base import Candidate, Encoding, FeatureKind
from stacking.model.records import Array
from stacking.model.schema import Feature


class Number(FeatureKind):
    is_quantity = True

    def make(self, candidate: Candidate) -> list[Feature]:
        if not candidate.is_plain("number"):
            return []
        return [Feature(candidate.name, "number")]

    def read(self, feature: Feature, encoding: Encoding) -> Array:
        return encoding.numbers(feature.column)

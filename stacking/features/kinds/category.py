"""A column of categories, as codes. The commonest in training is 0."""

import numpy as np

from stacking.features.kinds.base import Candidate, Encoding, FeatureKind
from stacking.model.records import Array
from stacking.model.schema import Feature, Schema
from stacking.model.transforms import UNSEEN


class Category(FeatureKind):
    is_category = True

    def make(self, candidate: Candidate) -> list[Feature]:
        if not candidate.is_plain("category"):
            return []
        return [candidate.column.as_category(candidate.name)]

    def read(self, feature: Feature, encoding: Encoding) -> Array:
        codes = encoding.cells.codes(encoding.batch, feature)
        encoding.unseen[feature.column] = int(np.count_nonzero(codes == UNSEEN))
        return codes

    def usual(self, schema: Schema, features: list[Feature], values: list[float]) -> str:
        [feature] = features
        return str((feature.spellings or feature.categories)[int(values[0])])

"""A kind of feature is one class and one entry in the registry."""

import numpy as np
import pyarrow.compute as pc
import pytest

from stacking.errors import InputError
from stacking.features.kinds import KINDS
from stacking.features.kinds.base import FeatureKind
from stacking.model.schema import Feature
from tests.support.reading import as_scored, purchases, roles_of


class TextLength(FeatureKind):
    def make(self, candidate):
        if not candidate.is_plain("category"):
            return []
        return [Feature(candidate.name, "length", part="length")]

    def read(self, feature, encoding):
        return pc.utf8_length(encoding.batch.column(feature.column)).to_numpy()


def test_a_new_kind_is_made_and_read_and_is_refused_where_it_is_unknown(tmp_path, monkeypatch):
    frame = purchases()
    path = tmp_path / "purchases.parquet"
    frame.to_parquet(path)
    monkeypatch.setitem(KINDS, "length", TextLength())
    schema = roles_of(path, id=["id"]).schema
    names = [feature.name for feature in schema.features]
    lengths = as_scored(schema, path).x[names.index("city (length)")]
    np.testing.assert_array_equal(lengths, frame["city"].str.len())

    monkeypatch.delitem(KINDS, "length")
    with pytest.raises(InputError, match="kind 'length'.*Upgrade"):
        as_scored(schema, path)

"""Integers that a frame or its parquet file declares to be categories are not quantities."""

import pandas as pd
import pyarrow as pa
import pytest

from stacking.features.roles import assign_roles
from stacking.recipes.recipe import Recipe
from stacking.tables.formats import Formats
from stacking.tables.frame_source import FrameSource
from stacking.tables.sources import source_of
from tests.support.reading import RUNNER


@pytest.mark.parametrize("form", ["pandas", "arrow", "parquet"])
def test_a_category_of_integers_stays_one(form, tmp_path):
    codes = [5411, 5812, 7995] * 10
    frame = pd.DataFrame({"mcc": pd.Categorical(codes), "size": codes, "y": [0, 1] * 15})
    frame.to_parquet(tmp_path / "table.parquet")
    source = {
        "pandas": FrameSource(frame, list(frame)),
        "arrow": FrameSource(pa.table(frame), list(frame)),
        "parquet": source_of(tmp_path / "table.parquet"),
    }[form]
    schema = assign_roles(source.open(RUNNER, Formats()), RUNNER, Recipe(target="y")).schema
    assert [feature.kind for feature in schema.features] == ["category", "number"]

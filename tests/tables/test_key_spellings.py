"""Keys must merge the spellings of one value, and keep apart what the training table does."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import stacking
from stacking.model.transforms import UNSEEN
from stacking.model.upgrades import upgrade
from stacking.tables.keys import category_codes
from tests.conftest import train_on


def codes(cells, categories, rule):
    return category_codes(pa.array(cells), pa.array(categories, pa.large_string()), (), rule)


def test_a_cell_matches_another_spelling_only_if_there_is_just_one():
    categories = ["aB", "Ab", "web", "007", "7", "00501"]
    cells = ["Ab", "ab", "WEB", "007", "7.000", "07", "501.0", "Null"]
    expected = [1, UNSEEN, 2, 3, 4, UNSEEN, 5, np.nan]
    np.testing.assert_equal(codes(cells, categories, "cased"), expected)


def test_a_model_of_format_1_matches_as_it_did():
    rule = upgrade(1, "Feature", {})[1]["key_rule"]
    cells = ["AB", "1.000", "1.00", "2.000", "07", "+2"]
    categories = ["ab", "1.000", "1", "2", "007", "7"]
    assert codes(cells, categories, rule).tolist() == [0, 1, 2, UNSEEN, 4, UNSEEN]


def test_codes_that_differ_only_in_case_are_learnt_apart(tmp_path):
    frame = pd.DataFrame({"shop": ["aB", "Ab"] * 150, "y": [0, 1] * 150})
    frame["noise"] = np.random.default_rng(0).normal(size=300)
    train_on(frame, tmp_path, accept=["leak"])
    frame.assign(noise=-frame.noise).to_parquet(tmp_path / "night.parquet")
    result = stacking.evaluate(tmp_path / "model", tmp_path / "night.parquet")
    assert result["decisions"]["accuracy"] > 0.95


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["0", "1", "0", "1.0000", "0.000000", "01", "0e+00", "1.000e+00"], [0, 1]),
        ([Decimal("0E-9"), Decimal("1.000000000")] * 4, [0, 1]),
        (
            ["legit", "Legit", "legit", "fraud", "legit", "FRAUD", "fraud", "legit"],
            ["legit", "fraud"],
        ),
    ],
)
def test_spellings_of_a_label_are_one_class(tmp_path, labels, classes):
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=240), "y": labels * 30})
    train_on(frame, tmp_path)
    frame.assign(x=-frame.x).to_parquet(tmp_path / "later.parquet")
    result = stacking.evaluate(tmp_path / "model", tmp_path / "later.parquet")
    assert repr(result["classes"]) == repr(classes)

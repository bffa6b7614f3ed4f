"""A target of counts, whose large values are rare, is pointed to a regression."""

import numpy as np
import pandas as pd
import pytest

import stacking
from stacking.errors import InputError


def test_rare_counts_name_the_task(tmp_path):
    claims = [0] * 50 + [1] * 30 + [2] * 19 + [7]
    pd.DataFrame({"x": np.arange(100) / 7, "claims": claims}).to_csv(tmp_path / "t.csv")
    with pytest.raises(InputError, match="task.*regression"):
        stacking.train(tmp_path / "t.csv", target="claims", out=tmp_path / "model")

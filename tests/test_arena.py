"""The arena's figures mean what they say."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import arena


def test_three_wins_in_four_are_the_elo_of_those_odds():
    errors = pd.DataFrame({arena.ANCHOR: [2] * 40, "ours": [1, 1, 1, 3] * 10})
    ratings = arena.elo_ratings(errors)
    assert ratings[arena.ANCHOR] == 1000
    assert ratings["ours"] == pytest.approx(1000 + 400 * np.log10(3), abs=1)


def test_log_loss_reads_each_class_from_its_own_column():
    scores = pd.DataFrame({"score_2": [0.5, 0.25], "score_0": [0.25, 0.5], "score_1": 0.25})
    assert arena.error_of(scores, [2, 0], "multiclass") == pytest.approx(np.log(2))

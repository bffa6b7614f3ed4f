"""A night that gains an offset passes only if its hours in UTC are those of training."""

import pytest

import stacking
from tests.conftest import train_on
from tests.scoring.test_broken_nights import DAY, payments

COLUMNS = ["key", "time", "amount", "y"]


def test_the_same_instants_pass_and_the_same_clock_times_stop(tmp_path):
    history = payments("2025-01-01", rows=3000, days=28, seed=0)[COLUMNS]
    train_on(history, tmp_path, id="key", recipe={"learners": [{"learner": "logistic"}]})
    night = payments(DAY, rows=300)[COLUMNS]

    def score(times):
        return stacking.score(tmp_path / "model", night.assign(time=times), tmp_path / "scores")

    with pytest.raises(stacking.CheckFailed, match="had no time zone in training"):
        score(night.time.dt.tz_localize("+02:00"))
    assert score(night.time.dt.tz_localize("UTC").dt.tz_convert("+02:00"))["checks"] == []

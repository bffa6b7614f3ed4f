"""Days that are scored side by side end as if they had been scored one after another."""

import threading

import pytest

from stacking import CheckFailed
from stacking.runtime import runner
from stacking.scoring.job import ScoreJob
from tests.scoring.test_nights import DAYS, FIRST, SECOND, THIRD, Nights


@pytest.fixture
def nights(cards, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_cores", lambda: len(DAYS))
    return Nights(cards, tmp_path)


def test_a_day_is_checked_against_an_earlier_one_that_was_scored_later(nights, monkeypatch):
    nights.write(SECOND, nights.rows[:1000])  # the first day's rows
    later_days = threading.Semaphore(0)
    check = ScoreJob._check

    def first_day_last(job, scored, heading):
        if heading["date"] == FIRST:
            assert all(later_days.acquire(timeout=30) for _ in DAYS[1:])
        else:
            later_days.release()
        return check(job, scored, heading)

    monkeypatch.setattr(ScoreJob, "_check", first_day_last)
    with pytest.raises(CheckFailed, match=f"(?s)1 of 3 days.*{SECOND}: .*published for {FIRST}"):
        nights.score(f"{FIRST}..{THIRD}")
    assert nights.published() == [FIRST, THIRD]

"""Faults in part of a night's rows stop it, and a wave of fraud, a sale or a holiday does not."""

import numpy as np
import pandas as pd
import pytest

import stacking
from tests.conftest import train_on

DAY = "2025-02-04"
YESTERDAY = "2025-02-03"


def payments(first_day, rows=4000, days=1, seed=1):
    """A fraud is an amount far above the customer's usual one."""
    random = np.random.default_rng(seed)
    usual = random.uniform(10, 100, rows)
    is_fraud = random.random(rows) < 0.01
    amount = usual * random.uniform(0.2, 1.8, rows) * np.where(is_fraud, 4, 1)
    seconds = np.sort(random.integers(days * 86400, size=rows))
    return pd.DataFrame(
        {
            "key": np.arange(rows) + seed * 10**6,
            "time": pd.Timestamp(first_day) + pd.to_timedelta(seconds, "s"),
            "amount": amount.round(2),
            "usual": usual,
            "recent": usual * random.normal(1, 0.1, rows),
            "y": is_fraud.astype(int),
        }
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    history = payments("2025-01-01", rows=12_000, days=28, seed=0)
    recipe = {"learners": [{"learner": "logistic"}]}
    return train_on(history, tmp_path_factory.mktemp("model"), recipe=recipe, id="key")["model"]


@pytest.fixture
def score(model, tmp_path):
    def score(frame, day=DAY, **options):
        frame.to_parquet(tmp_path / f"{day}.parquet", index=False)
        table = tmp_path / "{date}.parquet"
        return stacking.score(model, table, tmp_path / "scores", date=day, **options)

    return score


def with_amounts(percent, amounts):
    def change(night):
        is_changed = night.index % 100 < percent
        return night.assign(amount=night.amount.mask(is_changed, amounts))

    return change


def half_swapped(night):
    swapped = night.rename(columns={"amount": "usual", "usual": "amount"})
    return pd.concat([night[::2], swapped[1::2]])


def later(night, by):
    return night.assign(time=night.time + pd.Timedelta(by))


@pytest.mark.parametrize(
    ("fault", "check", "cause"),
    [
        (with_amounts(45, -999), "placeholder", "-999 in 45%"),
        (with_amounts(80, -1), "placeholder", "-1 in 80%"),
        (with_amounts(90, 99), "placeholder", "99 in 90%"),
        (with_amounts(80, np.inf), "placeholder", "infinite in 80%"),
        (with_amounts(100, -1), "constant", "one value"),
        (with_amounts(40, lambda amounts: amounts * 100), "misaligned", "amount"),
        (with_amounts(100, lambda amounts: amounts.shift(1)), "misaligned", "amount"),
        (with_amounts(100, lambda amounts: amounts * 5), "flood", "above the threshold"),
        (half_swapped, "misaligned", "usual"),
        (lambda night: pd.concat([night, later(night, "1s")]), "duplicates", "id or time"),
        (lambda night: pd.concat([night, night.assign(key=-night.key)]), "duplicates", "id or"),
        (lambda night: pd.concat([payments(YESTERDAY, seed=2), night]), "wrong-day", "other days"),
    ],
)
def test_a_ruined_night_stops_with_its_cause(score, fault, check, cause):
    night = fault(payments(DAY))
    with pytest.raises(stacking.CheckFailed, match=f'{cause}.*accept="{check}"'):
        score(night, partition_rows=1500)
    assert score(night, accept=check)["rows"]["scored"] == len(night)


@pytest.mark.parametrize(
    "change",
    [
        with_amounts(10, lambda amounts: amounts * 4),
        with_amounts(25, 1),
        with_amounts(100, lambda amounts: amounts * 1.5),
        lambda night: night[::5],
        lambda night: later(night, "-2h"),
    ],
    ids=["fraud wave", "card tests", "sale", "holiday", "cut in another zone"],
)
def test_an_unusual_night_passes_beside_its_neighbours(score, change):
    score(payments("2025-02-02", seed=3), "2025-02-02")
    score(payments(YESTERDAY, seed=2), YESTERDAY)
    assert score(change(payments(DAY)))["checks"] == []


def test_new_times_do_not_hide_an_old_day(score):
    yesterday = payments(YESTERDAY, seed=2)
    score(yesterday, YESTERDAY)
    for night in (later(yesterday, "1D"), pd.concat([later(yesterday, "1D"), payments(DAY)])):
        with pytest.raises(stacking.CheckFailed, match=rf"{YESTERDAY}.*accept=.repeated-day"):
            score(night)


@pytest.mark.parametrize("unit", ["rows", "bytes"])
def test_a_first_delivery_is_short_beside_the_other_days(score, tmp_path, unit):
    for seed, day in enumerate(["2025-02-02", YESTERDAY], start=2):
        payments(day, seed=seed).to_parquet(tmp_path / f"{day}.parquet")
        if unit == "rows":
            score(payments(day, seed=seed), day)
    with pytest.raises(stacking.CheckFailed, match=rf"{unit}, and the smallest.*accept=.shrunk"):
        score(payments(DAY)[::40])

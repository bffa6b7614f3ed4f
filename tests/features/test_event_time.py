"""Which column is the time, in any order of the rows, and what the fits make of the newest."""

import time
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import stacking
from stacking.errors import InputError
from tests.conftest import train_on
from tests.support.tables import number_table

LINEAR = {"learners": [{"learner": "logistic"}]}
ROWS = 600
TIMES = pd.Series(pd.date_range("2024-03-01 00:05", periods=ROWS, freq="37min"))
DECADES = pd.Series(pd.date_range("1950-01-01", periods=ROWS, freq="30D"))


def trained(folder, columns, **options):
    """The kind of folds, and the column of the model's period."""
    result = train_on(number_table(ROWS).assign(**columns), folder, recipe=LINEAR, **options)
    assert result["rows"]["used"] == ROWS
    period = stacking.load(folder / "model").stack.about["period"]
    return result["folds"]["kind"], period and period["column"]


@pytest.mark.parametrize("order", [slice(None), np.random.default_rng(0).permutation(ROWS)])
@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"at": TIMES}, ("forward", "at")),
        ({"at": TIMES.mask(TIMES.index == 0, pd.Timestamp(0))}, ("forward", "at")),
        ({"day": TIMES.dt.normalize(), "at": TIMES, "joined": DECADES}, ("forward", "at")),
        ({"date": DECADES}, ("forward", "date")),
        ({"reviewed": TIMES.where(TIMES.index % 4 == 0)}, ("stratified", None)),
        ({"joined": DECADES}, ("stratified", None)),
        ({"cardExpiry": TIMES.dt.normalize()}, ("stratified", None)),
        (
            {
                "at": TIMES[0]
                + pd.to_timedelta(TIMES.index // 300, "D").to_series(index=TIMES.index)
            },
            ("stratified", "at"),
        ),
    ],
)
def test_the_time_is_found_in_any_order(tmp_path, columns, expected, order):
    assert (
        trained(tmp_path, {name: values.to_numpy()[order] for name, values in columns.items()})
        == expected
    )


@pytest.mark.parametrize("options", [{"time": "none"}, {"group": "shop"}, {"drop": "at"}])
def test_the_period_is_known_under_other_folds(tmp_path, options):
    columns = {"at": TIMES.sample(frac=1, random_state=0).to_numpy(), "shop": np.arange(ROWS) % 30}
    kind, period = trained(tmp_path, columns, **options)
    assert kind != "forward" and period == "at"


def test_two_times_need_a_choice(tmp_path):
    columns = {"at": TIMES, "settled": TIMES + pd.Timedelta("5D")}
    with pytest.raises(InputError, match="'at' and 'settled'.*time=COLUMN"):
        trained(tmp_path, columns)
    assert trained(tmp_path, columns, time="settled") == ("forward", "settled")


def test_a_folder_of_the_load_date_is_no_second_time(tmp_path):
    frame = number_table(ROWS).assign(
        at=TIMES, dt=(TIMES + pd.Timedelta("9D")).dt.strftime("%Y-%m-%d")
    )
    frame.to_parquet(tmp_path / "table", partition_cols=["dt"])
    assert (
        stacking.train(tmp_path / "table", "y", tmp_path / "model", recipe=LINEAR)["folds"]["kind"]
        == "forward"
    )


def test_today_is_the_same_in_every_zone(tmp_path, monkeypatch):
    midnight = pd.Timestamp(datetime.now(UTC).date())
    frame = number_table(ROWS).assign(at=pd.date_range(end=midnight, periods=ROWS, freq="h"))
    try:
        for zone in ("EAST-14", "WEST+12"):  # at any hour, one of them is on another day
            monkeypatch.setenv("TZ", zone)
            time.tzset()
            assert train_on(frame, tmp_path, recipe=LINEAR, gap="2d")["rows"]["unripe"] == 49
    finally:
        monkeypatch.undo()
        time.tzset()


@pytest.mark.parametrize("label", [0, 1])  # weights that were never fitted may point either way
@pytest.mark.parametrize("learner", ["lightgbm", "mlp"])
def test_a_learner_with_patience_learns_from_the_newest_rows(tmp_path, learner, label):
    frame = number_table(2400, positives=0.5).assign(
        at=pd.date_range("2024-01-01", periods=2400, freq="h")
    )
    frame["new_trick"] = ((frame.index > 2150) & (frame.index % 2 == 0)).astype(float)
    frame.loc[frame.new_trick == 1, "y"] = label
    fresh = number_table(400, seed=1).assign(
        at=pd.Timestamp("2024-04-11"), new_trick=np.arange(400) % 2 * 1.0
    )
    fresh.to_parquet(tmp_path / "fresh.parquet")
    params = {"mlp": {"learning_rate_init": 0.01, "max_iter": 20}}.get(learner, {})
    recipe = {
        "learners": [{"learner": learner, "patience": 5, "params": params}],
        "folds": {"count": 2},
    }
    train_on(frame, tmp_path, recipe=recipe, test=tmp_path / "fresh.parquet")
    outputs = pd.read_parquet(tmp_path / "model" / "meta_test.parquet")[learner]
    assert roc_auc_score(fresh.new_trick == label, outputs) > 0.8


@pytest.mark.parametrize(("name", "unit"), [("timestamp", "s"), ("createdAt", "ms")])
def test_a_unix_time_is_the_time(tmp_path, name, unit):
    ticks = TIMES.dt.as_unit(unit).astype("int64").sample(frac=1, random_state=0).to_numpy()
    assert trained(tmp_path / "alone", {name: ticks}) == ("forward", name)
    assert trained(tmp_path / "dated", {name: ticks, "at": TIMES}) == ("forward", "at")
    assert trained(tmp_path / "other", {"revenue": ticks}) == ("stratified", None)


def test_blanks_in_the_time_do_not_shuffle_the_folds(tmp_path):
    frame = number_table(ROWS).assign(timestamp=TIMES.mask(TIMES.index % 8 == 0))
    result = train_on(frame, tmp_path, recipe=LINEAR)
    assert result["folds"]["kind"] == "forward"
    assert result["rows"]["used"] == frame.timestamp.count()
    unclear = frame.rename(columns={"timestamp": "paid_at"})
    with pytest.raises(InputError, match=r"paid_at.*blank in 12%"):
        train_on(unclear, tmp_path, recipe=LINEAR)
    assert train_on(unclear, tmp_path, recipe=LINEAR, time="none")["rows"]["used"] == ROWS


def test_serial_dates_do_not_pass_for_numbers(tmp_path):
    serials = 45_000 + np.arange(ROWS) // 7
    with pytest.raises(InputError, match="spreadsheet's dates"):
        trained(tmp_path, {"order_date": serials})
    assert trained(tmp_path, {"order_date": serials}, number="order_date")[0] == "stratified"
    assert trained(tmp_path, {"spend_to_date": serials})[0] == "stratified"


def test_a_workbooks_date_cells_are_the_time(tmp_path):
    times = TIMES.mask(TIMES.index % 9 == 0, TIMES.dt.normalize())
    number_table(ROWS).assign(date=times).to_excel(tmp_path / "book.xlsx", index=False)
    result = stacking.train(tmp_path / "book.xlsx", "y", tmp_path / "model", recipe=LINEAR)
    assert result["folds"]["kind"] == "forward"


def test_an_earlier_day_is_no_rival_to_a_time_that_is_named_like_an_event(tmp_path):
    days = TIMES.dt.floor("D")
    month = pd.Timedelta(days=30)
    assert trained(tmp_path, {"timestamp": TIMES, "opened": days - month})[1] == "timestamp"
    with pytest.raises(InputError, match="could both say"):
        trained(tmp_path, {"timestamp": TIMES, "settled": days + month})

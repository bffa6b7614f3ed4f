"""A rerun redoes what a change affects and no more, and leaves the files of others alone."""

import shutil
import stat

import pandas as pd
import pytest

from stacking import InputError
from tests.backtesting.support import backtest, scores_in, transactions, written_at


def is_private(path):
    return not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def test_a_rerun_redoes_only_what_is_missing_or_changed(tmp_path):
    rows, _ = transactions()
    out = tmp_path / "backtest"
    first = backtest(rows, out)
    assert is_private(out / "days")

    def redone(table, **options):
        before = written_at(out)
        result = backtest(table, out, **options)
        return {name for name, time in written_at(out).items() if before.get(name) != time}, result

    shutil.rmtree(out / "scores/date=2025-01-16")  # as a kill would leave it
    names, resumed = redone(rows)
    assert names == {"date=2025-01-16"}
    assert resumed["evaluation"]["scores"] == first["evaluation"]["scores"]

    corrected = rows.assign(amount=rows.amount.mask(rows.time.dt.day == 12, rows.amount + 1))
    assert redone(corrected)[0] == {"2025-01-15", "date=2025-01-15", "date=2025-01-16"}

    (out / "report.html").chmod(0o600)
    (out / "scores/date=2025-01-13").chmod(0o700)
    names, _ = redone(corrected[corrected.time < "2025-01-15"], alerts=3)
    assert names == {"date=2025-01-13", "date=2025-01-14"}
    assert set(written_at(out)) == {"2025-01-13", *names}
    assert is_private(out / "report.html")
    assert is_private(out / "scores")


def test_real_nights_are_not_taken_over(tmp_path):
    night = tmp_path / "scores/date=2025-01-13/part-0.parquet"
    night.parent.mkdir(parents=True)
    night.write_text("somebody's")
    with pytest.raises(InputError, match="no backtest wrote"):
        backtest(transactions()[0], tmp_path)
    assert night.read_text() == "somebody's"


def test_a_stopped_night_and_an_empty_day_end_nothing(tmp_path):
    rows, _ = transactions()
    twice = rows[rows.time.dt.day == 13]
    table = pd.concat([rows[rows.time.dt.day != 14], twice])
    result = backtest(table, tmp_path / "backtest")
    [stopped] = result["stopped"]
    assert stopped["date"] == "2025-01-13"
    assert "more than once" in stopped["reason"]
    assert result["empty_days"] == ["2025-01-14"]
    assert [window["evaluation"] is None for window in result["windows"]] == [True, False]
    assert set(scores_in(tmp_path / "backtest").date) == {"2025-01-15", "2025-01-16"}
    assert "more than once" in (tmp_path / "backtest/report.html").read_text()


def test_a_hole_in_the_history_stops_only_the_nights_after_it(tmp_path):
    rows, _ = transactions()
    result = backtest(rows[rows.time.dt.day != 15], tmp_path / "out", every="4d", entity="card")
    [stopped] = result["stopped"]
    assert stopped["date"] == "2025-01-16"
    assert "no rows on 2025-01-15" in stopped["reason"]


def test_a_cooldown_lasts_across_models(tmp_path):
    backtest(transactions()[0], tmp_path / "out", alerts=30, cooldown="7d")
    nights = tmp_path.glob("out/scores/date=*/_alerts.parquet")
    alerts = pd.concat(map(pd.read_parquet, nights))
    assert len(alerts) == 4 * 30
    assert alerts.card.is_unique

"""Any table can be backtested, and a wrong request gets one message."""

import re

import pandas as pd
import pytest

from stacking import InputError
from stacking.jobs import inspect
from tests.backtesting.support import backtest, scores_in, transactions
from tests.conftest import command


def test_a_european_export_with_no_id_scores_as_its_frame_does(tmp_path):
    rows = transactions(14)[0].drop(columns="transaction").sample(frac=1, random_state=0)
    backtest(rows, tmp_path / "frame", id=None)

    strays = rows.iloc[:2].assign(time=[pd.NaT, pd.Timestamp(1970, 1, 2)])
    export = tmp_path / "export.csv"
    pd.concat([rows, strays]).to_csv(
        export, sep=";", decimal=",", date_format="%d/%m/%Y %H:%M:%S", index=False
    )
    result = backtest(export, tmp_path / "export", id=None, partition_rows=700)

    assert result["undated_rows"] == 2
    columns = ["backtest_row", "score"]
    pd.testing.assert_frame_equal(
        scores_in(tmp_path / "export")[columns], scores_in(tmp_path / "frame")[columns]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": None}, "each row's time"),
        ({"time": "amount"}, "must hold dates"),
        ({"every": "36h"}, "whole number of days"),
        ({"every": None}, "how often"),
        ({"window": "4w", "start": None}, "too short.*2025-01-31"),
        ({"start": "2025-01-02"}, "Start on 2025-01-04 or later"),
        ({"start": "soon"}, "not a day"),
        ({"per": "cart"}, "Did you mean 'card'"),
        ({"alerts": None}, "need"),
        ({"accept": "flod"}, "Did you mean 'flood'"),
    ],
)
def test_a_wrong_request_is_refused_before_any_training(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        backtest(transactions()[0], tmp_path / "backtest", **options)
    assert not (tmp_path / "backtest/models").exists()


def test_a_window_of_one_class_is_named(tmp_path):
    rows, _ = transactions()
    rows.loc[rows.time < "2025-01-11", "fraud"] = 0
    with pytest.raises(InputError, match="2025-01-03 to 2025-01-10.*'fraud'"):
        backtest(rows, tmp_path / "backtest")


def test_the_command_prints_its_windows(tmp_path):
    rows = transactions(14)[0].assign(kind=lambda rows: pd.Categorical(rows.index % 3))
    rows.to_parquet(tmp_path / "table.parquet")
    (tmp_path / "recipe.toml").write_text('folds.count = 2\n[[learners]]\nlearner = "logistic"')
    flags = "--target fraud --time time --gap 2d --every 10d --recipe recipe.toml --out out"
    done = command("backtest", "table.parquet", *flags.split(), "--amount", "amount", cwd=tmp_path)
    assert re.search("2025-01-01 to 2025-01-10 +2025-01-13 to 2025-01-14", done.stdout)
    features = inspect(tmp_path / "out/models/2025-01-13")["features"]
    assert {feature["name"]: feature["kind"] for feature in features}["kind"] == "category"

"""Published facts about public tables. These skip without them."""

import numpy as np
import pandas as pd
import pytest

import stacking
from stacking.runtime.runner import Threads
from stacking.steps.outliers import Iqr
from stacking.steps.step import Columns, FitRows, Setting
from stacking.tables.formats import Formats
from stacking.tables.quantiles import QUARTILES, exact_quantiles, fences
from stacking.tables.sources import source_of
from tests.conftest import QUICK

OUTLIERS = [11080, 11629, 12597, 13323]


def frauds_v14(partition, columns):
    for batch in partition.batches(columns):
        yield [batch.column("V14").to_numpy()[batch.column("Class").to_numpy() == 1]]


@pytest.mark.parametrize("rows", [None, 7001, 90_000])
def test_the_four_published_outliers(data, rows):
    runner = Threads(1)
    table = source_of(data / "creditcard").open(runner, Formats(partition_rows=rows))
    over_partitions = exact_quantiles(
        runner, table.partitions, frauds_v14, table.select(["V14", "Class"]), 1, QUARTILES
    )
    frame = pd.read_parquet(data / "creditcard", columns=["Time", "V14", "Class"])
    low, high = fences(over_partitions).T
    assert sorted(frame.Time[(frame.Class == 1) & ~frame.V14.between(low[0], high[0])]) == OUTLIERS
    fit = FitRows(
        frame[["V14"]].to_numpy().T,
        Columns.numeric(["V14"]),
        frame.Class.to_numpy(),
        2,
        np.arange(len(frame)),
    )
    _, kept = Iqr(step="iqr", columns="V14", within="positive").run(fit, Setting(0, 0, [0, 1]))
    assert sorted(frame.Time.drop(kept.inner)) == OUTLIERS


@pytest.mark.parametrize("order", ["forward", "shuffled"])
def test_every_healthy_night_of_the_handbook_passes(data, tmp_path, order):
    week = pd.concat(
        pd.read_parquet(data / "handbook" / "daily" / f"2018-07-0{day}.parquet")
        for day in range(1, 8)
    )
    week = week.drop(columns="TX_FRAUD_SCENARIO")
    (week if order == "forward" else week.sample(frac=1, random_state=0)).to_parquet(
        tmp_path / "week.parquet"
    )
    stacking.train(
        tmp_path / "week.parquet", "TX_FRAUD", tmp_path / "model", id="TRANSACTION_ID", recipe=QUICK
    )
    nights = f"{data}/handbook/daily/{{date}}.parquet"
    days = stacking.score(
        tmp_path / "model", nights, tmp_path / "scores", date="2018-07-01..2018-08-14"
    )["days"]
    assert sum(day["rows"]["scored"] for day in days) == 430_983 and not any(
        day["checks"] for day in days
    )

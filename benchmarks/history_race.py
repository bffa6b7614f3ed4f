"""The same features from us, Polars and DuckDB: parquet files to memory, on all cores."""

import statistics
import time
from contextlib import closing
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import polars as pl

from benchmarks.harness import REPEATS, print_table
from benchmarks.history_tables import DAY, FIRST_DAY, payments
from stacking.features.history.entity import feature_names
from stacking.features.history.formulas import LEAST_FILLED_SHARE
from stacking.features.stage import open_features
from stacking.model.history import History
from stacking.model.schema import Feature, Schema
from stacking.runtime.runner import Threads
from stacking.tables.formats import Formats
from stacking.tables.sources import source_of

ROWS = 1_750_000  # the size of the Fraud Detection Handbook's table
DAYS = 180
ROWS_PER_CARD = 350
WINDOWS = (1, 7, 30)  # days
ORIGIN = pd.Timestamp(FIRST_DAY).timestamp()


def schema_of(entities):
    history = History(
        entities=[[entity] for entity in entities],
        amounts=["amount"],
        windows={f"{days}d": days * DAY for days in WINDOWS},
        all_time=False,
        time_kind="date",
        origin=ORIGIN,
        gap=0,
        uses_labels=False,
        label_classes=[1],
        tick=DAY,
    )
    return Schema(
        features=[Feature(group, "history", part=part) for group, part in feature_names(history)],
        target="fraud",
        task="binary",
        classes=[0, 1],
        ids=["id"],
        segment=None,
        time="at",
        formats={},
        date_orders={},
        history=history,
    )


def ours(raw, entities):
    """The features of each partition, as (features, rows)."""
    with closing(Threads()) as runner:
        table = open_features(runner, source_of(raw), schema_of(entities), Formats())
        return [partition.features for partition in runner.gather(table.partitions)]


def _as_if_full(total, days):
    filled = f"((t - {ORIGIN}) / {days * DAY})"
    least = LEAST_FILLED_SHARE
    partly = f"when {filled} > {least} then {filled} else {least}"
    return f"({total}) / (case when {filled} >= 1 then 1.0 {partly} end)"


def _formulas(key, has_partner):
    """One entity's features in our order, as SQL over the aggregates that each peer computes."""
    count = {days: f"{key}_count{days}" for days in WINDOWS}
    total = {days: f"{key}_sum{days}" for days in WINDOWS}
    mean = {days: f"({total[days]} / nullif({count[days]}, 0))" for days in WINDOWS}
    variance = f"{key}_squares / {count[30]} - {mean[30]} * {mean[30]}"
    spread = f"case when {count[30]} > 1 then sqrt(abs({variance})) when {count[30]} = 1 then 0 end"
    older_mean = f"(({total[30]} - {total[7]}) / nullif({count[30]} - {count[7]}, 0))"
    formulas = [
        *(_as_if_full(count[days], days) for days in WINDOWS),
        f"case when t - {key}_last <= {30 * DAY} then (t - {key}_last) / {DAY} end",
        *(_as_if_full(f"coalesce({total[days]}, 0)", days) for days in WINDOWS[:2]),
        *mean.values(),
        spread,
        f"amount / {mean[30]}",
        f"(amount - {mean[30]}) / nullif({spread}, 0)",
        f"{mean[7]} / {mean[30]}",
        f"amount / {older_mean}",
    ]
    if has_partner:
        formulas += [_as_if_full(f"{key}_distinct{days}", days) for days in WINDOWS]
        formulas.append(f"case when t - pair_last <= {30 * DAY} then 0 else 1 end")
    return formulas


def _columns(entities):
    formulas = [formula for key in entities for formula in _formulas(key, len(entities) > 1)]
    return [f"cast({formula} as real) as f{place}" for place, formula in enumerate(formulas)]


def _partners(entities):
    """Each entity with the other one, if there are two."""
    return list(zip(entities, reversed(entities), strict=True)) if len(entities) > 1 else []


def with_polars(raw, entities):
    rows = pl.scan_parquet(raw).with_columns(
        t=pl.col("at").dt.epoch("s").cast(pl.Float64), one=pl.lit(1.0)
    )
    amount = pl.col("amount")
    aggregates = {}
    for key in entities:

        def window_sum(values, days, key=key):
            sums = values.rolling_sum_by("at", f"{days}d", closed="left")
            return sums.over(key).fill_null(0)

        for days in WINDOWS:
            aggregates[f"{key}_count{days}"] = window_sum(pl.col("one"), days)
            aggregates[f"{key}_sum{days}"] = window_sum(amount, days)
        aggregates[f"{key}_squares"] = window_sum(amount**2, 30)
        aggregates[f"{key}_last"] = pl.col("t").shift().over(key)
    for key, partner in _partners(entities):
        aggregates["pair_last"] = pl.col("t").shift().over(entities)
        for days in WINDOWS:
            distinct = pl.col(partner).n_unique().rolling("at", period=f"{days}d", closed="left")
            aggregates[f"{key}_distinct{days}"] = distinct.over(key)
    features = rows.with_columns(**aggregates).select("id", *pl.sql_expr(_columns(entities)))
    return features.collect().to_arrow()


def with_duckdb(raw, entities):
    def over(key, days):
        frame = f"range between {days * DAY} preceding and 1 preceding"
        return f"over (partition by {key} order by t {frame})"

    aggregates = {}
    for key in entities:
        for days in WINDOWS:
            aggregates[f"{key}_count{days}"] = f"count(*) {over(key, days)}"
            aggregates[f"{key}_sum{days}"] = f"coalesce(sum(amount) {over(key, days)}, 0)"
        aggregates[f"{key}_squares"] = f"sum(amount * amount) {over(key, 30)}"
        aggregates[f"{key}_last"] = f"lag(t) over (partition by {key} order by t)"
    for key, partner in _partners(entities):
        aggregates["pair_last"] = f"lag(t) over (partition by {key}, {partner} order by t)"
        for days in WINDOWS:
            aggregates[f"{key}_distinct{days}"] = f"count(distinct {partner}) {over(key, days)}"
    with duckdb.connect() as database:
        database.execute("set enable_progress_bar = false")
        rows = database.read_parquet(f"{raw}/*.parquet").select('*, epoch("at") as t')
        named = ", ".join(f"{sql} as {name}" for name, sql in aggregates.items())
        features = rows.select(f"*, {named}").select(", ".join(["id", *_columns(entities)]))
        return features.to_arrow_table()


def check_equal(partitions, table):
    """Peers may return the rows in any order, and are not timed for sorting them."""
    table = table.sort_by("id").drop_columns("id")
    for values, name in zip(np.hstack(partitions), table.column_names, strict=True):
        theirs = table[name].to_numpy().astype(np.float32)
        agrees = np.isclose(values, theirs, rtol=1e-3, atol=1e-4, equal_nan=True)
        # A window of nearly equal amounts has a spread that is mostly rounding.
        assert agrees.mean() > 0.9999, f"{name} differs in {np.sum(~agrees):,} rows"


def _seconds(compute):
    """The median time on the clock, and on all cores together."""
    times = []
    for _ in range(REPEATS):
        clock = time.perf_counter()
        processor = time.process_time()
        compute()
        times.append((time.perf_counter() - clock, time.process_time() - processor))
    return statistics.median_low(times)


def race(raw, entities):
    expected = ours(raw, entities)  # it also loads the kernels
    own, processor = _seconds(partial(ours, raw, entities))
    case = f"{' and '.join(entities)}, {len(expected[0])} features"
    yield [case, "ours", f"{own:.2f}", f"{processor:.2f}", ""]
    for name, peer in {"Polars": with_polars, "DuckDB": with_duckdb}.items():
        check_equal(expected, peer(raw, entities))
        seconds, processor = _seconds(partial(peer, raw, entities))
        yield [case, name, f"{seconds:.2f}", f"{processor:.2f}", f"{seconds / own:.1f}"]


def main(scale=1.0):
    rows = int(ROWS * scale)
    raw = payments(rows, DAYS, cards=rows // ROWS_PER_CARD) / "raw"
    print_table(
        [f"{rows:,} rows", "", "seconds", "CPU seconds", "ours is faster by"],
        [*race(raw, ["card"]), *race(raw, ["card", "terminal"])],
    )

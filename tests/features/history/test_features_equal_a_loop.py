"""Features of history are those of a plain loop, and nothing but the past decides them."""

import numpy as np
import pandas as pd
import pytest

from stacking.features.history import computing, entity
from tests.support.events import DAY, GAP, START, WINDOWS, event_table, features, saved, schema_for

ALL_WINDOWS = WINDOWS | {"all": np.inf}


def seconds(times):
    return (times - START).dt.total_seconds().to_numpy()


def arrivals_of(frame, label_time, is_list):
    """(row, when it became known, value)"""
    times = seconds(frame["at"])
    known = np.maximum(seconds(frame.known), times) if label_time else times + GAP
    arrivals = []
    for row, y in enumerate(frame.y):
        if is_list and (y == 0 or known[row] > times[row] + GAP):
            arrivals.append((row, times[row] + GAP, 0))
        if not np.isnan(y) and not (is_list and y == 0):
            arrivals.append((row, known[row], y))
    return np.array(arrivals).T


def mean(values):
    return np.mean(values) if len(values) else np.nan


def age(now, times, within=np.inf):
    return (now - max(times)) / DAY if len(times) and now - max(times) <= within else np.nan


def by_loop(frame, row, columns, partner, classes, arrivals):
    """Every feature that the entity could have, by (group, part)."""
    name = "+".join(columns)
    times = seconds(frame["at"])
    now = times[row]
    cells = frame[columns].to_numpy()
    is_same = (cells == cells[row]).all(axis=1)
    is_past = is_same & (times < now)
    amounts = frame.amount.to_numpy()
    rows, known, values = arrivals
    is_known = is_same[rows.astype(int)] & (known < now)
    activity, amount, labels = {}, {}, {}
    partners = {}
    means = {}
    for window, length in ALL_WINDOWS.items():
        inside = is_past & (times >= now - length)
        to_full = 1 if window == "all" else 1 / np.clip(now / length, 0.05, 1)
        earlier = amounts[inside & ~np.isnan(amounts)]
        means[window] = usual = mean(earlier)
        spread = np.std(earlier) if len(set(earlier)) > 1 else 0 * usual
        activity[f"rows {window}"] = inside.sum() * to_full
        amount[f"sum {window}"] = earlier.sum() * to_full
        amount[f"mean {window}"] = usual
        amount[f"spread {window}"] = spread
        amount[f"over mean {window}"] = amounts[row] / usual
        amount[f"z {window}"] = (amounts[row] - usual) / (spread or np.nan)
        if partner:
            partners[f"distinct {window}"] = frame[partner][inside].nunique() * to_full
        if partner and window == "6d":
            has_met = (frame[partner][inside] == frame[partner][row]).any()
            is_new = 0 if has_met else 1
            partners["pair is new"] = np.nan if pd.isna(frame[partner][row]) else is_new
        came = values[is_known & (known >= now - length)]
        labels[f"mean {window}"] = mean(came)
        labels[f"rate of positive {window}"] = mean(came == 1)
        to_ripe = 1 if window == "all" else 1 / np.clip((now - GAP) / length, 0.05, 1)
        labels[f"count of positive {window}"] = (came == 1).sum() * to_ripe
        labels |= {f"rate of class {y} {window}": mean(came == y) for y in range(classes)}
    older = is_past & (times >= now - 6 * DAY) & (times < now - 3 * DAY) & ~np.isnan(amounts)
    amount["over older mean"] = amounts[row] / mean(amounts[older])
    amount["recent over usual"] = means["3d"] / means["6d"]
    activity["since last"] = age(now, times[is_past])
    activity["since first"] = age(now, times[is_past][:1])
    labels["since last"] = age(now, known[is_known])
    labels["since positive"] = age(now, known[is_known & (values == 1)])
    labels["since not positive"] = age(now, known[is_known & (values != 1)], within=6 * DAY)
    labels |= {
        f"since class {y}": age(now, known[is_known & (values == y)]) for y in range(classes)
    }
    groups = {
        f"{name} activity": activity,
        f"amount by {name}": amount,
        f"{name} with {partner}": partners,
        f"{name} labels": labels,
    }
    is_missing = frame[columns].iloc[row].isna().any()
    return {
        f"{group} ({part})": np.nan if is_missing else value
        for group, parts in groups.items()
        for part, value in parts.items()
    }


@pytest.mark.parametrize(
    ("classes", "label_time", "labels"),
    [
        (2, None, "column"),
        (2, "known", "column"),
        (2, None, "list"),
        (2, "known", "list"),
        (3, "known", "table"),
        (0, None, "column"),
    ],
)
def test_features_equal_a_plain_loop(tmp_path, classes, label_time, labels):
    frame = event_table(classes, rows=250, classes=classes)
    if labels != "list":
        frame["y"] = frame.y.mask(frame.id % 7 == 0)
    label_tables = {
        "list": frame[frame.y == 1][["id", "known"]],
        "table": frame[["id", "y", "known"]],
    }
    path = saved(label_tables[labels], tmp_path / "labels.parquet") if labels != "column" else None
    table = saved(frame.drop(columns=["y", "known"]) if path else frame, tmp_path / "rows.parquet")
    ours = features(schema_for(classes, label_time), table, labels=path)
    arrivals = arrivals_of(frame, label_time, labels == "list")
    entities = [(["card"], "shop"), (["shop"], "card"), (["card", "shop"], None)]
    for row in range(0, len(frame), 4):
        expected = {}
        for columns, partner in entities:
            expected |= by_loop(frame, row, columns, partner, classes, arrivals)
        pd.testing.assert_series_equal(
            ours.iloc[row],
            pd.Series(expected, dtype=float)[ours.columns],
            check_names=False,
            rtol=1e-5,
        )


@pytest.mark.parametrize("seed", range(3))
def test_removing_the_future_changes_no_feature(tmp_path, seed):
    frame, schema = event_table(seed), schema_for(label_time="known")
    now = frame["at"][250]

    def with_list(rows, name):
        listed = rows[(rows.y == 1) & ((rows.known < now) | (name == "whole"))][["id", "known"]]
        table = saved(rows.drop(columns=["y", "known"]), tmp_path / name / "rows.parquet")
        return features(schema, table, labels=saved(listed, tmp_path / name / "labels.parquet"))

    then = with_list(frame[frame["at"] <= now], "then")
    pd.testing.assert_frame_equal(then, with_list(frame, "whole")[: len(then)], check_exact=True)


@pytest.mark.parametrize("ids", [["id"], []])
def test_layout_order_and_overlap_change_no_feature(tmp_path, monkeypatch, ids):
    frame, schema = event_table(0), schema_for(ids=ids)
    whole = saved(frame, tmp_path / "whole.parquet")
    expected = features(schema, whole)
    monkeypatch.setattr(computing, "ROWS_PER_BUCKET", 60)
    monkeypatch.setattr(computing, "MOST_PARTITION_ROWS", 35)
    monkeypatch.setattr(entity, "ROWS_AT_ONCE", 7)
    middle = frame[frame["at"].dt.day.between(9, 14)].sample(frac=1, random_state=0)
    middle.drop(columns="y").to_csv(tmp_path / "middle.csv", index=False)
    ours = features(schema, tmp_path / "middle.csv", history=whole, partition_rows=50)
    pd.testing.assert_frame_equal(
        ours, expected.loc[middle.index].reset_index(drop=True), rtol=1e-6
    )

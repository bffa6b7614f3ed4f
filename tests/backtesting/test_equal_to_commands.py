"""A backtest gives what the commands give by hand, and knows nothing of the future."""

import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stacking
from tests.backtesting.support import BUDGET, PLAIN, backtest, scores_in, transactions

REVIEW = {"amount": "amount", "by": "terminal"}
HISTORY = {"entity": ["card", "terminal"], "windows": "1d,3d,all", "label_time": "known"}


def rows_of(rows, span):
    return rows[rows.time.dt.strftime("%F").between(span["first"], span["last"])]


def history_of(night):
    manifest = json.loads((night / "_manifest.json").read_text())
    return manifest.get("history", {}) | {"sources": None}


@pytest.mark.parametrize("has_history", [False, True])
def test_figures_equal_those_of_the_commands(tmp_path, has_history):
    rows, chargebacks = transactions()
    labels = {}
    history = {}
    if has_history:
        rows = rows.drop(columns="fraud")
        labels = {"labels": chargebacks}
        history = HISTORY
    rows.to_parquet(tmp_path / "table.parquet")
    (tmp_path / "raw").mkdir()
    for day, members in rows.groupby(rows.time.dt.date):
        members.to_parquet(tmp_path / f"raw/{day}.parquet", index=False)

    out = tmp_path / "backtest"
    result = backtest(tmp_path / "table.parquet", out, **REVIEW, **labels, **history)

    assert [(window["trained"], window["scored"]) for window in result["windows"]] == [
        (
            {"first": "2025-01-03", "last": "2025-01-10"},
            {"first": "2025-01-13", "last": "2025-01-14"},
        ),
        (
            {"first": "2025-01-05", "last": "2025-01-12"},
            {"first": "2025-01-15", "last": "2025-01-16"},
        ),
    ]
    for window in result["windows"]:
        model = tmp_path / window["as_of"]
        stacking.train(
            rows_of(rows, window["trained"]),
            "fraud",
            model,
            as_of=window["as_of"],
            history=window["history"] and rows_of(rows, window["history"]),
            amount="amount" if has_history else None,
            **PLAIN,
            **labels,
            **history,
        )
        days = "{first}..{last}".format(**window["scored"])
        scores = tmp_path / f"scores-{days}"
        stacking.score(
            model,
            tmp_path / "raw/{date}.parquet",
            scores,
            date=days,
            keep=["amount", "terminal"],
            **BUDGET,
            **labels,
        )
        for night in scores.glob("date=*"):
            replayed = out / "scores" / night.name
            assert pd.read_parquet(night).equals(pd.read_parquet(replayed))
            assert history_of(night) == history_of(replayed)
        table = None if labels else rows_of(rows, window["scored"])
        by_hand = stacking.evaluate(scores, table, **BUDGET, **REVIEW, **labels)
        for part in ("rows", "scores", "decisions", "budget", "left_out", "ranking", "by"):
            assert window["evaluation"][part] == by_hand[part]

    whole = stacking.evaluate(
        out / "scores", None if labels else rows, **BUDGET, **REVIEW, **labels
    )
    assert result["evaluation"]["scores"] == whole["scores"]
    assert result["evaluation"]["budget"] == whole["budget"]
    saved = json.loads((out / "figures.json").read_text())
    assert saved["evaluation"]["scores"] == whole["scores"]
    assert "2025-01-05 to 2025-01-12" in (out / "report.html").read_text()


@pytest.fixture(scope="module")
def whole_past(tmp_path_factory):
    """A kind of shop appears only late, so it must be no category of an early model."""
    rows, chargebacks = transactions()
    rows["kind"] = ("kind " + rows.terminal.str[-1]).mask(rows.time >= "2025-01-14", "late")
    rows = rows.drop(columns="fraud")
    out = tmp_path_factory.mktemp("whole") / "backtest"
    options = {"window": None, "accept": ["mostly-unseen", "constant"], **HISTORY}
    backtest(rows, out, labels=chargebacks, **options)
    return rows, chargebacks, options, scores_in(out)


@settings(max_examples=3)
@given(last_day=st.integers(13, 15))
def test_deleting_the_future_changes_no_score(whole_past, tmp_path_factory, last_day):
    rows, chargebacks, options, scores = whole_past
    end = pd.Timestamp(2025, 1, last_day + 1)
    out = tmp_path_factory.mktemp("cut") / "backtest"
    backtest(rows[rows.time < end], out, labels=chargebacks[chargebacks.known < end], **options)
    earlier = scores[scores.date < f"{end:%F}"]
    assert earlier.date.nunique() == last_day - 12
    pd.testing.assert_frame_equal(scores_in(out), earlier, check_exact=True)

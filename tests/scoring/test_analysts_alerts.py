"""What analysts are given: alerts for a spreadsheet, a cooldown, and reasons in the scores."""

import csv
import io
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import stacking
from stacking import jobs
from stacking.reports import views, wording
from stacking.scoring import job as scoring_job
from stacking.scoring import reasons
from stacking.tables.writing import spreadsheet_csv
from tests.conftest import train_on

DAYS = [str(date(2025, 3, day)) for day in range(1, 6)]
RANGE = f"{DAYS[0]}..{DAYS[-1]}"


def payments(seed, rows=300):
    """The same few cards are risky on every day."""
    random = np.random.default_rng(seed)
    cards = random.integers(60, size=rows)
    speed = cards / 15 + random.normal(size=rows)
    shop = random.choice(["Café", "Web", "=1+1"], rows, p=[0.7, 0.2, 0.1])
    margin = speed + 2 * (shop != "Café") + random.logistic(size=rows)
    return pd.DataFrame(
        {
            "key": 10**17 + seed * 10_000 + np.arange(rows),
            "card": pd.Series([f"{card:06}" for card in cards]).mask(cards == 58),
            "speed": speed,
            "shop": shop,
            "y": (margin > 4.5).astype(int),
        }
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("payments")
    recipe = {"learners": [{"learner": "logistic"}], "folds": {"count": 2}}
    train_on(payments(0, 2000), folder, recipe=recipe, id="key", drop="card")
    (folder / "in").mkdir()
    for seed, day in enumerate(DAYS, 1):
        payments(seed).to_parquet(folder / "in" / f"{day}.parquet")
    return folder


def score(folder, out, days=RANGE, **options):
    options = {"alerts": 6, "per": "card", "cooldown": "2d", "partition_rows": 110} | options
    return stacking.score(
        folder / "model", f"{folder}/in/{{date}}.parquet", out, date=days, **options
    )


def alerts_of(out, day):
    return pd.read_parquet(out / f"date={day}" / "_alerts.parquet")


def test_a_cooldown_equals_a_loop_in_pandas_and_is_evaluated_as_published(folder, tmp_path):
    out = tmp_path / "scores"
    results = score(folder, out, workers=2)["days"]
    alerted = []
    caught = 0
    for day, result in zip(DAYS, results, strict=True):
        rows = pd.read_parquet(out / f"date={day}").sort_values("score", ascending=False)
        cooling = set().union(*alerted[-2:])
        is_cooled = rows.card.isin(cooling)
        expected = rows[~is_cooled & (rows.card.isna() | ~rows.card.duplicated())][:6]
        assert alerts_of(out, day).key.tolist() == expected.key.tolist()
        assert result["rows"]["cooled"] == is_cooled.sum()
        assert result["cooldown"]["matched"] == rows.card[is_cooled].nunique()
        assert result["cooldown"]["listed"] == len(cooling)
        alerted.append(set(expected.card.dropna()))
        caught += pd.read_parquet(folder / "in" / f"{day}.parquet").merge(expected[["key"]]).y.sum()
    assert results[-1]["cooldown"]["nights"] == DAYS[2:4]
    assert len(pd.read_parquet(out)) == 1500
    budget = stacking.evaluate(out, folder / "in")["budget"]
    assert budget["published"]
    assert (budget["rows"]["all"]["reviewed"], budget["rows"]["all"]["caught"]) == (30, caught)


def test_a_night_is_scored_again_when_earlier_alerts_change(folder, tmp_path):
    score(folder, tmp_path / "late", DAYS[1])
    before = alerts_of(tmp_path / "late", DAYS[1])
    assert not any(night["unchanged"] for night in score(folder, tmp_path / "late")["days"])
    assert before.key.tolist() != alerts_of(tmp_path / "late", DAYS[1]).key.tolist()
    for day in DAYS:
        score(folder, tmp_path / "daily", day, cooldown=timedelta(2))
        assert alerts_of(tmp_path / "daily", day).equals(alerts_of(tmp_path / "late", day))
    assert all(night["unchanged"] for night in score(folder, tmp_path / "daily")["days"])


def test_a_night_is_not_published_if_an_earlier_one_lands_meanwhile(folder, tmp_path, monkeypatch):
    explain_alerts = scoring_job.explain_alerts

    def after_another_job(*arguments):
        monkeypatch.undo()
        score(folder, tmp_path / "scores", DAYS[0])
        return explain_alerts(*arguments)

    monkeypatch.setattr(scoring_job, "explain_alerts", after_another_job)
    with pytest.raises(stacking.TryLater, match="Run again"):
        score(folder, tmp_path / "scores", DAYS[1])
    assert score(folder, tmp_path / "scores", DAYS[1])["cooldown"]["nights"] == DAYS[:1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cooldown": "7d", "alerts": 3}, "per="),
        ({"cooldown": "7d", "alerts": 3, "per": "card"}, "date="),
        ({"cooldown": "12h", "alerts": 3, "per": "card"}, "whole days"),
        ({"reasons": 0}, "count from 1"),
    ],
)
def test_bad_options_are_refused(folder, tmp_path, options, message):
    with pytest.raises(stacking.InputError, match=message):
        stacking.score(folder / "model", payments(1), tmp_path / "scores", **options)


def test_rows_over_the_threshold_get_their_own_reasons(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(reasons, "MOST_ROWS_AT_ONCE", 7)
    score(folder, tmp_path / "scores", DAYS[0], reasons=2)
    scores = pd.read_parquet(tmp_path / "scores" / f"date={DAYS[0]}")
    assert scores.reason_1.notna().equals(scores.prediction == 1)
    assert "reason_2_effect" in scores and "reason_3" not in scores
    alerts = alerts_of(tmp_path / "scores", DAYS[0])
    pd.testing.assert_frame_equal(alerts.drop(columns="rank"), alerts[["key"]].merge(scores))
    for row in scores[scores.prediction == 1][::20].itertuples():
        alone = jobs.explain(folder / "model", payments(1).query(f"key == {row.key}"), row.key)
        assert alone["reasons"][0]["effect"] == pytest.approx(row.reason_1_effect)
    usual = dict(zip(scores.reason_1, scores.reason_1_usual, strict=True))
    assert usual["shop"] == "Café"
    assert float(usual["speed"]) == pytest.approx(payments(0, 2000).speed.median(), rel=1e-3)
    score(folder, tmp_path / "scores", DAYS[1])
    assert stacking.evaluate(tmp_path / "scores", folder / "in")["rows"] == 600


def test_the_csv_has_every_alert_and_can_be_an_exclusion_list(folder, tmp_path):
    arguments = folder / "model", payments(1).dropna()
    stacking.score(*arguments, tmp_path / "first.csv", alerts=25, per="card", reasons=1)
    listed = tmp_path / "listed.csv"
    listed.write_bytes((tmp_path / "_first.csv.alerts.csv").read_bytes())
    alerts = pd.read_parquet(tmp_path / "_first.csv.alerts.parquet")
    text = pd.read_csv(listed, dtype=str)
    assert text.key.tolist() == [f"'{key}" for key in alerts.key]
    assert text.card.tolist() == [f"'{card}" for card in alerts.card]
    assert stacking.evaluate(tmp_path / "first.csv", payments(1))["budget"]["published"]
    result = stacking.score(*arguments, tmp_path / "next", alerts=5, per="card", exclude=listed)
    assert result["exclude"]["matched"] == 25


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ("=1+1", "'=1+1"),
        ("\t@x", "'\t@x"),
        ("007", "'007"),
        ("+4930123", "'+4930123"),
        ("12E3", "'12E3"),
        (4111111111111111, "'4111111111111111"),
        (4111111111111111.0, "'4111111111111111"),
        (386.45000000000005, "386.45"),
        (-0.5, "-0.5"),
        ('José, "서울";\nx', 'José, "서울";\nx'),
        (b"=\xff", "'=\\xff"),
        ([1, 2], "[1, 2]"),
        (None, ""),
    ],
)
def test_cells_are_safe_in_a_spreadsheet(value, written):
    data = spreadsheet_csv(pa.table({"=name": [value]})).decode()
    assert data[0] == "\ufeff"
    assert list(csv.reader(io.StringIO(data[1:]))) == [["'=name"], [written]]


def test_numbers_are_rounded_and_high_scores_differ():
    cells = ["386.45000000000005", "386.45001220703125", "1234567.8900001", "000123"]
    assert list(map(wording.cell, cells)) == ["386.45", "386.45", "1234567.89", "000123"]
    scores = [0.5, 0.9991, 0.99998, 0.99999972]
    assert list(map(wording.score, scores)) == ["0.5000", "0.9991", "0.99998", "0.99999972"]


def test_the_weekday_is_not_listed_as_drift(cards, tmp_path):
    result = stacking.score(cards / "model", cards / "night.parquet", tmp_path / "scores")
    features = result["drift"]["features"]
    assert features["time (weekday)"]["psi"] > 3
    assert max(feature["psi"] for feature in views.drifting(features)) < views.LARGE_PSI

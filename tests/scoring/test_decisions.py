"""Calibration, thresholds, alerts, reasons and drift, through the scoring job."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import stacking
from stacking import jobs
from tests.conftest import QUICK, train_on


def planted(rows, seed):
    """A high `speed` or the `web` channel is enough for a high risk. Other columns are noise."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        random.normal(size=(rows, 4)), columns=["speed", "noise 1", "noise 2", "noise 3"]
    )
    frame["channel"] = random.choice(["shop", "phone", "web"], rows, p=[0.7, 0.28, 0.02])
    risk = expit(-4.5 + 2.5 * np.maximum(frame.speed - 0.8, 0) + 4 * (frame.channel == "web"))
    return frame.assign(key=np.arange(rows), y=(random.random(rows) < risk).astype(int)), risk


def scored(model, frame, folder, **options):
    frame.to_parquet(folder / "new.parquet")
    result = stacking.score(model, folder / "new.parquet", folder / "scores", **options)
    return result, pd.read_parquet(folder / "scores")


@pytest.fixture(scope="module")
def night(cards):
    return pd.read_parquet(cards / "night.parquet")


@pytest.mark.parametrize("steps", [[], [{"step": "smote"}], [{"step": "undersample", "ratio": 2}]])
def test_scores_are_calibrated_on_new_rows(tmp_path, steps):
    learners = [{"learner": "lightgbm", "params": {"n_estimators": 40}}, {"learner": "logistic"}]
    model = train_on(
        planted(30_000, 0)[0], tmp_path, recipe={"learners": learners, "steps": steps}, id="key"
    )["model"]
    new, risk = planted(200_000, 1)
    scores = scored(model, new, tmp_path)[1].score
    top = scores.nlargest(2000).index
    assert scores.mean() == pytest.approx(risk.mean(), rel=0.1)
    assert scores[top].mean() == pytest.approx(risk[top].mean(), rel=0.12)


def test_the_threshold_is_saved_with_the_model(tmp_path):
    result = train_on(planted(20_000, 0)[0], tmp_path, id="key", threshold="rate=0.05")
    scores = scored(result["model"], planted(20_000, 1)[0], tmp_path)[1]
    assert (scores.prediction == (scores.score >= result["threshold"])).all()
    assert scores.prediction.mean() == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("per", [None, "card"])
def test_alerts_are_the_highest_rows_of_all_partitions(cards, night, tmp_path, per):
    frame = pd.concat(
        [night, night.assign(transaction=night.transaction + "b")], ignore_index=True
    )  # every score is tied
    key = per or "transaction"
    scores = scored(cards / "model", frame, tmp_path, accept="duplicates")[1].score
    ranked = frame.assign(score=scores).sort_values("score", ascending=False, kind="stable")
    blocked = ranked[[key]][:9:2]
    blocked.to_csv(tmp_path / "blocked.csv", index=False)
    scored(
        cards / "model",
        frame,
        tmp_path,
        accept="duplicates",
        alerts=31,
        per=per,
        exclude=tmp_path / "blocked.csv",
        partition_rows=500,
    )
    alerts, expected = (
        pd.read_parquet(tmp_path / "scores" / "_alerts.parquet"),
        ranked[~ranked[key].isin(blocked[key])].drop_duplicates(key)[:31],
    )
    assert alerts.transaction.tolist() == expected.transaction.tolist() and alerts[
        "rank"
    ].tolist() == list(range(1, 32))
    np.testing.assert_allclose(alerts.score, expected.score)


def test_reasons_name_the_planted_causes(tmp_path):
    model, (new, _) = train_on(planted(20_000, 0)[0], tmp_path, id="key")["model"], planted(5000, 1)
    scored(model, new, tmp_path, alerts=150, partition_rows=900)
    alerts = pd.read_parquet(tmp_path / "scores" / "_alerts.parquet").merge(new)
    by_web, by_speed = (
        alerts[(alerts.channel == "web") & (alerts.speed < 0.8)],
        alerts[alerts.channel != "web"],
    )
    assert (
        len(by_web) > 20
        and set(by_web.reason_1) == {"channel"}
        and set(by_web.reason_1_value) == {"web"}
    )
    assert len(by_speed) > 20 and set(by_speed.reason_1) == {"speed"}
    np.testing.assert_allclose(by_speed.reason_1_value.astype(float), by_speed.speed)
    first = alerts.iloc[0]
    explained = jobs.explain(model, tmp_path / "new.parquet", first.key)
    assert explained["score"] == pytest.approx(first.score)
    assert explained["reasons"][0] == {
        "column": first.reason_1,
        "value": first.reason_1_value,
        "usual": first.reason_1_usual,
        "effect": pytest.approx(first.reason_1_effect),
    }
    with pytest.raises(stacking.InputError, match="no row with the key -1"):
        jobs.explain(model, tmp_path / "new.parquet", -1)


@pytest.mark.parametrize(
    ("change", "options", "check"),
    [
        (lambda frame: frame.assign(km_from_home=np.nan), {}, "all-missing"),
        (lambda frame: frame.assign(purchases_last_hour=0), {}, "constant"),
        (lambda frame: frame.assign(channel="chip"), {}, "constant"),
        (lambda frame: frame.assign(amount=frame.amount * 10), {}, "scale"),
        (lambda frame: frame.assign(amount=frame.amount / 100), {}, "scale"),
        (lambda frame: frame, {"min_rows": 5000}, "min-rows"),
    ],
)
def test_named_checks_stop_the_job_with_a_report(cards, night, tmp_path, change, options, check):
    with pytest.raises(stacking.CheckFailed, match=f'accept="{check}"'):
        scored(cards / "model", change(night), tmp_path, **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "_scores.stopped.html",
        "new.parquet",
    ]
    assert len(scored(cards / "model", change(night), tmp_path, accept=check, **options)[1]) == len(
        night
    )


def test_psi_is_reported_and_stops_nothing(cards, night, tmp_path):
    moved = night.assign(
        amount=night.amount * 3, merchant=night.merchant.mask(night.index % 10 == 0, "casino")
    )
    scored(cards / "model", moved, tmp_path, partition_rows=700)
    drift = json.loads((tmp_path / "scores" / "_manifest.json").read_text())["drift"]["features"]
    before = pd.read_parquet(cards / "train.parquet").amount
    edges = np.r_[-np.inf, before.quantile(np.arange(1, 10) / 10), np.inf]
    then, now = (
        pd.cut(amounts, edges).value_counts(normalize=True, sort=False)
        for amounts in (before, moved.amount)
    )
    assert drift["amount"]["psi"] == pytest.approx(((now - then) * np.log(now / then)).sum())
    assert drift["usual_amount"]["psi"] < 0.02 and drift["time (weekday)"]["psi"] > 3
    assert drift["merchant"]["unseen"] == pytest.approx(0.1)
    assert drift["km_from_home"]["missing"] == pytest.approx(night.km_from_home.isna().mean())


def test_calendar_columns_counters_and_small_batches_raise_no_alarm(tmp_path):
    frame = planted(6000, 0)[0].assign(
        flag=lambda frame: frame.key // 500 % 2, age=lambda frame: frame.key // 300
    )
    model = train_on(frame.assign(isWeekend=frame.key % 2), tmp_path, id="key", recipe=QUICK)[
        "model"
    ]
    later = planted(3000, 1)[0].assign(
        flag=1, age=lambda frame: 400 + frame.key // 1500, isWeekend=0
    )
    for rows in (later, later[:1], later[:15].assign(channel="shop")):
        assert scored(model, rows, tmp_path)[0]["checks"] == []

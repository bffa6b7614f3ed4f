"""Past scores against labels that came later."""

from datetime import date, timedelta

import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import stacking
from stacking import jobs
from stacking.evaluation import engine
from stacking.simulation import card_transactions
from tests.conftest import command, train_on
from tests.support.tables import number_table

DAYS = "2025-01-30..2025-02-02"  # the first is in the training period


@pytest.fixture(scope="module")
def past(cards, tmp_path_factory):
    folder = tmp_path_factory.mktemp("past")
    nights = [card_transactions(date(2025, 1, 30) + timedelta(day), 1, 4000) for day in range(4)]
    labels = pd.concat(nights, ignore_index=True)
    labels["card"] = labels.card.str[:-1]  # so that cards come up again
    labels = labels[labels.time.dt.hour < 22]
    for day, night in labels.groupby(labels.time.dt.date):
        night.drop(columns="fraud").to_parquet(folder / f"{day}.parquet")
    stacking.score(
        cards / "model",
        f"{folder}/{{date}}.parquet",
        folder / "scores",
        date=DAYS,
        alerts=20,
        per="card",
    )
    known = labels.sample(frac=0.9, random_state=0)
    known[["transaction", "time", "fraud"]].to_csv(folder / "labels.csv", index=False)
    known.to_parquet(folder / "whole.parquet")
    return folder, pd.read_parquet(folder / "scores").drop(columns="card").merge(known), len(labels)


@pytest.mark.parametrize("rows_per_bucket", [10**6, 3000])
def test_by_day_and_per_card(past, monkeypatch, rows_per_bucket):
    monkeypatch.setattr(engine, "ROWS_PER_BUCKET", rows_per_bucket)
    folder, joined, scored = past
    result = jobs.evaluate(
        folder / "scores", folder / "labels.csv", alerts=25
    )  # more than were published
    later = joined[joined.time >= "2025-01-31"]
    assert result["left_out"] == {
        "no_label": scored - len(joined),
        "in_training_period": len(joined) - len(later),
    }
    assert result["scores"]["stack"]["average_precision"] == pytest.approx(
        average_precision_score(later.fraud, later.score)
    )
    assert result["decisions"]["recall"] == pytest.approx(later.prediction[later.fraud == 1].mean())
    caught = set()
    days = zip(
        later.groupby(later.time.dt.date),
        result["budget"]["rows"]["days"],
        result["budget"]["owners"]["days"],
        strict=True,
    )
    for (day, night), by_row, by_card in days:
        assert (by_row["day"], by_row["caught"], by_row["positives"]) == (
            str(day),
            night.nlargest(25, "score").fraud.sum(),
            night.fraud.sum(),
        )
        top = (
            night[~night.card.isin(caught)]
            .groupby("card")[["score", "fraud"]]
            .max()
            .nlargest(25, "score")
        )
        assert by_card["precision"] == pytest.approx(top.fraud.mean())
        assert (
            by_card["precision_interval"][0]
            < by_card["precision"]
            <= by_card["precision_interval"][1]
        )
        caught |= set(top.index[top.fraud == 1])


def test_labels_with_no_time_lose_the_days_of_training(past, tmp_path):
    folder, joined, _ = past
    joined[["transaction", "fraud"]].to_parquet(tmp_path / "labels.parquet")
    assert (
        jobs.evaluate(folder / "scores", tmp_path / "labels.parquet")["rows"]
        == (joined.time >= "2025-01-31").sum()
    )


def test_an_ambiguous_join_is_refused(past, tmp_path):
    folder, joined, _ = past
    pd.concat([joined, joined[:1]]).to_parquet(tmp_path / "labels.parquet")
    with pytest.raises(stacking.InputError, match="labels.parquet has several rows with one id"):
        jobs.evaluate(folder / "scores", tmp_path / "labels.parquet")


def test_a_challenger_must_clearly_beat_the_champion(cards, past, tmp_path):
    folder = past[0]
    weak = train_on(
        pd.read_parquet(cards / "train.parquet"),
        tmp_path,
        "fraud",
        id="transaction",
        feature="amount",
    )["model"]
    for challenger in (cards / "model", folder / "scores"):
        assert jobs.evaluate(
            challenger, folder / "whole.parquet", against=weak, require_better=True
        )["against"]["beaten"]
    for challenger in (weak, cards / "model"):  # worse, and the same
        with pytest.raises(stacking.CheckFailed, match="does not beat"):
            jobs.evaluate(
                challenger, folder / "whole.parquet", against=folder / "scores", require_better=True
            )


def test_the_published_list_is_judged(cards, past, tmp_path):
    folder, joined, _ = past
    night = joined[joined.time.dt.day == 1]
    night.nlargest(12, "score")[["card"]].to_csv(tmp_path / "blocked.csv", index=False)
    options = {
        "date": "2025-02-01",
        "alerts": 20,
        "per": "card",
        "exclude": tmp_path / "blocked.csv",
    }
    stacking.score(cards / "model", f"{folder}/{{date}}.parquet", tmp_path / "scores", **options)
    alerts = pd.read_parquet(tmp_path / "scores" / "date=2025-02-01" / "_alerts.parquet")
    worked = night[night.transaction.isin(alerts.transaction)]
    budget = jobs.evaluate(tmp_path / "scores", folder / "labels.csv")["budget"]
    assert budget["published"] and worked.fraud.sum() < night.nlargest(20, "score").fraud.sum()
    assert (budget["rows"]["all"]["reviewed"], budget["rows"]["all"]["caught"]) == (
        len(worked),
        worked.fraud.sum(),
    )
    assert (
        budget["owners"]["all"]["caught"]
        == night[night.card.isin(worked.card)].groupby("card").fraud.max().sum()
    )


def test_each_night_is_held_against_the_model_that_scored_it(cards, past, tmp_path):
    folder, joined, _ = past
    longer = pd.concat(
        [pd.read_parquet(cards / "train.parquet"), card_transactions(date(2025, 2, 1), 1, 500)]
    )
    promoted = train_on(longer, tmp_path, "fraud", id="transaction", drop="card")["model"]
    for model, days in ((cards / "model", "2025-01-31..2025-02-01"), (promoted, "2025-02-02")):
        stacking.score(model, f"{folder}/{{date}}.parquet", tmp_path / "scores", date=days)
    result = jobs.evaluate(tmp_path / "scores", folder / "labels.csv")
    assert result["rows"] == (joined.time >= "2025-01-31").sum()


@pytest.mark.parametrize("label", [0, 1])
def test_one_class_is_refused(cards, past, tmp_path, label):
    whole = pd.read_parquet(past[0] / "whole.parquet")
    whole[whole.fraud == label].to_parquet(tmp_path / "listed.parquet")
    for judged in (cards / "model", past[0] / "scores"):
        with pytest.raises(stacking.InputError, match=f"have one class, {label}"):
            jobs.evaluate(judged, tmp_path / "listed.parquet")


def test_positives_with_a_stray_negative_are_refused(cards, past):
    whole = pd.read_parquet(past[0] / "whole.parquet")
    listed = pd.concat([whole[whole.fraud == 1], whole[whole.fraud == 0].tail(1)])
    for judged in (cards / "model", past[0] / "scores"):
        with pytest.raises(stacking.InputError, match="precision would mean nothing"):
            jobs.evaluate(judged, listed)


def test_a_failed_gate_still_prints_its_tables(cards, past):
    model = cards / "model"
    done = command(
        "evaluate",
        model,
        past[0] / "whole.parquet",
        "--against",
        model,
        "--require-better",
        status=3,
    )
    assert "difference (95%)" in done.stdout and "does not beat" in done.stderr


def test_csv_scores_keep_ids_and_classes_that_start_with_a_sign(tmp_path):
    def table(seed):
        frame = number_table(seed=seed)
        return frame.assign(
            key=[f"{'-+=@'[row % 4]}x{seed}-{row}" for row in frame.index],
            y=frame.y.map({0: "-ok", 1: "+bad"}),
        )

    model = train_on(table(0), tmp_path, id="key")["model"]
    table(1).to_parquet(tmp_path / "later.parquet")
    results = []
    for out in ("scores", "scores.csv"):
        stacking.score(model, tmp_path / "later.parquet", tmp_path / out, alerts=10)
        results.append(jobs.evaluate(tmp_path / out, tmp_path / "later.parquet"))
    assert results[0]["rows"] == 600 and results[0] == results[1]

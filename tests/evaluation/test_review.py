"""The review's money, nights and subgroups are those that pandas finds."""

import shutil
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

import stacking
from benchmarks import review as benchmark
from stacking import CheckFailed, InputError, jobs
from stacking.evaluation import engine, grouping, join
from stacking.reports.evaluation import show_evaluation
from stacking.simulation import card_transactions
from tests.conftest import ROOT

LINEAR = {"folds": {"count": 2}, "learners": [{"learner": "logistic"}]}
NIGHTS = "2025-01-21..2025-01-26"
AS_OF = "2025-01-28"  # with a gap of three days, the last two nights are not ripe
ALERTS = 6
MARKUP = "<script>alert(1)</script>"


class Team:
    def __init__(self, folder):
        self.folder = folder
        rows = card_transactions(date(2025, 1, 1), 26, per_day=500)
        rows["card"] = pd.factorize(rows.card)[0] % 60
        rows["region"] = np.array(["North", "South", MARKUP, None])[rows.index % 4]
        rows["shop"] = [f"shop {row % 200 if row % 2 else 0}" for row in rows.index]
        self.earlier = rows[rows.time < "2025-01-21"]
        later = rows[rows.time >= "2025-01-21"]
        (folder / "raw").mkdir()
        for day, night in later.groupby(later.time.dt.date):
            night.to_parquet(folder / "raw" / f"{day}.parquet", index=False)
        self.raw = f"{folder}/raw/{{date}}.parquet"
        self.model = self.train("model", drop=["card", "region", "shop"])
        self.scores = folder / "scores"
        options = {"date": NIGHTS, "alerts": ALERTS, "per": "card", "keep": ["amount", "region"]}
        stacking.score(self.model, self.raw, self.scores, **options)
        scores = pd.read_parquet(self.scores)[["transaction", "score", "prediction"]]
        self.rows = later.merge(scores).assign(day=lambda rows: rows.time.dt.strftime("%F"))
        self.ripe = self.rows[self.rows.day < "2025-01-25"]
        frauds = self.rows[self.rows.fraud == 1]
        self.chargebacks = frauds[["transaction"]].assign(
            loss=2 * frauds.amount, kind=np.where(frauds.transaction.rank() % 2, "lost", "cloned")
        )
        self.chargebacks.to_csv(folder / "chargebacks.csv", index=False)

    def train(self, name, drop):
        roles = {"id": "transaction", "time": "time", "gap": "3d", "drop": drop}
        stacking.train(self.earlier, "fraud", self.folder / name, recipe=LINEAR, **roles)
        return self.folder / name

    def review(self, *table, **options):
        labels = self.folder / "chargebacks.csv"
        return stacking.evaluate(self.scores, *table, labels=labels, as_of=AS_OF, **options)


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    return Team(tmp_path_factory.mktemp("review"))


def money_in_pandas(rows, alerts, per, blocks=False):
    sums = {"caught": 0, "missed": 0, "blocked": 0}
    known = set()
    for _, night in rows.groupby("day"):
        is_known = night[per].isin(known)
        reviewed = night[~is_known].groupby(per).score.max().nlargest(alerts).index
        is_reviewed = night[per].isin(reviewed)
        worth = night.amount * night.fraud
        sums["caught"] += worth[is_reviewed].sum()
        sums["missed"] += worth[~is_reviewed & ~is_known].sum()
        sums["blocked"] += worth[is_known].sum()
        if blocks:
            known |= set(night[per][is_reviewed & (night.fraud == 1)])
    return pytest.approx(
        sums | {"share_caught": sums["caught"] / (sums["caught"] + sums["missed"])}
    )


@pytest.mark.parametrize("rows_per_bucket", [10**6, 700])
@pytest.mark.parametrize("with_table", [False, True])
def test_money_by_card(team, monkeypatch, rows_per_bucket, with_table):
    monkeypatch.setattr(engine, "ROWS_PER_BUCKET", rows_per_bucket)
    table = [team.raw] if with_table else []
    published = team.review(*table, amount="amount")["budget"]["owners"]["all"]
    assert published["amount"] == money_in_pandas(team.ripe, ALERTS, "card")
    afresh = team.review(*table, amount="amount", alerts=9)["budget"]
    assert afresh["owners"]["all"]["amount"] == money_in_pandas(team.ripe, 9, "card", blocks=True)
    assert afresh["rows"]["all"]["amount"] == money_in_pandas(team.ripe, 9, "transaction")


def test_a_model_is_reviewed_over_a_range_of_days(team):
    result = stacking.evaluate(
        team.model, team.raw, date="2025-01-25..2025-01-27", amount="amount", alerts=4
    )
    chosen = team.rows[team.rows.day >= "2025-01-25"]
    assert result["budget"]["rows"]["all"]["amount"] == money_in_pandas(chosen, 4, "transaction")
    assert [night["left_out"] for night in result["nights"]] == [None, None, "no_rows"]


def test_nights_are_picked_and_the_unripe_named(team, capsys):
    result = team.review(date="2025-01-23..2025-01-26")
    assert [night["left_out"] for night in result["nights"]] == [None, None, "unripe", "unripe"]
    assert result["rows"] == (team.ripe.day >= "2025-01-23").sum()
    scoring = result["nights"][-1]["scoring"]
    assert scoring["scored"] == (team.rows.day == "2025-01-26").sum()
    assert scoring["model_hash"] == jobs.inspect(team.model)["model_hash"]
    show_evaluation(result)
    assert "not final yet: 2025-01-25 to 2025-01-26 (2 nights)" in capsys.readouterr().out


def test_columns_of_the_labels(team):
    result = team.review(amount="loss", by="kind")
    doubled = team.ripe.assign(amount=2 * team.ripe.amount)
    assert result["budget"]["owners"]["all"]["amount"] == money_in_pandas(doubled, ALERTS, "card")
    recalls = team.ripe.merge(team.chargebacks).groupby("kind").prediction.mean()
    groups = result["by"][0]["groups"]
    assert {group["name"]: group["recall"]["value"] for group in groups} == recalls.to_dict()
    assert not any(group["precision"] for group in groups)


@pytest.mark.parametrize("out", ["scores", "scores.csv"])
def test_kept_amounts_may_have_decimal_commas(team, tmp_path, out):
    night = team.rows[team.rows.day == "2025-01-21"]
    night.to_csv(tmp_path / "night.csv", sep=";", decimal=",", index=False)
    stacking.score(team.model, tmp_path / "night.csv", tmp_path / out, keep="amount")
    result = stacking.evaluate(tmp_path / out, labels=team.chargebacks, amount="amount", alerts=2)
    assert result["budget"]["rows"]["all"]["amount"] == money_in_pandas(night, 2, "transaction")


def test_subgroups_from_the_scores_and_from_the_table(team, monkeypatch):
    monkeypatch.setattr(grouping, "MOST_CANDIDATES", 40)
    regions, amounts, shops = team.review(team.raw, by=["region", "amount", "shop"])["by"]
    assert len(regions["groups"]) == 4
    for group in regions["groups"]:
        rows = team.ripe[team.ripe.region.fillna("(missing)") == group["name"]]
        assert group["roc_auc"]["value"] == pytest.approx(roc_auc_score(rows.fraud, rows.score))
        test = binomtest(rows.prediction[rows.fraud == 1].sum(), rows.fraud.sum())
        assert group["recall"]["interval"] == pytest.approx(test.proportion_ci(method="wilson"))
    bins = pd.qcut(team.rows.amount, 10, labels=False)[team.ripe.index]
    assert [group["rows"] for group in amounts["groups"]] == list(np.bincount(bins))
    assert len(shops["groups"]) == grouping.MOST_VALUES + 1
    assert shops["groups"][0]["rows"] == (team.ripe.shop == "shop 0").sum()
    assert sum(group["rows"] for group in shops["groups"]) == len(team.ripe)


def test_the_page_opens_with_the_answer_and_keeps_text_as_text(team, tmp_path):
    result = team.review(amount="amount", by="region", out=tmp_path / "review.html")
    page = (tmp_path / "review.html").read_text()
    total = result["budget"]["owners"]["all"]
    assert f"At 6 reviews a day, we caught {total['recall']:.1%} of the fraud" in page
    assert "2025-01-25 to 2025-01-26" in page
    assert "<script" not in page and "&lt;script&gt;" in page
    (tmp_path / "mine.html").write_text("mine")
    with pytest.raises(InputError, match="not an earlier review"):
        team.review(out=tmp_path / "mine.html")


def test_the_gate_takes_the_chosen_metric(team):
    weak = team.train("weak", drop=[*set(team.earlier) - {"transaction", "time", "fraud", "card"}])
    options = {"alerts": 15, "per": "card", "amount": "amount"}
    for metric in ("precision_at_budget", "ks", "gini", "f1", "amount_caught"):
        result = stacking.evaluate(team.scores, team.raw, against=weak, metric=metric, **options)
        challenger, champion = result["against"]["values"][metric]
        gap = result["against"]["differences"][metric]
        assert result["against"]["beaten"] or metric == "amount_caught"  # a few are most of it
        assert gap["low"] < gap["difference"] == pytest.approx(challenger - champion)
    assert challenger == pytest.approx(money_in_pandas(team.rows, 15, "card").expected["caught"])
    options["require_better"] = True
    with pytest.raises(CheckFailed, match="amount caught differs by \\+0"):
        stacking.evaluate(team.model, team.raw, against=team.model, metric=metric, **options)


def test_a_night_that_repeats_ids_is_refused(team, tmp_path, monkeypatch):
    monkeypatch.setattr(join, "IDS_PER_BUCKET", 300)
    for day in ("2025-01-21", "2025-01-22"):
        shutil.copytree(team.scores / "date=2025-01-21", tmp_path / f"date={day}")
    with pytest.raises(InputError, match="several rows with one id"):
        stacking.evaluate(tmp_path, labels=team.chargebacks)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"date": "2024-01-01"}, "nights run from 2025-01-21 to 2025-01-26"),
        ({"by": "shop"}, "no column 'shop'"),
        ({"amount": "region"}, "not a number"),
        ({"metric": "gini"}, "champion"),
    ],
)
def test_what_cannot_be_reviewed_is_refused(team, options, message):
    with pytest.raises(InputError, match=message):
        team.review(**options)


@pytest.mark.parametrize(("task", "metric"), [("multiclass", "accuracy"), ("regression", "mae")])
def test_other_tasks_get_a_page_and_subgroups(task, metric, tmp_path):
    folder = ROOT / "tests" / "released" / "format-1" / task
    rows = pd.read_parquet(folder / "rows.parquet").assign(half=lambda rows: rows.index % 2)
    scores = folder / "scores"
    result = stacking.evaluate(
        scores, rows, by="half", against=scores, metric=metric, out=tmp_path / "review.html"
    )
    halves = [group[metric]["value"] for group in result["by"][0]["groups"]]
    assert np.mean(halves) == pytest.approx(result["scores"]["stack"][metric])
    assert "By half" in (tmp_path / "review.html").read_text()
    assert not result["against"]["beaten"]
    with pytest.raises(InputError, match="has no positives"):
        stacking.evaluate(scores, rows, amount="half")
    with pytest.raises(InputError, match="Choose one of"):
        stacking.evaluate(scores, rows, against=scores, metric="ks")


def test_the_benchmark_simulates_scores_that_can_be_reviewed(tmp_path):
    benchmark.simulate(tmp_path, rows=6000, nights=2)
    result = stacking.evaluate(tmp_path / "scores", tmp_path / "labels", amount="amount")
    assert result["rows"] == 6000
    assert result["budget"]["owners"]["all"]["reviewed"] == 2 * benchmark.ALERTS

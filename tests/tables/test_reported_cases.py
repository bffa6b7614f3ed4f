"""Small tables with the traits of files that people reported, each with its right result.

They lie in the folder `cases`, beside the public tables.
"""

import shutil
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import stacking
from stacking.errors import CheckFailed, InputError

RECIPE = {"folds": {"count": 3}, "learners": [{"learner": "logistic"}]}


@pytest.fixture(autouse=True)
def in_cases(data, monkeypatch):
    cases = data.parent / "cases"
    if not cases.is_dir():
        pytest.skip("the reported cases are not beside the public tables")
    monkeypatch.chdir(cases)


@pytest.fixture
def train(tmp_path):
    def run(table, target="fraud", **options):
        shutil.rmtree(tmp_path / "model", ignore_errors=True)
        options = {"id": "id", "recipe": RECIPE} | options
        return stacking.train(table, target, tmp_path / "model", **options)

    return run


@pytest.fixture
def score(tmp_path):
    """By the model that was trained last."""

    def run(table, **options):
        shutil.rmtree(tmp_path / "scores", ignore_errors=True)
        return stacking.score(tmp_path / "model", table, tmp_path / "scores", **options)

    return run


def rows_of(night):
    return pd.read_parquet(night["out"])


def alerts_of(night):
    return pd.read_parquet(f"{night['out']}/_alerts.parquet")


def scores_of(night):
    return rows_of(night)["score"].tolist()


def test_delta_folder(train, score):
    assert train("delta-folder/table", id=None)["rows"]["read"] == 600
    assert scores_of(score("delta-folder/table")) == scores_of(score("delta-folder/current.csv"))


@pytest.mark.parametrize("table", ["table", "table/tx.csv*"])
def test_rotated_file_names(table, train):
    assert train(f"rotated-file-names/{table}")["rows"]["used"] == 600


def test_int96_far_date(train, score):
    train("int96-far-date/train.parquet")
    expected = scores_of(score("int96-far-date/night.csv"))
    night = score("int96-far-date/night.parquet", keep="valid_to")
    assert scores_of(night) == expected
    assert pq.read_table(night["out"])["valid_to"][0].as_py() == datetime(9999, 12, 31)


def test_gmt_offset_reversed(train, score):
    train("gmt-offset-reversed/train.csv")
    expected = scores_of(score("gmt-offset-reversed/night-utc.csv"))
    assert scores_of(score("gmt-offset-reversed/night-gmt.csv")) == expected


@pytest.mark.parametrize(
    ("name", "date_format"),
    [
        ("compact", "%Y%m%d%H%M%S"),
        ("month", "%Y-%m"),
        ("oracle", "%d-%b-%y %I.%M.%S.%f %p"),
        ("sas-date", "%d%b%Y"),
        ("sas-datetime", "%d%b%Y:%H:%M:%S"),
        ("zone-name", "%Y-%m-%d %H:%M:%S EST"),
    ],
)
def test_date_spellings(name, date_format, train, score):
    table = f"date-spellings/{name}.csv"
    clean = pd.read_csv(table, dtype={"when": str})
    clean["when"] = pd.to_datetime(clean["when"], format=date_format)
    if name == "zone-name":
        clean["when"] = clean["when"].dt.tz_localize("-05:00")
    train(clean)
    expected = scores_of(score(clean))
    assert "date" in train(table)["feature_types"].values()
    assert scores_of(score(table)) == expected


def test_zero_dates(train, score):
    table = "zero-dates/train.csv"
    clean = pd.read_csv(table, na_values="0000-00-00", parse_dates=["when", "opened"])
    features = train(clean)["features"]
    expected = scores_of(score(clean))
    assert train(table)["features"] == features
    assert scores_of(score(table)) == expected


@pytest.mark.parametrize(("name", "column"), [("sort-codes", "sort_code"), ("versions", "app")])
def test_codes_read_as_dates(name, column, train):
    table = f"codes-read-as-dates/{name}.csv"
    with pytest.raises(InputError, match="categorical"):
        train(table)
    assert train(table, categorical=column)["feature_types"][column] == "category"


def test_amount_spellings(train, score):
    train("amount-spellings/plain.csv")
    expected = scores_of(score("amount-spellings/plain.csv"))
    assert scores_of(score("amount-spellings/code.csv")) == expected
    train("amount-spellings/code.csv")
    assert scores_of(score("amount-spellings/code.csv")) == expected
    padded = "amount-spellings/padded-cents.csv"
    with pytest.raises(InputError, match="number"):
        train(padded)
    train(padded, number="amount")
    assert scores_of(score(padded)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("table", ["mixed", "mostly-ones.csv", "numeric.parquet"])
def test_label_decimal_places(table, train, tmp_path):
    assert train(f"label-decimal-places/{table}")["classes"] == [0, 1]
    labels = "label-decimal-places/labels.csv"
    result = stacking.evaluate(tmp_path / "model", labels)
    assert result["rows"] == len(pd.read_csv(labels))


def test_exclude_id_spelling(train, score):
    train("exclude-id-spelling/train.csv")
    blocked = "exclude-id-spelling/blocked-no-zeros.csv"
    night = score("exclude-id-spelling/night.csv", alerts=10, per="card", exclude=blocked)
    assert night["exclude"]["matched"] == 40
    alerts = alerts_of(night)
    assert len(alerts) == 10
    assert alerts["card"].astype(int).min() >= 940


def test_case_sensitive_codes(train):
    result = train("case-sensitive-codes/train.csv", categorical="merchant")
    assert result["out_of_fold"]["scores"]["stack"]["roc_auc"] > 0.8


def test_int_category_dtype(train):
    frame = pd.read_csv("int-category-dtype/table.csv").astype({"mcc": "category"})
    assert train(frame, id=None)["feature_types"]["mcc"] == "category"


def test_binary_text_parquet(train):
    assert train("binary-text-parquet/train.parquet")["feature_types"]["channel"] == "category"


def test_other_code_pages(train, score, caplog):
    table = "other-code-pages/cp1251.csv"
    train(table)
    assert "cp1251" in caplog.text
    expected = pd.read_csv(table, encoding="cp1251")["channel"].tolist()
    assert rows_of(score(table, keep="channel"))["channel"].tolist() == expected


def test_spark_backslash_quotes(train, score):
    table = "spark-backslash-quotes/train.csv"
    train(table)
    assert rows_of(score(table, keep="note"))["note"][0] == 'TV 55", black'


@pytest.mark.parametrize("name", ["six-filled", "quarter-filled"])
def test_optional_date_becomes_time(name, train):
    result = train(f"optional-date-becomes-time/{name}.csv")
    assert result["rows"]["used"] == 600
    assert any(feature.startswith("reviewed") for feature in result["features"])


def test_hive_date_shuffles(train):
    assert train("hive-date-shuffles/table")["folds"]["kind"] == "forward"


def test_night_lost_time_of_day(train, score):
    train("night-lost-time-of-day/train.csv")
    score("night-lost-time-of-day/night.csv")
    with pytest.raises(CheckFailed, match="time-of-day"):
        score("night-lost-time-of-day/night-dates.csv")


def test_estimator_fraud_legit(score, tmp_path):
    frame = pd.read_csv("estimator-fraud-legit/train.csv")
    labels = frame.pop("fraud")
    stack = stacking.StackClassifier(recipe=RECIPE, id="id").fit(frame, labels)
    stack.save(tmp_path / "model")
    night = pd.read_csv("estimator-fraud-legit/night.csv").drop(columns="fraud")
    chances = stack.predict_proba(night)[:, list(stack.classes_).index("fraud")]
    alerts = alerts_of(score(night, alerts=20))
    assert set(alerts["id"]) == set(night["id"][np.argsort(-chances)[:20]])


def test_count_target(train):
    with pytest.raises(InputError, match='task="regression"'):
        train("count-target/train.csv", "claims", recipe="fast")


def test_negative_predictions(train, score):
    train("negative-predictions/train.csv", "y", id=None, recipe="default")
    assert rows_of(score("negative-predictions/new.csv"))["prediction"].min() >= 0

"""A night is never scored cold, and nothing but its rows and their past decides its scores."""

import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from deltalake import write_deltalake

import stacking
from stacking.errors import CheckFailed
from stacking.storage import versions
from tests.conftest import QUICK, train_on
from tests.support.events import START, saved
from tests.support.processes import Cluster

PER_DAY = 150
TRAINING_DAYS = 20
ROLES = {
    "id": "id",
    "time": "at",
    "gap": "1d",
    "entity": ["card", "shop"],
    "windows": ["1d", "3d", "all"],
}


def purchases(days=60):
    """Some shops are mostly fraud, which only their labels show. One card has a tenth of all."""
    random = np.random.default_rng(0)
    rows = days * PER_DAY
    shop = random.integers(60, size=rows)
    seconds = (np.arange(rows) + random.random(rows)) * 86_400 // PER_DAY
    return pd.DataFrame(
        {
            "id": random.permutation(rows) + 10_000,
            "at": START + pd.to_timedelta(seconds, "s"),
            "card": np.where(random.random(rows) < 0.1, 0, random.integers(200, size=rows)),
            "shop": shop,
            "amount": random.lognormal(3, 1, rows).round(2),
            "y": (random.random(rows) < np.where(shop < 6, 0.7, 0.01)).astype(int),
        }
    )


ROWS = purchases()
DAYS = np.arange(len(ROWS)) // PER_DAY
UNLABELLED = ROWS.drop(columns="y")


def date_of(day):
    return str((START + pd.Timedelta(days=day)).date())


def chargebacks(path, rows=ROWS):
    rows[rows.y == 1][["id"]].to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    labels = chargebacks(folder / "chargebacks.csv")
    result = train_on(UNLABELLED[DAYS < TRAINING_DAYS], folder, labels=labels, **ROLES)
    assert result["out_of_fold"]["scores"]["stack"]["roc_auc"] > 0.85
    return folder / "model"


class Team:
    """A file for each day, and a list of chargebacks."""

    def __init__(self, folder, model):
        self.folder = folder
        self.model = model
        self.labels = chargebacks(folder / "chargebacks.csv")
        for day, rows in UNLABELLED.groupby(DAYS):
            saved(rows, self.file(day))

    def file(self, day):
        return self.folder / "raw" / f"{date_of(day)}.parquet"

    def night(self, day, last=None, out="scores", **options):
        days = f"{date_of(day)}..{date_of(last or day)}"
        table = self.folder / "raw" / "{date}.parquet"
        options = {"labels": self.labels, **options}
        return stacking.score(self.model, table, self.folder / out, date=days, **options)

    def scores(self, day, out="scores"):
        return pd.read_parquet(self.folder / out / f"date={date_of(day)}").score.tolist()

    def undated(self, day, out="undated", **options):
        stacking.score(self.model, self.file(day), self.folder / out, labels=self.labels, **options)
        return pd.read_parquet(self.folder / out).score.tolist()


@pytest.fixture
def team(tmp_path, model):
    return Team(tmp_path, model)


def test_no_history_is_stopped(team):
    with pytest.raises(CheckFailed, match="there is none"):
        team.undated(30)
    assert not (team.folder / "undated").exists()


@pytest.mark.parametrize("missing", [0, 3, 28, 29])
def test_a_missing_day_is_stopped_even_if_the_cache_knew_it(team, missing):
    team.night(27)
    team.file(missing).unlink()
    with pytest.raises(CheckFailed, match=f"no rows on {date_of(missing)}"):
        team.night(30)


def test_one_row_with_a_wrong_year_makes_no_days_missing(team):
    rows = UNLABELLED[DAYS == 30].copy()
    rows.loc[rows.index[0], "at"] += pd.DateOffset(years=10)
    saved(rows, team.file(30))
    assert team.night(30)["checks"] == []


def test_a_training_row_from_1970_does_not_excuse_missing_days(team):
    rows = UNLABELLED[DAYS < TRAINING_DAYS].copy()
    rows.loc[0, "at"] = pd.Timestamp(0)
    train_on(rows, team.folder, labels=team.labels, **ROLES)
    team.model = team.folder / "model"
    assert team.night(30)["history"]["first"] == date_of(0)
    team.file(29).unlink()
    with pytest.raises(CheckFailed, match=f"no rows on {date_of(29)}"):
        team.night(31)


def test_labels_that_stopped_are_stopped_and_a_quiet_day_is_not(team):
    with pytest.raises(CheckFailed, match="earlier labels, and there are none"):
        team.night(30, labels=None)
    chargebacks(team.labels, ROWS[DAYS < 24])
    with pytest.raises(CheckFailed, match="stopped arriving"):
        team.night(30)
    chargebacks(team.labels, ROWS[DAYS < 28])
    assert team.night(30)["checks"] == []


def test_later_labels_and_days_leave_a_published_day_and_a_correction_does_not(team):
    chargebacks(team.labels, ROWS[(DAYS < 29) & (ROWS.id % 5 > 0)])
    team.night(29, 30)
    published = team.scores(30)
    chargebacks(team.labels)
    team.night(31)
    assert team.night(30)["unchanged"]
    shutil.rmtree(team.folder / "scores" / ".history")
    assert team.night(30)["unchanged"]
    assert team.scores(30) == published

    saved(UNLABELLED[DAYS == 2].assign(amount=900.0), team.file(2))
    assert not team.night(30)["unchanged"]
    assert team.scores(30) == team.undated(30, history=team.folder / "raw") != published


def test_days_in_order_backwards_side_by_side_and_as_one_table_are_equal(team):
    days = range(30, 34)
    team.night(30, 33)
    for day in reversed(days):
        team.night(day, out="backwards")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda day: team.night(day, out="together"), days))
    stacking.score(team.model, team.folder / "raw", team.folder / "whole", labels=team.labels)
    whole = pd.read_parquet(team.folder / "whole").score
    for day in days:
        assert team.scores(day) == team.scores(day, "backwards") == team.scores(day, "together")
        assert team.scores(day) == whole[day == DAYS].tolist()


def test_a_killed_worker_and_a_cache_deleted_meanwhile_change_nothing(team):
    team.night(29, 30, out="calm")
    table = team.folder / "raw" / "{date}.parquet"
    flags = "--date", date_of(30), "--labels", team.labels, "--out", team.folder / "scores"
    with Cluster(workers=0) as cluster:
        doomed = cluster.add_worker(freeze=(r"rename .*\.part$", 1))
        with cluster.run("score", team.model, table, *flags) as driver:
            assert doomed.until_frozen()
            shutil.rmtree(team.folder / "scores" / ".history")
            cluster.add_worker()
            doomed.kill()
            driver.finish()
    assert team.scores(30) == team.scores(30, "calm")


def test_the_cache_is_as_private_as_the_output(team):
    team.night(30)
    cache = team.folder / "scores" / ".history"
    assert list(cache.iterdir()) and not cache.stat().st_mode & stat.S_IRWXO

    team.folder.chmod(0o775)  # a team's folder, in which one output is then closed
    umask = os.umask(0o002)
    try:
        team.undated(30, history=team.folder / "raw")
        (team.folder / "undated").chmod(0o700)
        team.undated(31, history=team.folder / "raw")
    finally:
        os.umask(umask)
    assert not (team.folder / ".undated.history").stat().st_mode & 0o077


def test_a_night_hashes_only_the_files_that_are_new(team, monkeypatch):
    monkeypatch.setattr(versions, "CLOCK_TICK_SECONDS", 0)
    team.night(30)
    versions._hash_once.cache_clear()  # as in the next night's process
    hashed = []
    hash_content = versions.hash_content

    def watched(system, path):
        hashed.append(path)
        return hash_content(system, path)

    monkeypatch.setattr(versions, "hash_content", watched)
    team.night(31)
    assert {path for path in hashed if "/raw/" in path} <= {str(team.file(day)) for day in (30, 31)}


def test_a_late_night_raises_no_alarm_and_records_its_history(team):
    manifest = team.night(59, history=team.folder / "raw" / "{date}.parquet")  # named twice
    assert manifest["checks"] == []
    for name, drift in manifest["drift"]["features"].items():
        assert drift["follows_calendar"] or drift["psi"] < 0.25, name
    assert manifest["history"]["first"] == date_of(0)
    assert manifest["history"]["rows"] == len(ROWS) - PER_DAY
    assert manifest["history"]["labels_matched"] == ROWS.y.sum()
    assert [file["url"] for file in manifest["labels"]] == [str(team.labels)]


@pytest.mark.parametrize("kind", ["delta", "csv"])
def test_a_history_of_another_format_gives_the_same_scores_night_after_night(team, kind):
    history = team.folder / kind
    history.mkdir()
    team.night(30, 32)
    for day, rows in [(30, DAYS < 30), (31, DAYS == 30), (32, DAYS == 31)]:
        if kind == "delta":
            write_deltalake(history, UNLABELLED[rows].reset_index(drop=True), mode="append")
        else:
            UNLABELLED[rows].to_csv(history / f"{day}.csv", index=False)
        assert team.undated(day, history=history) == team.scores(day)


def test_noise_labels_report_chance(tmp_path):
    noise = ROWS.assign(y=np.random.default_rng(1).random(len(ROWS)) < 0.3)
    result = train_on(noise, tmp_path, **ROLES)
    assert result["out_of_fold"]["scores"]["stack"]["roc_auc"] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_other_tasks_learn_from_earlier_labels(tmp_path, task):
    noise = np.random.default_rng(1).normal(0, 0.1, len(ROWS))
    rows = ROWS.assign(y=ROWS.shop % 3 + (noise if task == "regression" else 0))
    recipe = {**QUICK, "learners": QUICK["learners"][:1]}
    train_on(rows[DAYS < TRAINING_DAYS], tmp_path, recipe=recipe, task=task, **ROLES)
    night = saved(UNLABELLED[DAYS == 30], tmp_path / "night.parquet")
    history = saved(rows[DAYS < 30], tmp_path / "history.parquet")
    stacking.score(tmp_path / "model", night, tmp_path / "scores", history=history)
    predicted = pd.read_parquet(tmp_path / "scores").prediction.to_numpy(float)
    assert np.abs(predicted - rows.y[DAYS == 30]).mean() < 0.2

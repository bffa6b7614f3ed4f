"""No job harms a file that it did not write, and a CSV file of scores is safe to open."""

import csv
import shutil

import pandas as pd
import pytest

import stacking
from stacking import InputError
from stacking.storage.outputs import local_folder
from tests.support.kills import contents, train_arguments
from tests.support.processes import Cluster

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "＝1"]
HARMLESS = ["-12.5", "+44", 'a,"b"\n=c', "서울", "a=b"]


@pytest.fixture(scope="module")
def cluster():
    with Cluster(workers=2) as cluster:
        yield cluster


@pytest.fixture
def place(cards, tmp_path):
    shutil.copytree(cards / "model", tmp_path / "model")
    for folder in ("in", "notes"):
        (tmp_path / folder).mkdir()
    shutil.copy(cards / "night.parquet", tmp_path / "in")
    pd.read_parquet(cards / "night.parquet").to_csv(tmp_path / "night.csv", index=False)
    (tmp_path / "notes" / "plan.txt").write_text("mine")
    (tmp_path / "mine.csv").write_text("mine")
    (tmp_path / "link").symlink_to("in")
    return tmp_path


def everything_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_csv_is_one_ordered_file_with_no_formula(cluster, cards, tmp_path):
    rows = pd.read_parquet(cards / "night.parquet")
    rows["=note"] = (FORMULAS + HARMLESS) * 250
    rows.to_parquet(table := tmp_path / "night.parquet")
    flags = "--keep", "=note", "--partition-rows", 250
    cluster.run("score", cards / "model", table, *flags, "--out", tmp_path / "s.csv").finish()
    with open(tmp_path / "s.csv", encoding="utf-8-sig", newline="") as file:
        header, *lines = csv.reader(file)
    assert header == ["transaction", "'=note", "score", "prediction"]
    ids, notes, scores, _ = zip(*lines, strict=True)
    assert list(ids) == list(rows.transaction)
    assert list(notes) == ([f"'{formula}" for formula in FORMULAS] + HARMLESS) * 250
    assert list(map(float, scores)) == pytest.approx(
        stacking.load(cards / "model").predict_proba(rows)[:, 1]
    )


def test_csv_is_kept_if_up_to_date_and_refused_if_edited(place):
    def score(**options):
        return stacking.score(place / "model", place / "in", place / "s.csv", **options)

    score(alerts=3)
    assert score(alerts=3)["unchanged"]
    assert not score()["unchanged"]
    assert sorted(side.name for side in place.glob("_s.csv.*")) == [
        "_s.csv.manifest.json",
        "_s.csv.report.html",
    ]
    with open(place / "s.csv", "a") as file:
        file.write("called the customer")
    with pytest.raises(InputError, match="not as a job left it"):
        score(alerts=5)
    assert (place / "s.csv").read_text().endswith("customer")


@pytest.mark.parametrize(
    ("table", "out", "message"),
    [
        ("in", "in", "overlaps"),
        ("in", "in/scores", "overlaps"),
        ("in/night.parquet", "link", "overlaps"),
        ("in/*", "in/scores", "overlaps"),
        ("n*.csv", "new.csv", "overlaps"),
        ("night.csv", "night.csv", "overlaps"),
        ("in", "model", "overlaps"),
        ("in", "notes", "no such job wrote"),
        ("in", "notes/plan.txt", "is a file"),
        ("in", "mine.csv", "not as a job left it"),
    ],
)
def test_scoring_refuses_and_touches_nothing(cluster, place, table, out, message):
    before = everything_in(place)
    assert message in cluster.run("score", "model", table, "--out", out, cwd=place).finish(2).err
    assert everything_in(place) == before


@pytest.mark.parametrize("out", ["in", "notes", "scores"])
def test_training_refuses_and_touches_nothing(cluster, place, out):
    stacking.score(place / "model", place / "in", place / "scores")
    command, before = train_arguments(place / "in", place / out), everything_in(place)
    cluster.run(*command).finish(2)
    assert everything_in(place) == before


def test_file_that_is_added_while_the_job_runs_stops_it(cluster, place):
    stacking.score(place / "model", place / "in", place / "scores")
    command = "score", "model", "night.csv", "--out", "scores"
    with cluster.run(*command, cwd=place, freeze=(r"rename .*report\.joined$", 1)) as job:
        assert job.until_frozen()
        (place / "scores" / "review.txt").write_text("mine")
        before = everything_in(place / "scores")
        assert "review.txt" in job.finish(2).err
    assert everything_in(place / "scores") == before


def test_where_folders_cannot_be_exchanged_a_cut_swap_is_undone(place, monkeypatch):
    monkeypatch.setattr(local_folder, "exchange", lambda *_: False)
    stacking.score(place / "model", place / "night.csv", place / "scores")
    stacking.score(place / "model", place / "in", place / "scores", keep="amount")
    assert "amount" in pd.read_parquet(place / "scores")
    earlier = contents(place / "scores")
    (place / "scores").rename(
        place / ".scores.previous"
    )  # as a kill between the two renames leaves it
    with pytest.raises(InputError, match="no column"):
        stacking.score(place / "model", place / "in", place / "scores", keep="absent")
    assert contents(place / "scores") == earlier
    assert not list(place.glob(".scores*"))

"""A model says what it was made from, and its recipe trains it again."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LogisticRegression

import stacking
from stacking.cli.main import main
from stacking.jobs import inspect
from tests.support.tables import mixed_table

ABSENT = {"learner": "lightgbm", "name": "absent", "when": {"installed": "no_such_library"}}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    frame = mixed_table(900).assign(key=range(900))
    frame["at"] = pd.date_range("2024-01-01", periods=900, freq="2h")
    frame.drop(columns="y").to_parquet(tmp_path / "rows.parquet")
    frame.loc[frame.y == 1, ["key"]].to_csv(tmp_path / "frauds.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_written_recipe_trains_the_same_model_from_another_folder(folder, monkeypatch):
    first = stacking.train(
        "rows.parquet",
        "y",
        "first",
        recipe={"extends": "fast", "learners": [ABSENT], "repeats": "auto"},
        id="key",
        time="at",
        gap="2d",
        labels="frauds.csv",
        seed=7,
        threshold="recall=0.8",
        time_limit="1h",
        checkpoints="none",
    )
    origin = first["origin"]
    [file] = origin["inputs"]["table"]["files"]
    assert file["size"] == (folder / "rows.parquet").stat().st_size and file["version"]
    assert origin["period"]["start"].startswith("2024-01-01") and origin["seed"] == 7

    shown = CliRunner().invoke(main, ["inspect", "first", "--out", "again.toml"]).output
    report = (folder / "first" / "report.html").read_text()
    for text in (file["version"], "frauds.csv", "--gap 2d", "2024-03-15", "lightgbm 4."):
        assert text in shown and text in report
    written = tomllib.loads((folder / "again.toml").read_text())
    assert [learner["name"] for learner in written["learners"]] == ["generated_boost", "net"]
    assert written["repeats"] == 3 and "as_of" in written and "time_limit" not in written

    monkeypatch.chdir("/")
    rows = folder / "rows.parquet"
    second = stacking.train(rows, out=folder / "second", recipe=folder / "again.toml")
    assert second["threshold"] == first["threshold"]
    frame = pd.read_parquet(rows)
    np.testing.assert_array_equal(
        *(stacking.load(folder / name).predict_proba(frame) for name in ("first", "second"))
    )


def test_no_recipe_is_written_that_would_not_work_or_would_replace_another(tmp_path):
    frame = mixed_table(300)
    mine = tmp_path / "mine.toml"
    mine.write_text("seed = 1")
    stacking.train(frame, "y", tmp_path / "plain", learners=[{"learner": "logistic"}])
    with pytest.raises(stacking.InputError, match="did not write it"):
        inspect(tmp_path / "plain", out=mine)
    assert mine.read_text() == "seed = 1"

    stacking.train(frame, "y", tmp_path / "own", learners=[{"learner": LogisticRegression(C=2)}])
    metrics = json.loads((tmp_path / "own" / "metrics.json").read_text())
    assert metrics["origin"]["recipe"]["learners"][0]["learner"] == "LogisticRegression(C=2)"
    with pytest.raises(stacking.InputError, match="cannot hold LogisticRegression"):
        inspect(tmp_path / "own", out=tmp_path / "own.toml")

    (tmp_path / "plain" / "metrics.json").unlink()
    with pytest.raises(stacking.InputError, match="does not say"):
        inspect(tmp_path / "plain", out=tmp_path / "plain.toml")

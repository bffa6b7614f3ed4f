"""What a service or a notebook asks of a loaded model."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import stacking
import stacking.jobs
from tests.conftest import ROOT


@pytest.fixture(scope="module")
def night(cards):
    return pd.read_parquet(cards / "night.parquet")[:5]


def test_one_row_scores_as_it_does_in_a_frame(cards, night):
    model = stacking.load(cards / "model")
    expected = model.predict_proba(night)
    records = night.to_dict("records")
    for rows in (records, night.to_dict("list"), night.set_index(model.columns[0])):
        np.testing.assert_array_equal(model.predict_proba(rows), expected)
    for row in (records[2], night.iloc[2]):
        np.testing.assert_allclose(model.predict_proba(row), expected[[2]])
    blank = night[:1].copy()
    blank[model.columns] = np.nan
    np.testing.assert_allclose(
        model.predict_proba(dict.fromkeys(model.columns)), model.predict_proba(blank)
    )


def test_it_explains_as_the_job_does(cards, night):
    model = stacking.load(cards / "model")
    expected = stacking.explain(cards / "model", night, night.transaction[1])
    del expected["transaction"]
    assert model.explain(night.iloc[1]) == expected
    assert model.explain(night)[1]["score"] == pytest.approx(expected["score"])


def test_the_importances_are_in_the_model(cards, tmp_path):
    stacking.load(cards / "model").save(tmp_path / "alone")
    model = stacking.load(tmp_path / "alone")
    reported = pd.Series(json.loads((cards / "model" / "metrics.json").read_text())["importance"])
    np.testing.assert_allclose(model.feature_importances_, reported[model.columns] / reported.sum())


def test_format_1_takes_its_importances_from_its_own_metrics(tmp_path):
    shutil.copy(ROOT / "tests/released/format-1/binary/model.npz", tmp_path)
    model = stacking.load(tmp_path)
    assert not hasattr(model, "feature_importances_")
    metrics = {
        "model_hash": stacking.jobs.inspect(tmp_path)["model_hash"],
        "importance": {model.columns[1]: 3.0, model.columns[0]: 1.0},
    }
    (tmp_path / "metrics.json").write_text(json.dumps(metrics))
    for path in (tmp_path, tmp_path / "model.npz"):
        assert list(stacking.load(path).feature_importances_[:2]) == [0.25, 0.75]


def test_the_documented_mlflow_round_trip(cards, night, tmp_path):
    if not importlib.util.find_spec("mlflow"):
        pytest.skip("MLflow is not installed")
    manual = (ROOT / "docs" / "python.md").read_text()
    [example] = re.findall(r"```python\n(import mlflow.*?)```", manual, re.DOTALL)
    shutil.copytree(cards / "model", tmp_path / "model")
    night.to_parquet(tmp_path / "night.parquet")
    before = "import pandas\nframe = pandas.read_parquet('night.parquet')"
    after = "import numpy\nnumpy.save('scores.npy', scores)"
    settings = {
        "MLFLOW_TRACKING_URI": (tmp_path / "runs").as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
        "PYTHONPATH": str(ROOT),
    }
    done = subprocess.run(
        [sys.executable, "-c", "\n".join([before, example, after])],
        cwd=tmp_path,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    expected = stacking.load(cards / "model").predict_proba(night)[:, 1]
    np.testing.assert_array_equal(np.load(tmp_path / "scores.npy"), expected)

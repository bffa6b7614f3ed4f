"""Models and scores that a release stored must open, whole, in every later one.

The folder of a released format never changes. Until its release, the newest is written again by
`python -m tests.model.test_released_formats`.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stacking
from stacking import jobs
from stacking.model.records import TAGGED_RECORDS
from stacking.model.stack import FORMAT_VERSION, Stack
from tests.conftest import train_on
from tests.support.tables import mixed_table

RELEASED = Path(__file__).parent.parent / "released"
FOLDERS = sorted(path.parent for path in RELEASED.glob("*/*/rows.parquet"))
THIS_FORMAT = RELEASED / f"format-{FORMAT_VERSION}"
# An opaque form depends on its library's version, and only it has a frame.
NEVER_IN_A_SAMPLE = {"opaque", "frame", "frame_categories"}

for_each_sample = pytest.mark.parametrize(
    "folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}/{folder.name}"
)


def record_listing():
    """A line for each tag, with the names of its fields."""
    return [
        f"{tag}: {' '.join(sorted(field.name for field in fields(kind)))}"
        for tag, kind in sorted(TAGGED_RECORDS.items())
    ]


def score_sample(model, folder, out):
    history = next(folder.glob("history.parquet"), None)
    stacking.score(model, folder / "rows.parquet", out, history=history)


@for_each_sample
def test_it_scores_as_it_did_and_its_scores_can_be_judged(folder, tmp_path):
    score_sample(folder / "model.npz", folder, tmp_path / "scores")
    then = pd.read_parquet(folder / "scores")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "scores"), then, atol=1e-5, rtol=1e-5)
    assert jobs.evaluate(folder / "scores", folder / "rows.parquet")["rows"] == len(then)


@for_each_sample
def test_saved_again_in_this_format_it_scores_the_same(folder, tmp_path):
    stack = Stack.from_bytes((folder / "model.npz").read_bytes(), "model.npz")
    (tmp_path / "model.npz").write_bytes(stack.to_bytes())
    score_sample(tmp_path / "model.npz", folder, tmp_path / "scores")
    now = pd.read_parquet(tmp_path / "scores")
    then = pd.read_parquet(folder / "scores")
    pd.testing.assert_frame_equal(
        now.select_dtypes("number"), then.select_dtypes("number"), atol=1e-5, rtol=1e-5
    )


def test_the_tags_and_fields_are_those_of_this_format():
    """If this format is released, a change needs a new one: see `stacking/model/upgrades.py`."""
    assert record_listing() == (THIS_FORMAT / "records.txt").read_text().splitlines()


def test_this_format_has_a_sample_of_every_record():
    stored = b"".join(path.read_bytes() for path in THIS_FORMAT.glob("*/model.npz"))
    absent = {tag for tag in TAGGED_RECORDS if f'["{tag}",{{'.encode() not in stored}
    assert absent == NEVER_IN_A_SAMPLE


def test_a_process_that_only_loads_a_model_knows_every_tag():
    code = "from stacking.model import records, stack;print(*sorted(records.TAGGED_RECORDS))"
    known = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert known.split() == sorted(TAGGED_RECORDS)


def sample_recipes():
    """By task. Together they use every form."""
    trees = {"learner": "lightgbm", "params": {"n_estimators": 4, "num_leaves": 5}}
    cleaning = [
        {"step": "drop", "constant": True},
        {"step": "replace", "sentinel": 0},
        {"step": "log1p"},
    ]
    shapes = [
        {"step": "kernel_pca", "components": 3},
        {"step": "mixture", "components": 2},
        {"step": "histogram"},
    ]
    learners = [
        trees | {"steps": [{"step": "pairs", "min_categories": 2}]},
        {"learner": "mlp", "params": {"hidden_layer_sizes": [3]}, "steps": [{"step": "rank"}]},
        trees | {"steps": [{"step": "generate", "formulas": 2, "crosses": 8}]},
        {"learner": "net", "params": {"hidden": [3], "knots": 4, "min_steps": 10}},
        *({"learner": name, "steps": shapes} for name in ("knn", "svc", "qda")),
    ]
    return {
        "binary": {
            "steps": cleaning,
            "learners": learners,
            "meta": {"learner": "mean"},  # which drops no learner
            "feature": ["a", "b", "d", "one", "colour", "side", "born"],
        },
        "multiclass": {
            "learners": [trees, {"learner": "svc"}],
            "output": "logit",
            "meta": {"learner": "mean"},
        },
        "regression": {
            "learners": [trees, {"learner": "svc", "transform": "log"}],
            "segment": "side",
            "meta": {"learner": "mean"},
        },
        "screen": {"learners": [trees | {"params": {"n_estimators": 20}}], "screen": True},
        "binned": {"learners": [trees], "max_cells": 1000},
        "history": {
            "learners": [trees],
            "time": "at",
            "entity": ["side", "payer", "payee"],
            "gap": "1h",
        },
    }


def write_sample(folder, frame, recipe):
    folder.mkdir(parents=True)
    if "entity" in recipe:
        frame = frame.assign(payer=frame.key, payee=frame.key ^ 1)  # a two-way pair
        frame[:-60].to_parquet(folder / "history.parquet")
    frame[-60:].to_parquet(folder / "rows.parquet")
    with tempfile.TemporaryDirectory() as scratch:
        summary = train_on(frame[:-60], Path(scratch), recipe=recipe, id="key", drop="shop")
        shutil.copy(Path(summary["model"]) / "model.npz", folder)
    scores = folder / "scores"
    score_sample(folder / "model.npz", folder, scores)
    (scores / "_report.html").unlink()
    manifest = (scores / "_manifest.json").read_text().replace(str(folder.resolve()), ".")
    (scores / "_manifest.json").write_text(json.dumps(json.loads(manifest) | {"drift": None}))


def write_samples():
    frame = mixed_table(260).assign(key=range(260), one=1)
    frame["side"] = np.where(frame.c > 0, "east", "west")
    frame["born"] = pd.Timestamp("2000-01-01") + pd.to_timedelta(frame.b * 2000, "D")
    targets = {
        "binary": frame.y,
        "multiclass": frame.y + (frame.b > 0),
        "regression": np.exp(frame.a + frame.b),
        "binned": frame.y,
        "history": frame.y,
    }
    shutil.rmtree(THIS_FORMAT, ignore_errors=True)
    for task, recipe in sample_recipes().items():
        two_folds = recipe | {"folds": {"count": 2}}
        if "screen" in recipe:  # a small table gets none
            table = mixed_table(12_000, positives=0.03, signal=2).assign(key=range(12_000))
        else:
            table = frame.assign(y=targets[task])
        if "time" in recipe:
            table["at"] = pd.date_range("2024-01-01", periods=len(table), freq="2h")
        write_sample(THIS_FORMAT / task, table, two_folds)
    (THIS_FORMAT / "records.txt").write_text("\n".join(record_listing()) + "\n")


if __name__ == "__main__":
    write_samples()

"""Models and scores that a release stored must open, whole, in every later one.

Each folder in `released/` was written once, by `python -m tests.model.test_released_formats`, and never changes.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stacking
from stacking import jobs
from stacking.model.records import Record
from stacking.model.stack import FORMAT_VERSION

RELEASED = Path(__file__).parent.parent / "released"
FOLDERS = sorted(path.parent for path in RELEASED.glob("*/*/rows.parquet"))
NEVER_IN_A_MODEL = {
    "Form",
    "Anchored",
    "Opaque",
}  # two are abstract, and the third depends on its library's version


@pytest.mark.parametrize(
    "folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}/{folder.name}"
)
def test_it_scores_as_it_did_and_its_scores_can_be_judged(folder, tmp_path):
    stacking.score(folder / "model.npz", folder / "rows.parquet", tmp_path / "scores")
    then = pd.read_parquet(folder / "scores")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "scores"), then, atol=1e-5, rtol=1e-5)
    assert jobs.evaluate(folder / "scores", folder / "rows.parquet")["rows"] == len(then)


def test_this_format_has_a_sample_of_every_record():
    stored = b"".join(
        path.read_bytes() for path in (RELEASED / f"format-{FORMAT_VERSION}").glob("*/model.npz")
    )
    names = {
        name
        for name, kind in Record.classes_by_name.items()
        if kind.__module__.startswith("stacking.model")
    }
    assert {name for name in names if f'["{name}",'.encode() not in stored} == NEVER_IN_A_MODEL


def write_samples():
    import json
    import shutil
    import tempfile

    from tests.conftest import train_on
    from tests.support.tables import mixed_table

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
        *({"learner": name, "steps": shapes} for name in ("knn", "svc", "qda")),
    ]
    recipes = {
        "binary": {
            "steps": cleaning,
            "learners": learners,
            "feature": ["a", "b", "d", "one", "colour", "side", "born"],
        },
        "multiclass": {
            "learners": [trees, {"learner": "svc"}],
            "output": "logit",
            "meta": {"learner": "mean"},
        },
        "regression": {"learners": [trees, {"learner": "svc"}], "segment": "side"},
    }
    frame = mixed_table(260).assign(
        key=range(260), one=1, side=lambda frame: np.where(frame.c > 0, "east", "west")
    )
    frame["born"] = pd.Timestamp("2000-01-01") + pd.to_timedelta(frame.b * 2000, "D")
    for task, recipe in recipes.items():
        y = {
            "binary": frame.y,
            "multiclass": frame.y + (frame.b > 0),
            "regression": frame.a + frame.b,
        }[task]
        (folder := RELEASED / f"format-{FORMAT_VERSION}" / task).mkdir(parents=True)
        frame.assign(y=y)[200:].to_parquet(folder / "rows.parquet")
        with tempfile.TemporaryDirectory() as scratch:
            rows, options = frame.assign(y=y)[:200], {"id": "key", "drop": "shop"}
            model = Path(
                train_on(rows, Path(scratch), recipe=recipe | {"folds": {"count": 2}}, **options)[
                    "model"
                ]
            )
            shutil.copy(model / "model.npz", folder)
        stacking.score(folder / "model.npz", folder / "rows.parquet", folder / "scores")
        (folder / "scores" / "_report.html").unlink()
        manifest = json.loads(
            (folder / "scores" / "_manifest.json").read_text().replace(str(folder.resolve()), ".")
        )
        (folder / "scores" / "_manifest.json").write_text(json.dumps(manifest | {"drift": None}))


if __name__ == "__main__":
    write_samples()

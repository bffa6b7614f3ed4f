"""Invariant 1: no label reaches a fit that predicts its row."""

import numpy as np
import pandas as pd
import pytest

from tests.conftest import train_on
from tests.support.tables import meta_train, mixed_table, number_table

EVERY_STEP = {
    "steps": [
        {"step": "drop", "constant": True, "duplicate": True},
        {"step": "replace", "columns": ["a"], "sentinel": -999, "value": "most_frequent"},
        {"step": "log1p", "columns": ["amount"]},
        {"step": "iqr", "most_correlated": 2, "within": "positive"},
        {"step": "pairs", "min_categories": 2},
    ],
    "learners": [
        {
            "learner": "lightgbm",
            "patience": 5,
            "params": {"n_estimators": 40},
            "steps": [{"step": "undersample", "share": 0.8}, {"step": "smote"}],
        },
        {
            "learner": "mlp",
            "patience": 2,
            "params": {"max_iter": 8},
            "steps": [{"step": "rank"}, {"step": "smote"}],
        },
        {
            "learner": "knn",
            "steps": [{"step": "pca"}, {"step": "mixture", "components": 2}, {"step": "histogram"}],
        },
        {"learner": "logistic", "search": {"params": {"C": [0.001, 1, 100]}}},
    ],
}


def test_labels_of_a_fold_change_none_of_its_outputs(tmp_path):
    frame = mixed_table().assign(part=lambda frame: np.arange(len(frame)) % 3)
    recipe = EVERY_STEP | {"folds": {"column": "part"}}
    train_on(frame, tmp_path / "before", recipe=recipe)
    frame.loc[frame.part == 1, "y"] = np.random.default_rng(0).integers(2, size=400)
    train_on(frame, tmp_path / "after", recipe=recipe)
    before, after = (
        meta_train(tmp_path / name).drop(columns=["y", "stack"]) for name in ("before", "after")
    )
    pd.testing.assert_frame_equal(
        before[before.fold == 1], after[after.fold == 1], check_exact=True
    )
    assert (before[before.fold == 0] != after[after.fold == 0]).drop(columns="fold").any().all()


@pytest.mark.parametrize("recipe", [EVERY_STEP, "default"])
def test_noise_labels_score_as_chance(tmp_path, recipe):
    frame = mixed_table(2500, signal=0, positives=0.1)
    scores = train_on(frame, tmp_path, recipe=recipe)["out_of_fold"]["scores"]
    standard_error = np.sqrt((2500 + 1) / (12 * 250 * 2250))
    assert scores["stack"]["roc_auc"] == pytest.approx(0.5, abs=3 * standard_error)
    assert (
        max(own["roc_auc"] for own in scores.values()) < 0.5 + 3 * standard_error
    )  # a leak only ever raises it


@pytest.mark.parametrize(
    "options",
    [{"max_cells": 12_000}, {"segment": "region"}, {"max_cells": 12_000, "time": "at"}],
    ids=["the cap", "segments", "time with the cap"],
)
def test_no_way_to_outputs_lets_a_learner_recall_its_rows(tmp_path, options):
    frame = number_table(3000, signal=0, positives=0.4).assign(region=np.arange(3000) % 4)
    if "time" in options:
        frame["at"] = pd.date_range("2020-01-01", periods=3000, freq="h")
    frame.loc[:39, "region"] = 9  # too small for fits of its own
    recipe = {
        "learners": [{"learner": "decision_tree"}],
        "meta": {"learner": "decision_tree"},
    } | options
    result = train_on(frame, tmp_path, recipe=recipe)
    assert (result["rows"]["fitted"] < 2500) == ("max_cells" in options)
    assert max(scores["roc_auc"] for scores in result["out_of_fold"]["scores"].values()) < 0.54


@pytest.mark.parametrize(
    "options",
    [
        {"max_cells": 12_000, "folds": {"column": "part"}},
        {"segment": "region", "folds": {"column": "part"}},
        {"max_cells": 12_000, "time": "at"},
    ],
    ids=["the cap", "segments", "time with the cap"],
)
def test_labels_of_rows_that_are_not_fitted_change_no_output(tmp_path, options):
    key = np.arange(3000)
    frame = number_table(3000, positives=0.5).assign(key=key, part=key % 3, region=key % 2)
    frame["at"] = pd.date_range("2020-01-01", periods=3000, freq="h")
    recipe = {"learners": [{"learner": "decision_tree"}], "id": "key"} | options
    train_on(frame, tmp_path / "before", recipe=recipe)
    before = meta_train(tmp_path / "before")
    last_fold = before.fold == before.fold.max()
    # The sampling reads the totals of the classes, so the labels only change places.
    changed = before.key[last_fold].to_numpy()
    frame.loc[changed, "y"] = np.random.default_rng(0).permutation(frame.y[changed])
    train_on(frame, tmp_path / "after", recipe=recipe)
    after = meta_train(tmp_path / "after")
    assert not before.y.equals(after.y)
    pd.testing.assert_series_equal(before.decision_tree[last_fold], after.decision_tree[last_fold])


def test_smote_tells_a_search_nothing_of_its_held_rows(tmp_path):
    """On noise, a deep forest looks best only if the children of held rows are fitted."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 20))).add_prefix("x")
    frame["y"] = (frame.index % 10 == 0).astype(int)
    search = {"params": {"max_depth": [1, 12]}}
    learner = {
        "learner": "random_forest",
        "params": {"n_estimators": 15},
        "steps": [{"step": "smote"}],
    }
    recipe = {"folds": {"count": 2}, "learners": [learner | {"search": search}]}
    train_on(frame, tmp_path / "searched", recipe=recipe)
    recipe["learners"] = [learner | {"params": {"n_estimators": 15, "max_depth": 1}}]
    train_on(frame, tmp_path / "shallow", recipe=recipe)
    pd.testing.assert_frame_equal(
        meta_train(tmp_path / "searched"), meta_train(tmp_path / "shallow")
    )


def test_a_meta_model_that_memorises_is_judged_on_other_rows(tmp_path):
    recipe = {"learners": [{"learner": "logistic"}], "meta": {"learner": "decision_tree"}}
    result = train_on(mixed_table(signal=0), tmp_path, recipe=recipe)
    assert result["out_of_fold"]["scores"]["stack"]["roc_auc"] < 0.56


def test_a_group_never_informs_its_own_fold(tmp_path):
    random = np.random.default_rng(0)
    person = random.integers(300, size=2400)
    frame = pd.DataFrame(
        {"person": person, "mark": random.normal(size=300)[person] + random.normal(size=2400) / 1e4}
    )
    frame["y"] = (random.integers(2, size=300)[person] + (random.random(2400) < 0.05)) % 2
    recipe = {"learners": [{"learner": "knn"}]}
    shuffled = train_on(frame, tmp_path, recipe=recipe, drop="person")["out_of_fold"]["scores"][
        "knn"
    ]["roc_auc"]
    grouped = train_on(frame, tmp_path, recipe=recipe, group="person")["out_of_fold"]["scores"][
        "knn"
    ]["roc_auc"]
    assert shuffled > 0.85 and grouped < 0.6
    folds = meta_train(tmp_path).fold
    assert folds.groupby(person).nunique().max() == 1
    assert folds.value_counts().min() > 0.9 * 2400 / 5


def test_forward_folds_see_neither_the_future_nor_the_gap(tmp_path):
    frame = mixed_table(3000).assign(
        at=pd.date_range("2020-01-01", periods=3000, freq="h"), key=np.arange(3000)
    )
    options = {"id": "key", "gap": "7d", "recipe": EVERY_STEP}
    result = train_on(frame, tmp_path / "before", **options)
    assert result["folds"]["kind"] == "forward" and "ordered by at" in " ".join(result["notes"])
    before = meta_train(tmp_path / "before")
    assert before.fold.is_monotonic_increasing and before.key.min() >= 3000 / 6 + 7 * 24
    first_unseen = before[before.fold == 2].key.min() - 7 * 24
    for name, start, is_same in (
        ("gap", first_unseen, True),
        ("earlier", first_unseen - 48, False),
    ):
        train_on(
            frame.assign(y=frame.y.mask(frame.key >= start, 1 - frame.y)),
            tmp_path / name,
            **options,
        )
        after = meta_train(tmp_path / name)
        outputs = [meta[meta.fold == 2].drop(columns=["y", "stack"]) for meta in (before, after)]
        assert outputs[0].equals(outputs[1]) == is_same

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import stacking
from stacking.recipes.recipe import read_recipe
from stacking.simulation import segmented_tables
from tests.conftest import train_on
from tests.support.tables import meta_train

LINEAR = {
    "learners": [{"learner": "logistic", "scale": False}, {"learner": "qda"}],
    "pooled": {"learner": "logistic", "scale": False},
}


def shops(sizes, seed=0):
    """The sign of the effect of `a` differs by shop, so that one model for all learns nothing from
    it.
    """
    random = np.random.default_rng(seed)
    shop = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    frame = pd.DataFrame(
        {
            "shop": [f"s{each}" for each in shop],
            "a": random.normal(size=len(shop)),
            "b": random.normal(size=len(shop)),
        }
    )
    return frame.assign(
        y=(3 * frame.a * (-1) ** shop + frame.b + random.logistic(size=len(shop)) > 0).astype(int)
    )


def fitted(rows):
    return LogisticRegression(max_iter=1000).fit(rows[["a", "b"]], rows.y)


def test_each_segment_has_its_own_fits_and_the_rest_fall_back(tmp_path):
    frame = shops([300, 300, 20, 200])
    frame.loc[frame.shop == "s3", "y"] = 1
    result = train_on(frame, tmp_path, recipe=LINEAR, segment="shop", partition_rows=100)
    assert result["segments"] == {"total": 4, "fitted": 2, "pooled": 2}
    ours = meta_train(tmp_path)
    for shop, source in (
        ("s0", frame.shop == "s0"),
        ("s1", frame.shop == "s1"),
        ("s2", True),
        ("s3", True),
    ):
        held = (frame.shop == shop) & (ours.fold == 2)
        expected = fitted(frame[source & (ours.fold != 2)]).predict_proba(frame[held][["a", "b"]])[
            :, 1
        ]
        np.testing.assert_allclose(ours.logistic[held], expected, atol=1e-5)
    new = shops([100, 100, 10, 10, 10], seed=1)
    new.to_parquet(tmp_path / "new.parquet")
    assert (
        stacking.score(
            result["model"], tmp_path / "new.parquet", tmp_path / "scores", partition_rows=37
        )["rows"]["pooled"]
        == 30
    )
    model, unseen = stacking.load(result["model"]), new[new.shop == "s4"]
    np.testing.assert_allclose(
        pd.read_parquet(tmp_path / "scores").score, model.predict_proba(new)[:, 1], atol=1e-9
    )
    expected = np.mean(
        [
            fitted(frame[ours.fold != fold]).predict_proba(unseen[["a", "b"]])[:, 1]
            for fold in range(5)
        ],
        axis=0,
    )
    np.testing.assert_allclose(model.transform(unseen), np.c_[expected, expected], atol=1e-5)


@pytest.mark.parametrize("recipe", ["default", LINEAR | {"refit": True, "max_cells": 3000}])
def test_any_recipe_can_be_segmented_in_an_estimator(recipe):
    frame, new = shops([400, 400]), shops([300, 300], seed=1)
    stack = stacking.StackClassifier(recipe=recipe, segment="shop", cv=3).fit(
        frame.drop(columns="y"), frame.y
    )
    assert roc_auc_score(new.y, stack.predict_proba(new)[:, 1]) > 0.88
    assert len(stack.meta_train_) == 800 and stack.metrics_["scores"]["stack"]["roc_auc"] > 0.88


def test_a_failure_names_the_segment_the_fold_and_the_learner(tmp_path):
    frame = shops([300, 300])
    frame.loc[frame.shop == "s1", "y"] = (np.arange(300) < 30).astype(int)
    with pytest.raises(
        stacking.StackingError, match="Learner nusvc on fold 0 of segment 's1' failed.*infeasible"
    ):
        train_on(frame, tmp_path, recipe={"learners": [{"learner": "nusvc"}]}, segment="shop")


@pytest.mark.parametrize(
    ("name", "has_unlabeled", "least"),
    [("segmented", True, 0.955), ("segmented-nightly", False, 0.955)],
)
def test_built_in_recipes_near_the_ceiling(tmp_path, name, has_unlabeled, least):
    frame, test = (table.to_pandas() for table in segmented_tables(3, columns=60))
    test.to_parquet(path := tmp_path / "test.parquet")
    recipe = read_recipe(name) | {"repeats": 2}
    recipe["levels"] = [level | {"repeats": 1} for level in recipe.get("levels", [])]
    result = train_on(
        frame,
        tmp_path,
        "target",
        recipe,
        segment="segment",
        id="id",
        test=path,
        unlabeled=path if has_unlabeled else None,
    )
    assert result["folds"]["kind"] == ("mixture" if has_unlabeled else "stratified")
    assert result["test"]["scores"]["stack"]["roc_auc"] > least


def test_an_empty_segment_column_is_refused(tmp_path):
    with pytest.raises(stacking.InputError, match="'shop' of .* is empty"):
        train_on(shops([100]).assign(shop=np.nan), tmp_path, segment="shop")

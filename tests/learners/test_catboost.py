"""What is CatBoost's own. test_every_family.py covers the rest."""

import sys
import tempfile

import numpy as np
import pytest
from catboost import CatBoostRegressor

import stacking
from stacking.model.opaque import Opaque
from stacking.model.records import digest
from stacking.model.trees import Trees
from tests.conftest import QUICK, train_on
from tests.learners.problems import (
    SETTING,
    awkward_rows,
    fit_rows,
    form_output,
    library_output,
    problem,
    small_learner,
    to_form,
)
from tests.support.tables import mixed_table


@pytest.mark.parametrize(
    ("classes", "params"),
    [
        (0, {}),
        (0, {"loss_function": "Quantile:alpha=0.8", "nan_mode": "Max"}),
        (0, {"grow_policy": "Lossguide"}),
        (2, {"depth": 9, "boost_from_average": True}),
        (2, {"depth": 0}),
        (2, {"ignored_features": [1], "model_shrink_rate": 0.1}),
        (3, {"grow_policy": "Depthwise", "nan_mode": "Max"}),
    ],
)
def test_trees_equal_the_library_on_awkward_values(classes, params):
    random = np.random.default_rng(0)
    x, y = problem(classes)
    x[:, :2][random.random((len(x), 2)) < 0.2] = np.nan
    estimator = small_learner("catboost", classes, params).estimator.fit(x, y)
    converted = to_form(estimator, x, y, classifies=classes > 0)
    assert isinstance(converted.form, Trees)
    new = awkward_rows(converted.form, x, random)
    expected = library_output(estimator, new, classes)
    np.testing.assert_allclose(form_output(converted, new, classes), expected, atol=1e-9, rtol=0)


def test_a_loss_that_no_form_covers_goes_opaque():
    x, y = problem(0)
    estimator = CatBoostRegressor(
        3, loss_function="Poisson", silent=True, allow_writing_files=False
    )
    estimator.fit(x, np.abs(y))
    form, _ = to_form(estimator, x, y, classifies=False)
    assert isinstance(form, Opaque)
    np.testing.assert_array_equal(form.apply(x.T)[0], estimator.predict(x))


def test_its_own_parameters_mean_patience_and_one_thread(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    x, y = problem(2)
    rows = fit_rows(x, np.random.default_rng(0).permutation(y), 2)
    loud = {"n_estimators": 500, "early_stopping_rounds": 5, "thread_count": 8, "verbose": 10}
    learner = small_learner("catboost", 2, loud)
    trees = learner.fit(rows, SETTING).form

    assert len(trees.sizes) < 50
    assert learner.estimator.get_params()["thread_count"] == 1
    assert not list(tmp_path.iterdir())
    patient = small_learner("catboost", 2, {"n_estimators": 500}, patience=5)
    assert digest(patient.fit(rows, SETTING).form) == digest(trees)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_constant_columns_give_the_prior(classes):
    x = np.ones((40, 2))
    y = np.minimum(np.arange(40) % 4, max(classes - 1, 1))
    fitted = small_learner("catboost", classes).fit(fit_rows(x, y, classes), SETTING)
    expected = [0.25, 0.25, 0.5] if classes == 3 else [0.75]
    np.testing.assert_allclose(form_output(fitted, x, classes)[:, 0], expected, atol=1e-6)


def test_a_model_trains_and_then_scores_without_the_library(tmp_path, monkeypatch):
    frame = mixed_table(600)
    learner = {"learner": "catboost", "patience": 5, "params": {"iterations": 20}}
    learner["search"] = {"params": {"depth": [2, 4]}, "folds": 2}
    recipe = QUICK | {"learners": [learner]}
    result = train_on(frame, tmp_path, recipe=recipe)
    assert result["out_of_fold"]["scores"]["catboost"]["roc_auc"] > 0.7

    monkeypatch.setitem(sys.modules, "catboost", None)
    assert stacking.load(result["model"]).predict_proba(frame).shape == (600, 2)
    with pytest.raises(stacking.InputError, match=r"pip install 'dask-stacking\[catboost\]'"):
        train_on(frame, tmp_path, recipe=recipe)

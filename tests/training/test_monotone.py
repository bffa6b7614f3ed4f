"""The served score moves one way with a column, whatever the rows say."""

import numpy as np
import pandas as pd
import pytest

import stacking

MONOTONE = {"debt": "+", "age": "-"}
TREES = {"n_estimators": 20}
BOOSTER = {"learner": "lightgbm", "params": TREES}
RECIPES = {
    "default": "default",
    "every family": {
        "learners": [
            BOOSTER | {"steps": [{"step": "log1p"}, {"step": "smote"}, {"step": "generate"}]},
            {"learner": "logistic", "steps": [{"step": "rank"}]},
            {"learner": "decision_tree"},
            {"learner": "extra_trees", "params": TREES},
            {"learner": "histogram_forest", "params": TREES},
            {"learner": "catboost", "params": {"iterations": 20}},
            {"learner": "xgboost.XGBClassifier", "params": TREES},
            {"learner": "sklearn.ensemble.HistGradientBoostingClassifier"},
        ],
        "folds": {"count": 2},
        "meta": {"learner": "mean"},
    },
    "later levels": {
        "learners": [BOOSTER, {"learner": "logistic"}],
        "levels": [{"learners": [BOOSTER], "reads": ["features", 1]}],
        "meta": {"learner": "logistic", "reads": [1, 2]},
    },
    "binned": {"learners": [BOOSTER], "max_cells": 8000},
    "segments": {"learners": [BOOSTER], "segment": "region"},
}


def applicants(rows, seed):
    """The true risk goes up and down with both columns."""
    random = np.random.default_rng(seed)
    debt, age, income = random.normal(size=(3, rows))
    margins = 2 * np.sin(3 * debt) + debt * income + np.abs(age) - age / 2 - 1
    return pd.DataFrame(
        {
            "debt": np.where(random.random(rows) < 0.05, np.nan, debt),
            "age": age.round(1),
            "income": income,
            "region": random.choice(["north", "south", "west"], rows),
            "y": (random.logistic(size=rows) < margins).astype(int),
        }
    )


def scores_along(model, column, is_regression=False):
    """(values, rows), for rising values from far below the table's to far above."""
    rows = applicants(60, seed=1)
    values = np.r_[-1e6, np.linspace(-4, 4, 81), 1e6]
    swept = pd.concat([rows.assign(**{column: value}) for value in values], ignore_index=True)
    predicted = model.predict(swept) if is_regression else model.predict_proba(swept)[:, 1]
    return np.reshape(predicted, (len(values), len(rows)))


def train(frame, folder, recipe, **options):
    return stacking.train(frame, "y", folder, recipe=recipe, checkpoints="none", **options)


@pytest.mark.parametrize("name", RECIPES)
def test_the_score_never_moves_against_a_sign(tmp_path, name):
    result = train(applicants(3000, 0), tmp_path, RECIPES[name], monotone=MONOTONE)
    model = stacking.load(tmp_path)
    rises = np.diff(scores_along(model, "debt"), axis=0)
    assert rises.min() >= -1e-9 and rises.sum(axis=0).mean() > 0.02
    assert np.diff(scores_along(model, "age"), axis=0).max() <= 1e-9
    assert list(result["skipped"]) == (["net"] if name == "default" else [])


def test_a_table_that_would_get_a_screen_gets_none(tmp_path):
    frame = applicants(20_000, 0)
    frame["y"] &= (frame.income > 1.5) & (frame.age < 0)
    recipe = {"learners": [{"learner": "lightgbm"}], "screen": True}
    assert train(frame, tmp_path, recipe)["screen"]["kind"] == "in front"
    assert train(frame, tmp_path, recipe, monotone=MONOTONE)["screen"]["kind"] == "none"


def test_an_estimator_holds_it():
    frame = applicants(1000, 0)
    model = stacking.StackClassifier(recipe="fast", monotone=MONOTONE)
    model.fit(frame.drop(columns="y"), frame.y)
    rows = pd.concat([frame.drop(columns="y")[:50].assign(debt=value) for value in range(-3, 4)])
    assert np.diff(model.predict_proba(rows)[:, 1].reshape(7, 50), axis=0).min() >= -1e-9


def test_without_the_flag_it_does(tmp_path):
    train(applicants(3000, 0), tmp_path, {"learners": [BOOSTER]})
    assert np.diff(scores_along(stacking.load(tmp_path), "debt"), axis=0).min() < -0.1


def test_a_regression_holds_it_too(tmp_path):
    frame = applicants(2000, 0)
    frame["y"] = np.exp(frame.y + frame.debt.fillna(0) / 3)
    learners = [BOOSTER | {"transform": "log"}, {"learner": "linear"}]
    train(frame, tmp_path, {"learners": learners}, monotone={"age": "+"})
    predictions = scores_along(stacking.load(tmp_path), "age", is_regression=True)
    assert np.diff(predictions, axis=0).min() >= -1e-9


def test_an_amount_holds_it_through_the_features_of_history(tmp_path):
    frame = applicants(3000, 0).rename(columns={"debt": "amount"}).dropna()
    frame["card"] = [f"c{number % 40}" for number in range(len(frame))]
    frame["at"] = pd.date_range("2024-01-01", periods=len(frame), freq="h")
    options = {"time": "at", "entity": "card", "amount": "amount", "monotone": {"amount": "+"}}
    train(frame[:-20], tmp_path, {"learners": [BOOSTER]}, **options)
    model = stacking.load(tmp_path)
    scores = [
        model.predict_proba(frame[-20:].assign(amount=value), history=frame[:-20])[:, 1]
        for value in np.linspace(-3, 3, 9)
    ]
    assert np.diff(scores, axis=0).min() >= -1e-9 and np.ptp(scores, axis=0).mean() > 0.02


@pytest.mark.parametrize(
    ("recipe", "monotone", "message"),
    [
        ({"learners": [{"learner": "mlp"}]}, MONOTONE, "Learner mlp cannot hold"),
        ({"extends": "fast", "learners": [{"learner": "knn"}]}, MONOTONE, "knn cannot hold"),
        ({"learners": [BOOSTER], "meta": {"learner": "svc"}}, MONOTONE, "cannot hold"),
        ({"learners": [BOOSTER], "steps": [{"step": "pca"}]}, MONOTONE, "Step pca mixes"),
        ("fast", {"region": "+"}, "needs a quantity"),
        ("fast", {"dept": "+"}, "not a feature.*debt"),
        ("fast", {"debt": "up"}, "'\\+' or '-'"),
    ],
)
def test_what_cannot_hold_it_is_refused(tmp_path, recipe, monotone, message):
    with pytest.raises(stacking.InputError, match=message):
        train(applicants(300, 0), tmp_path, recipe, monotone=monotone)

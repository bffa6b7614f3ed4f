"""A regression's predictions stay sensible on wild rows, and unbiased on a skewed target."""

import numpy as np
import pandas as pd
import pytest

import stacking
from stacking import InputError, StackRegressor
from stacking.learners.log_target import is_skewed
from tests.conftest import train_on


def claims(rows, seed=0):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    return x, np.exp(x.a / 2 + 0.8 * random.normal(size=rows))


def fitted(x, y, **learner):
    recipe = {"learners": [learner], "meta": {"learner": "mean"}, "folds": {"count": 3}}
    return StackRegressor(recipe=recipe).fit(x, y)


@pytest.mark.parametrize("transform", [None, "log"])
def test_a_wild_row_gets_no_wild_prediction(transform):
    x, y = claims(300)
    model = fitted(x, y, learner="linear", transform=transform)
    wild = pd.DataFrame({"a": [1e12, -1e12], "b": 0.0})
    for values in (model.predict(wild), np.asarray(model.transform(wild))):
        assert values.max() <= y.max() + np.ptp(y)
        assert values.min() >= y.min() - np.ptp(y)


def test_a_trend_still_passes_the_extremes():
    x = pd.DataFrame({"a": np.linspace(0, 1, 300)})
    y = 100 * x.a + np.random.default_rng(0).normal(size=300)
    [prediction] = fitted(x, y, learner="linear").predict(pd.DataFrame({"a": [1.8]}))
    assert prediction == pytest.approx(180, rel=0.02)


@pytest.mark.parametrize(
    "learner",
    [
        {"learner": "linear"},
        {"learner": "lightgbm", "patience": 5},
        {"learner": "extra_trees", "params": {"n_estimators": 10, "min_samples_leaf": 1}},
    ],
    ids=lambda learner: learner["learner"],
)
@pytest.mark.parametrize("zeros", [0, 0.3])
def test_predictions_from_logs_estimate_the_mean(learner, zeros):
    x, y = claims(3000)
    y[: int(zeros * len(y))] = 0
    new, _ = claims(5000, seed=1)
    predictions = fitted(x, y, transform="log", **learner).predict(new)
    assert predictions.mean() == pytest.approx(y.mean(), rel=0.08)


def test_logs_suit_a_product_in_any_unit_and_survive_saving(tmp_path):
    x, _ = claims(500)
    y = np.exp(x.a + x.b + np.random.default_rng(1).normal(size=500) / 10)
    model = fitted(x, y, learner="linear", transform="auto")
    assert model.score(x, y) > 0.9 > fitted(x, y, learner="linear").score(x, y)
    in_millions = fitted(x, y / 1e6, learner="linear", transform="auto")
    np.testing.assert_allclose(in_millions.predict(x) * 1e6, model.predict(x), rtol=1e-6)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(stacking.load(tmp_path / "model").predict(x), model.predict(x))


def test_auto_is_only_for_a_heavy_right_tail_without_negative_values():
    x, y = claims(1000)
    assert is_skewed(y)
    assert not any(map(is_skewed, [y - 1, y.max() - y, x.a + 10, 0 * y]))


@pytest.mark.parametrize(
    ("target", "message"), [("a", "never negative"), ("is_large", "is for a regression")]
)
def test_logs_of_what_has_none_are_refused(tmp_path, target, message):
    x, y = claims(200)
    recipe = {"learners": [{"learner": "linear", "transform": "log"}]}
    with pytest.raises(InputError, match=message):
        train_on(x.assign(is_large=y > 1), tmp_path, target, recipe)

"""Invariant 6: a form predicts what its library does, on unusual parameters and values too."""

import warnings
from itertools import pairwise

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, RidgeCV
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor

from stacking.learners.lightgbm_text import read_trees
from stacking.model.fit import Bank, compact
from stacking.model.gaussians import ClassDensities, Gaussians
from stacking.model.layers import Layers
from stacking.model.opaque import Opaque
from stacking.model.records import pack, unpack
from stacking.model.trees import Trees
from stacking.steps.mixtures import cluster, fit_mixture
from tests.learners.problems import (
    SETTING,
    as_fit,
    awkward_rows,
    fit_rows,
    form_output,
    library_output,
    problem,
    small_learner,
    to_form,
)

CASES = [("svc", {"kernel": kernel, "coef0": 0.3}, 3) for kernel in ("linear", "poly", "sigmoid")]
CASES += [("mlp", {"activation": activation}, 2) for activation in ("tanh", "logistic", "identity")]
CASES += [
    ("knn", {"weights": "distance"}, 3),
    ("qda", {"reg_param": 0.1}, 2),
    ("gradient_boosting", {"loss": "exponential"}, 2),
    ("adaboost", {"estimator": DecisionTreeClassifier(max_depth=3), "learning_rate": 0.5}, 3),
    ("lightgbm", {"boosting_type": "dart", "sigmoid": 0.7}, 2),
    ("lightgbm", {"boosting_type": "rf", "subsample": 0.6}, 3),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("family", "params", "classes"), CASES)
def test_other_parameters_that_a_form_covers(family, params, classes):
    x, y = problem(classes)
    new = np.vstack([problem(classes, 300, seed=1)[0], x[:20]])
    learner = small_learner(family, classes, params)
    converted = learner.fit(fit_rows(x, y, classes), SETTING)
    assert not isinstance(converted.form, Opaque)
    expected = library_output(clone(learner.estimator).fit(x, y), new, classes)
    tolerance = 1e-9 if isinstance(converted.form, Trees) else 1e-5
    np.testing.assert_allclose(
        form_output(converted, new, classes), expected, atol=tolerance, rtol=0
    )


@given(
    seed=st.integers(0, 10**6),
    leaves=st.sampled_from([2, 31, 256, 600]),
    missing=st.sampled_from([0, 0.2]),
)
def test_lightgbm_on_all_that_it_accepts(seed, leaves, missing):
    random = np.random.default_rng(seed)
    x, y = problem(0, 1500, seed)
    x[:, 3] = random.integers(70, size=len(x))
    x[:, 4] = x[:, 4].round()
    y += np.sin(x[:, 3] * 7) + x[:, 4]
    x[:, 1:][random.random((len(x), 4)) < missing] = np.nan
    params = {
        "num_leaves": leaves,
        "min_data": 1,
        "min_data_per_group": 2,
        "max_bin": 900,
        "min_data_in_bin": 1,
    }
    booster = lightgbm.train(
        params | {"verbose": -1, "num_threads": 1},
        lightgbm.Dataset(x, y, categorical_feature=[3]),
        6,
    )
    form = unpack(pack(read_trees(booster.model_to_string())))
    new = awkward_rows(form, x, random)
    np.testing.assert_allclose(
        form.apply(new.T)[0], booster.predict(new, num_threads=1), atol=1e-9, rtol=0
    )


@given(
    seed=st.integers(0, 10**6),
    depth=st.sampled_from([1, 5, None]),
    scale=st.sampled_from([1e-3, 1, 1e9]),
)
def test_scikit_learn_trees_round_to_single_precision(seed, depth, scale):
    random = np.random.default_rng(seed)
    x, y = problem(0, 600, seed)
    x = np.where(random.random(x.shape) < [0, 0, 0.2, 0.2, 0.2], np.nan, x * scale)
    tree = DecisionTreeRegressor(max_depth=depth, random_state=0).fit(x, y)
    form = to_form(tree, x, y, classifies=False).form
    new = np.nan_to_num(awkward_rows(form, x, random), nan=np.nan, posinf=1e38, neginf=-1e38)
    np.testing.assert_allclose(form.apply(new.T)[0], tree.predict(new), atol=1e-9, rtol=0)


def test_a_deep_tree_on_more_rows_than_one_walk_takes():
    x, y = problem(0)
    new, _ = problem(0, 20_001, seed=1)
    tree = DecisionTreeRegressor(random_state=0).fit(x, y)
    np.testing.assert_allclose(
        to_form(tree, x, y, classifies=False).form.apply(new.T)[0],
        tree.predict(new),
        atol=1e-9,
        rtol=0,
    )


@given(
    sizes=st.lists(st.integers(1, 20), min_size=3, max_size=5),
    rows=st.integers(0, 40),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_perceptrons_of_any_shape_equal_matrix_products(sizes, rows, dtype):
    random = np.random.default_rng(0)
    weights = [
        (random.normal(size=(after, before)) / 3).astype(dtype) for before, after in pairwise(sizes)
    ]
    biases = [random.normal(size=size).astype(dtype) for size in sizes[1:]]
    hidden = x = random.normal(size=(sizes[0], rows))
    for layer, bias in zip(weights, biases, strict=True):
        expected = layer @ hidden + bias[:, None]
        hidden = np.maximum(expected, 0)
    np.testing.assert_allclose(Layers(weights, biases).apply(x), expected, atol=1e-5, rtol=0)
    with pytest.raises(ValueError, match="layers"):
        Layers(weights, biases).apply(np.vstack([x, x]))


def test_a_tree_with_no_split():
    x = np.zeros((50, 2))
    y = np.arange(50) % 2
    for estimator in (
        lightgbm.LGBMClassifier(verbose=-1),
        RandomForestClassifier(3, random_state=0),
    ):
        converted = to_form(estimator.fit(x, y), x, y, classifies=True)
        np.testing.assert_allclose(
            form_output(converted, x, 2), library_output(estimator, x, 2), atol=1e-9
        )


def test_fits_that_share_rows_and_trees_equal_each_alone():
    x, y = problem(2)
    new, _ = problem(2, 5000, seed=1)
    x[:40] = x[40:80]  # repeated rows are one row of the pool
    y[:40] = y[40:80]
    estimators = [
        SVC(),
        SVC(kernel="poly"),
        KNeighborsClassifier(7),
        AdaBoostClassifier(),
        RandomForestClassifier(5),
    ]
    fits = []
    expected = np.zeros((len(estimators), len(new)))
    for index, estimator in enumerate(estimators):
        for fold in range(3):
            kept = np.arange(len(y)) % 3 != fold
            fitted = clone(estimator).fit(x[kept], y[kept])
            fits.append(as_fit(to_form(fitted, x[kept], y[kept], classifies=True), 2, index))
            expected[index] += library_output(fitted, new, 2)[0] / 3
    fits = compact(fits)
    assert len({id(fit.form.pool) for fit in fits[:9]}) == 1
    np.testing.assert_allclose(
        Bank(fits, len(estimators), 2, "probability").apply(new.T), expected, atol=1e-9
    )


@pytest.mark.parametrize(
    "estimator",
    [
        lightgbm.LGBMClassifier(n_estimators=5, linear_tree=True, verbose=-1),
        lightgbm.LGBMClassifier(n_estimators=5, zero_as_missing=True, verbose=-1),
        KNeighborsClassifier(p=1, algorithm="brute"),
        AdaBoostClassifier(SVC(), n_estimators=2),
        GradientBoostingClassifier(n_estimators=3, init=DecisionTreeClassifier(max_depth=1)),
    ],
)
def test_parameters_that_no_form_covers_go_opaque(estimator):
    x, y = problem(2)
    x[::3, 0] = 0
    with warnings.catch_warnings(action="ignore"):
        converted = to_form(estimator.fit(x, y), x, y, classifies=True)
    assert isinstance(converted.form, Opaque)
    np.testing.assert_allclose(
        form_output(converted, x, 2), library_output(estimator, x, 2), atol=1e-12
    )


def test_our_mixture_fit_equals_scikit_learns_from_the_same_start():
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 4)) + 4 * random.normal(size=(3, 4))[np.arange(300) % 3]
    start = cluster(x, 3, random)
    covariances = [np.cov(x[members > 0].T, bias=True) + 0.5 * np.eye(4) for members in start]
    begin = {
        "means_init": start @ x / start.sum(axis=1)[:, None],
        "precisions_init": np.linalg.inv(covariances),
    }
    library = GaussianMixture(3, reg_covar=0.5, weights_init=start.mean(axis=1), **begin).fit(x)
    ours = ClassDensities(Gaussians.of(*fit_mixture(x, start, 0.5)), 1, 3)
    # Ours takes one more step.
    np.testing.assert_allclose(ours.apply(x.T)[0], library.score_samples(x), atol=0.02)


@pytest.mark.parametrize(
    "estimator",
    [
        Lasso(0.1),
        ElasticNet(0.1),
        LinearRegression(),
        RidgeCV(),
        ExtraTreeRegressor(random_state=0),
    ],
)
def test_relatives_of_a_family_get_its_form(estimator):
    x, y = problem(0)
    converted = to_form(estimator.fit(x, y), x, y, classifies=False)
    assert not isinstance(converted.form, Opaque)
    np.testing.assert_allclose(form_output(converted, x, 0)[0], estimator.predict(x), atol=1e-5)

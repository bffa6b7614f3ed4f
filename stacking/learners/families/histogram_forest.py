"""A random forest that LightGBM grows on histograms, many times faster than on sorted columns."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from stacking.learners.converted import Converted, share_or_value
from stacking.learners.estimator import EstimatorLearner
from stacking.learners.families.lightgbm import HISTOGRAM_MIB
from stacking.learners.learner import FitSetting
from stacking.learners.lightgbm_text import read_trees
from stacking.learners.tree_forms import concatenate
from stacking.model.records import Array
from stacking.steps.step import FitRows
from stacking.threads import FOLLOW_OPENMP

FOREST_PARAMS = {
    "boosting": "rf",
    "objective": "regression",
    "subsample_freq": 1,
    "num_threads": FOLLOW_OPENMP,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "histogram_pool_size": HISTOGRAM_MIB,
}

Categories = list[int] | Literal["auto"]


class HistogramForest(EstimatorLearner):
    classifier = f"{__name__}:HistogramForestClassifier"
    regressor = f"{__name__}:HistogramForestRegressor"
    takes_missing = True
    takes_categories = True
    cost = 5
    is_quick_to_score = True

    def fit_estimator(
        self, estimator: BaseEstimator, rows: FitRows, setting: FitSetting
    ) -> Converted:
        x = rows.x.T
        categories = rows.columns.categories.tolist()
        estimator.fit(x, rows.y, sample_weight=rows.weights, categorical_feature=categories)
        return self.converted(estimator, rows)

    @classmethod
    def convert(cls, estimator: BaseEstimator, x: Array, y: Array) -> Converted:
        forests = []
        for output, booster in enumerate(estimator.boosters_):
            trees = read_trees(booster.model_to_string())
            forests.append(replace(trees, outputs=trees.outputs + output))
        return Converted(concatenate(forests, estimator.centres_), share_or_value(estimator))


class _Forests(BaseEstimator):
    """One forest for each output."""

    def __init__(
        self,
        n_estimators: int = 100,
        num_leaves: int = 256,
        min_child_samples: int = 5,
        max_features: float | None = None,
        subsample: float = 0.632,
        max_bin: int = 63,
        extra_trees: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.num_leaves = num_leaves
        self.min_child_samples = min_child_samples
        self.max_features = max_features
        self.subsample = subsample
        self.max_bin = max_bin
        self.extra_trees = extra_trees
        self.random_state = random_state

    def _grow(
        self, X: Array, targets: Array, weights: Array | None, categories: Categories
    ) -> Self:
        """`targets` is (outputs, rows)."""
        import lightgbm

        params = self.get_params() | FOREST_PARAMS
        rounds = params.pop("n_estimators")
        usual_share = max(X.shape[1] ** -0.5, 0.2)
        params["feature_fraction_bynode"] = params.pop("max_features") or usual_share
        # In this mode a tree that finds no split gives 0, not the mean. So 0 is made the mean.
        self.centres_ = np.average(targets, axis=1, weights=weights)
        self.boosters_ = []
        for target in targets - self.centres_[:, None]:
            dataset = lightgbm.Dataset(X, target, weight=weights, categorical_feature=categories)
            self.boosters_.append(lightgbm.train(params, dataset, rounds))
        return self

    def _means(self, X: Array) -> Array:
        """(rows, outputs)"""
        centred = [booster.predict(X, num_threads=FOLLOW_OPENMP) for booster in self.boosters_]
        return np.column_stack(centred) + self.centres_


class HistogramForestRegressor(RegressorMixin, _Forests):
    def fit(
        self,
        X: Array,
        y: Array,
        sample_weight: Array | None = None,
        categorical_feature: Categories = "auto",
    ) -> Self:
        return self._grow(X, y[None], sample_weight, categorical_feature)

    def predict(self, X: Array) -> Array:
        return self._means(X)[:, 0]


class HistogramForestClassifier(ClassifierMixin, _Forests):
    """Squared loss on each class's indicator, so that a leaf holds the class's share."""

    def fit(
        self,
        X: Array,
        y: Array,
        sample_weight: Array | None = None,
        categorical_feature: Categories = "auto",
    ) -> Self:
        self.classes_ = np.unique(y)
        indicators = (y == self.classes_[:, None]).astype(float)
        if len(self.classes_) == 2:
            indicators = indicators[1:]
        return self._grow(X, indicators, sample_weight, categorical_feature)

    def predict_proba(self, X: Array) -> Array:
        shares = self._means(X).clip(0, 1)
        if len(self.classes_) == 2:
            return np.hstack([1 - shares, shares])
        shares += 1e-300  # all may be 0
        return shares / shares.sum(axis=1, keepdims=True)

    def predict(self, X: Array) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

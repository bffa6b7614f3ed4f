"""A random forest grown by LightGBM, on histograms, which is many times faster than one on sorted columns."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from stacking.learners.converted import Converted
from stacking.learners.tree_forms import concatenate, from_booster
from stacking.model.records import Array

HISTOGRAM_MIB = (
    256  # LightGBM otherwise keeps every leaf's histograms: 20 MB a leaf, for 5,000 columns
)


class _HistogramForest(BaseEstimator):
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
        self, X: Array, targets: Array, weights: Array | None, categorical_feature: Any
    ) -> Self:
        import lightgbm

        params = self.get_params() | {
            "boosting": "rf",
            "objective": "regression",
            "subsample_freq": 1,
        }
        params |= {
            "num_threads": 1,
            "deterministic": True,
            "force_col_wise": True,
            "verbose": -1,
            "min_data_in_bin": 1,
        }
        params["feature_fraction_bynode"] = params.pop("max_features") or max(
            X.shape[1] ** -0.5, 0.2
        )
        params |= {"feature_pre_filter": False, "histogram_pool_size": HISTOGRAM_MIB}
        rounds = params.pop("n_estimators")
        # In this mode LightGBM gives 0, not the mean, from a tree that finds no split. So 0 is made the mean.
        self.centres_ = np.average(targets, axis=1, weights=weights)
        options = {"weight": weights, "categorical_feature": categorical_feature}
        datasets = (
            lightgbm.Dataset(X, each, **options) for each in targets - self.centres_[:, None]
        )
        self.boosters_ = [lightgbm.train(params, dataset, rounds) for dataset in datasets]
        return self

    def _means(self, X: Array) -> Array:
        return (
            np.column_stack([booster.predict(X, num_threads=1) for booster in self.boosters_])
            + self.centres_
        )

    def as_form(self) -> Converted:
        parts: list[Any] = [from_booster(booster).form for booster in self.boosters_]
        parts = [replace(part, outputs=part.outputs + output) for output, part in enumerate(parts)]
        return Converted(
            concatenate(parts, self.centres_), "share" if hasattr(self, "classes_") else "value"
        )


class HistogramForestRegressor(RegressorMixin, _HistogramForest):
    def fit(
        self,
        X: Array,
        y: Array,
        sample_weight: Array | None = None,
        categorical_feature: Any = "auto",
    ) -> Self:
        return self._grow(X, y[None], sample_weight, categorical_feature)

    def predict(self, X: Array) -> Array:
        return self._means(X)[:, 0]


class HistogramForestClassifier(ClassifierMixin, _HistogramForest):
    """Squared loss on each class's indicator, so that a leaf holds the class's share, as in a plain forest."""

    def fit(
        self,
        X: Array,
        y: Array,
        sample_weight: Array | None = None,
        categorical_feature: Any = "auto",
    ) -> Self:
        self.classes_ = np.unique(y)
        targets = (y == self.classes_[int(len(self.classes_) == 2) :, None]).astype(float)
        return self._grow(X, targets, sample_weight, categorical_feature)

    def predict_proba(self, X: Array) -> Array:
        shares = self._means(X).clip(0, 1)
        shares = np.hstack([1 - shares, shares]) if len(self.classes_) == 2 else shares + 1e-300
        return shares / shares.sum(axis=1, keepdims=True)

    def predict(self, X: Array) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

"""scikit-learn's k nearest neighbours."""

import numpy as np
from sklearn.base import BaseEstimator

from stacking.learners.converted import Converted, NoForm, class_count, share_or_value
from stacking.learners.estimator import EstimatorLearner, Params
from stacking.model.neighbours import Neighbours
from stacking.model.records import Array


class NearestNeighbours(EstimatorLearner):
    classifier = "sklearn.neighbors:KNeighborsClassifier"
    regressor = "sklearn.neighbors:KNeighborsRegressor"
    needs_scaling = True
    cost = 8
    most_rows = 500_000

    @classmethod
    def defaults(cls, params: Params) -> Params:
        return {"algorithm": "brute"}  # the form has no use for an index

    @classmethod
    def rows_to_compare(cls, estimator: BaseEstimator, x: Array) -> Array:
        """Only those with no tie for the last neighbour, which either side may break its way."""
        rows = super().rows_to_compare(estimator, x)
        if estimator.n_neighbors == len(x):
            return rows
        distances, _ = estimator.kneighbors(rows, estimator.n_neighbors + 1)
        return rows[~np.isclose(distances[:, -1], distances[:, -2], rtol=1e-4, atol=1e-6)]

    @classmethod
    def convert(cls, estimator: BaseEstimator, x: Array, y: Array) -> Converted:
        if estimator.effective_metric_ != "euclidean":
            raise NoForm
        if estimator.weights not in ("uniform", "distance"):
            raise NoForm
        if estimator.n_neighbors > len(x):
            raise ValueError(f"n_neighbors is {estimator.n_neighbors}, and there are {len(x)} rows")
        classes = class_count(estimator)
        targets = y.astype(np.uint8 if classes else float)
        every_row = np.arange(len(x))
        by_distance = estimator.weights == "distance"
        form = Neighbours(x, every_row, targets, classes, estimator.n_neighbors, by_distance)
        return Converted(form, share_or_value(estimator))

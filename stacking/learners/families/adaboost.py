"""scikit-learn's AdaBoost."""

import numpy as np
from sklearn.base import BaseEstimator

from stacking.learners.converted import Converted, NoForm, class_count
from stacking.learners.estimator import EstimatorLearner
from stacking.learners.tree_forms import concatenate, from_decision_tree
from stacking.model.records import Array


class AdaBoost(EstimatorLearner):
    classifier = "sklearn.ensemble:AdaBoostClassifier"
    regressor = "sklearn.ensemble:AdaBoostRegressor"
    cost = 30
    is_quick_to_score = True

    @classmethod
    def convert(cls, estimator: BaseEstimator, x: Array, y: Array) -> Converted:
        classes = class_count(estimator)
        if not classes:  # its regression is a weighted median, which no sum of trees gives
            raise NoForm
        if not all(hasattr(member, "tree_") for member in estimator.estimators_):
            raise NoForm
        weights = estimator.estimator_weights_
        parts = []
        # After a perfect tree it stops, and leaves weights over.
        for tree, weight in zip(estimator.estimators_, weights, strict=False):
            is_chosen = tree.tree_.value[:, 0].argmax(axis=1)[:, None] == np.arange(classes)
            votes = np.where(is_chosen, 1, -1 / (classes - 1)) * weight / weights.sum()
            margins = 2 * votes[:, 1:] if classes == 2 else votes / (classes - 1)
            parts.append(from_decision_tree(tree, margins))
        base = np.zeros(parts[0].values.shape[1])
        return Converted(concatenate(parts, base), "margin")

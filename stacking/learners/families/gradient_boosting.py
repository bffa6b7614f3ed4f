"""scikit-learn's gradient boosting."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from stacking.learners.converted import Converted, NoForm, margin_or_value
from stacking.learners.estimator import EstimatorLearner
from stacking.learners.tree_forms import concatenate, from_decision_tree
from stacking.model.records import Array


class GradientBoosting(EstimatorLearner):
    classifier = "sklearn.ensemble:GradientBoostingClassifier"
    regressor = "sklearn.ensemble:GradientBoostingRegressor"
    cost = 60
    is_quick_to_score = True

    @classmethod
    def convert(cls, estimator: BaseEstimator, x: Array, y: Array) -> Converted:
        if estimator.init not in (None, "zero"):
            raise NoForm
        parts = [
            from_decision_tree(tree, tree.tree_.value[:, 0] * estimator.learning_rate, output)
            for stage in estimator.estimators_
            for output, tree in enumerate(stage)
        ]
        trees = concatenate(parts, base=np.zeros(estimator.estimators_.shape[1]))

        # The library does not show where it starts, but that is what the trees leave of any row.
        row = np.zeros((1, estimator.n_features_in_))
        predict = estimator.decision_function if is_classifier(estimator) else estimator.predict
        base = predict(row).ravel() - trees.apply(row.T).ravel()

        scale = 2 if estimator.loss == "exponential" else 1  # that loss fits half the log-odds
        trees = replace(trees, values=trees.values * scale, base=base * scale)
        return Converted(trees, margin_or_value(estimator))

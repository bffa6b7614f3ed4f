"""scikit-learn's trees, alone or averaged."""

from collections.abc import Sequence

import numpy as np
from sklearn.base import BaseEstimator

from stacking.learners.converted import Converted, class_count, share_or_value
from stacking.learners.estimator import EstimatorLearner
from stacking.learners.frames import Spellings
from stacking.learners.parts import splits_on_categories
from stacking.learners.tree_forms import concatenate, from_decision_tree
from stacking.model.records import Array
from stacking.model.schema import Label
from stacking.steps.step import Columns


class Forest(EstimatorLearner):
    takes_missing = True

    @classmethod
    def recognises(cls, estimator: BaseEstimator) -> bool:
        """A tree's thresholds do not show its splits on categories."""
        return super().recognises(estimator) and not splits_on_categories(estimator)

    def meet_table(self, columns: Columns, spellings: Spellings, labels: Sequence[Label]) -> None:
        super().meet_table(columns, spellings, labels)
        self.takes_missing = not any(columns.signs)  # the library cannot have both

    @classmethod
    def convert(cls, estimator: BaseEstimator, x: Array, y: Array) -> Converted:
        trees = getattr(estimator, "estimators_", [estimator])
        parts = []
        for tree in trees:
            values = tree.tree_.value[:, 0]
            if class_count(estimator) == 2:
                values = values[:, 1:]  # the positive class's share says it all
            parts.append(from_decision_tree(tree, values / len(trees)))
        base = np.zeros(parts[0].values.shape[1])
        return Converted(concatenate(parts, base), share_or_value(estimator))


class DecisionTree(Forest):
    classifier = "sklearn.tree:DecisionTreeClassifier"
    regressor = "sklearn.tree:DecisionTreeRegressor"
    relatives = ("sklearn.tree:ExtraTreeClassifier", "sklearn.tree:ExtraTreeRegressor")
    cost = 3
    is_quick_to_score = True


class RandomForest(Forest):
    classifier = "sklearn.ensemble:RandomForestClassifier"
    regressor = "sklearn.ensemble:RandomForestRegressor"
    cost = 50


class ExtraTrees(Forest):
    classifier = "sklearn.ensemble:ExtraTreesClassifier"
    regressor = "sklearn.ensemble:ExtraTreesRegressor"
    cost = 15

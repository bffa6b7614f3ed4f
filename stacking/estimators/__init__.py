"""scikit-learn estimators on the same training path as the command."""

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from stacking.estimators.base import BaseStack
from stacking.estimators.classes import count_classes, positive_last
from stacking.keywords import Names, TableLike
from stacking.model.records import Array
from stacking.recipes.recipe import read_recipe
from stacking.tables.memory import Frame, Values, is_frame


class StackClassifier(ClassifierMixin, BaseStack):
    """A stack for two or more classes. docs/python.md describes the parameters."""

    def _fit_classes(self, y: Values) -> Array:
        self.classes_, counts = count_classes(y)
        positive = self.positive
        if positive is None:
            positive = read_recipe(self.recipe).get("positive")
        classes = positive_last(self.classes_, counts, positive)
        self.positive_ = classes[1] if len(classes) == 2 else None
        return classes

    def predict_proba(
        self,
        X: Frame,
        *,
        history: TableLike | None = None,
        labels: TableLike | None = None,
        accept: Names = (),
    ) -> Frame:
        """(rows, classes), in the order of `classes_`, whichever is the positive one."""
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        probabilities = self.model_.predict_proba(X, history=history, labels=labels, accept=accept)
        if self.model_.classes_[0] == self.classes_[0]:
            return probabilities
        if is_frame(probabilities):
            return probabilities[list(probabilities.columns[::-1])]
        return probabilities[:, ::-1]


class StackRegressor(RegressorMixin, BaseStack):
    """A stack for a numeric target. docs/python.md describes the parameters."""

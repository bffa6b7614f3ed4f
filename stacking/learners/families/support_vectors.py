"""scikit-learn's support vector machines."""

from contextlib import suppress
from itertools import combinations

import numpy as np
from sklearn.base import BaseEstimator, clone

from stacking.learners.agreement import agree, is_confirmed, predictions, some_rows
from stacking.learners.converted import Converted, NoForm, class_count, margin_or_value
from stacking.learners.estimator import EstimatorLearner
from stacking.learners.learner import FitSetting
from stacking.model.kernel import KERNELS, Kernel, Similarity
from stacking.model.records import Array
from stacking.steps.step import FitRows

MOST_GRAM_ROWS = 3000


class SupportVectors(EstimatorLearner):
    classifier = "sklearn.svm:SVC"
    regressor = "sklearn.svm:SVR"
    needs_scaling = True
    cost = 100
    most_rows = 100_000

    def configure(self) -> None:
        if "decision_function_shape" in self.estimator.get_params():
            self.estimator.set_params(decision_function_shape="ovr")  # a score for each class

    def needs_scaled_target(self, y: Array) -> bool:
        return self.scale

    def fit_estimator(
        self, estimator: BaseEstimator, rows: FitRows, setting: FitSetting
    ) -> Converted:
        if setting.is_one_of_many and len(rows.y) <= MOST_GRAM_ROWS and rows.weights is None:
            with suppress(NoForm):
                return _fit_on_gram(clone(estimator), rows.x.T, rows.y)
        return super().fit_estimator(estimator, rows, setting)

    @classmethod
    def convert(cls, estimator: BaseEstimator, x: Array, y: Array) -> Converted:
        return _kernel_form(estimator, x, _similarity(estimator, x))


class NuSupportVectors(SupportVectors):
    classifier = "sklearn.svm:NuSVC"
    regressor = "sklearn.svm:NuSVR"


def _fit_on_gram(estimator: BaseEstimator, x: Array, y: Array) -> Converted:
    """One matrix product gives the kernel matrix several times faster than the library's loop.

    The solver then stops elsewhere within its tolerance, so only thousands of fits are worth it.
    """
    similarity = _similarity(estimator, x)
    gram = similarity.between(x, x.T, x @ x.T)
    estimator.set_params(kernel="precomputed").fit(gram, y)
    converted = _kernel_form(estimator, x, similarity)
    classes = class_count(estimator)

    def compare() -> bool:
        library = SupportVectors.opaque(estimator, classes > 0, frame=None)
        expected = predictions(library, some_rows(gram), classes)
        return agree(predictions(converted, some_rows(x), classes), expected, y, classes)

    if not is_confirmed(estimator, classes, compare):
        raise NoForm
    return converted


def _similarity(estimator: BaseEstimator, x: Array) -> Similarity:
    if estimator.kernel not in KERNELS or getattr(estimator, "probability", False) is True:
        raise NoForm
    gamma = estimator.gamma
    if gamma == "scale":
        gamma = 1 / (x.shape[1] * x.var() or 1)
    elif gamma == "auto":
        gamma = 1 / x.shape[1]
    return Similarity(estimator.kernel, float(gamma), float(estimator.coef0), int(estimator.degree))


def _kernel_form(estimator: BaseEstimator, x: Array, similarity: Similarity) -> Converted:
    coefficients = estimator.dual_coef_
    link = margin_or_value(estimator)
    if class_count(estimator) > 2:
        coefficients = _pairwise_coefficients(estimator)
        link = "pairwise"
    form = Kernel(x, estimator.support_, coefficients, estimator.intercept_, list(similarity))
    return Converted(form, link)


def _pairwise_coefficients(estimator: BaseEstimator) -> Array:
    """(pairs of classes, support vectors), from the library's (other classes, support vectors)."""
    classes = range(class_count(estimator))
    class_of_vector = np.repeat(classes, estimator.n_support_)
    pairs = []
    for first, second in combinations(classes, 2):
        of_first = np.where(class_of_vector == first, estimator.dual_coef_[second - 1], 0)
        of_second = np.where(class_of_vector == second, estimator.dual_coef_[first], 0)
        pairs.append(of_first + of_second)
    return np.array(pairs)

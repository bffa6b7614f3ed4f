"""A regularised Gaussian mixture for each class."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from stacking.learners.converted import Converted
from stacking.learners.estimator import EstimatorLearner
from stacking.model.form import softmax
from stacking.model.gaussians import ClassDensities, Gaussians
from stacking.model.records import Array
from stacking.steps.mixtures import cluster, fit_mixture


class MixtureOfEachClass(EstimatorLearner):
    classifier = f"{__name__}:ClassMixture"
    needs_scaling = True
    cost = 10

    @classmethod
    def convert(cls, estimator: BaseEstimator, x: Array, y: Array) -> Converted:
        return Converted(estimator.form_, "margin")


class ClassMixture(ClassifierMixin, BaseEstimator):
    """Averages the log-densities of `n_init` starts, since no one start finds the clusters well."""

    def __init__(
        self,
        n_components: int = 3,
        reg_covar: float = 0.2,
        n_init: int = 4,
        random_state: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.reg_covar = reg_covar
        self.n_init = n_init
        self.random_state = random_state

    def fit(self, X: Array, y: Array) -> Self:
        self.classes_ = np.unique(y)
        random = np.random.default_rng(self.random_state)
        rows_by_class = [X[y == label] for label in self.classes_]
        mixtures = []
        for _ in range(self.n_init):
            for rows in rows_by_class:
                start = cluster(rows - rows.mean(axis=0), self.n_components, random)
                means, factors, log_weights = fit_mixture(rows, start, self.reg_covar)
                log_prior = np.log(len(rows) / len(y))
                mixtures.append((means, factors, log_weights + log_prior))
        means, factors, log_weights = map(np.concatenate, zip(*mixtures, strict=True))
        gaussians = Gaussians.of(means, factors, log_weights)
        self.form_ = ClassDensities(gaussians, self.n_init, self.n_components)
        return self

    def predict_proba(self, X: Array) -> Array:
        return softmax(self.form_.apply(X.T)).T

    def predict(self, X: Array) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

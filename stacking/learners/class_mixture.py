"""A regularised Gaussian mixture for each class."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from stacking.learners.converted import Converted
from stacking.model.form import softmax
from stacking.model.gaussians import ClassDensities, Gaussians
from stacking.model.records import Array
from stacking.steps.mixtures import cluster, fit_mixture


class ClassMixture(ClassifierMixin, BaseEstimator):
    """Averages the log-densities of `n_init` starts, since no one start finds the clusters reliably."""

    def __init__(
        self,
        n_components: int = 3,
        reg_covar: float = 0.2,
        n_init: int = 4,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.reg_covar = reg_covar
        self.n_init = n_init
        self.random_state = random_state

    def fit(self, X: Array, y: Array) -> Self:
        self.classes_, random, mixtures = np.unique(y), np.random.default_rng(self.random_state), []
        for rows in [X[y == label] for label in self.classes_] * self.n_init:
            start = cluster(rows - rows.mean(axis=0), self.n_components, random)
            means, factors, log_weights = fit_mixture(rows, start, self.reg_covar)
            mixtures.append((means, factors, log_weights + np.log(len(rows) / len(y))))
        gaussians = Gaussians.of(*map(np.concatenate, zip(*mixtures, strict=True)))
        self.form_ = ClassDensities(gaussians, self.n_init, self.n_components)
        return self

    def predict_proba(self, X: Array) -> Array:
        return softmax(self.form_.apply(X.T)).T

    def predict(self, X: Array) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def as_form(self) -> Converted:
        return Converted(self.form_, "margin")

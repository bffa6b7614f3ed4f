"""A regularised Gaussian mixture for each class."""

from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.mixture import GaussianMixture

from stacking.learners.converted import Converted
from stacking.model.gaussians import ClassDensities, Gaussians
from stacking.model.records import Array

ABSENT = -1e9  # the log-weight of a component that a small class cannot fill


class ClassMixture(ClassifierMixin, BaseEstimator):
    """Averages the log-densities of `n_init` starts, since no one start finds the clusters reliably."""

    def __init__(
        self, n_components: int = 3, reg_covar: float = 0.1, n_init: int = 4, random_state: Any = None
    ) -> None:
        self.n_components = n_components
        self.reg_covar = reg_covar
        self.n_init = n_init
        self.random_state = random_state

    def fit(self, X: Array, y: Array) -> Self:
        self.classes_, counts = np.unique(y, return_counts=True)
        self.log_priors_ = np.log(counts / len(y))
        random = np.random.RandomState(self.random_state)

        def fit_one(rows: Array) -> GaussianMixture:
            mixture = GaussianMixture(min(self.n_components, len(rows)), reg_covar=self.reg_covar, random_state=random)
            return mixture.fit(rows if len(rows) > 1 else rows[[0, 0]])

        self.mixtures_ = [[fit_one(X[y == label]) for label in self.classes_] for _ in range(self.n_init)]
        return self

    def predict_proba(self, X: Array) -> Array:
        densities = np.mean([[each.score_samples(X) for each in start] for start in self.mixtures_], axis=0)
        return np.asarray(softmax(densities.T + self.log_priors_, axis=1))

    def predict(self, X: Array) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def as_form(self) -> Converted:
        means, factors, log_weights = [], [], []
        for start in self.mixtures_:
            for mixture, prior in zip(start, self.log_priors_, strict=True):
                places = np.arange(self.n_components)
                own = places % mixture.n_components
                means.append(mixture.means_[own])
                factors.append(mixture.precisions_cholesky_[own])
                log_weights.append(np.where(places == own, np.log(mixture.weights_[own]) + prior, ABSENT))
        gaussians = Gaussians.of(np.concatenate(means), np.concatenate(factors), np.concatenate(log_weights))
        return Converted(ClassDensities(gaussians, self.n_init, self.n_components), "margin")

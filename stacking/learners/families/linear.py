"""Logistic regression, and a ridge for a regression."""

from dataclasses import replace
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from stacking.learners.converted import Converted, margin_or_value
from stacking.learners.estimator import EstimatorLearner, Params
from stacking.learners.learner import FitSetting
from stacking.model.layers import Layers
from stacking.model.records import Array
from stacking.recipes.recipe import LearnerSpec
from stacking.steps.logistic import in_todays_terms
from stacking.steps.step import FitRows


class Linear(EstimatorLearner):
    classifier = "sklearn.linear_model:LogisticRegression"
    regressor = "sklearn.linear_model:Ridge"
    relatives = (
        "sklearn.linear_model:LinearRegression",
        "sklearn.linear_model:RidgeCV",
        "sklearn.linear_model:Lasso",
        "sklearn.linear_model:ElasticNet",
    )
    needs_scaling = True
    is_quick_to_score = True

    @classmethod
    def build(cls, spec: LearnerSpec, name: str, *, classifies: bool) -> Self:
        if classifies:
            search = spec.search
            if search:
                search = search.model_copy(update={"params": in_todays_terms(search.params)})
            params = in_todays_terms(spec.params)
            spec = spec.model_copy(update={"params": params, "search": search})
        return super().build(spec, name, classifies=classifies)

    @classmethod
    def defaults(cls, params: Params) -> Params:
        return {"max_iter": 1000}

    def configure(self) -> None:
        super().configure()
        if "copy_X" in self.estimator.get_params():
            self.estimator.set_params(copy_X=True)  # other fits read the same rows

    @property
    def holds_signs(self) -> bool:
        return True

    def constrain(self, estimator: BaseEstimator, signs: tuple[int, ...]) -> None:
        """The library cannot, so `fit_estimator` does."""

    def fit_estimator(
        self, estimator: BaseEstimator, rows: FitRows, setting: FitSetting
    ) -> Converted:
        """Fit again without the columns whose slopes go against their signs."""
        is_left_out = np.zeros(len(rows.x), bool)
        while True:
            converted = super().fit_estimator(estimator, rows, setting)
            is_wrong = (np.atleast_2d(estimator.coef_)[0] * rows.columns.signs < 0) & ~is_left_out
            if not is_wrong.any():
                break
            is_left_out |= is_wrong
            rows = replace(rows, x=np.where(is_left_out[:, None], 0, rows.x))
        if is_left_out.any():  # not every solver leaves them at exactly 0
            estimator.coef_[..., is_left_out] = 0
            return self.converted(estimator, rows)
        return converted

    @classmethod
    def convert(cls, estimator: BaseEstimator, x: Array, y: Array) -> Converted:
        weights = np.atleast_2d(estimator.coef_).astype(float)
        biases = np.zeros(len(weights)) + estimator.intercept_
        return Converted(Layers([weights], [biases]), margin_or_value(estimator))

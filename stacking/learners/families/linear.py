"""Logistic regression, and a ridge for a regression."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from stacking.learners.converted import Converted, margin_or_value
from stacking.learners.estimator import EstimatorLearner, Params
from stacking.model.layers import Layers
from stacking.model.records import Array
from stacking.recipes.recipe import LearnerSpec
from stacking.steps.logistic import in_todays_terms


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

    @classmethod
    def convert(cls, estimator: BaseEstimator, x: Array, y: Array) -> Converted:
        weights = np.atleast_2d(estimator.coef_).astype(float)
        biases = np.zeros(len(weights)) + estimator.intercept_
        return Converted(Layers([weights], [biases]), margin_or_value(estimator))

"""XGBoost, which a user brings by its path or as an object. Its form is opaque."""

import re
from dataclasses import replace

from sklearn.base import BaseEstimator

from stacking.learners.converted import Converted
from stacking.learners.early_stopping import Booster
from stacking.learners.frames import frame_for
from stacking.model.frame import Frame
from stacking.steps.inner_splits import ValidationSplit
from stacking.steps.step import Columns, FitRows

DEFAULT_ROUNDS = 100


class XgBoost(Booster):
    classifier = "xgboost:XGBClassifier"
    regressor = "xgboost:XGBRegressor"
    cost = 20
    is_quick_to_score = False

    def configure(self) -> None:
        """Also take over its early stopping."""
        super().configure()
        self.take_patience_from(self.estimator.get_params(), ["early_stopping_rounds"])
        self.estimator.set_params(early_stopping_rounds=None)

    def most_categories(self, columns: Columns) -> int:
        return max(columns.sizes) if self.estimator.enable_categorical else 0

    def frame(self, rows: FitRows) -> Frame:
        frame = frame_for(rows, self.spellings)
        if frame.names is None:
            return frame
        # It refuses these three characters in a name.
        names = [
            re.sub(r"[\[\]<]", lambda mark: f"%{ord(mark[0]):X}", name) for name in frame.names
        ]
        return replace(frame, names=names)

    def most_rounds(self, estimator: BaseEstimator) -> int:
        return estimator.n_estimators or DEFAULT_ROUNDS

    def fit_rounds(self, estimator: BaseEstimator, rows: FitRows, rounds: int) -> Converted:
        estimator.set_params(n_estimators=rounds)
        estimator.fit(self.matrix(rows), rows.y, sample_weight=rows.weights)
        return self.converted(estimator, rows)

    def best_round(self, estimator: BaseEstimator, split: ValidationSplit, patience: int) -> int:
        fitted, validation = split
        trial = type(estimator)(**estimator.get_params() | {"early_stopping_rounds": patience})
        trial.fit(
            self.matrix(fitted),
            fitted.y,
            sample_weight=fitted.weights,
            eval_set=[(self.matrix(validation), validation.y)],
            sample_weight_eval_set=[validation.weights],
            verbose=False,
        )
        return trial.best_iteration + 1

"""Any estimator that no family recognises, pipelines among them. Its form is opaque."""

from dataclasses import dataclass, replace

import numpy as np
from pandas.errors import InvalidIndexError
from sklearn.base import BaseEstimator
from sklearn.utils.validation import has_fit_parameter

from stacking.learners.estimator import EstimatorLearner, Params
from stacking.learners.frames import filled, frame_for
from stacking.learners.learner import FitSetting, FittedLearner
from stacking.learners.parts import may_take_missing, reads_categories, selects_text
from stacking.model.frame import Frame
from stacking.steps.step import Columns, FitRows

# What code that was written for arrays, such as `X[:, 0]` or `X.ravel()`, raises on a frame.
SIGNS_OF_ARRAY_CODE = (InvalidIndexError, KeyError, AttributeError)


@dataclass(eq=False)
class OtherEstimator(EstimatorLearner):
    cost = 20

    def __post_init__(self) -> None:
        self.takes_missing = may_take_missing(self.estimator)

    def _stages(self) -> list[tuple[str, BaseEstimator]]:
        """A pipeline's stages by name, or the estimator alone with no name."""
        return getattr(self.estimator, "steps", [("", self.estimator)])

    @property
    def takes_weights(self) -> bool:
        _, last = self._stages()[-1]
        return bool(has_fit_parameter(last, "sample_weight"))

    def most_categories(self, columns: Columns) -> int:
        if not reads_categories(self.estimator, columns):
            return 0
        # Histogram boosting has a bin for each category, and refuses more.
        return getattr(self.estimator, "max_bins", max(columns.sizes))

    def frame(self, rows: FitRows) -> Frame:
        return replace(frame_for(rows, self.spellings), as_objects=selects_text(self.estimator))

    def fit_options(self, rows: FitRows) -> Params:
        options = super().fit_options(rows)
        last_name, _ = self._stages()[-1]
        if not last_name:
            return options
        return {f"{last_name}__{key}": value for key, value in options.items()}

    def search_and_fit(self, rows: FitRows, setting: FitSetting) -> FittedLearner:
        """Only a fit shows whether it takes missing values and a frame. If not, it gets none."""
        frame = rows.frame
        assert frame is not None
        try:
            return super().search_and_fit(rows, setting)
        except ValueError as error:
            is_unfilled = np.isnan(rows.x).any() and np.isnan(frame.fills).all()
            if not is_unfilled:
                raise
            first_error: Exception = error
            simpler = filled(frame, rows.x, range(len(rows.x)))
        except SIGNS_OF_ARRAY_CODE as error:
            if frame.names is None or frame.categories:
                raise
            first_error = error
            simpler = replace(frame, names=None)
        try:
            return self.search_and_fit(replace(rows, frame=simpler), setting)
        except Exception as error:
            if simpler.names is None:  # such as a misspelt column, which only the frame shows
                raise first_error from error
            raise

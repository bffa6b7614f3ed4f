"""Any estimator that no family recognises, pipelines among them. Its form is opaque."""

from dataclasses import dataclass

from sklearn.base import BaseEstimator
from sklearn.utils.validation import has_fit_parameter

from stacking.learners.estimator import EstimatorLearner, Params
from stacking.model.records import Array
from stacking.steps.step import FitRows


@dataclass(eq=False)
class OtherEstimator(EstimatorLearner):
    cost = 20

    def __post_init__(self) -> None:
        # A pipeline reports its last stage's tags, but an imputer at its start wants to see NaN.
        _, first = self._stages()[0]
        try:
            self.takes_missing = bool(first.__sklearn_tags__().input_tags.allow_nan)
        except AttributeError:
            self.takes_missing = False

    def _stages(self) -> list[tuple[str, BaseEstimator]]:
        """A pipeline's stages by name, or the estimator alone with no name."""
        return getattr(self.estimator, "steps", [("", self.estimator)])

    @property
    def takes_weights(self) -> bool:
        _, last = self._stages()[-1]
        return bool(has_fit_parameter(last, "sample_weight"))

    def matrix(self, rows: FitRows) -> Array:
        return super().matrix(rows).copy()  # it may write into its input

    def fit_options(self, rows: FitRows) -> Params:
        options = super().fit_options(rows)
        last_name, _ = self._stages()[-1]
        if not last_name:
            return options
        return {f"{last_name}__{key}": value for key, value in options.items()}

"""Learners that are fitted in rounds. A trial finds how many, and the fit then takes all rows."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from sklearn.base import BaseEstimator

from stacking.learners.converted import Converted
from stacking.learners.estimator import EstimatorLearner
from stacking.learners.learner import FitSetting
from stacking.model.records import Array
from stacking.steps.inner_splits import ValidationSplit, split_for_validation
from stacking.steps.step import FitRows

MORE_ROUNDS = 1.1  # than the trial's best, since the fit has more rows


class StopsEarly(EstimatorLearner):
    rounds_without_validation: ClassVar[int] = 100  # where there are too few rows to hold any out

    def can_stop_early(self) -> bool:
        return True

    def fit_estimator(
        self, estimator: BaseEstimator, rows: FitRows, setting: FitSetting
    ) -> Converted:
        if not self.patience:
            return self.fit_all_rounds(estimator, rows, setting)
        limit = self.most_rounds(estimator)
        split = split_for_validation(rows)
        if split is None:
            return self.fit_rounds(estimator, rows, min(self.rounds_without_validation, limit))
        rounds = round(self.best_round(estimator, split, self.patience) * MORE_ROUNDS)
        if rows.times is not None:
            # The validation rows are the newest. If they hold a new pattern, the trial stops at
            # once, and the fit that takes them in needs more rounds.
            rounds = max(rounds, self.patience)
        return self.fit_rounds(estimator, rows, min(rounds, limit))

    def most_rounds(self, estimator: BaseEstimator) -> int:
        raise NotImplementedError

    def fit_all_rounds(
        self, estimator: BaseEstimator, rows: FitRows, setting: FitSetting
    ) -> Converted:
        """The fit of a learner that has no patience."""
        return super().fit_estimator(estimator, rows, setting)

    def fit_rounds(self, estimator: BaseEstimator, rows: FitRows, rounds: int) -> Converted:
        """Fit from the start, for exactly so many rounds."""
        raise NotImplementedError

    def best_round(self, estimator: BaseEstimator, split: ValidationSplit, patience: int) -> int:
        """From 1, by a trial that stops after `patience` rounds with no gain.

        `fit_rounds` gets the estimator next.
        """
        raise NotImplementedError


class Booster(StopsEarly):
    """Gradient-boosted trees, from a library that keeps the target in single precision."""

    takes_missing = True
    is_quick_to_score = True

    def take_patience_from(self, params: Mapping[str, int], names: Sequence[str]) -> None:
        """The library's own parameter for early stopping, under any name, means `patience`."""
        given = (params[name] for name in names if params.get(name))
        self.patience = next(given, self.patience)

    def needs_scaled_target(self, y: Array) -> bool:
        return self.is_built_in and bool(abs(y.mean()) > 1e4 * y.std())

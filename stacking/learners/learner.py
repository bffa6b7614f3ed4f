"""What training knows of a learner, whatever its family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple, Self, final

from sklearn.base import BaseEstimator

from stacking.errors import InputError
from stacking.learners.log_target import fit_inverse, is_skewed, on_log_scale
from stacking.model.form import Form
from stacking.model.records import Array
from stacking.model.schema import Label
from stacking.recipes.recipe import LearnerSpec, Search
from stacking.steps.chain import MOST_NATIVE_CATEGORIES
from stacking.steps.step import Columns, FitRows


@dataclass(frozen=True, kw_only=True)
class FitSetting:
    """What a fit is told besides its rows."""

    seed: int
    input_kinds: list[str]  # what each learner that the level reads hands on, such as "logit"
    gap: float  # in time, between the rows of an inner split
    is_one_of_many: bool  # of thousands of small fits, as in segments
    threads: int = 1  # that it may use, if its result is the same with any number


class FittedLearner(NamedTuple):
    form: Form
    link: str  # see Fit.link
    classes: Array  # the indices of those that the fit met
    inverse: Form | None = None  # see Fit.inverse
    chosen: str = ""  # the parameters that a search chose, as JSON


@dataclass(eq=False)
class Learner:
    """One learner of a recipe. Each family is a subclass, which overrides the traits below."""

    name: str
    estimator: BaseEstimator | None = None  # never fitted: each fit takes a copy
    scale: bool = False  # its columns are standardized first
    patience: int | None = None
    search: Search | None = None
    transform: str | None = None  # of a regression's target: "log" or "auto"
    is_built_in: bool = True  # else it is the user's own, and gets its target and weights untouched

    takes_missing = False
    takes_categories = False
    combines_outputs = False  # it reads the outputs of other learners, and nothing else
    cost = 1.0  # of a fit: rough and relative, so that long fits start first
    most_rows = float("inf")  # past this a fit, or scoring with it, would take days
    is_quick_to_score = False

    @classmethod
    def build(cls, spec: LearnerSpec, name: str, *, classifies: bool) -> Self:
        """The built-in learner that a recipe asks for. A mistake raises `InputError`."""
        raise NotImplementedError

    @property
    def takes_weights(self) -> bool:
        return True

    @property
    def takes_bins(self) -> bool:
        """Whether it can learn from rows in bytes. See `steps/binning.py`."""
        return False

    @property
    def stops_early(self) -> bool:
        return self.patience is not None

    @property
    def full_cost(self) -> float:
        """Of a fit, with the trials of its search and of its transform."""
        fits = 1
        if self.search:
            grid = prod(map(len, self.search.params.values()))
            # Each candidate is fitted on all folds but one, once for each fold.
            fits += min(grid, self.search.tries or grid) * (self.search.folds - 1)
        if self.transform:
            fits *= 2
        return self.cost * fits

    def most_categories(self, columns: Columns) -> int:
        """A column with up to so many reaches it as categories. The others are encoded."""
        if not self.takes_categories:
            return 0
        return MOST_NATIVE_CATEGORIES if self.is_built_in else max(columns.sizes)

    def meet_table(
        self, columns: Columns, spellings: Mapping[str, Sequence[Label]], labels: Sequence[Label]
    ) -> None:
        """Learn, before any fit, how the user writes the columns, categories and classes."""

    def settings(self) -> tuple[object, ...]:
        """All that decides a fit, other than its rows and the estimator."""
        family = type(self).__name__
        return family, self.scale, self.patience, self.search, self.transform, self.is_built_in

    @final
    def fit(self, rows: FitRows, setting: FitSetting) -> FittedLearner:
        """Every fit passes through here. It changes neither the learner nor the rows."""
        if not self._takes_logs(rows.y):
            return self._fit(rows, setting)
        log_rows, offset = on_log_scale(rows)
        fitted = self._fit(log_rows, setting)
        inverse = fit_inverse(
            log_rows,
            offset,
            form=fitted.form,
            fit_trial=lambda part: self._fit(part, setting).form,
            gap=setting.gap,
        )
        return fitted._replace(inverse=inverse)

    def _takes_logs(self, y: Array) -> bool:
        if self.transform is None:
            return False
        if self.transform == "auto":
            return is_skewed(y)
        if y.min() < 0:
            raise InputError(
                f'Learner {self.name}: transform = "log" needs a target that is never negative, '
                f'and this one has {y.min():g}. Remove it, or say "auto".'
            )
        return bool(y.any())

    def _fit(self, rows: FitRows, setting: FitSetting) -> FittedLearner:
        raise NotImplementedError

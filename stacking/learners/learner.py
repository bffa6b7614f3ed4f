"""What training knows of a learner, whatever its family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, final

from sklearn.base import BaseEstimator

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


class FittedLearner(NamedTuple):
    form: Form
    link: str  # see Fit.link
    classes: Array  # the indices of those that the fit met


@dataclass(eq=False)
class Learner:
    """One learner of a recipe. Each family is a subclass, which overrides the traits below."""

    name: str
    estimator: BaseEstimator | None = None  # never fitted: each fit takes a copy
    scale: bool = False  # its columns are standardized first
    patience: int | None = None
    search: Search | None = None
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
    def stops_early(self) -> bool:
        return self.patience is not None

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
        return type(self).__name__, self.scale, self.patience, self.search, self.is_built_in

    @final
    def fit(self, rows: FitRows, setting: FitSetting) -> FittedLearner:
        """Every fit passes through here. It changes neither the learner nor the rows."""
        return self._fit(rows, setting)

    def _fit(self, rows: FitRows, setting: FitSetting) -> FittedLearner:
        raise NotImplementedError

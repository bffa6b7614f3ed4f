"""What training needs of a learner."""

from dataclasses import dataclass
from typing import NamedTuple

from stacking.learners.catalogue import Learner
from stacking.model.form import Form
from stacking.model.records import Array

__all__ = ["FitSetting", "FittedLearner", "Learner"]


@dataclass(frozen=True, kw_only=True)
class FitSetting:
    seed: int
    input_kinds: list[str]
    gap: float
    is_one_of_many: bool


class FittedLearner(NamedTuple):
    form: Form
    link: str
    classes: Array

"""A neural net that embeds each number. Indicators of categories are their embeddings."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from stacking.errors import InputError
from stacking.learners.learner import FitSetting, FittedLearner, Learner
from stacking.learners.net.descent import NetParams, train
from stacking.model.embedded import Embedded
from stacking.model.outputs import Rescaled
from stacking.recipes.recipe import LearnerSpec
from stacking.recipes.strict import validate
from stacking.steps.inner_splits import split_for_validation
from stacking.steps.step import FitRows


@dataclass(eq=False)
class Net(Learner):
    params: NetParams = field(default_factory=NetParams)

    cost = 10
    is_quick_to_score = True

    @classmethod
    def build(cls, spec: LearnerSpec, name: str, *, classifies: bool) -> Self:
        if spec.patience or spec.search:
            raise InputError(
                f"Learner {name} takes no patience and no search: it follows a schedule. "
                "List it again with other params, and the meta model weighs the two."
            )
        params = validate(NetParams, spec.params, f"Learner {name}")
        return cls(name=name, scale=spec.scale is not False, params=params)

    @property
    def stops_early(self) -> bool:
        return self.params.early_stopping

    def settings(self) -> tuple[object, ...]:
        return *super().settings(), self.params

    def _fit(self, rows: FitRows, setting: FitSetting) -> FittedLearner:
        classes = np.arange(rows.classes)
        if rows.classes:
            return FittedLearner(self._train(rows, setting), "margin", classes)
        centre = rows.y.mean()
        spread = rows.y.std() or 1
        form = self._train(replace(rows, y=(rows.y - centre) / spread), setting)
        return FittedLearner(Rescaled(form, centre, spread), "value", classes)

    def _train(self, rows: FitRows, setting: FitSetting) -> Embedded:
        split = split_for_validation(rows) if self.stops_early else None
        fitted, validation = split or (rows, None)
        return train(self.params, fitted, validation, setting.seed)

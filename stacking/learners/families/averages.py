"""The plain mean of the learners' outputs, and the share of their votes."""

import numpy as np

from stacking.learners.combiner import Combiner
from stacking.learners.learner import FitSetting, FittedLearner
from stacking.model.outputs import Average
from stacking.steps.step import FitRows


class Mean(Combiner):
    counts_votes = False

    def _fit(self, rows: FitRows, setting: FitSetting) -> FittedLearner:
        form = Average(setting.input_kinds, self.counts_votes)
        return FittedLearner(form, "value", np.arange(rows.classes))


class Vote(Mean):
    counts_votes = True
    needs_classes = True

"""Folds stratified on the component of a mixture, which is fitted with the unlabeled rows."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from stacking.model.gaussians import MixtureColumns
from stacking.model.records import Array
from stacking.steps.chain import Chain, SharedSteps, apply_forms
from stacking.steps.step import Setting
from stacking.tables.keys import uniform
from stacking.training.folds.base import SEEDS_PER_REPEAT
from stacking.training.folds.dealt import StratifiedFolds
from stacking.training.rows import Rows
from stacking.training.streams import Draw


@dataclass(frozen=True, kw_only=True, eq=False)
class MixtureFolds(StratifiedFolds):
    """Fits with no mixture, such as those of later levels, keep folds stratified on the label."""

    kind: ClassVar = "mixture"
    steps: Chain = ()  # with the mixture among them

    def reassign(self, rows: Rows, shared: SharedSteps) -> Rows:
        if not self.steps:
            return rows
        folds = [self._by_component(rows, shared, repeat) for repeat in range(self.repeats)]
        return replace(rows, folds=np.array(folds, np.int16))

    def _by_component(self, rows: Rows, shared: SharedSteps, repeat: int) -> Array:
        setting = Setting(seed=self.seed + SEEDS_PER_REPEAT * repeat, repeat=repeat)
        forms, _ = shared.fit(self.steps, setting)
        place, mixture = next(
            (place, form) for place, form in enumerate(forms) if isinstance(form, MixtureColumns)
        )
        components = mixture.gaussians.apply(apply_forms(forms[:place], rows.x)).argmax(axis=0)
        lots = uniform(rows.numbers, Draw.MIXTURE_FOLDS.stream(self.seed + repeat))
        ranks = np.argsort(np.lexsort((lots, components)))
        return ranks % self.count

    @property
    def identity(self) -> str:
        return f"{self.kind} {self.steps!r}"

"""The one record that describes every fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from stacking.learners.learner import Learner
from stacking.model.records import Array
from stacking.model.schema import Label
from stacking.steps.binning import Bin, binned_chain
from stacking.steps.chain import Chain
from stacking.steps.step import Columns
from stacking.training.folds.base import SEEDS_PER_REPEAT, Folds, Split


@dataclass(frozen=True, kw_only=True)
class LevelSetting:
    """What all the fits of a level have in common."""

    columns: Columns  # of its input
    input_kinds: list[str]  # "probability", "logit" or "label", for each learner that it reads
    output: str  # the kind that it hands on
    labels: Sequence[Label]  # the classes, as the user writes them
    seed: int
    gap: float


@dataclass(frozen=True, kw_only=True, eq=False)
class FitSpec:
    """One learner with its steps, on one split of some rows."""

    learner: Learner
    place: int  # the learner's, in its level
    steps: Chain
    level: LevelSetting
    folds: Folds
    split: Split
    keeps_range: bool = False  # it predicts no value of a kind that the target never has
    per_segment: bool = False  # it is made for each segment, and not once for all rows
    # For IQR filters that must measure more rows than the sample has, by their place among the
    # steps.
    quartiles: dict[int, Array] = field(default_factory=dict)

    @property
    def shared_seed(self) -> int:
        """For steps that are fitted once for all the folds of a repeat."""
        return self.level.seed + SEEDS_PER_REPEAT * self.split.repeat

    @property
    def seed(self) -> int:
        return self.shared_seed + (self.split.fold + 1 if self.split.holds_out else 0)

    @property
    def binning(self) -> Chain:
        """The steps up to and with the bins, or none if its rows are not binned."""
        ends = [place + 1 for place, step in enumerate(self.steps) if isinstance(step, Bin)]
        return self.steps[: max(ends, default=0)]

    def binned(self) -> "FitSpec | None":
        """The same fit on rows in bytes, if its learner and its steps allow that."""
        steps = binned_chain(self.steps) if self.learner.takes_bins else None
        return None if steps is None else replace(self, steps=steps)

    def __str__(self) -> str:
        return f"learner {self.learner.name} on {self.split}"

"""A small booster in front of a binary stack, which spares it the plainly negative rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypedDict

from stacking.model.form import Form, Joint, compiled, for_kernel, in_blocks, sigmoid
from stacking.model.records import Array, Record, require
from stacking.model.schema import Baseline
from stacking.model.trees import Trees

BLOCK_ROWS = 8192


class ScreenSummary(TypedDict):
    """What became of a recipe's wish for a screen."""

    kind: Literal["in front", "alone", "none"]
    reason: str | None  # why there is none
    share: float  # of the held-out rows, that the whole stack scores
    changes: dict[str, float]  # by metric: what is served less the whole stack, as estimated


@compiled
def _mark_unusual(x: Array, limits: Array, may_be_missing: Array, is_marked: Array) -> None:
    for feature in range(len(x)):
        values = x[feature]
        low, high = limits[feature]
        if may_be_missing[feature]:
            for row in range(len(values)):
                is_marked[row] |= (values[row] < low) | (values[row] > high)
        else:
            for row in range(len(values)):
                is_marked[row] |= not ((values[row] >= low) & (values[row] <= high))


@dataclass(eq=False)
class Screen(Record, tag="screen"):
    """A row *passes* to the whole stack if it scores high here, or is unlike the training rows."""

    steps: list[Form]
    trees: Trees  # they give about the stack's logit
    cut: float  # the least logit that passes
    ceiling: float  # no row that is held back is expected to score above it, by either
    limits: Array  # (features, 2): a value outside them passes, as an unseen category does
    may_be_missing: Array  # (features,): any other missing value passes
    exact_baseline: Baseline | None  # with the whole stack's scores

    def __getstate__(self) -> dict[str, object]:
        return self.stored()

    def restore(self, trusted: Sequence[str]) -> None:
        require(self.limits.shape == (*self.may_be_missing.shape, 2), "limits")
        require(self.may_be_missing.ndim == 1 and self.may_be_missing.dtype == bool, "limits")
        require(self.trees.base.shape == (1,), "screen")

    @cached_property
    def _program(self) -> Joint:
        return Trees.join([self.trees])

    def _block_logits(self, x: Array) -> Array:
        for step in self.steps:
            x = step.apply(x)
        return self._program(x)[0]

    def logits(self, x: Array) -> Array:
        """(rows,), from features of the shape (features, rows)."""
        if self.steps:  # they copy what they read
            return in_blocks(self._block_logits, x, BLOCK_ROWS)[0]
        return self._block_logits(x)[0]

    def apply(self, x: Array, threshold: float) -> tuple[Array, Array]:
        """Its own scores, (1, rows), and whether each row passes. Any at the threshold does."""
        require(len(x) == len(self.limits), "number of columns")
        x = for_kernel(x)
        logits = self.logits(x)
        scores = sigmoid(logits)
        passes = (logits >= self.cut) | (scores >= threshold)
        _mark_unusual(x, for_kernel(self.limits), self.may_be_missing.copy(), passes)
        return scores[None], passes

"""What learners hand to the next level, and the forms that read it.

A learner has one output for a binary target (about the positive class) or a regression, and else
one for each class.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stacking.model.form import Form, Joint, join_any, sigmoid, softmax
from stacking.model.records import Array

SUREST = 1e-7  # no logit is taken of a probability nearer to 0 or 1
DAMPING = 0.05


def output_width(classes: int) -> int:
    return classes if classes > 2 else 1


def logit(probabilities: Array, margin: float = SUREST) -> Array:
    clipped = np.clip(probabilities, margin, 1 - margin)
    return np.log(clipped / (1 - clipped))


def damped(logits: Array, low: Array | float, high: Array | float) -> Array:
    """They still rise outside the range, so that no two rows come to tie."""
    inside = np.clip(logits, low, high)
    return inside + DAMPING * (logits - inside)


def from_probability(probabilities: Array, kind: str) -> Array:
    """One learner's output of the given kind.

    With more than two classes, a logit is a log-probability, and a label is one-hot.
    """
    is_binary = len(probabilities) == 1
    if kind == "logit":
        if is_binary:
            return logit(probabilities)
        return np.log(np.maximum(probabilities, SUREST))
    if kind == "label":
        if is_binary:
            return (probabilities > 0.5).astype(float)
        labels = np.arange(len(probabilities))[:, None]
        return (labels == probabilities.argmax(axis=0)).astype(float)
    return probabilities


def to_probability(outputs: Array, kind: str) -> Array:
    if kind != "logit":
        return outputs
    return sigmoid(outputs) if len(outputs) == 1 else softmax(outputs)


def learner_probabilities(x: Array, kinds: list[str]) -> Array:
    """(learners, outputs, rows), from the outputs of learners of these kinds."""
    by_learner = zip(np.split(x, len(kinds)), kinds, strict=True)
    return np.array([to_probability(outputs, kind) for outputs, kind in by_learner])


@dataclass(eq=False)
class Rescaled(Form, tag="rescaled"):
    """A form that was fitted on a scaled target, in the target's own units."""

    form: Form
    centre: float
    spread: float

    @classmethod
    def join(cls, forms: Sequence[Self]) -> Joint:
        joint = join_any([rescaled.form for rescaled in forms])

        def apply_all(x: Array) -> list[Array]:
            scaled = zip(forms, joint(x), strict=True)
            return [values * form.spread + form.centre for form, values in scaled]

        return apply_all


@dataclass(eq=False)
class Exponential(Form, tag="exponential"):
    """From a prediction of log(target + offset) to one of the target's mean."""

    offset: float
    factor: float  # the mean of a skewed target lies above what the mean of its logs gives
    ceiling: float  # of the logs

    def apply(self, x: Array) -> Array:
        lifted = self.factor * np.exp(np.minimum(x, self.ceiling, dtype=float))
        return np.maximum(lifted - self.offset, 0)


@dataclass(eq=False)
class Average(Form, tag="average"):
    """The mean of learners' probabilities or values, or the share of their votes."""

    kinds: list[str]
    vote: bool

    def apply(self, x: Array) -> Array:
        by_learner = learner_probabilities(x, self.kinds)
        if self.vote:
            by_learner = np.array([from_probability(shares, "label") for shares in by_learner])
        return by_learner.mean(axis=0)


@dataclass(eq=False)
class Blend(Form, tag="blend"):
    """A weighted sum of learners' logits (or values).

    For a binary target, a rising curve then calibrates the sum.
    """

    kinds: list[str]
    bounds: Array | None  # (learners, 2): the range to which each one's probabilities are clipped
    weights: Array  # (learners,)
    intercepts: Array  # (outputs,)
    knots: Array  # where the curve bends
    slopes: Array  # (knots + 1,)
    trusted: Array | None = None  # (learners, 2): beyond these logits, each one counts for little

    def margins(self, x: Array) -> Array:
        """(learners, outputs, rows)"""
        by_learner = learner_probabilities(x, self.kinds)
        if self.bounds is None:  # a regression
            return by_learner
        clipped = np.clip(by_learner, self.bounds[:, :1, None], self.bounds[:, 1:, None])
        if clipped.shape[1] == 1:
            logits = np.log(clipped / (1 - clipped))
            if self.trusted is None:
                return logits
            return damped(logits, self.trusted[:, :1, None], self.trusted[:, 1:, None])
        return np.log(clipped)

    def only(self, learners: list[int]) -> "Blend":
        return replace(
            self,
            kinds=[self.kinds[learner] for learner in learners],
            bounds=None if self.bounds is None else self.bounds[learners],
            weights=self.weights[learners],
            trusted=None if self.trusted is None else self.trusted[learners],
        )

    def pieces(self, total: Array) -> Array:
        """(knots + 1, rows): the parts of the total between the knots. They add up to it."""
        edges = np.r_[-np.inf, self.knots, np.inf][:, None]
        return np.clip(total, edges[:-1], edges[1:]) - np.r_[0, self.knots][:, None]

    def apply(self, x: Array) -> Array:
        total = np.einsum("l,lor->or", self.weights, self.margins(x))
        if len(self.knots):
            total = np.einsum("k,kr->r", self.slopes, self.pieces(total))[None]
        return total + self.intercepts[:, None]

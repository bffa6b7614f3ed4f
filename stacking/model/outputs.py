"""What learners hand to the next level, and the forms that read it.

A learner has one output for a binary target (about the positive class) or a regression, else one for each class.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stacking.model.form import Form, Joint, join_any, sigmoid, softmax
from stacking.model.records import Array

SUREST = 1e-7  # no logit is taken of a probability nearer to 0 or 1


def output_width(classes: int) -> int:
    return classes if classes > 2 else 1


def logit(probabilities: Array, margin: float = SUREST) -> Array:
    clipped = np.clip(probabilities, margin, 1 - margin)
    return np.log(clipped / (1 - clipped))


def from_probability(probabilities: Array, kind: str) -> Array:
    """One learner's output of the given kind. A multiclass logit is a log-probability, and a label is one-hot."""
    is_binary = len(probabilities) == 1
    if kind == "logit":
        return logit(probabilities) if is_binary else np.log(np.maximum(probabilities, SUREST))
    if kind == "label":
        chosen = np.arange(len(probabilities))[:, None] == probabilities.argmax(axis=0)
        return (probabilities > 0.5 if is_binary else chosen).astype(float)
    return probabilities


def to_probability(outputs: Array, kind: str) -> Array:
    if kind == "logit":
        return sigmoid(outputs) if len(outputs) == 1 else softmax(outputs)
    return outputs


def learner_probabilities(x: Array, kinds: list[str]) -> Array:
    """(learners, outputs, rows), from the outputs of learners of these kinds."""
    return np.array(
        [
            to_probability(each, kind)
            for each, kind in zip(np.split(x, len(kinds)), kinds, strict=True)
        ]
    )


@dataclass(eq=False)
class Rescaled(Form):
    """A form that was fitted on a scaled target, in the target's own units."""

    form: Form
    centre: float
    spread: float

    @classmethod
    def join(cls, forms: Sequence[Self]) -> Joint:
        joint = join_any([each.form for each in forms])
        return lambda x: [
            raw * each.spread + each.centre for each, raw in zip(forms, joint(x), strict=True)
        ]


@dataclass(eq=False)
class Average(Form):
    """The mean of learners' probabilities or values, or the share of their votes."""

    kinds: list[str]
    vote: bool

    def apply(self, x: Array) -> Array:
        each = learner_probabilities(x, self.kinds)
        return np.mean(
            [from_probability(one, "label") for one in each] if self.vote else each, axis=0
        )


@dataclass(eq=False)
class Blend(Form):
    """A weighted sum of learners' logits (or values), and for a binary target a rising curve that calibrates it."""

    kinds: list[str]
    bounds: Array | None  # (learners, 2): the range to which each one's probabilities are clipped
    weights: Array  # (learners,)
    intercepts: Array  # (outputs,)
    knots: Array  # where the curve bends
    slopes: Array  # (knots + 1,)

    def margins(self, x: Array) -> Array:
        """(learners, outputs, rows)"""
        each = learner_probabilities(x, self.kinds)
        if self.bounds is None:
            return each
        clipped = np.clip(each, self.bounds[:, :1, None], self.bounds[:, 1:, None])
        return np.log(clipped / (1 - clipped) if each.shape[1] == 1 else clipped)

    def pieces(self, total: Array) -> Array:
        """(knots + 1, rows): the parts of the total that lie between the knots. They add up to it."""
        edges = np.r_[-np.inf, self.knots, np.inf][:, None]
        return np.clip(total, edges[:-1], edges[1:]) - np.r_[0, self.knots][:, None]

    def apply(self, x: Array) -> Array:
        total = np.einsum("l,lor->or", self.weights, self.margins(x))
        if len(self.knots):
            total = np.einsum("k,kr->r", self.slopes, self.pieces(total))[None]
        return total + self.intercepts[:, None]

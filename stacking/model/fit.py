"""One fit of one learner, and a bank of fits that are scored together."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from stacking.model.anchored import Anchored, share_pool
from stacking.model.form import Form, join_any, sigmoid, softmax
from stacking.model.outputs import from_probability, output_width
from stacking.model.records import Array, Record, digest


def _pairwise_votes(decisions: Array, classes: int) -> Array:
    """One-against-one decisions as a score for each class: its votes, with ties broken by confidence."""
    votes, confidence = np.zeros((2, classes, decisions.shape[1]))
    for decision, (first, second) in zip(decisions, combinations(range(classes), 2), strict=True):
        votes[first] += decision >= 0
        votes[second] += decision < 0
        confidence[first] += decision
        confidence[second] -= decision
    return votes + confidence / (3 * (np.abs(confidence) + 1))


@dataclass(eq=False)
class Fit(Record):
    learner: int  # its place in the level
    scheme: int  # which assignment of rows to folds
    fold: int  # the fold that it predicts
    steps: list[Form]
    form: Form
    link: str  # what the form gives: "value", "share", "margin", "pairwise" or "label"
    classes: Array  # those that it met, as indices into the model's
    shifts: Array  # (classes,) the log-odds that undo the sampling of rows

    def predictions(self, raw: Array, classes: int) -> Array:
        """Probabilities or values, (outputs, rows), from what the form gave."""
        met = len(self.classes)
        if self.link == "value":
            return raw
        if self.link == "margin" and len(raw) == 1 and met == 2:
            shares = sigmoid(raw + (self.shifts[1] - self.shifts[0]))
        elif self.link in ("margin", "pairwise"):
            shares = softmax(
                (raw if self.link == "margin" else _pairwise_votes(raw, met)) + self.shifts[:, None]
            )
        elif self.link == "label":
            shares = (raw == np.arange(met)[:, None]).astype(float)
        else:
            shares = self._unsampled(np.clip(raw, 0, 1))
        if met == classes:
            return shares[-output_width(classes) :]
        everyone = np.zeros((classes, raw.shape[1]))
        everyone[self.classes] = self._each_class(shares)
        return everyone[-output_width(classes) :]

    def _each_class(self, shares: Array) -> Array:
        return np.vstack([1 - shares, shares]) if len(shares) < len(self.classes) else shares

    def _unsampled(self, shares: Array) -> Array:
        if len(shares) == 1 and not self.shifts.any():
            return shares
        weighted = self._each_class(shares) * np.exp(self.shifts)[:, None] + 1e-300
        return weighted / weighted.sum(axis=0)


def compact(fits: Sequence[Fit]) -> list[Fit]:
    """The same fits, with equal steps made one object, and one pool of rows for the forms that follow them."""
    by_content: dict[str, Form] = {}
    steps = {id(step): step for fit in fits for step in fit.steps}
    shared = {key: by_content.setdefault(digest(step), step) for key, step in steps.items()}
    result = [replace(fit, steps=[shared[id(step)] for step in fit.steps]) for fit in fits]
    anchored = defaultdict(list)
    for fit in result:
        if isinstance(fit.form, Anchored):
            anchored[tuple(fit.steps)].append((fit, fit.form))
    for group in anchored.values():
        for (fit, _), form in zip(group, share_pool([form for _, form in group]), strict=True):
            fit.form = form
    return result


class _Branch:
    """The fits whose steps agree up to here, so that a shared step is applied once."""

    def __init__(self, fits: Sequence[Fit], depth: int = 0) -> None:
        self.ending, going_on = [fit for fit in fits if len(fit.steps) == depth], defaultdict(list)
        self.joint = join_any([fit.form for fit in self.ending])
        for fit in fits:
            if len(fit.steps) > depth:
                going_on[fit.steps[depth]].append(fit)
        self.branches = [(step, _Branch(group, depth + 1)) for step, group in going_on.items()]

    def apply(self, x: Array) -> list[tuple[Fit, Array]]:
        results = list(zip(self.ending, self.joint(x), strict=True))
        return results + [
            pair for step, branch in self.branches for pair in branch.apply(step.apply(x))
        ]


class Bank:
    """Gives the mean output of each learner's fits."""

    def __init__(self, fits: Sequence[Fit], learners: int, classes: int, output: str) -> None:
        self.root, self.classes, self.output = _Branch(fits), classes, output
        self.counts = np.bincount([fit.learner for fit in fits], minlength=learners)

    def apply(self, x: Array) -> Array:
        """(learners * outputs, rows). A learner with no fit here gives 0."""
        out = np.zeros((len(self.counts), output_width(self.classes), x.shape[1]))
        rows = int(np.clip(2**20 // max(len(x), 1), 2048, 8192)) // 2048 * 2048
        for start in range(0, x.shape[1], rows):
            for fit, raw in self.root.apply(np.ascontiguousarray(x[:, start : start + rows])):
                predictions = fit.predictions(raw, self.classes)
                out[fit.learner, :, start : start + rows] += from_probability(
                    predictions, self.output
                )
        out /= np.maximum(self.counts, 1)[:, None, None]
        return out.reshape(out.shape[0] * out.shape[1], x.shape[1])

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
    """A score for each class: its one-against-one votes, with ties broken by confidence."""
    votes, confidence = np.zeros((2, classes, decisions.shape[1]))
    for decision, (first, second) in zip(decisions, combinations(range(classes), 2), strict=True):
        votes[first] += decision >= 0
        votes[second] += decision < 0
        confidence[first] += decision
        confidence[second] -= decision
    return votes + confidence / (3 * (np.abs(confidence) + 1))


@dataclass(eq=False)
class Fit(Record, tag="fit"):
    learner: int  # its place in the level
    scheme: int  # which assignment of rows to folds
    fold: int  # the fold that it predicts
    steps: list[Form]
    form: Form
    link: str  # what the form gives: "value", "share", "margin", "pairwise" or "label"
    classes: Array  # those that it met, as indices into the model's
    shifts: Array  # (classes,) the log-odds that undo the sampling of rows
    limits: Array | None = None  # the least and the greatest value that it may predict
    inverse: Form | None = None  # undoes a transform of the target

    def predictions(self, raw: Array, classes: int) -> Array:
        """Probabilities or values, (outputs, rows), from what the form gave."""
        if self.link == "value":
            values = raw if self.inverse is None else self.inverse.apply(raw)
            return values if self.limits is None else values.clip(*self.limits)
        shares = self._shares(raw)
        if len(self.classes) != classes:  # one that the fit never met has a probability of 0
            all_shares = np.zeros((classes, raw.shape[1]))
            all_shares[self.classes] = self._each_class(shares)
            shares = all_shares
        return shares[-output_width(classes) :]

    def _shares(self, raw: Array) -> Array:
        """The probability of each class that the fit met, or of just the second of two."""
        classes = len(self.classes)
        if self.link == "margin":
            if len(raw) == 1 and classes == 2:
                return sigmoid(raw + (self.shifts[1] - self.shifts[0]))
            return softmax(raw + self.shifts[:, None])
        if self.link == "pairwise":
            return softmax(_pairwise_votes(raw, classes) + self.shifts[:, None])
        if self.link == "label":
            return (raw == np.arange(classes)[:, None]).astype(float)
        return self._unsampled(np.clip(raw, 0, 1))

    def _each_class(self, shares: Array) -> Array:
        if len(shares) < len(self.classes):
            return np.vstack([1 - shares, shares])
        return shares

    def _unsampled(self, shares: Array) -> Array:
        if len(shares) == 1 and not self.shifts.any():
            return shares
        weighted = self._each_class(shares) * np.exp(self.shifts)[:, None] + 1e-300
        return weighted / weighted.sum(axis=0)


def compact(fits: Sequence[Fit]) -> list[Fit]:
    """The same fits, with equal steps made one object.

    Forms that keep training rows, and follow the same steps, come to share one pool of them.
    """
    steps_by_id = {id(step): step for fit in fits for step in fit.steps}
    first_by_content: dict[str, Form] = {}
    shared = {
        key: first_by_content.setdefault(digest(step), step) for key, step in steps_by_id.items()
    }
    compacted = [replace(fit, steps=[shared[id(step)] for step in fit.steps]) for fit in fits]
    anchored_by_steps: dict[tuple[Form, ...], dict[Fit, Anchored]] = defaultdict(dict)
    for fit in compacted:
        if isinstance(fit.form, Anchored):
            anchored_by_steps[tuple(fit.steps)][fit] = fit.form
    for forms_by_fit in anchored_by_steps.values():
        pooled = share_pool(list(forms_by_fit.values()))
        for fit, form in zip(forms_by_fit, pooled, strict=True):
            fit.form = form
    return compacted


class _Branch:
    """The fits whose first `depth` steps agree, so that a shared step is applied once."""

    def __init__(self, fits: Sequence[Fit], depth: int = 0) -> None:
        self.ending = [fit for fit in fits if len(fit.steps) == depth]
        self.joint = join_any([fit.form for fit in self.ending])
        by_next_step = defaultdict(list)
        for fit in fits:
            if len(fit.steps) > depth:
                by_next_step[fit.steps[depth]].append(fit)
        self.branches = [(step, _Branch(group, depth + 1)) for step, group in by_next_step.items()]

    def apply(self, x: Array) -> list[tuple[Fit, Array]]:
        """Each fit, with what its form gives."""
        results = list(zip(self.ending, self.joint(x), strict=True))
        for step, branch in self.branches:
            results += branch.apply(step.apply(x))
        return results


def _block_rows(columns: int) -> int:
    """About a million cells, in a multiple of 2,048 rows."""
    return int(np.clip(2**20 // max(columns, 1), 2048, 8192)) // 2048 * 2048


class Bank:
    """Gives the mean output of each learner's fits."""

    def __init__(self, fits: Sequence[Fit], learners: int, classes: int, output: str) -> None:
        self.root = _Branch(fits)
        self.classes = classes
        self.output = output
        self.fit_counts = np.bincount([fit.learner for fit in fits], minlength=learners)

    def apply(self, x: Array) -> Array:
        """(learners * outputs, rows). A learner with no fit here gives 0."""
        columns, rows = x.shape
        learners = len(self.fit_counts)
        width = output_width(self.classes)
        out = np.zeros((learners, width, rows))
        block_rows = _block_rows(columns)
        for start in range(0, rows, block_rows):
            block = slice(start, start + block_rows)
            for fit, raw in self.root.apply(np.ascontiguousarray(x[:, block])):
                predictions = fit.predictions(raw, self.classes)
                out[fit.learner, :, block] += from_probability(predictions, self.output)
        out /= np.maximum(self.fit_counts, 1)[:, None, None]
        return out.reshape(learners * width, rows)

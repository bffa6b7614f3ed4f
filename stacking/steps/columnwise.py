"""Steps that change numbers column by column. None reads a label."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from scipy.special import ndtri

from stacking.model.form import sigmoid
from stacking.model.records import Array
from stacking.model.transforms import RankColumns, Replace, SignedLog
from stacking.recipes.strict import Names
from stacking.steps.step import Columns, Fitted, Setting, Step, finite

RANK_KNOTS = 64  # with the infinity that ends them
FEWEST_RANK_KNOTS = 5
MOST_RANKED_ROWS = 50_000


class OnNamedColumns(Step):
    shared: ClassVar = "always"
    columns: Names = ()  # all numbers, unless given

    def check(self, columns: Columns, labels: Sequence[object]) -> None:
        self.chosen(columns)

    def chosen(self, columns: Columns) -> Array:
        return columns.find(self.columns, self.step) if self.columns else columns.numbers


class ReplaceSentinel(OnNamedColumns):
    cleans: ClassVar = True
    sentinel: float
    value: float | Literal["most_frequent", "missing"] = "missing"

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        chosen = self.chosen(columns)
        substitutes = np.array([self._substitute(x[index]) for index in chosen])
        return Replace(chosen, self.sentinel, substitutes), columns

    def _substitute(self, values: Array) -> float:
        if self.value == "missing":
            return np.nan
        if self.value != "most_frequent":
            return self.value
        distinct, counts = np.unique(finite(values[values != self.sentinel]), return_counts=True)
        return distinct[counts.argmax()] if len(distinct) else np.nan


class Log1p(OnNamedColumns):
    cleans: ClassVar = True

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        return SignedLog(self.chosen(columns)), columns


class Rank(Step):
    """Gives linear models and perceptrons a view of each column that long tails cannot distort."""

    shared: ClassVar = "always"
    makes_columns: ClassVar = True

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        stride = x.shape[1] // MOST_RANKED_ROWS + 1
        ranked = []
        all_knots = []
        all_scores = []
        for index in columns.numbers:
            knots, scores = _normal_scores(finite(x[index, ::stride]))
            if len(knots) >= FEWEST_RANK_KNOTS:
                padding = (0, RANK_KNOTS - len(knots))
                ranked.append(index)
                all_knots.append(np.pad(knots, padding, constant_values=np.inf))
                all_scores.append(np.pad(scores, padding))
        flagged = [index for index in columns.numbers if np.isnan(x[index]).any()]
        if not ranked and not flagged:
            return None, columns

        form = RankColumns(
            columns=np.array(ranked, np.int64),
            knots=np.reshape(all_knots, (len(ranked), RANK_KNOTS)),
            scores=np.reshape(all_scores, (len(ranked), RANK_KNOTS)),
            flagged=np.array(flagged, np.int64),
        )
        sources = columns.take(form.columns)
        ranks = replace(sources, names=tuple(f"rank of {name}" for name in sources.names))
        flags = Columns.numeric([f"no {columns.names[index]}" for index in flagged])
        return form, columns + ranks + flags


def _normal_scores(values: Array) -> tuple[Array, Array]:
    """Some distinct quantiles, which lie closer together in the tails, and their normal scores."""
    if not len(values):
        return values, values
    values = np.sort(values)
    shares = sigmoid(np.linspace(-7, 7, RANK_KNOTS - 1))
    knots = np.unique(values[(shares * len(values)).astype(int)])
    below = np.searchsorted(values, knots)
    up_to = np.searchsorted(values, knots, "right")
    return knots, ndtri((below + up_to) / (2 * len(values)))

"""Steps that choose columns or change them one by one. None reads a label."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat
from scipy.special import ndtri

from stacking.model.form import Form
from stacking.model.records import Array, digest
from stacking.model.transforms import LARGEST, RankColumns, Replace, Scale, Select, SignedLog
from stacking.recipes.strict import Names
from stacking.steps.step import Columns, Setting, Step

Fitted = tuple[Form | None, Columns]


def finite(values: Array) -> Array:
    is_finite = np.isfinite(values)
    return values if is_finite.all() else values[is_finite]


def _select(kept: Array, columns: Columns) -> Fitted:
    if not len(kept):
        raise ValueError("its steps leave no column: lower the limit of `spread`, or drop fewer")
    return (
        (None, columns) if len(kept) == len(columns.names) else (Select(kept), columns.take(kept))
    )


class ColumnStep(Step):
    shared: ClassVar = "always"


class OnNamedColumns(ColumnStep):
    columns: Names = ()  # all numbers, unless given

    def check(self, columns: Columns, labels: Sequence[object]) -> None:
        self.chosen(columns)

    def chosen(self, columns: Columns) -> Array:
        return columns.find(self.columns, self.step) if self.columns else columns.numbers


class Drop(ColumnStep):
    ROWS_FOR_EACH_RARE: ClassVar[int] = 5000
    columns: Names = ()
    constant: bool = False
    duplicate: bool = False
    rare: NonNegativeInt = (
        0  # a column counts as constant if only so many rows differ, of thousands for each
    )

    def _is_constant(self, values: Array) -> bool:
        allowed = min(self.rare, len(values) // self.ROWS_FOR_EACH_RARE)
        head = np.sort(values[: 2 * allowed + 1])
        usual = head[len(head) // 2]  # if the column has one, it is the middle of any so many rows
        return bool(
            np.count_nonzero(~np.isnan(values) if np.isnan(usual) else values != usual) <= allowed
        )

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        kept = np.ones(len(x), bool)
        kept[columns.find(self.columns, self.step, numbers_only=False)] = False
        seen = set()
        for index in np.flatnonzero(kept):
            if self.constant and self._is_constant(x[index]):
                kept[index] = False
            elif self.duplicate:
                kept[index] = (content := digest(x[index])) not in seen
                seen.add(content)
        kept[0] |= (
            not kept.any() and not self.columns
        )  # a small segment may have nothing that varies
        return _select(np.flatnonzero(kept), columns)


class Spread(ColumnStep):
    limit: float

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        with np.errstate(invalid="ignore"):
            spreads = x.std(axis=1)
        for index in np.flatnonzero(np.isnan(spreads)):
            spreads[index] = values.std() if len(values := finite(x[index])) else 0
        return _select(
            np.flatnonzero((spreads > self.limit) | np.not_equal(columns.sizes, 0)), columns
        )


class ReplaceSentinel(OnNamedColumns):
    sentinel: float
    value: float | Literal["most_frequent", "missing"] = "missing"

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        def substitute(values: Array) -> float:
            if self.value != "most_frequent":
                return np.nan if self.value == "missing" else self.value
            distinct, counts = np.unique(
                finite(values[values != self.sentinel]), return_counts=True
            )
            return distinct[counts.argmax()] if len(distinct) else np.nan

        chosen = self.chosen(columns)
        return Replace(
            chosen, self.sentinel, np.array([substitute(x[index]) for index in chosen])
        ), columns


class Log1p(OnNamedColumns):
    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        return SignedLog(self.chosen(columns)), columns


def _filling(x: Array, numbers: Array) -> tuple[Array, Array]:
    """Settings for a Scale that only fills: NaN gets the mean, and infinities the extremes. Also each spread."""
    settings, spreads = (
        np.tile([[np.nan], [0.0], [0.0], [0.0], [1.0], [np.inf]], len(x)),
        np.ones(len(x)),
    )
    for start in range(0, len(numbers), step := max(2**17 // x.shape[1], 1)):
        block = numbers[start : start + step]
        values = x[block]
        if not (is_finite := np.isfinite(values)).all():
            values = np.ma.array(np.where(is_finite, values, 0), mask=~is_finite)
        with np.errstate(over="ignore"):
            found = [
                np.ma.filled(each(axis=1), 0)
                for each in (values.mean, values.min, values.max, values.std)
            ]
        settings[:3, block] = found[:3]
        spreads[block] = np.where((found[1] < found[2]) & (found[3] > 0), found[3], 1)
    return settings, spreads


class Impute(ColumnStep):
    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        settings, _ = _filling(x, columns.numbers)
        settings[5] = np.finfo(np.float32).max
        return Scale(settings), columns


class Standardize(OnNamedColumns):
    """Also imputes."""

    clip: PositiveFloat = LARGEST
    single: bool = False

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        settings, spreads = _filling(x, columns.numbers)
        chosen = self.chosen(columns)
        settings[3, chosen], settings[4, chosen], settings[5, chosen] = (
            settings[0, chosen],
            spreads[chosen],
            self.clip,
        )
        return Scale(settings, self.single), columns


class Rank(ColumnStep):
    """Gives linear models and perceptrons a view of each column that long tails cannot distort."""

    KNOTS: ClassVar[int] = 64
    MOST_ROWS: ClassVar[int] = 50_000

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        ranked, knots, scores = [], [], []
        flagged = np.array(
            [index for index in columns.numbers if np.isnan(x[index]).any()], np.int64
        )
        shares = 1 / (1 + np.exp(-np.linspace(-7, 7, self.KNOTS - 1)))
        for index in columns.numbers:
            values = np.sort(finite(x[index, :: x.shape[1] // self.MOST_ROWS + 1]))
            own = np.unique(values[(shares * len(values)).astype(int)]) if len(values) else values
            middles = (np.searchsorted(values, own) + np.searchsorted(values, own, "right")) / max(
                2 * len(values), 1
            )
            if len(own) > 4:
                ranked.append(index)
                knots.append(np.pad(own, (0, self.KNOTS - len(own)), constant_values=np.inf))
                scores.append(np.pad(ndtri(middles), (0, self.KNOTS - len(own))))
        if not ranked and not len(flagged):
            return None, columns
        names = [f"rank of {columns.names[index]}" for index in ranked] + [
            f"no {columns.names[index]}" for index in flagged
        ]
        shape = len(ranked), self.KNOTS
        form = RankColumns(
            np.array(ranked, np.int64), np.reshape(knots, shape), np.reshape(scores, shape), flagged
        )
        return form, columns + Columns.numeric(names)

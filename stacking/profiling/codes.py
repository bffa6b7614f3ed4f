"""Find codes among a column's numbers, such as 96 and 98 in a count that otherwise ends at 13.

A long tail also has values far from the rest, but it thins out. A code is either spelt like one,
or is a pile of rows beyond an empty stretch.
"""

import json
import re
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from stacking.model.records import Array

MOST_CODES = 5  # at one end of a column
KEPT_VALUES = MOST_CODES + 1
NINES = re.compile(r"-?99+(8|\.9+)?")
SURVEY_CODE = re.compile(r"-?(9+[5-9]|99+\.9+|77+|88+)|-[1-9]")
NEGATIVE_CODES = ({-1}, {-9}, {-9, -8}, {-9, -7}, {-9, -1}, {-9, -8, -7}, {-9, -8, -7, -1})
FEWEST_PILED = 3  # rows
FEWEST_OTHERS = 30


class Value(NamedTuple):
    number: float
    rows: int

    def __str__(self) -> str:
        return f"{self.number:.15g}"

    @property
    def is_spelt_as_code(self) -> bool:
        return bool(SURVEY_CODE.fullmatch(str(self)))


@dataclass
class Ends:
    """Each column's outermost distinct values. The arrays are (2, columns, KEPT_VALUES).

    First come the least values and then the least of their negatives. Infinity fills the rest.
    """

    values: Array
    rows: Array

    @classmethod
    def of(cls, x: Array) -> "Ends":
        """`x` is (columns, rows), with NaN for a missing value."""
        values = np.full((2, len(x), KEPT_VALUES), np.inf)
        rows = np.zeros(values.shape, np.int64)
        for index, column in enumerate(x):
            distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            kept = min(len(distinct), KEPT_VALUES)
            values[:, index, :kept] = distinct[:kept], -distinct[::-1][:kept]
            rows[:, index, :kept] = counts[:kept], counts[::-1][:kept]
        return cls(values, rows)

    def __add__(self, other: "Ends") -> "Ends":
        values = np.concatenate([self.values, other.values], axis=2)
        rows = np.concatenate([self.rows, other.rows], axis=2)
        merged = Ends(np.empty_like(self.values), np.empty_like(self.rows))
        for place in range(KEPT_VALUES):
            least = values.min(axis=2, keepdims=True)
            merged.values[..., place] = least[..., 0]
            merged.rows[..., place] = rows.sum(axis=2, where=(values == least) & (least < np.inf))
            values = np.where(values == least, np.inf, values)
        return merged

    def outermost(self, column: int) -> tuple[list[Value], list[Value]]:
        """From the least value upward, and from the greatest downward."""

        def end(side: int, sign: int) -> list[Value]:
            pairs = zip(self.values[side, column], self.rows[side, column], strict=True)
            # Adding zero turns -0 into 0.
            return [Value(float(sign * value) + 0.0, int(rows)) for value, rows in pairs if rows]

        return end(0, 1), end(1, -1)


def _stands_apart(outer: list[Value], nearest: Value, far_end: float, present: int) -> bool:
    """The rest of the column runs from `nearest` to `far_end`."""
    innermost = outer[-1]
    gap = abs(innermost.number - nearest.number)
    spread = max(abs(innermost.number - far_end) - gap, 0)
    pile = max(value.rows for value in outer)
    others = present - sum(value.rows for value in outer)

    if all(value.is_spelt_as_code for value in outer):
        if NINES.fullmatch(str(outer[0])) and gap > max(spread / 2, 10) and pile > 1:
            return True
        if gap > max(2 * spread, 10) and (pile > 1 or NINES.fullmatch(str(outer[0]))):
            return True
    if pile < FEWEST_PILED or others < FEWEST_OTHERS or not spread:
        return False
    if pile > others and any(value.number == 0 for value in outer):
        return False  # in a column that is mostly zeros, they mean none
    if len(outer) == 1 and gap > 10 * spread:
        return True
    width = abs(outer[0].number - innermost.number)
    are_close_and_whole = width < gap / 4 and all(value.number.is_integer() for value in outer)
    return are_close_and_whole and gap > 3 * spread and pile >= 5 * nearest.rows


def _far_codes(end: list[Value], other_end: list[Value], present: int) -> list[Value]:
    # The other end may have codes too, which must not count toward the column's spread.
    their_codes = len(list(takewhile(lambda value: value.is_spelt_as_code, other_end)))
    far_end = other_end[min(max(their_codes, 1), len(other_end) - 1)].number
    for count in range(len(end) - 1, 0, -1):
        nearest = end[count]
        is_past_nearest = (far_end - nearest.number) * (nearest.number - end[0].number) > 0
        bound = far_end if is_past_nearest else nearest.number
        if _stands_apart(end[:count], nearest, bound, present):
            return end[:count]
    return []


def _negative_codes(lows: list[Value], highs: list[Value]) -> list[Value]:
    """Such as -1 in a column that is otherwise never negative."""
    negatives = [value for value in lows if value.number < 0]
    is_usual_set = {value.number for value in negatives} in NEGATIVE_CODES
    has_larger_values = highs[1].number > 1
    if is_usual_set and has_larger_values and sum(value.rows for value in negatives) > 1:
        return negatives
    return []


def find_codes(ends: Ends, column: int, present: int) -> list[Value]:
    """In rising order. `present` counts the column's rows that have a value."""
    lows, highs = ends.outermost(column)
    if len(lows) < 2:
        return []
    low_codes = _far_codes(lows, highs, present)
    high_codes = _far_codes(highs, lows, present)
    negatives = _negative_codes(lows[len(low_codes) :], highs)
    return sorted({*low_codes, *negatives, *high_codes})


def replace_steps(name: str, codes: list[Value]) -> str:
    """The line of a recipe that makes the codes missing."""
    column = json.dumps(name, ensure_ascii=False)
    steps = [f'{{ step = "replace", columns = [{column}], sentinel = {code} }}' for code in codes]
    return f"steps = [{', '.join(steps)}]"

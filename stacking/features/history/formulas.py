"""Every history feature, from the sums and marks of one entity's past.

Models store these names, so a formula that changes its meaning needs a new name.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stacking.features.history.events import LABELS, LAST_ROW, MINUS_FIRST_ROW, ROWS
from stacking.features.history.partners import Partners
from stacking.features.history.timeline import Past
from stacking.model.form import compiled
from stacking.model.history import History
from stacking.model.records import Array

ALL = "all"
LEAST_FILLED_SHARE = 0.05  # of a window: the first few rows must not seem a flood
LEAST_RELATIVE_VARIANCE = 1e-12  # below it, the amounts are equal but for rounding


class Computed(NamedTuple):
    group: str  # features of one group give one reason
    part: str
    values: Array


class Groups:
    """The names of one entity's groups of features, which users see in reasons and importances."""

    def __init__(self, history: History, entity: int) -> None:
        self._history = history
        self._name = history.name_of(entity)
        self.activity = f"{self._name} activity"
        self.labels = f"{self._name} labels"

    def amount(self, column: str) -> str:
        return f"{column} by {self._name}"

    def partner(self, entity: int) -> str:
        return f"{self._name} with {self._history.name_of(entity)}"


def class_name(history: History, index: int) -> str:
    return "positive" if len(history.label_classes) == 1 else f"class {index}"


@compiled
def _ratio(above: Array, below: Array) -> Array:
    """NaN where there is nothing to divide by."""
    ratios = np.empty(len(above))
    for row in range(len(above)):
        ratios[row] = above[row] / (below[row] if below[row] != 0 else np.nan)
    return ratios


@dataclass(frozen=True)
class Formulas:
    history: History
    entity: int

    @property
    def _groups(self) -> Groups:
        return Groups(self.history, self.entity)

    @property
    def _windows(self) -> dict[str, float]:
        return self.history.windows | ({ALL: np.inf} if self.history.all_time else {})

    @property
    def _long_windows(self) -> dict[str, float]:
        """The shortest of many windows holds too few rows for a mean or a rate."""
        windows = list(self._windows.items())
        return dict(windows[1:] if len(windows) > 3 else windows)

    @property
    def _usual_windows(self) -> dict[str, float]:
        """Those that say what is usual for the entity: the longest one, and all of the past."""
        windows = list(self._windows.items())
        return dict(windows[-2:] if self.history.all_time else windows[-1:])

    def _as_if_full(self, totals: Array, past: Past, window: float, delay: float = 0) -> Array:
        """A total over a window that reaches back before the first row is scaled up to its length.

        Left as it is, it would seem small. If it were missing, that would mark the early rows, and
        a fit that has only a few later ones would take their labels for those of all that follow.
        """
        if np.isinf(window):
            return totals
        filled_share = (past.times - delay - self.history.origin) / window
        return totals / filled_share.clip(LEAST_FILLED_SHARE, 1)

    def _age(self, past: Past, times: Array, within: float = np.inf) -> Array:
        """In ticks, which for dates are days."""
        ages = past.times - times
        if not self.history.all_time:
            within = self.history.longest
        return np.where(ages <= within, ages / self.history.tick, np.nan)

    def of_rows(self, past: Past) -> Iterator[Computed]:
        group = self._groups.activity
        for name, window in self._windows.items():
            yield Computed(
                group, f"rows {name}", self._as_if_full(past.sums(window)[ROWS], past, window)
            )
        yield Computed(group, "since last", self._age(past, past.mark(LAST_ROW)))
        if self.history.all_time:
            yield Computed(group, "since first", self._age(past, -past.mark(MINUS_FIRST_ROW)))

    def of_amount(self, past: Past, place: int, amounts: Array) -> Iterator[Computed]:
        group = self._groups.amount(self.history.amounts[place])

        def sums(window: float) -> Array:
            """(3, rows): the count, the sum and the sum of squares."""
            return past.sums(window)[1 + 3 * place : 4 + 3 * place]

        def mean(window: float) -> Array:
            return _ratio(sums(window)[1], sums(window)[0])

        lengths = list(self.history.windows.values())
        for name, window in list(self.history.windows.items())[:2]:
            yield Computed(group, f"sum {name}", self._as_if_full(sums(window)[1], past, window))
        means = {window: mean(window) for window in self._long_windows.values()}
        for name, window in self._long_windows.items():
            yield Computed(group, f"mean {name}", means[window])
        for name, window in self._usual_windows.items():
            count, _, squares = sums(window)
            usual = means[window]
            variance = _ratio(squares, count) - usual**2
            spread = np.sqrt(variance * (variance > LEAST_RELATIVE_VARIANCE * usual**2))
            yield Computed(group, f"spread {name}", spread + 0.0)
            yield Computed(group, f"over mean {name}", _ratio(amounts, usual))
            yield Computed(group, f"z {name}", _ratio(amounts - usual, spread))
        if len(lengths) > 1:
            recent, longest = lengths[-2:]
            yield Computed(group, "recent over usual", _ratio(mean(recent), mean(longest)))
            # A fraud that began lately has not touched the older part of the window.
            count, total, _ = sums(longest) - sums(recent)
            yield Computed(group, "over older mean", _ratio(amounts, _ratio(total, count)))

    def of_partner(
        self, past: Past, partner: int, links: Partners, places: Array
    ) -> Iterator[Computed]:
        """`places` are the rows' own, in the timeline."""
        group = self._groups.partner(partner)
        for name, window in self._long_windows.items():
            if name != ALL:
                distinct = links.distinct(past.starts(window), past.ends)
                yield Computed(group, f"distinct {name}", self._as_if_full(distinct, past, window))
        if self.history.windows:
            longest = self.history.longest
            since = self._age(past, links.earlier_times[places], within=longest)
            is_new = np.isnan(since)
            yield Computed(group, "pair is new", np.where(links.is_present[places], is_new, np.nan))

    def of_labels(self, past: Past) -> Iterator[Computed]:
        group = self._groups.labels
        history = self.history
        if not history.label_classes:
            for name, window in self._long_windows.items():
                count, total = past.sums(window)
                yield Computed(group, f"mean {name}", _ratio(total, count))
            yield Computed(group, "since last", self._age(past, past.mark(0)))
        for place, index in enumerate(history.label_classes):
            label = class_name(history, index)
            for name, window in self._long_windows.items():
                sums = past.sums(window)
                yield Computed(
                    group, f"rate of {label} {name}", _ratio(sums[1 + place], sums[LABELS])
                )
            yield Computed(group, f"since {label}", self._age(past, past.mark(place)))
            if len(history.label_classes) > 1:
                continue
            for name, window in self._usual_windows.items():
                count = self._as_if_full(past.sums(window)[1], past, window, delay=history.gap)
                yield Computed(group, f"count of {label} {name}", count)
            if history.windows:  # a summary cannot say which of its rows are still negative
                since = self._age(past, past.mark(1), within=history.longest)
                yield Computed(group, f"since not {label}", since)

"""The forms of steps that work column by column."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stacking.model.form import Form, compiled, for_kernel
from stacking.model.kernels.trees import rank_among
from stacking.model.records import Array, require, within

UNSEEN = -1  # the code of a category that training did not meet; a missing one is NaN
LARGEST = 1e15  # scaled values stop here, so that their squares are finite in single precision


@dataclass(eq=False)
class Select(Form, tag="select"):
    columns: Array

    def apply(self, x: Array) -> Array:
        return x[self.columns]


@dataclass(eq=False)
class Replace(Form, tag="replace"):
    """Puts a value, one for each column, in place of a sentinel."""

    columns: Array
    sentinel: float
    values: Array

    def apply(self, x: Array) -> Array:
        out = x.copy()
        chosen = x[self.columns]
        out[self.columns] = np.where(chosen == self.sentinel, self.values[:, None], chosen)
        return out


@dataclass(eq=False)
class SignedLog(Form, tag="signed_log"):
    columns: Array

    def apply(self, x: Array) -> Array:
        out = x.copy()
        chosen = x[self.columns]
        out[self.columns] = np.copysign(np.log1p(np.abs(chosen)), chosen)
        return out


@compiled
def _scale(x: Array, settings: Array) -> Array:
    """`settings` is (columns, 6), in the order of the fields of Scale."""
    out = np.empty(x.shape)
    for column in range(len(x)):
        source = x[column]
        target = out[column]
        fill, low, high, centre, spread, clip = settings[column]
        for row in range(len(source)):
            value = source[row]
            value = fill if np.isnan(value) else value
            value = high if value == np.inf else value
            value = ((low if value == -np.inf else value) - centre) / spread
            value = clip if value > clip else value
            target[row] = -clip if value < -clip else value
    return out


@dataclass(eq=False)
class Scale(Form, tag="scale"):
    """Fills NaN and infinities, centres, divides and clips. Each array is (columns,)."""

    fill: Array  # in place of NaN
    low: Array  # in place of -inf
    high: Array  # in place of inf
    centre: Array
    spread: Array
    clip: Array  # the largest size of a result
    single: bool = False  # round to single precision, which halves the size of forms that keep rows

    @classmethod
    def unchanging(cls, columns: int) -> "Scale":
        """A start for a step to fill in. It changes nothing but infinities, which become 0."""
        return cls(
            fill=np.full(columns, np.nan),
            low=np.zeros(columns),
            high=np.zeros(columns),
            centre=np.zeros(columns),
            spread=np.ones(columns),
            clip=np.full(columns, np.inf),
        )

    def apply(self, x: Array) -> Array:
        settings = np.array([self.fill, self.low, self.high, self.centre, self.spread, self.clip])
        require(settings.shape == (6, len(x)), "number of columns")
        out = _scale(for_kernel(x), for_kernel(settings.T))
        if self.single:
            return out.astype(np.float32).astype(float)
        return out


@compiled
def _interpolate(x: Array, columns: Array, knots: Array, scores: Array, out: Array) -> None:
    """Fill `out`, (columns, rows), from the straight lines that join each column's knots."""
    ranks = np.empty(x.shape[1], np.uint32)
    size = knots.shape[1]
    slopes = np.zeros(size + 1)
    anchors = np.zeros(size + 1)
    levels = np.zeros(size + 1)
    for index in range(len(columns)):
        values = x[columns[index]]
        knot = knots[index]
        score = scores[index]
        target = out[index]
        for rank in range(size):  # the line below knot `rank`; it is flat outside the knots
            below = max(rank - 1, 0)
            anchors[rank] = knot[below]
            levels[rank] = score[below]
            slopes[rank] = 0.0
            if rank > 0 and knot[rank] < np.inf:
                slopes[rank] = (score[rank] - score[below]) / (knot[rank] - knot[below])
        rank_among(values, knot, ranks)
        for row in range(len(values)):
            rank = ranks[row]
            distance = values[row] - anchors[rank]
            rise = slopes[rank] * distance if abs(distance) < np.inf else 0.0
            target[row] = levels[rank] + rise


@dataclass(eq=False)
class RankColumns(Form, tag="rank_columns"):
    """Appends each column's normal score, then 0/1 columns that mark missing values."""

    columns: Array
    knots: Array  # (columns, a power of two), padded with at least one infinity
    scores: Array  # at the knots; those between are interpolated
    flagged: Array  # the columns whose missing values are marked

    def restore(self, trusted: Sequence[str]) -> None:
        size = self.knots.shape[1]
        require(self.knots.shape == self.scores.shape == (len(self.columns), size), "knots")
        require(size > 1 and size & (size - 1) == 0, "knots")

    def apply(self, x: Array) -> Array:
        require(within(self.columns, len(x)), "columns")
        end = len(x) + len(self.columns)
        out = np.empty((end + len(self.flagged), x.shape[1]))
        out[: len(x)] = x
        out[end:] = np.isnan(x[self.flagged])
        _interpolate(out, self.columns, self.knots, self.scores, out[len(x) : end])
        return out


def category_slots(codes: Array) -> Array:
    """Indices into a table by category: 0 if unseen, 1 if missing, then the known ones."""
    return np.where(np.isnan(codes), 1, np.where(codes < 0, 0, codes + 2)).astype(np.intp)


@dataclass(eq=False)
class CategoryPairs(Form, tag="category_pairs"):
    """Appends a category column for each pair of category columns."""

    pairs: Array  # (pairs, 2)
    keys: list[Array]  # the sorted combinations that training met

    @staticmethod
    def combine(first: Array, second: Array) -> Array:
        return category_slots(first).astype(np.int64) << 32 | category_slots(second)

    def apply(self, x: Array) -> Array:
        codes = np.empty((len(self.pairs), x.shape[1]))
        for code, (first, second), keys in zip(codes, self.pairs, self.keys, strict=True):
            combined = self.combine(x[first], x[second])
            places = np.minimum(np.searchsorted(keys, combined), len(keys) - 1)
            code[:] = np.where(keys[places] == combined, places, UNSEEN)
        return np.vstack([x, codes])


@dataclass(eq=False)
class EncodeCategories(Form, tag="encode_categories"):
    """Keeps some columns, then appends indicators, then numbers looked up by category."""

    kept: Array
    indicators: Array  # (indicators, 2): a column and one of its slots
    looked_up: Array
    tables: list[Array]  # each (outputs, slots)
    order: Array | None = None  # of the results, if it is another

    def apply(self, x: Array) -> Array:
        slots = {
            column: category_slots(x[column])
            for column in {*self.indicators[:, 0], *self.looked_up}
        }
        width = len(self.kept) + len(self.indicators) + sum(map(len, self.tables))
        out = np.empty((width, x.shape[1]))
        out[: len(self.kept)] = x[self.kept]
        filled = len(self.kept)
        for column, slot in self.indicators:
            out[filled] = slots[column] == slot
            filled += 1
        for column, table in zip(self.looked_up, self.tables, strict=True):
            out[filled : filled + len(table)] = table.take(slots[column], axis=1)
            filled += len(table)
        return out if self.order is None else out[self.order]


@dataclass(eq=False)
class Project(Form, tag="project"):
    """A projection, of rows scaled to length 1 if `unit_rows`."""

    projection: Form
    unit_rows: bool

    @staticmethod
    def to_unit_length(x: Array) -> Array:
        lengths = np.linalg.norm(x, axis=0)
        return x / np.where(lengths > 0, lengths, 1)

    def apply(self, x: Array) -> Array:
        if self.unit_rows:
            x = self.to_unit_length(x)
        return self.projection.apply(x)


@dataclass(eq=False)
class HistogramDensity(Form, tag="histogram_density"):
    """Appends the mean, over some columns, of the count in the row's bin."""

    columns: Array
    low: Array
    high: Array
    counts: Array  # (columns, bins)

    def bins(self, x: Array) -> tuple[Array, Array]:
        """Each value's bin, and whether it is inside the fitted range."""
        values = x[self.columns]
        low = self.low[:, None]
        high = self.high[:, None]
        size = self.counts.shape[1]
        inside = (values >= low) & (values <= high)
        shares = (np.where(inside, values, low) - low) / np.where(high > low, high - low, 1)
        return np.minimum((shares * size).astype(np.intp), size - 1), inside

    def apply(self, x: Array) -> Array:
        bins, inside = self.bins(x)
        counts = np.take_along_axis(self.counts, bins, axis=1) * inside
        return np.vstack([x, counts.mean(axis=0)])

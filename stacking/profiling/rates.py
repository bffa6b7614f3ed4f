"""The label's rate in each bin of a column of numbers."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from stacking.model.records import Array

# Tenths, with finer tails, where a risk often changes most.
CUT_SHARES = (0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class RateBin(TypedDict):
    low: float | None  # the least value in it; None for the bin of missing values
    high: float | None
    is_code: bool
    rows: int  # that have a label
    rates: list[float]  # the share of each drawn class, or the mean of the target


@dataclass
class RateSums:
    rows: Array  # (bins,), with missing values last
    totals: Array  # (labels, bins)
    lows: Array
    highs: Array

    @classmethod
    def of(cls, values: Array, cuts: Array, labels: Array) -> "RateSums":
        """A bin ends with its cut. `labels` is (labels, rows), with NaN where a row has none."""
        is_labelled = ~np.isnan(labels[0])
        values = values[is_labelled]
        count = len(cuts) + 2
        bins = np.where(np.isnan(values), count - 1, np.searchsorted(cuts, values))
        lows = np.full(count, np.nan)
        highs = np.full(count, np.nan)
        np.fmin.at(lows, bins, values)
        np.fmax.at(highs, bins, values)
        totals = [np.bincount(bins, label[is_labelled], count) for label in labels]
        return cls(np.bincount(bins, minlength=count), np.array(totals), lows, highs)

    def __add__(self, other: "RateSums") -> "RateSums":
        return RateSums(
            rows=self.rows + other.rows,
            totals=self.totals + other.totals,
            lows=np.fmin(self.lows, other.lows),
            highs=np.fmax(self.highs, other.highs),
        )

    def describe(self, codes: list[float]) -> list[RateBin]:
        """The bins that have rows."""
        bins = []
        for index in np.flatnonzero(self.rows):
            is_missing = np.isnan(self.lows[index])
            described = RateBin(
                low=None if is_missing else float(self.lows[index]),
                high=None if is_missing else float(self.highs[index]),
                is_code=self.lows[index] in codes,
                rows=int(self.rows[index]),
                rates=np.nan_to_num(self.totals[:, index] / self.rows[index]).tolist(),
            )
            bins.append(described)
        return bins


def rate_cuts(quantiles: Array, codes: list[float]) -> Array:
    """From the quantiles at CUT_SHARES. A code, or a value that spans two, is a bin of its own."""
    alone = np.append(quantiles[1:][np.diff(quantiles) == 0], codes)
    return np.unique(np.concatenate([quantiles, alone, np.nextafter(alone, -np.inf)]))

"""What every kind of folds does: assign rows, list a level's splits, and split a fit's rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from stacking.model.records import Array
from stacking.steps.chain import SharedSteps
from stacking.training.rows import Rows

NO_FOLD = -1  # of a row that is only ever fitted
REFIT = -2  # the fold of a fit on all rows, which predicts none of them
SEEDS_PER_REPEAT = 1000


@dataclass(frozen=True, kw_only=True)
class Split:
    """Which rows one fit learns from, and which it predicts."""

    repeat: int
    # The row of `Rows.folds` to go by. It is the repeat or, with a holdout, 0 for the first level
    # and 1 for later ones.
    scheme: int
    fold: int
    serves: bool  # whether the fit scores new rows
    before: float | None = None  # forward in time, only earlier rows are fitted

    @property
    def holds_out(self) -> bool:
        return self.fold != REFIT

    def is_held_out(self, rows: Rows) -> Array:
        return rows.folds[self.scheme] == self.fold

    def is_fitted(self, rows: Rows) -> Array:
        if self.before is None or rows.times is None:
            return ~self.is_held_out(rows)
        return rows.times < self.before

    def __str__(self) -> str:
        name = f"fold {self.fold}" if self.holds_out else "the refit"
        return f"{name} of repeat {self.repeat}" if self.repeat else name


@dataclass(frozen=True, kw_only=True)
class LevelNeeds:
    """What a level asks of the folds."""

    index: int  # from 0
    repeats: int
    refit: bool
    gap: float
    below: list[Split]  # the splits of the level before it


def ranks_within(strata: Array) -> Array:
    """How many earlier rows each row has in its stratum."""
    narrow = strata.astype(np.min_scalar_type(strata.max(initial=0)))  # which NumPy sorts by radix
    order = np.argsort(narrow, kind="stable")
    counts = np.bincount(strata)
    ranks = np.empty(len(strata), np.int64)
    ranks[order] = np.arange(len(strata)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks


def _stratified_places(strata: Array, seed: int) -> Array:
    """A random place from 0 to 1 for each row, with each stratum spread evenly."""
    order = np.random.default_rng(seed).permutation(len(strata))
    strata = strata[order]
    places = np.empty(len(strata))
    places[order] = (ranks_within(strata) + 0.5) / np.bincount(strata)[strata]
    return places


def count_parts(folds: int, holdout: float | None) -> int:
    """Rows are dealt into so many equal parts.

    With a holdout, the last `folds` of them make it up.
    """
    return max(round(folds / holdout), folds + 1) if holdout else folds


@dataclass(frozen=True, kw_only=True, eq=False)
class Folds(ABC):
    kind: ClassVar[str]
    count: int
    repeats: int
    seed: int
    gap: float = 0  # in time, between the rows of a fit and those that it predicts
    holdout: float | None = None  # blending: the first level holds out this share once

    @property
    def parts(self) -> int:
        return count_parts(self.count, self.holdout)

    @property
    def predicts_every_row(self) -> bool:
        return not self.holdout

    @abstractmethod
    def _deal(self, rows: Rows, earlier: Array) -> list[Array]:
        """For each repeat, each row's part."""

    def assign(self, rows: Rows, earlier: Array) -> Array:
        """(schemes, rows). `earlier` counts the table's rows before these, as the census does."""
        parts = np.array(self._deal(rows, earlier))
        if not self.holdout:
            return parts.astype(np.int16)
        # The first level sees the holdout as fold 0. Later levels split it into their own folds.
        later_levels = np.maximum(parts[0] - (self.parts - self.count), NO_FOLD)
        first_level = np.minimum(later_levels, 0)
        return np.array([first_level, later_levels], np.int16)

    def reassign(self, rows: Rows, shared: SharedSteps) -> Rows:
        """For folds that are known only once a level's steps are fitted."""
        return rows

    def splits(self, level: LevelNeeds) -> list[Split]:
        count = 1 if self.holdout and level.index == 0 else self.count
        splits = []
        for repeat in range(level.repeats):
            scheme = min(level.index, 1) if self.holdout else repeat
            for fold in range(count):
                splits.append(
                    Split(repeat=repeat, scheme=scheme, fold=fold, serves=not level.refit)
                )
            if level.refit:
                splits.append(Split(repeat=repeat, scheme=scheme, fold=REFIT, serves=True))
        return splits

    def fitted_share(self, splits: list[Split]) -> float:
        """Of the rows, in the largest of these fits."""
        if not all(split.holds_out for split in splits):
            return 1.0
        return 1 - (self.holdout or 1 / self.count)

    def inner_places(self, rows: Rows, seed: int) -> Array:
        """A place from 0 to 1 for each row of a fit. Every inner split cuts this range."""
        if rows.groups is None:
            return _stratified_places(rows.strata, seed)
        _, first_rows, group_of_row = np.unique(rows.groups, return_index=True, return_inverse=True)
        return _stratified_places(rows.strata[first_rows], seed)[group_of_row]

    @property
    def identity(self) -> str:
        """What decides a fit, beyond the folds that its rows carry."""
        return self.kind

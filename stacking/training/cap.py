"""The cap on a fit's cells: which share of each class is sampled, and what is refused even then."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from stacking.errors import InputError
from stacking.model.outputs import output_width
from stacking.model.records import Array
from stacking.recipes.recipe import Recipe
from stacking.steps.chain import MOST_NATIVE_CATEGORIES, Chain
from stacking.steps.encoding import MOST_ENCODED_CLASSES
from stacking.steps.outliers import Iqr
from stacking.steps.pairs import Pairs
from stacking.steps.resampling import Resample
from stacking.tables.keys import uniform
from stacking.training.census import Census
from stacking.training.fit_spec import FitSpec
from stacking.training.level_plans import LevelPlan
from stacking.training.rows import Rows
from stacking.training.streams import Draw

FEWEST_COUNTED_COLUMNS = 16  # a row's label, folds and outputs take room too
WORKER_BASE_BYTES = 400 * 2**20
BYTES_PER_CELL = 72  # the sample, a fit's rows, and the copies that steps and libraries make
BINNED_CELLS_PER_CELL = 10  # a booster's cells are bytes, so this many count as one
FEWEST_BINNED_COLUMNS = 30  # a booster's gradients and scores of a row take as much room
CELLS_PER_CLASS = 3
CELLS_PER_COPY = 12  # an encoding copies the rows, and so does undersampling
POOLED_CELL_SHARE = 0.125  # of the cap: the pooled learner is a fallback, and must be cheap


@dataclass(frozen=True)
class Sampling:
    """A row is kept if its lot is under its rate.

    It has one lot, so a smaller sample lies inside a larger.
    """

    rates: Array  # (segments + 1, classes), or (1, classes) for all segments alike
    seed: int

    @property
    def drops_rows(self) -> bool:
        return bool((self.rates < 1).any())

    def keeps(self, rows: Rows) -> Array:
        lots = uniform(rows.numbers, Draw.SAMPLE.stream(self.seed))
        is_alike_in_all_segments = len(self.rates) == 1
        segments = 0 if is_alike_in_all_segments else rows.segments
        return lots < self.rates[segments, rows.strata]


@dataclass(frozen=True)
class OwnCap:
    """For a learner whose fits each draw their own rows."""

    rates: Array  # (classes,)
    is_binned: bool


@dataclass(frozen=True)
class Caps:
    table: Sampling  # the rows that the workers hold, by segment
    sampled_counts: Array  # (segments + 1, classes): how many of those to expect
    levels: list[Sampling]  # for each level, the rows of its fits on all segments together
    own: dict[str, OwnCap]  # by learner of the first level

    def rates_of(self, learner: str) -> Array:
        """The share of each class that a fit of the first level gets, if there are no segments."""
        return self.own[learner].rates if learner in self.own else self.table.rates[0]

    def as_fitted(self, spec: FitSpec) -> FitSpec:
        own = self.own.get(spec.learner.name)
        return (spec.binned() if own and own.is_binned else None) or spec

    def drops_rows_by(self, level: int) -> bool:
        """Whether the sample of this level lacks rows, which then need their outputs later."""
        # The first level predicts all of the table's sample, whatever its own cap.
        later_levels = self.levels[1 : level + 1]
        return any(sampling.drops_rows for sampling in (self.table, *later_levels))


def plan_caps(
    recipe: Recipe, census: Census, levels: list[LevelPlan], memory_per_thread: float
) -> Caps:
    first = levels[0]
    demand = _Demand(first.segment_fits or first.fits)
    rates = np.array([demand.rates(counts, first.max_cells) for counts in census.counts])
    sampled = census.counts * rates
    demand.refuse_what_cannot_finish(sampled[sampled.sum(axis=1).argmax()], memory_per_thread)

    samplings = []
    for level in levels:
        demand = _Demand(level.fits)
        max_cells = (
            int(level.max_cells * POOLED_CELL_SHARE) if level.segment_fits else level.max_cells
        )
        level_rates = demand.rates(census.class_totals, max_cells)
        counts = np.minimum(census.class_totals * level_rates, sampled.sum(axis=0))
        demand.refuse_what_cannot_finish(counts, memory_per_thread)
        samplings.append(Sampling(level_rates[None], recipe.seed))
    own = {}
    # A sample that lacks only the surplus of a huge class is as good as the table.
    lacks_useful_rows = (rates < 1).any() and sampled.sum() < census.effective_rows
    if lacks_useful_rows and not (first.segment_fits or recipe.unlabeled):
        own = _own_caps(first, census, common_rates=rates[0])
    return Caps(Sampling(rates, recipe.seed), sampled, samplings, own)


def _own_caps(level: LevelPlan, census: Census, common_rates: Array) -> dict[str, OwnCap]:
    caps = {}
    for place, learner in enumerate(level.learners):
        fits = [fit for fit in level.fits if fit.place == place]
        if fits[0].binned():
            demand = _Demand(fits, _binned_width(fits[0], census.class_totals))
            rates = demand.rates(census.class_totals, BINNED_CELLS_PER_CELL * level.max_cells)
            caps[learner.name] = OwnCap(rates, is_binned=True)
        # A filter's columns and quartiles are settled on the common sample.
        elif not any(isinstance(step, Iqr) for step in fits[0].steps):
            caps[learner.name] = OwnCap(common_rates, is_binned=False)
    return caps


def _binned_width(fit: FitSpec, class_totals: Array) -> int:
    """A row's cells, with those that its steps add, and a booster's gradients for many classes."""
    columns = fit.level.columns
    classes = len(fit.level.labels)
    large = sum(size > MOST_NATIVE_CATEGORIES for size in columns.sizes)
    pairs = sum(step.most_pairs(columns) for step in fit.steps if isinstance(step, Pairs))
    encoded_cells = min(output_width(classes), MOST_ENCODED_CLASSES) + 1  # and a count
    cells = len(columns.names) - large + (large + pairs) * encoded_cells
    width = max(cells, FEWEST_BINNED_COLUMNS) + CELLS_PER_CLASS * (output_width(classes) - 1)
    is_undersampled = len(set(_sizes_along(fit.steps, class_totals))) > 1
    return width + CELLS_PER_COPY * (bool(large) + is_undersampled)


def _sizes_along(chain: Chain, counts: Array) -> list[int]:
    """A fit's rows at the start, and after each step that resamples."""
    sizes = [int(counts.sum())]
    for step in chain:
        if isinstance(step, Resample):
            counts = step.sizes(counts)
            sizes.append(int(counts.sum()))
    return sizes


class _Demand:
    """How much room the fits of one level need. `counts` are rows by class."""

    def __init__(self, fits: list[FitSpec], width: int | None = None) -> None:
        self.one_fit_per_learner = list({fit.place: fit for fit in fits}.values())
        self.fitted_share = fits[0].folds.fitted_share([fit.split for fit in fits])
        self.width = width or max(
            sum(map(self._cells_of, fits[0].level.columns.sizes)), FEWEST_COUNTED_COLUMNS
        )

    @staticmethod
    def _cells_of(categories: int) -> int:
        if categories > MOST_NATIVE_CATEGORIES:
            return 2  # a target encoding and a count
        return max(categories, 1)

    def _most_rows(self, counts: Array) -> int:
        return max(max(_sizes_along(fit.steps, counts)) for fit in self.one_fit_per_learner)

    def rates(self, counts: Array, max_cells: int) -> Array:
        """The share of each class to keep. Large classes are cut first, to one size."""
        room = max_cells / self.width / self.fitted_share
        if self._most_rows(counts) <= room:
            return np.ones(len(counts))
        sizes = range(1, counts.max() + 1)
        quota = bisect_right(
            sizes, room, key=lambda size: self._most_rows(np.minimum(counts, size))
        )
        return np.minimum(1, max(quota, 1) / np.maximum(counts, 1))

    def refuse_what_cannot_finish(self, sampled: Array, memory_per_thread: float) -> None:
        counts = np.ceil(sampled * self.fitted_share).astype(int)
        for fit in self.one_fit_per_learner:
            rows = _sizes_along(fit.steps, counts)[-1]
            limit = fit.learner.most_rows
            if rows > limit:
                raise InputError(
                    f"Learner {fit.learner.name} would be fitted on {rows:,} rows, "
                    f"and past {limit:,.0f} "
                    f"it would not finish. Give it an undersample step, set max_cells = "
                    f"{int(0.9 * limit) * self.width} in the recipe, or use another learner."
                )
        needed = WORKER_BASE_BYTES + BYTES_PER_CELL * self.width * self._most_rows(counts)
        if needed > memory_per_thread:
            affordable = int((memory_per_thread - WORKER_BASE_BYTES) / BYTES_PER_CELL)
            remedy = (
                f", or set max_cells = {affordable} in the recipe" if affordable > 10_000 else ""
            )
            raise InputError(
                f"A fit needs about {needed / 2**30:.2f} GiB, and a worker has "
                f"{memory_per_thread / 2**30:.2f} GiB for each thread. "
                f"Give the workers more memory or fewer threads{remedy}."
            )

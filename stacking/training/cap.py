"""The cap on a fit's cells: which share of each class is sampled, and what is refused even then."""

from bisect import bisect_right

import numpy as np

from stacking.errors import InputError
from stacking.model.records import Array
from stacking.steps.chain import MOST_NATIVE_CATEGORIES, Chain
from stacking.steps.resampling import Resample
from stacking.training.folds import REFIT, Folds
from stacking.training.plan import LevelPlan

FEWEST_COUNTED_COLUMNS = 16  # a row's label, folds and outputs take room too
WORKER_BASE_BYTES = 400 * 2**20
BYTES_PER_CELL = 72  # the sample, a fit's rows, and the copies that steps and libraries make


def _width(plan: LevelPlan) -> int:
    """Columns, with categories counted as their indicators."""
    return max(
        sum(
            size if 0 < size <= MOST_NATIVE_CATEGORIES else 1 + (size > 0)
            for size in plan.columns.sizes
        ),
        FEWEST_COUNTED_COLUMNS,
    )


def _sizes(counts: Array, chain: Chain) -> list[int]:
    """A fit's rows at the start, and after each step that resamples."""
    sizes = [int(counts.sum())]
    for step in chain:
        if isinstance(step, Resample):
            counts = step.sizes(counts)
            sizes.append(int(counts.sum()))
    return sizes


def _fitted_share(plan: LevelPlan, folds: Folds) -> float:
    return (
        1.0
        if any(split.fold == REFIT for split in plan.splits)
        else 1 - (folds.holdout or 1 / folds.count)
    )


def _most_rows(counts: Array, plan: LevelPlan) -> int:
    return max(max(_sizes(counts, chain)) for chain in plan.chains)


def sampling_rates(counts: Array, plan: LevelPlan, folds: Folds, max_cells: int) -> Array:
    """For each row of `counts`, the share of each class to keep. Large classes are cut first, to one size."""
    room, rates = max_cells / _width(plan) / _fitted_share(plan, folds), np.ones(counts.shape)
    for index in np.flatnonzero(counts.max(axis=1) * counts.shape[1] > room):
        own = counts[index]
        quota = bisect_right(
            range(1, own.max() + 1), room, key=lambda size: _most_rows(np.minimum(own, size), plan)
        )  # noqa: B023
        rates[index] = np.minimum(1, max(quota, 1) / np.maximum(own, 1))
    return rates


def refuse_what_cannot_finish(
    kept: Array, plan: LevelPlan, folds: Folds, memory_per_thread: float
) -> None:
    """`kept` is the sampled rows of each class, in the largest segment."""
    counts, width = np.ceil(kept * _fitted_share(plan, folds)).astype(int), _width(plan)
    for learner, chain in zip(plan.learners, plan.chains, strict=True):
        if (rows := _sizes(counts, chain)[-1]) > (limit := learner.kind.most_rows):
            raise InputError(
                f"Learner {learner.name} would be fitted on {rows:,} rows, and past {limit:,.0f} it would not "
                f"finish. Give it an undersample step, set max_cells = {int(0.9 * limit) * width} in the "
                "recipe, or use another learner."
            )
    if (
        needed := WORKER_BASE_BYTES + BYTES_PER_CELL * width * _most_rows(counts, plan)
    ) > memory_per_thread:
        fits = max(int((memory_per_thread - WORKER_BASE_BYTES) / BYTES_PER_CELL), 0)
        remedy = f", or set max_cells = {fits} in the recipe" if fits > 10_000 else ""
        raise InputError(
            f"A fit needs about {needed / 2**30:.2f} GiB, and a worker has {memory_per_thread / 2**30:.2f} GiB for "
            f"each thread. Give the workers more memory or fewer threads{remedy}."
        )

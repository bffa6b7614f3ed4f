"""Choose the kind of folds for a table, and refuse one that cannot fill them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from stacking.errors import InputError
from stacking.features.roles import Roles
from stacking.model.records import Array
from stacking.recipes.recipe import Recipe
from stacking.runtime.runner import Future, Runner
from stacking.tables.parsing.dates import iso
from stacking.tables.quantiles import exact_quantiles
from stacking.tables.table import Table
from stacking.training.census import Census
from stacking.training.folds import Folds, deal_groups
from stacking.training.rows import RowReader

DEFAULT_FOLDS = 5
FEWEST_FIRST_ROWS = 10  # of the rare class, for the first fit in time


def _times(
    partition: Any, reader: RowReader, after: float, label: int | None
) -> Iterator[list[Array]]:
    for batch in reader.batches(partition, features=False):
        rows = reader.read(batch, False)[0]
        assert rows.times is not None
        yield [rows.times[(rows.times > after) & (label is None or rows.y == label)]]


def _block_starts(
    table: Table, runner: Runner, reader: Future, totals: Array, count: int, gap: float
) -> list[float]:
    """The first block has its share of the rows, some of the rare class, and then the gap. The others are equal."""

    def quantiles(shares: Any, after: float = -np.inf, label: int | None = None) -> Array:
        return exact_quantiles(
            runner, table.partitions, partial(_times, after=after, label=label), reader, 1, shares
        )[0]

    end = quantiles([1 / (count + 1)])[0]
    if len(totals) == 2 and totals.min():
        share = min(FEWEST_FIRST_ROWS / totals.min(), 1 / (count + 1))
        end = max(end, quantiles([share], label=int(totals.argmin()))[0])
    starts = quantiles(np.arange(count) / count, after=end + gap)
    return np.unique(starts[np.isfinite(starts)]).tolist()


def _refuse_rare_classes(census: Census, roles: Roles, table: Table, count: int) -> None:
    schema, totals = roles.schema, census.counts.sum(axis=0)
    where = f"Column {schema.target!r} of {table.name}"
    if not totals.sum() and census.skipped["unripe"]:
        raise InputError(
            f"{table.name} has no row before {iso(roles.ripe_before)}, so no label is ripe. Check --gap and --as-of."
        )
    if totals.min() < count:
        what = (
            f"rows of class {schema.classes[totals.argmin()]!r}"
            if schema.classes
            else "labelled rows"
        )
        raise InputError(
            f"{where} has {totals.min()} {what}, fewer than the {count} folds. "
            "Add rows, merge rare classes, or lower folds.count in the recipe."
        )


def choose_folds(
    table: Table,
    runner: Runner,
    reader: Future,
    roles: Roles,
    census: Census,
    recipe: Recipe,
    lenient: bool,
) -> Folds:
    """If `lenient`, as scikit-learn's estimators are, a tiny table gets fewer folds and a tiny class is allowed."""
    spec, schema = recipe.folds, roles.schema
    count = len(roles.fold_keys) or spec.count or DEFAULT_FOLDS
    if lenient and not roles.fold:
        count = int(np.clip(census.counts.sum(), 2, count))
    if not lenient or census.counts.sum() < 2:
        _refuse_rare_classes(census, roles, table, count)
    kind = "stratified" if spec.kind == "mixture" and not recipe.unlabeled else spec.kind
    repeats = max(int(level.repeats) for level in (recipe, *recipe.levels))
    folds = Folds(
        kind if schema.classes else "plain",
        count,
        repeats,
        recipe.seed,
        census.counts,
        spec.shuffle,
        spec.holdout,
    )
    if roles.fold:
        if count < 2 or spec.holdout or roles.group:
            raise InputError(
                f"The fold column {roles.fold!r} needs two values or more, and no holdout or --group beside it."
            )
        folds.kind = "column"
    elif roles.group or roles.has_copies:
        if (groups := np.count_nonzero(census.buckets.sum(axis=1))) < folds.parts:
            what = f"{table.name} has {groups} distinct rows"
            if roles.group:
                what = f"Column {roles.group!r} has {groups} groups"
            raise InputError(f"{what}, fewer than the {folds.parts} folds. Lower folds.count.")
        folds.kind = "grouped"
        folds.dealt = [
            deal_groups(census.buckets, folds.parts, recipe.seed + repeat)
            for repeat in range(repeats)
        ]
    elif schema.time:
        folds.kind, folds.starts = (
            "forward",
            _block_starts(
                table, runner, reader, census.counts.sum(axis=0), count, recipe.gap_length
            ),
        )
        folds.count = len(folds.starts)
    return folds

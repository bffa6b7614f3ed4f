"""Choose the kind of folds for a table, and refuse one that cannot fill them."""

import numpy as np

from stacking.errors import InputError
from stacking.features.roles import Roles
from stacking.recipes.recipe import Recipe
from stacking.recipes.sizes import USUAL_FOLDS
from stacking.runtime.runner import Future, Runner
from stacking.tables.parsing.dates import iso
from stacking.tables.table import Table
from stacking.training.census import Census
from stacking.training.folds.base import Folds, count_parts
from stacking.training.folds.dealt import DealtFolds, PlainFolds, StratifiedFolds
from stacking.training.folds.forward import ForwardFolds, block_starts
from stacking.training.folds.given import GivenFolds
from stacking.training.folds.grouped import GroupedFolds, deal_buckets
from stacking.training.folds.mixture import MixtureFolds
from stacking.training.rows import RowReader


def choose_folds(
    runner: Runner,
    table: Table,
    reader: Future[RowReader],
    *,
    roles: Roles,
    census: Census,
    recipe: Recipe,
    is_lenient: bool,
) -> Folds:
    """If `is_lenient`, a tiny table gets fewer folds, and a tiny class is allowed."""
    count = len(roles.fold_keys) or int(recipe.folds.count or USUAL_FOLDS)
    if is_lenient and not roles.fold:
        count = max(min(census.rows, count), 2)
    if not is_lenient or census.rows < 2:
        _refuse_rare_classes(table, roles, census, count)
    repeats = max(int(level.repeats) for level in (recipe, *recipe.levels))
    seed = recipe.seed
    holdout = recipe.folds.holdout

    if roles.fold:
        if count < 2 or holdout or roles.group:
            raise InputError(
                f"The fold column {roles.fold!r} needs two values or more, "
                "and no holdout or --group beside it."
            )
        return GivenFolds(count=count, repeats=repeats, seed=seed)

    if roles.group or roles.copies:
        parts = count_parts(count, holdout)
        _refuse_few_groups(table, roles, census, parts)
        dealt = [
            deal_buckets(census.bucket_counts, parts, seed + repeat) for repeat in range(repeats)
        ]
        return GroupedFolds(
            count=count, repeats=repeats, seed=seed, holdout=holdout, part_of_bucket=dealt
        )

    if roles.schema.time:
        starts, gap = block_starts(
            runner,
            table,
            reader,
            class_totals=census.class_totals,
            folds=count,
            gap=recipe.gap_length,
        )
        return ForwardFolds(
            count=len(starts),
            repeats=repeats,
            seed=seed,
            first_time=census.first_time,
            gap=gap,
            starts=starts,
        )

    return _dealt_kind(roles, recipe)(
        count=count,
        repeats=repeats,
        seed=seed,
        holdout=holdout,
        totals=census.counts,
        shuffle=recipe.folds.shuffle,
    )


def _dealt_kind(roles: Roles, recipe: Recipe) -> type[DealtFolds]:
    if recipe.folds.kind == "plain" or not roles.schema.classes:
        return PlainFolds
    if recipe.folds.kind == "mixture" and recipe.unlabeled:
        return MixtureFolds
    return StratifiedFolds


def _refuse_rare_classes(table: Table, roles: Roles, census: Census, folds: int) -> None:
    schema = roles.schema
    if not census.rows and census.skipped["unripe"]:
        raise InputError(
            f"{table.name} has no row before {iso(roles.ripe_before)}, so no label is ripe. "
            "Check --gap and --as-of."
        )
    totals = census.class_totals
    if totals.min() < folds:
        what = (
            f"rows of class {schema.classes[totals.argmin()]!r}"
            if schema.classes
            else "labelled rows"
        )
        remedy = "Add rows, merge rare classes, or lower folds.count in the recipe."
        are_numbers = not any(isinstance(label, str) for label in schema.classes)
        if schema.task == "multiclass" and are_numbers:
            remedy += " If its numbers are counts or amounts, pass --task regression."
        raise InputError(
            f"Column {schema.target!r} of {table.name} has {totals.min()} {what}, fewer than the "
            f"{folds} folds. {remedy}"
        )


def _refuse_few_groups(table: Table, roles: Roles, census: Census, parts: int) -> None:
    groups = np.count_nonzero(census.bucket_counts.sum(axis=1))
    if groups < parts:
        what = f"{table.name} has {groups} distinct rows"
        if roles.group:
            what = f"Column {roles.group!r} has {groups} groups"
        raise InputError(f"{what}, fewer than the {parts} folds. Lower folds.count.")

"""Decide the part that time plays in training: the folds' column, the ripe rows, the period."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from stacking.errors import InputError
from stacking.features.event_time import LEAST_PARTLY_FILLED_SHARE, DateColumns, is_named_like_event
from stacking.model.stack import TrainingPeriod
from stacking.recipes.recipe import Recipe
from stacking.tables.column_types import Column


@dataclass
class Timing:
    column: str | None  # the folds run forward by it
    is_dated: bool  # that column holds dates, and not plain numbers
    ripe_before: float  # later rows have no final label yet
    period: TrainingPeriod | None
    notes: list[str]


def _has_other_folds(recipe: Recipe) -> bool:
    return bool(recipe.group or recipe.folds.column or recipe.folds.holdout)


def _check_time(recipe: Recipe, name: str, column: Column) -> None:
    gap_has_unit = recipe.gap[-1].isalpha()
    if _has_other_folds(recipe):
        raise InputError(
            "--time gives the folds, so it cannot go with --group, a fold column or a holdout."
        )
    if column.kind not in ("date", "number") or (column.kind == "number" and gap_has_unit):
        raise InputError(
            f"--time {name!r} must hold dates, "
            "or numbers with a --gap that is a plain number of them."
        )
    if column.kind == "date" and recipe.gap_length and not gap_has_unit:
        raise InputError(f"--gap {recipe.gap} needs a unit, as in {recipe.gap}d.")


def _partly_filled_times(recipe: Recipe, dates: DateColumns, names: Sequence[str]) -> list[str]:
    """Only a name such as `timestamp` is reason enough to leave out the rows that lack one."""
    partly_filled = dates.event_times(names, LEAST_PARTLY_FILLED_SHARE)
    named_like_events = list(filter(is_named_like_event, partly_filled))
    if named_like_events or recipe.time or _has_other_folds(recipe):
        return named_like_events
    for name in filter(dates.can_split, partly_filled):
        raise InputError(
            f"Column {name!r} of {dates.table.name} could say when a row happened, but is blank in "
            f"{1 - dates.filled_share(name):.0%} of the rows. Pass --time {name} to leave those "
            "out and run the folds forward, or --time none to shuffle the folds."
        )
    return []


def _inferred_time(
    recipe: Recipe, dates: DateColumns, event_times: list[str], notes: list[str]
) -> str | None:
    """The column that the folds run forward by, where the user has named none."""
    if not event_times or recipe.time or _has_other_folds(recipe):
        return None
    name, *rivals = event_times
    if rivals:
        raise InputError(
            f"Columns {name!r} and {rivals[0]!r} of {dates.table.name} could both say when a row "
            "happened. Name the one that does with --time COLUMN, or pass --time none to shuffle "
            "the folds."
        )
    if not (recipe.gap_length or recipe.as_of or dates.can_split(name)):
        notes.append(
            f"Column {name} has too few distinct times to split forward, so the folds are shuffled."
        )
        return None
    notes.append(
        f"The folds are ordered by {name}, and run forward in time. --time none shuffles them."
    )
    return name


def start_of(as_of: date | None) -> float:
    """The moment up to which labels are known: by default, the start of today in UTC."""
    return datetime.combine(as_of or datetime.now(UTC).date(), time(), UTC).timestamp()


def _ripe_before(recipe: Recipe) -> float:
    if not (recipe.gap_length or recipe.as_of):
        return math.inf
    return start_of(recipe.as_of) - recipe.gap_length


def _period(dates: DateColumns, event_times: list[str]) -> TrainingPeriod | None:
    """When the rows happened, if just one column can say so."""
    if len(event_times) != 1:
        return None
    [name] = event_times
    column = dates.columns[name]
    return TrainingPeriod(
        column=name, kind=column.kind, start=float(column.span.low), end=float(column.span.high)
    )


def choose_timing(
    recipe: Recipe,
    dates: DateColumns,
    *,
    named: str | None,
    candidates: Sequence[str],
    other_timestamps: Sequence[str],
) -> Timing:
    """The time is the `named` column, or else one of the `candidates` for features.

    A timestamp that is no feature gives no folds, but still says when the rows happened.
    """
    notes: list[str] = []
    event_times = [named] if named else dates.event_times(candidates)
    event_times = event_times or _partly_filled_times(recipe, dates, candidates)
    name = named or _inferred_time(recipe, dates, event_times, notes)
    if name:
        _check_time(recipe, name, dates.columns[name])
    elif recipe.gap_length or recipe.as_of:
        raise InputError(
            "--gap and --as-of need to know each row's time. Name the column with --time."
        )
    is_dated = name is not None and dates.columns[name].kind == "date"
    return Timing(
        column=name,
        is_dated=is_dated,
        ripe_before=_ripe_before(recipe) if is_dated else math.inf,
        period=_period(dates, event_times or dates.event_times(other_timestamps)),
        notes=notes,
    )

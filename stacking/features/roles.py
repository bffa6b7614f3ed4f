"""Give each column of the training table its role, and make the model's schema."""

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time
from typing import Any

from stacking.errors import InputError, suggestion
from stacking.features.event_time import DateColumns
from stacking.features.zones import zone_styles
from stacking.model.schema import Feature, Schema
from stacking.recipes.recipe import Recipe
from stacking.runtime.runner import Runner
from stacking.tables.column_types import Column, too_many_categories, type_columns
from stacking.tables.keys import key_of
from stacking.tables.limits import MOST_CLASSES, MOST_INFERRED_CLASSES
from stacking.tables.parsing.dates import DAY, is_temporal
from stacking.tables.parsing.numbers import FALSE_WORDS, TRUE_WORDS
from stacking.tables.table import Table

MOST_SEGMENTS = 100_000
MOST_FOLDS = 100


@dataclass
class Roles:
    schema: Schema
    rows: int
    weight: str | None
    group: str | None
    amount: str | None
    fold: str | None
    fold_keys: list[str]
    time_kind: str  # "date" or "number"
    ripe_before: float  # later rows have no final label yet
    period: dict[str, Any] | None  # the timestamp column, and its first and last value
    left_out: dict[str, str]  # the reason, by column
    notes: list[str]
    coded_labels: bool = False  # the table holds indices into the schema's classes
    has_copies: bool = False  # rows with the same features then make a group


def _typed(label: Any) -> Any:
    """A label as JSON holds it. Text that spells a whole number or a truth value becomes one."""
    if isinstance(label, str):
        with suppress(ValueError):
            return int(key) if str(int(key := key_of(label))) == key else label
        return {"true": True, "false": False}.get(label.lower(), label)
    return label if isinstance(label, bool | int | float) else str(label)


def in_order(keys: list[str]) -> list[str]:
    try:
        return sorted(keys, key=float)
    except ValueError:
        return sorted(keys)


def _task(column: Column, recipe: Recipe, where: str) -> str:
    distinct, is_number = len(column.counts), column.kind == "number"
    if column.kind in ("date", "unusable"):
        raise InputError(f"{where} holds neither numbers nor classes. Name another --target.")
    if not (distinct or column.span.count or column.too_many):
        raise InputError(f"{where} is empty. Training needs labelled rows.")
    if distinct == 1:
        only = next(iter(column.spellings.values()))
        raise InputError(
            f"{where} has one class, {only!r}. Add rows of another, or name another --target."
        )
    is_few = 0 < distinct <= MOST_INFERRED_CLASSES and column.span.whole
    task = recipe.task or (
        "binary" if distinct == 2 else "multiclass" if is_few or not is_number else "regression"
    )
    if task == "regression":
        if column.kind not in ("number", "flag"):
            raise InputError(
                f"{where} is not all numbers, as a regression needs. Correct it, or use --missing."
            )
        return task
    if not 0 < distinct <= MOST_CLASSES:
        raise InputError(
            f"{where} has over {MOST_CLASSES} classes. Group them or, for numbers, pass --task regression."
        )
    if task == "binary" and distinct > 2:
        shown = ", ".join(map(repr, list(column.spellings.values())[:5]))
        raise InputError(
            f"{where} has {distinct} classes ({shown}), and a binary task has 2. Correct it, or drop --task."
        )
    return "binary" if distinct == 2 else task


def _classes(column: Column, task: str, positive: Any, where: str) -> list[Any]:
    keys = [] if task == "regression" else in_order(list(column.counts))
    if positive is not None and task != "binary":
        raise InputError(f"--positive is for two classes, and {where} makes a {task} task.")
    if task == "binary":
        truths = [key for key in keys if key in TRUE_WORDS and {*keys} & {*FALSE_WORDS, "-1"}]
        chosen = truths[0] if truths else min(reversed(keys), key=column.counts.__getitem__)
        if positive is not None and (chosen := key_of(positive)) not in keys:
            raise InputError(
                f"{where} has no label {positive!r} for --positive. {suggestion(chosen, keys)}"
            )
        keys.sort(key=lambda key: key == chosen)
    labels = [column.spellings[key] for key in keys]
    typed = [_typed(label) for label in labels]
    return typed if len({type(label) for label in typed}) <= 1 else [str(label) for label in labels]


def _one_spelling_each(column: Column) -> Column:
    """Files of one table may write a flag in different ways."""
    if column.kind == "flag":
        for words in (TRUE_WORDS, FALSE_WORDS):
            for other in (found := [key for key in column.counts if key in words])[1:]:
                column.counts[found[0]] += column.counts.pop(other)
    return column


def _date_features(
    name: str, column: Column, time_column: str | None, is_named: bool, has_dated_time: bool
) -> list[Feature]:
    days = (column.span.high - column.span.low) / DAY
    # A day or a month that has come round only once or twice would just tell the learners the time.
    parts = {
        "hour": not column.span.whole,
        "weekday": days >= 6,
        "day": days >= 90,
        "month": days >= 730,
    }
    is_time = name == time_column
    parts |= {
        "days": is_named if is_time else not has_dated_time,
        "age": has_dated_time and not is_time,
    }
    return [Feature(name, "date", part=part) for part, is_wanted in parts.items() if is_wanted]


def _has_other_folds(recipe: Recipe) -> bool:
    return bool(recipe.group or recipe.folds.column or recipe.folds.holdout)


def _check_time(recipe: Recipe, name: str, column: Column) -> None:
    has_unit = recipe.gap[-1].isalpha()
    if _has_other_folds(recipe):
        raise InputError(
            "--time gives the folds, so it cannot go with --group, a fold column or a holdout."
        )
    if column.kind not in ("date", "number") or (column.kind == "number" and has_unit):
        raise InputError(
            f"--time {name} must hold dates, or numbers with a --gap that is a plain number of them."
        )
    if column.kind == "date" and recipe.gap_length and not has_unit:
        raise InputError(f"--gap {recipe.gap} needs a unit, as in {recipe.gap}d.")


def _inferred_time(
    recipe: Recipe, dates: DateColumns, event_times: list[str], notes: list[str]
) -> str | None:
    """The column that the folds run forward by, where the user has named none."""
    if not event_times or recipe.time or _has_other_folds(recipe):
        return None
    name, *rivals = event_times
    if rivals:
        raise InputError(
            f"Columns {name!r} and {rivals[0]!r} of {dates.table.name} could both say when a row happened. "
            "Name the one that does with --time COLUMN, or pass --time none to shuffle the folds."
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


def _features(
    columns: dict[str, Column],
    named: set[str],
    time_column: str | None,
    has_dated_time: bool,
    keep_numbers: bool,
) -> tuple[list[Feature], dict[str, str]]:
    """The features, and why each other column is left out."""
    features, left_out = [], {}
    for name, column in columns.items():
        is_kept = name in named or (keep_numbers and column.kind == "number")
        if column.kind == "unusable" or (column.doubt and not is_kept and name != time_column):
            left_out[name] = column.doubt
        elif column.too_many:
            raise too_many_categories(name)
        elif column.kind == "date":
            features += _date_features(name, column, time_column, name in named, has_dated_time)
        elif name != time_column or name in named:
            features.append(
                Feature(name, column.kind, list(column.counts) if column.kind == "category" else [])
            )
    return features, left_out


def _is_zero_or_one(column: Column) -> bool:
    """Such a column may come back from a spreadsheet as true and false."""
    span = column.span
    return column.kind == "flag" or (
        column.kind == "number" and span.whole and 0 <= span.low <= span.high <= 1
    )


def _period(columns: dict[str, Column], event_times: list[str]) -> dict[str, Any] | None:
    """When the rows happened, if just one column can say so."""
    if len(event_times) != 1:
        return None
    name = event_times[0]
    column = columns[name]
    return {
        "column": name,
        "kind": column.kind,
        "start": float(column.span.low),
        "end": float(column.span.high),
    }


def assign_roles(table: Table, runner: Runner, recipe: Recipe, keep_numbers: bool = False) -> Roles:
    """With `keep_numbers`, as scikit-learn's estimators do, no column of numbers is left out."""

    def find(name: Any) -> str | None:
        return table.find([name])[0] if isinstance(name, str) else None

    if recipe.target is None:
        raise InputError("Name the label's column with --target.")
    target, ids, listed = (
        table.find([recipe.target])[0],
        table.find(recipe.id),
        table.find(recipe.feature),
    )
    dropped = set(
        table.find([*recipe.drop, *(name for step in recipe.steps for name in dropped_by(step))])
    )
    weight, group, segment, fold = map(
        find, (recipe.weight, recipe.group, recipe.segment, recipe.folds.column)
    )
    named_time, amount = (
        find(None if recipe.time == "none" else recipe.time),
        find(recipe.miss_cost),
    )
    categorical = set(table.find(recipe.categorical))
    if target in {*listed, *ids, weight, group, segment, fold, named_time}:
        raise InputError(f"Column {target!r} is the target, so it can have no other role.")
    named = {*listed, *categorical}
    hidden = {target, *dropped, *({*ids, weight, group, segment, fold} - named)}
    allowed = set(listed or table.schema.names) - hidden
    candidates = [name for name in table.schema.names if name in allowed]
    stamps = [field.name for field in table.schema if is_temporal(field.type)]
    surveyed = list(
        dict.fromkeys([*candidates, target, *stamps, *filter(None, (segment, fold, named_time))])
    )
    rows, columns = type_columns(
        table, runner, surveyed, categorical | {*filter(None, (segment, fold))}, {target}
    )
    if not rows:
        raise InputError(f"{table.name} has no rows.")

    notes: list[str] = []
    where = f"Column {target!r} of {table.name}"
    task = _task(_one_spelling_each(columns[target]), recipe, where)
    dates = DateColumns(table, runner, columns, rows)
    event_times = [named_time] if named_time else dates.event_times(candidates)
    time_column = named_time or _inferred_time(recipe, dates, event_times, notes)
    if time_column:
        _check_time(recipe, time_column, columns[time_column])
    elif recipe.gap_length or recipe.as_of:
        raise InputError(
            "--gap and --as-of need to know each row's time. Name the column with --time."
        )
    has_dated_time = time_column is not None and columns[time_column].kind == "date"
    features, left_out = _features(
        {name: columns[name] for name in candidates},
        named,
        time_column,
        has_dated_time,
        keep_numbers,
    )
    if not features:
        raise InputError(
            f"{table.name} has no column that makes a feature. Name some with --feature."
        )
    for name, limit in ((segment, MOST_SEGMENTS), (fold, MOST_FOLDS)):
        if name and not columns[name].counts:
            raise InputError(
                f"Column {name!r} of {table.name} is empty, so it gives no segments or folds."
            )
        if name and len(columns[name].counts) > limit:
            raise InputError(
                f"Column {name!r} has {len(columns[name].counts):,} values, and the limit for its role is {limit:,}."
            )

    segments = Feature(segment, "category", list(columns[segment].counts)) if segment else None
    orders = {name: column.date_order for name, column in columns.items() if column.date_order}
    classes = _classes(columns[target], task, recipe.positive, where)
    formats = table.learnt_formats | {
        "zero_or_one": [name for name in surveyed if _is_zero_or_one(columns[name])]
    }
    schema = Schema(features, target, task, classes, ids, segments, time_column, formats, orders)
    schema.formats["zones"] = zone_styles(runner, table, schema.clock_columns)
    ripe_before = math.inf
    if has_dated_time and (recipe.gap_length or recipe.as_of):
        as_of = recipe.as_of or datetime.now(UTC).date()
        ripe_before = datetime.combine(as_of, time(), UTC).timestamp() - recipe.gap_length
    # A timestamp that is no feature gives no folds, but still says when the rows happened.
    period = _period(
        columns, event_times or dates.event_times([name for name in stamps if name not in allowed])
    )
    fold_keys = in_order(list(columns[fold].counts)) if fold else []
    time_kind = "date" if has_dated_time else "number"
    return Roles(
        schema,
        rows,
        weight,
        group,
        amount,
        fold,
        fold_keys,
        time_kind,
        ripe_before,
        period,
        left_out,
        notes,
    )


def dropped_by(step: dict[str, Any]) -> list[str]:
    """Columns that a step for all learners drops by name. They are never read, so scoring does not need them."""
    columns = step.get("columns", []) if step.get("step") == "drop" else []
    return [columns] if isinstance(columns, str) else list(columns)

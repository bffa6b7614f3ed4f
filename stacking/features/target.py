"""Decide the task and the classes from the target's column."""

from contextlib import suppress

import pyarrow as pa

from stacking.errors import InputError, suggestion
from stacking.model.schema import Label
from stacking.tables.column_types import Column
from stacking.tables.keys import key_of, loose_keys
from stacking.tables.limits import MOST_CLASSES, MOST_INFERRED_CLASSES
from stacking.tables.parsing.numbers import FALSE_WORDS, TRUE_WORDS, is_flag


def in_order(keys: list[str]) -> list[str]:
    """By value if they are all numbers, and otherwise as text."""
    try:
        return sorted(keys, key=float)
    except ValueError:
        return sorted(keys)


def _meanings(keys: list[str]) -> list[str]:
    """Equal for the spellings of one number, and in a flag for those of true and of false."""
    meanings: list[str] = loose_keys(pa.array(keys, pa.large_string())).to_pylist()
    if is_flag(set(meanings)):
        return [str(meaning in TRUE_WORDS) for meaning in meanings]
    return meanings


def merge_label_spellings(column: Column) -> None:
    """Files of one table may write a label in different ways. The commonest stands for all."""
    keys = list(column.counts)
    commonest: dict[str, str] = {}
    for key, meaning in zip(keys, _meanings(keys), strict=True):
        if commonest.setdefault(meaning, key) != key:
            column.counts[commonest[meaning]] += column.counts.pop(key)


def _inferred_task(column: Column) -> str:
    distinct = len(column.counts)
    if distinct == 2:
        return "binary"
    has_few_whole_values = 0 < distinct <= MOST_INFERRED_CLASSES and column.span.whole
    if column.kind != "number" or has_few_whole_values:
        return "multiclass"
    return "regression"


def choose_task(column: Column, asked: str | None, where: str) -> str:
    """`where` names the column in messages."""
    distinct = len(column.counts)
    if column.kind in ("date", "unusable"):
        raise InputError(f"{where} holds neither numbers nor classes. Name another --target.")
    if not (distinct or column.span.count or column.too_many):
        raise InputError(f"{where} is empty. Training needs labelled rows.")
    if distinct == 1:
        only = next(iter(column.spellings.values()))
        raise InputError(
            f"{where} has one class, {only!r}. Add rows of another, or name another --target."
        )
    task = asked or _inferred_task(column)
    if task == "regression":
        if column.kind not in ("number", "flag"):
            raise InputError(
                f"{where} is not all numbers, as a regression needs. Correct it, or use --missing."
            )
        return task
    if not 0 < distinct <= MOST_CLASSES:
        raise InputError(
            f"{where} has over {MOST_CLASSES} classes. "
            "Group them or, for numbers, pass --task regression."
        )
    if task == "binary" and distinct > 2:
        shown = ", ".join(map(repr, list(column.spellings.values())[:5]))
        raise InputError(
            f"{where} has {distinct} classes ({shown}), and a binary task has 2. "
            "Correct it, or drop --task."
        )
    return "binary" if distinct == 2 else task


def _as_json(label: object) -> Label:
    """Text that spells a whole number or a truth value becomes one."""
    if isinstance(label, bool | int | float):
        return label
    label = str(label)
    key = key_of(label)
    with suppress(ValueError):
        return int(key) if str(int(key)) == key else label
    return {"true": True, "false": False}.get(label.lower(), label)


def _positive_key(keys: list[str], column: Column, asked: object, where: str) -> str:
    """The one that was asked for, or else a "yes" beside a "no", or else the rarer."""
    if asked is not None:
        key = key_of(asked)
        *meanings, meaning = _meanings([*keys, key])
        if meaning not in meanings:
            raise InputError(
                f"{where} has no label {asked!r} for --positive. {suggestion(key, keys)}"
            )
        return keys[meanings.index(meaning)]
    truths = [key for key in keys if key in TRUE_WORDS]
    if truths and set(keys) & {*FALSE_WORDS, "-1"}:
        return truths[0]
    return min(reversed(keys), key=column.counts.__getitem__)


def choose_classes(column: Column, task: str, positive: object, where: str) -> list[Label]:
    """In the user's own labels, all of one type. Of two, the positive one is second."""
    if positive is not None and task != "binary":
        raise InputError(f"--positive is for two classes, and {where} makes a {task} task.")
    if task == "regression":
        return []
    keys = in_order(list(column.counts))
    if task == "binary":
        positive_key = _positive_key(keys, column, positive, where)
        keys.sort(key=lambda key: key == positive_key)
    spellings = [column.spellings[key] for key in keys]
    labels = [_as_json(spelling) for spelling in spellings]
    if len({type(label) for label in labels}) > 1:
        return [str(spelling) for spelling in spellings]
    return labels

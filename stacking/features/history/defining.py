"""Decide a model's features of history, from what the user said and what the rows can support."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from stacking.errors import InputError
from stacking.features.background import Background
from stacking.features.history.entity import feature_names
from stacking.features.history.formulas import ALL
from stacking.features.history.past_rows import PastReader, PastRows
from stacking.features.history.reading import ReadPartition
from stacking.features.history.two_way import SAMPLED_ROWS, possible_pairs, sample_pairs, swap_roles
from stacking.model.history import History
from stacking.model.records import Array
from stacking.model.schema import Feature, Schema
from stacking.recipes.recipe import Recipe, length_of
from stacking.runtime.runner import Runner
from stacking.tables.column_types import Column
from stacking.tables.keys import key_of
from stacking.tables.parsing.dates import DAY
from stacking.tables.table import Table

DEFAULT_WINDOWS = ("1h", "1d", "7d", "30d", ALL)
AMOUNT_NAME = re.compile(
    r"am(oun)?t|value|price|cost|total|spend|montant|betrag|importe|금액", re.IGNORECASE
)
MOST_DEFAULT_AMOUNTS = 2
MOST_LABEL_CLASSES = 8
TICKS_OF_NUMBERS = 100  # a time that is no date is cut into so many
FULL_SHARE = 0.75  # of the time that the rows span: a longer window is full for too few of them


def entity_columns(table: Table, entities: Sequence[str]) -> list[list[str]]:
    """`card+shop` is two columns, unless the table has one by that name."""
    names = [
        [entity] if table.has(entity) else entity.split("+") for entity in dict.fromkeys(entities)
    ]
    return [table.find(columns) for columns in names]


def _default_amounts(quantities: Mapping[str, Column]) -> list[str]:
    """Those that are named so, or else the first that has fractions and is never negative."""
    named = [name for name in quantities if AMOUNT_NAME.search(name)]
    if named:
        return sorted(named, key=len)[:MOST_DEFAULT_AMOUNTS]
    return [
        name
        for name, column in quantities.items()
        if not column.span.whole and column.span.low >= 0
    ][:1]


def _windows(recipe: Recipe, is_dated: bool) -> dict[str, float]:
    names = recipe.windows or (DEFAULT_WINDOWS if is_dated else (ALL,))
    lengths = {name: np.inf if name == ALL else length_of(name) for name in names}
    for name in lengths.keys() - {ALL}:
        if name[-1].isalpha() != is_dated:
            needs = "a unit, as in 7d" if is_dated else "plain numbers, as the time column has"
            raise InputError(f"--windows {name}: windows need {needs}.")
    return dict(sorted(lengths.items(), key=lambda window: window[1]))


def _label_classes(schema: Schema, target: Column) -> list[int]:
    if len(schema.classes) == 2:
        return [1]
    sizes = [target.counts.get(key_of(label), 0) for label in schema.classes]
    return sorted(np.argsort(np.negative(sizes), kind="stable")[:MOST_LABEL_CLASSES].tolist())


def propose_history(
    recipe: Recipe,
    schema: Schema,
    columns: Mapping[str, Column],
    *,
    entities: list[list[str]],
    amounts: list[str],
) -> History:
    """What the user asked for, before the history has been read."""
    if not schema.time:
        raise InputError("--entity needs to know each row's time. Name the column with --time.")
    for name in amounts:
        if columns[name].kind != "number":
            raise InputError(f"--amount {name} must hold numbers.")
    time = columns[schema.time]
    is_dated = time.kind == "date"
    windows = _windows(recipe, is_dated)
    quantities = {
        feature.column: columns[feature.column]
        for feature in schema.features
        if feature.kind == "number"
    }
    quantities.pop(schema.time, None)
    return History(
        entities=entities,
        amounts=amounts or _default_amounts(quantities),
        windows={name: length for name, length in windows.items() if name != ALL},
        all_time=ALL in windows,
        time_kind=time.kind,
        origin=-np.inf,
        gap=recipe.gap_length,
        uses_labels=recipe.gap != "0" or recipe.label_time is not None,
        label_classes=_label_classes(schema, columns[schema.target]),
        tick=DAY if is_dated else float(time.span.high - time.span.low) / TICKS_OF_NUMBERS or 1.0,
    )


def _pairs_in(read: ReadPartition, first: int, second: int, one_in: int) -> Array:
    return sample_pairs(read.events.keys[first], read.events.keys[second], one_in)


def _with_two_way_pairs(runner: Runner, history: History, past: PastRows) -> History:
    one_in = 1 + sum(past.coverage.rows.values()) // SAMPLED_ROWS
    for first, second in possible_pairs(history.entities):
        samples = runner.gather(runner.map(_pairs_in, past.parts, first, second, one_in))
        if swap_roles(samples, one_in):
            pair = history.entities[first] + history.entities[second]
            history = replace(
                history,
                entities=[*history.entities, pair],
                two_way=[*history.two_way, len(history.entities)],
            )
    return history


def _note_of_no_labels(history: History, schema: Schema) -> str:
    """Labels are most of what a history gives, so it says how to get them, or the next best."""
    note = (
        "The history uses no labels, since too few rows came a whole gap after any, and the model "
        "may be far weaker for it. Pass the earlier days with --history."
    )
    features = {feature.column for feature in schema.features}
    columns = dict.fromkeys(column for entity in history.entities for column in entity)
    if flags := [f"--categorical {name}" for name in columns if name not in features]:
        note += f" If there are none, {' '.join(flags)} learns from this table's own labels."
    return note


def settle_history(
    runner: Runner, table: Table, schema: Schema, background: Background
) -> tuple[Schema, list[str]]:
    """The schema with its features of history, and notes on any that the rows cannot support.

    A feature that no training row has in full would meet values at night that the model never saw.
    """
    reader = PastReader(runner, table, schema, background)
    past = reader.read()
    asked = reader.history
    coverage = past.coverage
    span = coverage.span_but_for_strays()
    origin = min(past.own.first, past.older.first)
    if origin // asked.tick < span.start - 1:  # that of a stray row
        origin = span.start * asked.tick
    room = FULL_SHARE * (min(past.own.last, span.stop * asked.tick) - origin)
    notes = []
    windows = {name: length for name, length in asked.windows.items() if length <= room}
    if too_long := [name for name in asked.windows if name not in windows]:
        notes.append(
            f"The rows span too short a time for the windows {', '.join(too_long)}, "
            "which are left out. "
            "--history can give earlier rows."
        )
    uses_labels = (
        asked.uses_labels and bool(coverage.news) and (bool(schema.label_time) or asked.gap <= room)
    )
    if not asked.uses_labels:
        notes.append(
            "The history uses no labels. They need --gap or --label-time, "
            "to say when each was known."
        )
    elif not uses_labels:
        notes.append(_note_of_no_labels(asked, schema))
    history = replace(
        _with_two_way_pairs(runner, asked, past),
        origin=origin,
        windows=windows,
        all_time=asked.all_time or not windows,
        uses_labels=uses_labels,
        longest_pause=coverage.longest_pause(),
        tolerable_drought=coverage.tolerable_drought(),
    )
    features = [Feature(group, "history", part=part) for group, part in feature_names(history)]
    return replace(schema, features=[*schema.features, *features], history=history), notes

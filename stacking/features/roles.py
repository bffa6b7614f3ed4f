"""Give each column of the training table its role, and make the model's schema."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from stacking.errors import InputError
from stacking.features.choosing import choose_features
from stacking.features.event_time import DateColumns
from stacking.features.history.defining import entity_columns, propose_history
from stacking.features.labels import KNOWN_AT
from stacking.features.likeness import Likeness
from stacking.features.target import choose_classes, choose_task, in_order, merge_label_spellings
from stacking.features.timing import choose_timing, start_of
from stacking.features.zones import zone_styles
from stacking.model.schema import Schema
from stacking.model.stack import TrainingPeriod
from stacking.recipes.recipe import Recipe
from stacking.runtime.runner import Runner
from stacking.tables.column_types import Column, type_columns
from stacking.tables.parsing.dates import is_temporal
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
    label_time: str | None  # the column that dates each label
    known_before: float  # later labels were not known yet
    period: TrainingPeriod | None
    left_out: dict[str, str]  # the reason, by column
    notes: list[str]
    coded_labels: bool = False  # the table holds indices into the schema's classes
    copies: Likeness | None = None  # if the table has copies, rows so alike make a group

    @property
    def stored_schema(self) -> Schema:
        """With the labels as the table holds them."""
        if not self.coded_labels:
            return self.schema
        return replace(self.schema, classes=list(range(len(self.schema.classes))))


def dropped_by(step: Mapping[str, object]) -> list[str]:
    """The columns that a step for all learners drops by name. Scoring does not need them."""
    if step.get("step") != "drop":
        return []
    columns = step.get("columns", [])
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        return [str(columns)]
    return list(columns)


@dataclass
class _NamedColumns:
    """The columns that a recipe names, as the table spells them."""

    target: str
    ids: list[str]
    features: list[str]
    dropped: list[str]
    weight: str | None
    group: str | None
    segment: str | None
    fold: str | None
    time: str | None
    amount: str | None
    categorical: list[str]
    numbers: list[str]
    dated: list[str]  # by --date-format
    entities: list[list[str]]
    amounts: list[str]  # of the history
    label_time: str | None

    @classmethod
    def find(cls, table: Table, recipe: Recipe) -> "_NamedColumns":
        def find_one(name: object) -> str | None:
            return table.find([name])[0] if isinstance(name, str) else None

        if recipe.target is None:
            raise InputError("Name the label's column with --target.")
        dropped_by_steps = [name for step in recipe.steps for name in dropped_by(step)]
        has_joined_label_time = recipe.labels and recipe.label_time
        named = cls(
            target=table.find([recipe.target])[0],
            ids=table.find(recipe.id),
            features=table.find(recipe.feature),
            dropped=table.find([*recipe.drop, *dropped_by_steps]),
            weight=find_one(recipe.weight),
            group=find_one(recipe.group),
            segment=find_one(recipe.segment),
            fold=find_one(recipe.folds.column),
            time=None if recipe.time == "none" else find_one(recipe.time),
            amount=find_one(recipe.miss_cost),  # which may be a number instead
            categorical=table.find(recipe.categorical),
            numbers=table.find(recipe.number),
            dated=table.find(list(recipe.date_format or {})),
            entities=entity_columns(table, recipe.entity),
            amounts=table.find(recipe.amount),
            label_time=KNOWN_AT if has_joined_label_time else find_one(recipe.label_time),
        )
        typed = [*set(named.categorical), *set(named.numbers), *set(named.dated)]
        for name in typed:
            if typed.count(name) > 1:
                raise InputError(
                    f"Column {name!r} can have only one of --categorical, --number and "
                    "--date-format."
                )
        if named.target in {*named.features, *named.bookkeeping, *named.amounts, named.time}:
            raise InputError(
                f"Column {named.target!r} is the target, so it can have no other role."
            )
        return named

    @property
    def bookkeeping(self) -> set[str]:
        """Those whose role keeps them from being features, unless they are also `wanted`."""
        single = [self.weight, self.group, self.segment, self.fold, self.label_time]
        keys = [column for entity in self.entities for column in entity]
        return {*self.ids, *keys, *filter(None, single)}

    @property
    def wanted(self) -> set[str]:
        return {*self.features, *self.categorical}

    def candidates(self, table: Table) -> list[str]:
        """The columns that may give features, in the table's order."""
        hidden = {self.target, *self.dropped, *(self.bookkeeping - self.wanted)}
        allowed = set(self.features or table.schema.names) - hidden
        return [name for name in table.schema.names if name in allowed]


def _check_keys(name: str, column: Column, table: Table, limit: int) -> None:
    """Of the column that gives the segments or the folds."""
    if not column.counts:
        raise InputError(
            f"Column {name!r} of {table.name} is empty, so it gives no segments or folds."
        )
    if len(column.counts) > limit:
        raise InputError(
            f"Column {name!r} has {len(column.counts):,} values, "
            f"and the limit for its role is {limit:,}."
        )


def _is_zero_or_one(column: Column) -> bool:
    """Such a column may come back from a spreadsheet as true and false."""
    if column.kind == "flag":
        return True
    span = column.span
    return column.kind == "number" and span.whole and 0 <= span.low <= span.high <= 1


def assign_roles(table: Table, runner: Runner, recipe: Recipe, keep_numbers: bool = False) -> Roles:
    """With `keep_numbers`, as scikit-learn's estimators do, no column of numbers is left out."""
    named = _NamedColumns.find(table, recipe)
    # A frame's text has dates too, although it takes no other format.
    table = replace(table, formats=replace(table.formats, date_format=recipe.date_format))
    candidates = named.candidates(table)
    timestamps = [field.name for field in table.schema if is_temporal(field.type)]
    keyed = [name for name in (named.segment, named.fold) if name]
    surveyed = [*candidates, named.target, *timestamps, *keyed, *named.amounts]
    if named.time:
        surveyed.append(named.time)
    rows, columns = type_columns(
        table,
        runner,
        list(dict.fromkeys(surveyed)),
        categorical={*named.categorical, *keyed},
        counted={named.target},
        numbers=named.numbers,
        time=named.time,
    )
    if not rows:
        raise InputError(f"{table.name} has no rows.")

    target = columns[named.target]
    where = f"Column {named.target!r} of {table.name}"
    merge_label_spellings(target)
    task = choose_task(target, recipe.task, where)

    timing = choose_timing(
        recipe,
        DateColumns(table, runner, columns, rows),
        named=named.time,
        candidates=candidates,
        other_timestamps=[
            name for name in timestamps if name not in (*candidates, named.label_time)
        ],
    )
    features, left_out = choose_features(
        {name: columns[name] for name in candidates},
        named=named.wanted,
        timing=timing,
        keep_numbers=keep_numbers,
    )
    if not features and not named.entities:
        raise InputError(
            f"{table.name} has no column that makes a feature. Name some with --feature."
        )

    segment = None
    if named.segment:
        _check_keys(named.segment, columns[named.segment], table, MOST_SEGMENTS)
        segment = columns[named.segment].as_category(named.segment)
    fold_keys = []
    if named.fold:
        _check_keys(named.fold, columns[named.fold], table, MOST_FOLDS)
        fold_keys = in_order(list(columns[named.fold].counts))

    zero_or_one = [name for name, column in columns.items() if _is_zero_or_one(column)]
    orders = {name: column.date_order for name, column in columns.items() if column.date_order}
    schema = Schema(
        features=features,
        target=named.target,
        task=task,
        classes=choose_classes(target, task, recipe.positive, where),
        ids=named.ids,
        segment=segment,
        time=timing.column,
        formats=table.learnt_formats | {"zero_or_one": zero_or_one},
        date_orders=orders,
        gap=recipe.gap_length,
        label_time=recipe.label_time if recipe.labels else named.label_time,
    )
    currencies = {name: column.currency for name, column in columns.items() if column.currency}
    if currencies:
        schema.formats["currencies"] = currencies
    if recipe.date_format:
        schema.formats["date_format"] = recipe.date_format
    if named.entities:
        schema.history = propose_history(
            recipe, schema, columns, entities=named.entities, amounts=named.amounts
        )
    elif recipe.amount or recipe.windows or recipe.history:
        raise InputError(
            "--amount, --windows and --history shape the features of an --entity. Name one."
        )
    schema.formats["zones"] = zone_styles(runner, table, schema.clock_columns)
    return Roles(
        schema=schema,
        rows=rows,
        weight=named.weight,
        group=named.group,
        amount=named.amount,
        fold=named.fold,
        fold_keys=fold_keys,
        time_kind="date" if timing.is_dated else "number",
        ripe_before=timing.ripe_before,
        label_time=named.label_time if timing.is_dated else None,
        known_before=start_of(recipe.as_of),
        period=timing.period,
        left_out=left_out,
        notes=timing.notes,
    )

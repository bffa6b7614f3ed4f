"""One pass for the features of history of several tables that follow each other, as days do.

A row sees only what came before it, so it gets the same features here as if its table came alone,
with the earlier ones in its history. Each table is still checked as if it came alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

from stacking.features.background import Background
from stacking.features.history.adding import check_history, with_features
from stacking.features.history.computing import cut_into_slices
from stacking.features.history.past_rows import PastReader, PastRows
from stacking.features.history.reading import Contents
from stacking.features.history.use import WithHistory
from stacking.model.schema import Schema
from stacking.runtime.runner import Runner
from stacking.tables.table import Table


def _checked(reader: PastReader, past: PastRows, extended: Table) -> WithHistory:
    return WithHistory(extended, *check_history(reader, past))


def share_history(
    runner: Runner, tables: Sequence[Table], schema: Schema, background: Background
) -> list[Background]:
    """For each table, a background that has its features already.

    The tables have the same columns, and are in order of time. `background` is that of the first.
    """
    partitions = [partition for table in tables for partition in table.partitions]
    reader = PastReader(runner, replace(tables[0], partitions=partitions), schema, background)
    past = reader.read()
    extended = with_features(reader, past)
    slices = cut_into_slices(past.own.rows)
    older_parts = past.parts[len(partitions) :]
    contents = runner.gather(runner.map(attrgetter("contents"), past.parts[: len(partitions)]))

    backgrounds = []
    start = 0
    for table in tables:
        end = start + len(table.partitions)
        its_past = replace(
            past,
            parts=[*past.parts[start:end], *past.parts[:start], *older_parts],
            own=sum(contents[start:end], Contents([])),
            older=sum(contents[:start], past.older),
        )
        its_slices = [
            partition
            for partition, cut in zip(extended.partitions, slices, strict=True)
            if start <= cut.partition < end
        ]
        its_table = replace(table, schema=extended.schema, partitions=its_slices)
        prepared = partial(_checked, replace(reader, table=table), its_past, its_table)
        backgrounds.append(replace(background, prepared=prepared))
        start = end
    return backgrounds

"""Learn whether a table's times carry a zone, so that a night which differs can be stopped."""

import pyarrow as pa

from stacking.runtime.runner import Runner
from stacking.tables.parsing.dates import zone_style
from stacking.tables.table import Partition, Table


def _first_styles(partition: Partition, columns: pa.Schema) -> dict[str, str]:
    styles: dict[str, str] = {}
    for batch in partition.batches(columns):
        for name in columns.names:
            if name not in styles and (style := zone_style(batch.column(name))):
                styles[name] = style
        if len(styles) == len(columns):
            break
    return styles


def zone_styles(runner: Runner, table: Table, names: list[str]) -> dict[str, str]:
    """By column, in the last partition that has any of its times."""
    styles: dict[str, str] = {}
    for partition in reversed(table.partitions):
        unknown = [name for name in names if name not in styles]
        if not unknown:
            break
        styles |= runner.result(runner.submit(_first_styles, partition, table.select(unknown)))
    return styles

"""A frame as a source, so that a job reads it as it would read the frame's parquet file."""

import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from stacking.errors import InputError
from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.runtime.runner import Runner
from stacking.storage.locations import as_path
from stacking.tables.files import learnt_formats
from stacking.tables.formats import Formats
from stacking.tables.frames import FrameLayout, frame_table
from stacking.tables.memory import (
    IN_MEMORY,
    Frame,
    Values,
    as_frame,
    column_names,
    index_names,
    is_frame,
    size_in_memory,
)
from stacking.tables.sources import Source, Version
from stacking.tables.table import Table, batch_cells_for


@dataclass(eq=False, repr=False)
class FrameSource(Source):
    """An array or a data frame, in memory or on Dask, where it stays.

    `names` are those of its columns, and then of the levels of its index that count as columns.
    `extras` are further columns, such as the labels. One that is named in `classes` becomes
    indices into its classes.
    """

    frame: Frame
    names: Sequence[str]
    extras: Mapping[str, Values] = field(default_factory=dict)
    classes: Mapping[str, Array] = field(default_factory=dict)
    title: str = IN_MEMORY
    # A frame has no lasting version, so it is never taken for one that an earlier job saw.
    _version: str = field(default_factory=lambda: uuid.uuid4().hex, init=False)

    @property
    def name(self) -> str:
        return self.title

    @property
    def fingerprint(self) -> list[Version]:
        return [Version(url=self.name, size=size_in_memory(self.frame), version=self._version)]

    def has_changed(self) -> bool:
        return False

    def open(self, runner: Runner, formats: Formats, schema: Schema | None = None) -> Table:
        layout = FrameLayout(self.name, self.names, self.classes, formats.partition_rows)
        return replace(
            frame_table(runner, self.frame, self.extras, layout),
            formats=formats,
            learnt_formats=learnt_formats([], formats),
            batch_cells=batch_cells_for(schema),
        )


def path_or_source(table: object, argument: str) -> str | Source:
    """For what a user gave as the table `argument`. A named series is a table of one column."""
    if isinstance(table, Source):
        return table
    if isinstance(table, str | os.PathLike):
        return as_path(table, f"`{argument}`")
    if hasattr(type(table), "to_frame"):
        table = table.to_frame()  # type: ignore[attr-defined]
    frame = as_frame(table)
    if not is_frame(frame):
        raise InputError(
            f"`{argument}` must be one path or URL, or a pandas, Polars, Arrow or Dask frame, "
            f"and is an object of type {type(table).__name__}."
        )
    title = IN_MEMORY if argument == "table" else f"The `{argument}` frame"
    return FrameSource(frame, [*column_names(frame), *index_names(frame)], title=title)

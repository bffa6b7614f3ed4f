"""The stage for a frame that is scored where it lies, with no runner and no partitions.

A model with history needs those after all, and takes the frame as a `source`.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import starmap
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stacking.errors import InputError
from stacking.features.kinds import kind_of
from stacking.features.reader import CellReader
from stacking.features.stage import FeatureBatch, FeatureReader
from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.tables.batch import Batch, Origin
from stacking.tables.frame_source import FrameSource
from stacking.tables.memory import (
    IN_MEMORY,
    Frame,
    as_frame,
    column_names,
    index_levels,
    index_names,
    is_frame,
    is_lazy,
    to_array,
    to_arrow,
)
from stacking.tables.table import batch_cells_for, batch_rows, match_columns


class Block(NamedTuple):
    x: Array  # (features, rows)
    segments: Array | None

    @classmethod
    def of(cls, batch: FeatureBatch) -> "Block":
        return cls(batch.x, batch.segments)


def _is_series(rows: Frame) -> bool:
    return hasattr(rows, "iloc") and rows.ndim == 1


def is_one_row(rows: Frame) -> bool:
    """A pandas series, or a dict of single values."""
    if isinstance(rows, Mapping):
        return not all(np.ndim(cells) for cells in rows.values())
    return _is_series(rows)


def is_records(rows: Frame) -> bool:
    """A list of dicts."""
    return isinstance(rows, list) and bool(rows) and all(isinstance(row, Mapping) for row in rows)


def _as_rows(rows: Frame) -> Frame:
    """A pandas frame, an Arrow table or an array."""
    if is_one_row(rows):
        rows = [dict(rows.items())]
    if is_records(rows):
        names = dict.fromkeys(name for row in rows for name in row)
        rows = {name: [row.get(name) for row in rows] for name in names}
    if isinstance(rows, Mapping):
        if len({len(cells) for cells in rows.values()}) > 1:
            raise InputError("The dict's columns differ in length. Give each a value for each row.")
        return pa.table({str(name): to_array(cells) for name, cells in rows.items()})
    rows = as_frame(rows)
    return rows if is_frame(rows) else np.asarray(rows)


def _select(frame: Frame, places: list[int]) -> Frame:
    """Places beyond the columns are those of the index's named levels."""
    if places == list(range(frame.shape[1])):
        return frame
    if isinstance(frame, np.ndarray):
        return frame[:, places]
    if isinstance(frame, pa.Table):
        return frame.select(places)
    if max(places) >= frame.shape[1]:
        levels = index_levels(frame)
        frame = frame.assign(
            **{name: frame.index.get_level_values(level) for name, level in levels.items()}
        )
    return frame.iloc[:, places]


def _holds_plain_numbers(frame: Frame) -> bool:
    if isinstance(frame, np.ndarray):
        types = {frame.dtype}
    elif hasattr(frame, "iloc"):
        types = set(frame.dtypes)
    else:
        return False
    return all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in types)


class FrameReader:
    """A data frame's columns are found by name. An array's are `array_columns`, in that order."""

    def __init__(self, schema: Schema, array_columns: Sequence[str]) -> None:
        self.cells = CellReader(schema)
        self.needed = schema.columns
        self.array_columns = array_columns
        self.block_rows = batch_rows(batch_cells_for(schema), len(array_columns))
        self.takes_numbers_as_they_are = (
            all(kind_of(feature).is_quantity for feature in schema.features)
            and not schema.segment
            and not self.cells.formats.missing
        )

    def _names_in(self, frame: Frame) -> Sequence[str]:
        names: Sequence[str] = column_names(frame)
        is_numbered = names == [str(place) for place in range(len(names))]
        names = [*names, *index_names(frame)]
        if is_numbered and not set(self.needed) <= set(names):
            if len(frame.shape) != 2 or frame.shape[1] != len(self.array_columns):
                raise InputError(
                    f"The model takes rows of {len(self.array_columns)} columns, "
                    f"and this input has the shape {frame.shape}."
                )
            names = self.array_columns
        return names

    def source(self, rows: Frame) -> FrameSource:
        frame = rows if is_lazy(rows) else _as_rows(rows)
        return FrameSource(frame, self._names_in(frame))

    def _places_in(self, frame: Frame) -> list[int]:
        """Where the frame has each of the model's columns."""
        names = self._names_in(frame)
        spellings = match_columns(self.needed, names, IN_MEMORY)
        place_of = {name: place for place, name in enumerate(names)}
        return [place_of[spellings[name]] for name in self.needed]

    def _runs(self, rows: Frame) -> Iterator[tuple[Frame, int]]:
        """The model's columns, some rows at a time, each with the place of its first row."""
        frame = _as_rows(rows)
        places = self._places_in(frame)
        if len(frame) <= self.block_rows:
            yield _select(frame, places), 0
            return
        by_position = frame.iloc if hasattr(frame, "iloc") else frame
        for start in range(0, len(frame), self.block_rows):
            yield _select(by_position[start : start + self.block_rows], places), start

    def _batch(self, rows: Frame, first_row: int) -> FeatureBatch:
        table = to_arrow(rows, self.needed)
        raw = Batch(table, [Origin(IN_MEMORY, first_row, len(table))])
        return FeatureReader(self.cells, table.schema).read(raw)

    def _block(self, rows: Frame, first_row: int) -> Block:
        if self.takes_numbers_as_they_are and _holds_plain_numbers(rows):
            # The same values as below, without the cost of Arrow, which a few rows would feel.
            return Block(np.array(np.asarray(rows).T, float, order="C"), None)
        return Block.of(self._batch(rows, first_row))

    def blocks(self, rows: Frame) -> Iterator[Block]:
        """At least one, even of no rows."""
        return starmap(self._block, self._runs(rows))

    def batches(self, rows: Frame) -> Iterator[FeatureBatch]:
        """As `blocks`, with the cells that the features were read from."""
        return starmap(self._batch, self._runs(rows))

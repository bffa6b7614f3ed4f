"""The stage for a frame that is scored where it lies, with no runner and no partitions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stacking.errors import InputError
from stacking.features.kinds import kind_of
from stacking.features.reader import CellReader
from stacking.features.stage import FeatureReader
from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.tables.batch import Batch, Origin
from stacking.tables.memory import IN_MEMORY, Frame, to_arrow
from stacking.tables.table import batch_cells_for, batch_rows, match_columns


class Block(NamedTuple):
    x: Array  # (features, rows)
    segments: Array | None


def _column_names(frame: Frame) -> list[str]:
    names = getattr(frame, "column_names", getattr(frame, "columns", ()))
    return [str(name) for name in names]


def _select(frame: Frame, places: list[int]) -> Frame:
    if places == list(range(frame.shape[1])):
        return frame
    if hasattr(frame, "iloc"):
        return frame.iloc[:, places]
    if isinstance(frame, np.ndarray):
        return frame[:, places]
    names = _column_names(frame)
    return frame.select([names[place] for place in places])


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

    def _places_in(self, frame: Frame) -> list[int]:
        """Where the frame has each of the model's columns."""
        names: Sequence[str] = _column_names(frame)
        is_numbered = names == [str(place) for place in range(len(names))]
        if is_numbered and not set(self.needed) <= set(names):
            if frame.ndim != 2 or frame.shape[1] != len(self.array_columns):
                raise InputError(
                    f"The model takes rows of {len(self.array_columns)} columns, "
                    f"and this input has the shape {frame.shape}."
                )
            names = self.array_columns
        spellings = match_columns(self.needed, names, IN_MEMORY)
        place_of = {name: place for place, name in enumerate(names)}
        return [place_of[spellings[name]] for name in self.needed]

    def _read(self, rows: Frame, first_row: int) -> Block:
        if self.takes_numbers_as_they_are and _holds_plain_numbers(rows):
            # The same values as below, without the cost of Arrow, which a few rows would feel.
            return Block(np.array(np.asarray(rows).T, float, order="C"), None)
        table = to_arrow(rows, self.needed)
        raw = Batch(table, [Origin(IN_MEMORY, first_row, len(table))])
        batch = FeatureReader(self.cells, table.schema).read(raw)
        return Block(batch.x, batch.segments)

    def blocks(self, frame: Frame) -> Iterator[Block]:
        """At least one, even of no rows."""
        if not hasattr(frame, "columns"):
            frame = np.asarray(frame)
        places = self._places_in(frame)
        if len(frame) <= self.block_rows:
            yield self._read(_select(frame, places), 0)
            return
        by_position = frame.iloc if hasattr(frame, "iloc") else frame
        for start in range(0, len(frame), self.block_rows):
            rows = by_position[start : start + self.block_rows]
            yield self._read(_select(rows, places), start)

"""A stack that scores arrays and data frames in memory, or lazily on Dask."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from stacking.errors import InputError
from stacking.features.reader import CellReader
from stacking.model.level import output_names
from stacking.model.records import Array
from stacking.model.stack import Stack
from stacking.storage.files import Location
from stacking.storage.models import load_model, save_model
from stacking.tables.batch import Batch, Origin
from stacking.tables.memory import IN_MEMORY, is_lazy, to_arrow
from stacking.tables.table import match_columns

BLOCK_CELLS = 2**21


class Model:
    """A data frame's columns are found by name. An array's are `columns`, in that order."""

    def __init__(
        self, stack: Stack, columns: Sequence[str] | None = None, classes: Array | None = None
    ) -> None:
        self.stack = stack
        self.columns = list(columns or stack.schema.columns)
        self.classes_ = np.array(stack.schema.classes) if classes is None else classes

    def predict_proba(self, X: Any) -> Any:
        """(rows, classes), in the order of `classes_`. Of two classes, the positive one is second."""
        if not len(self.classes_):
            raise InputError("This is a regression, which has no probabilities. Use predict.")
        return self._run(X, "_probabilities", [str(label) for label in self.classes_], float)

    def predict(self, X: Any) -> Any:
        """Labels, by the model's threshold if there are two, or values."""
        return self._run(
            X, "_predictions", None, self.classes_.dtype if len(self.classes_) else float
        )

    def transform(self, X: Any) -> Any:
        """The meta set of these rows: (rows, outputs of the first level)."""
        return self._run(
            X,
            "_first_level",
            output_names(self.stack.levels[0].learners, self.stack.schema.classes),
            float,
        )

    def save(self, path: Location) -> None:
        """Write the folder that `load` and `stacking score` read."""
        save_model(self.stack, path)

    def _probabilities(self, x: Array, segments: Array | None) -> Array:
        scores = self.stack.scores(x, segments)
        return (np.vstack([1 - scores, scores]) if len(scores) == 1 else scores).T

    def _predictions(self, x: Array, segments: Array | None) -> Array:
        scores = self.stack.scores(x, segments)
        return self.classes_[self.stack.decide(scores)] if len(self.classes_) else scores[0]

    def _first_level(self, x: Array, segments: Array | None) -> Array:
        return self.stack.levels[0].apply(x, segments).T

    @cached_property
    def _cells(self) -> CellReader:
        return CellReader(self.stack.schema)

    @cached_property
    def _takes_plain_numbers(self) -> bool:
        schema = self.stack.schema
        return not (schema.segment or self._cells.formats.missing) and all(
            each.kind == "number" for each in schema.features
        )

    def _encode(self, data: Any) -> tuple[Array, Array | None]:
        needed = self.stack.schema.columns
        own_names = [
            str(name) for name in getattr(data, "column_names", getattr(data, "columns", ()))
        ]
        is_unnamed = own_names == [str(place) for place in range(len(own_names))] and not {
            *needed
        } <= {*own_names}
        if is_unnamed:
            if data.ndim != 2 or data.shape[1] != len(self.columns):
                raise InputError(
                    f"The model takes rows of {len(self.columns)} columns, and this input has the shape {data.shape}."
                )
            own_names = self.columns
        found, place_of = (
            match_columns(needed, own_names, IN_MEMORY),
            {name: place for place, name in enumerate(own_names)},
        )
        places = [place_of[found[name]] for name in needed]
        if hasattr(data, "iloc"):
            data = data if places == list(range(data.shape[1])) else data.iloc[:, places]
            if self._takes_plain_numbers and all(
                isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in set(data.dtypes)
            ):
                return np.array(data.to_numpy().T, float, order="C"), None
        elif isinstance(data, np.ndarray):
            if self._takes_plain_numbers and data.dtype.kind in "fiub":
                return data.T[places].astype(float, order="C", copy=False), None
            data = data[:, places]
        else:
            data = data.select([found[name] for name in needed])
        table = to_arrow(data, needed)
        encoded = self._cells.all_features(Batch(table, [Origin(IN_MEMORY, 0, len(table))]))
        return encoded.x, encoded.segments

    def _compute(self, data: Any, method: str) -> Array:
        data = data if hasattr(data, "columns") else np.asarray(data)
        size, rows = (
            max(BLOCK_CELLS * (16 if self.stack.schema.segment else 1) // len(self.columns), 2048),
            getattr(data, "iloc", data),
        )
        blocks = (
            [data]
            if len(data) <= size
            else (rows[start : start + size] for start in range(0, len(data), size))
        )
        return np.concatenate([getattr(self, method)(*self._encode(block)) for block in blocks])

    def _run(self, data: Any, method: str, names: list[str] | None, dtype: Any) -> Any:
        if not is_lazy(data):
            return self._compute(data, method)
        import dask

        model = dask.delayed(
            self, traverse=False
        )  # one copy in the graph, however many partitions there are
        if hasattr(data, "map_partitions"):
            meta = _labelled(
                np.empty((0, len(names)) if names else 0, dtype), data._meta.index, names
            )
            return data.map_partitions(_frame_partition, model, method, names, meta=meta)
        data = data.rechunk({1: -1})
        shape = {"chunks": (data.chunks[0], (len(names),))} if names else {"drop_axis": 1}
        return data.map_blocks(
            _array_block,
            model,
            method,
            dtype=dtype,
            meta=np.empty((0,) * (1 + bool(names)), dtype),
            **shape,
        )


def _labelled(values: Array, index: Any, names: list[str] | None) -> Any:
    import pandas as pd

    return (
        pd.DataFrame(values, index, names) if names else pd.Series(values, index, name="prediction")
    )


def _frame_partition(frame: Any, model: Model, method: str, names: list[str] | None) -> Any:
    return _labelled(model._compute(frame, method), frame.index, names)


def _array_block(block: Array, model: Model, method: str) -> Array:
    return model._compute(block, method)


def load(path: Location, trust: Sequence[str] = ()) -> Model:
    """Open a model's folder. `trust` names types, beyond the allowed ones, that an opaque learner may hold."""
    return Model(load_model(path, [trust] if isinstance(trust, str) else trust).stack)

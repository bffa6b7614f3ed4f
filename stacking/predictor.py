"""A stack that scores arrays and data frames in memory, or lazily on Dask."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from stacking.errors import InputError
from stacking.features.in_memory import Block, FrameReader, is_one_row
from stacking.model.level import output_names
from stacking.model.records import Array
from stacking.model.stack import Stack
from stacking.scoring.explaining import Explanation, explain_batch
from stacking.spelling import errors_name_keywords
from stacking.storage.files import Location
from stacking.storage.models import load_model, save_model
from stacking.tables.memory import Frame, Values, is_lazy


class Model:
    """A data frame's columns are found by name. An array's are `columns`, in that order.

    A dict or a pandas series is one row.
    """

    def __init__(
        self, stack: Stack, columns: Sequence[str] | None = None, classes: Array | None = None
    ) -> None:
        self.stack = stack
        self.columns = list(columns or stack.schema.columns)
        self.classes_ = np.array(stack.schema.classes) if classes is None else classes

    def predict_proba(self, X: Frame) -> Frame:
        """(rows, classes), in the order of `classes_`. Of two, the positive one is second."""
        if not len(self.classes_):
            raise InputError("This is a regression, which has no probabilities. Use predict.")
        names = [str(label) for label in self.classes_]
        return self._apply(X, _Output(_probabilities, names))

    def predict(self, X: Frame) -> Values:
        """Labels, by the model's threshold if there are two, or values."""
        if len(self.classes_):
            return self._apply(X, _Output(_labels, dtype=self.classes_.dtype))
        return self._apply(X, _Output(_values))

    def transform(self, X: Frame) -> Frame:
        """The meta set of these rows: (rows, outputs of the first level)."""
        names = output_names(self.stack.levels[0].learners, self.stack.schema.classes)
        return self._apply(X, _Output(_first_level, names))

    @errors_name_keywords
    def explain(self, X: Frame) -> Explanation | list[Explanation]:
        """The score of one row and the columns that raised it most, or a list for several rows."""
        if is_lazy(X):
            raise InputError("explain takes rows in memory. Choose some, and compute them first.")
        explanations = [
            explanation
            for batch in self._reader.batches(X)
            if len(batch)
            for explanation in explain_batch(batch, self.stack)
        ]
        return explanations[0] if is_one_row(X) else explanations

    @property
    def feature_importances_(self) -> Array:
        """(columns,): each one's share of how far scores move when a column is shuffled."""
        by_column = self.stack.about.get("importance")
        if not by_column:
            raise AttributeError(
                "This model has no feature_importances_. One with segments has none, "
                "and one from release 1.0.0 needs its metrics.json beside it."
            )
        moves = np.array([by_column.get(name, 0.0) for name in self.columns])
        return moves / (moves.sum() or 1)

    @errors_name_keywords
    def save(self, path: Location) -> None:
        """Write the folder that `load` and `stacking score` read."""
        save_model(self.stack, path)

    @cached_property
    def _reader(self) -> FrameReader:
        return FrameReader(self.stack.schema, self.columns)

    def _apply(self, frame: Frame, output: "_Output") -> Frame:
        if not is_lazy(frame):
            return output.of_rows(frame, self)
        import dask

        # One copy in the graph, however many partitions there are.
        model = dask.delayed(self, traverse=False)
        empty = output.empty()
        if hasattr(frame, "map_partitions"):
            meta = output.in_pandas(empty, frame._meta.index)
            return frame.map_partitions(output.of_partition, model, meta=meta)
        array = frame.rechunk({1: -1})
        if output.names is None:
            return array.map_blocks(output.of_rows, model, meta=empty, drop_axis=1)
        chunks = array.chunks[0], (len(output.names),)
        return array.map_blocks(output.of_rows, model, meta=empty, chunks=chunks)


def _probabilities(model: Model, block: Block) -> Array:
    scores = model.stack.scores(block.x, block.segments)
    if len(scores) == 1:
        scores = np.vstack([1 - scores, scores])
    return scores.T


def _labels(model: Model, block: Block) -> Array:
    scores = model.stack.scores(block.x, block.segments)
    return model.classes_[model.stack.decide(scores)]


def _values(model: Model, block: Block) -> Array:
    return model.stack.scores(block.x, block.segments)[0]


def _first_level(model: Model, block: Block) -> Array:
    return model.stack.levels[0].apply(block.x, block.segments).T


@dataclass(frozen=True)
class _Output:
    """What one of a model's methods gives, described so that Dask need not try it out."""

    compute: Callable[[Model, Block], Array]
    names: list[str] | None = None  # of its columns, unless it is one value for each row
    dtype: DTypeLike = float

    def empty(self) -> Array:
        shape = (0,) if self.names is None else (0, len(self.names))
        return np.empty(shape, self.dtype)

    @errors_name_keywords
    def of_rows(self, frame: Frame, model: Model) -> Array:
        return np.concatenate([self.compute(model, block) for block in model._reader.blocks(frame)])

    def of_partition(self, frame: Frame, model: Model) -> Frame:
        return self.in_pandas(self.of_rows(frame, model), frame.index)

    def in_pandas(self, values: Array, index: Values) -> Frame:
        import pandas as pd

        if self.names is None:
            return pd.Series(values, index, name="prediction")
        return pd.DataFrame(values, index, self.names)


@errors_name_keywords
def load(path: Location, trust: Sequence[str] = ()) -> Model:
    """Open a model's folder. `trust` names further types that an opaque learner may hold."""
    if isinstance(trust, str):
        trust = [trust]
    loaded = load_model(path, trust)
    about = loaded.stack.about
    if "importance" not in about:  # format 1 kept it with the metrics
        about["importance"] = (loaded.metrics() or {}).get("importance", {})
    return Model(loaded.stack)

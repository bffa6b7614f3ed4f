"""A stack that scores arrays and data frames in memory, or lazily on Dask."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from stacking.errors import InputError
from stacking.features.background_tables import BackgroundTables
from stacking.features.history.sentences import entities_by_group
from stacking.features.in_memory import Block, FrameReader, is_one_row
from stacking.features.stage import FeatureBatch, FeatureReader, open_features
from stacking.keywords import Names, TableLike
from stacking.model.level import output_names
from stacking.model.records import Array
from stacking.model.stack import Stack
from stacking.runtime.connecting import Connection, connect
from stacking.scoring.explaining import Explanation, explain_batch
from stacking.spelling import errors_name_keywords
from stacking.storage.files import Location
from stacking.storage.models import load_model, save_model
from stacking.tables.formats import Formats
from stacking.tables.memory import Frame, Values, is_lazy
from stacking.tables.table import Partition

Result = TypeVar("Result")
OfBatch = Callable[["Model", FeatureBatch], Result]


class Model:
    """A data frame's columns are found by name. An array's are `columns`, in that order.

    A dict or a pandas series is one row. A model with entities needs their earlier rows as
    `history`, with a target column or with `labels`. Each is a path or a frame. `accept` names
    checks of those that may fail.
    """

    def __init__(
        self, stack: Stack, columns: Sequence[str] | None = None, classes: Array | None = None
    ) -> None:
        schema = stack.schema
        needed = schema.columns
        if schema.history:  # a row that is in its history too is known by its id
            needed = list(dict.fromkeys([*needed, *schema.ids]))
        self.stack = stack
        self.columns = list(columns or needed)
        self.classes_ = np.array(schema.classes) if classes is None else classes

    @errors_name_keywords
    def predict_proba(
        self,
        X: Frame,
        *,
        history: TableLike | None = None,
        labels: TableLike | None = None,
        accept: Names = (),
    ) -> Frame:
        """(rows, classes), in the order of `classes_`. Of two, the positive one is second."""
        if not len(self.classes_):
            raise InputError("This is a regression, which has no probabilities. Use predict.")
        tables = BackgroundTables.find(self.stack.schema, history, labels, accept)
        names = [str(label) for label in self.classes_]
        return self._apply(X, _Output(_probabilities, names), tables)

    @errors_name_keywords
    def predict(
        self,
        X: Frame,
        *,
        history: TableLike | None = None,
        labels: TableLike | None = None,
        accept: Names = (),
    ) -> Values:
        """Labels, by the model's threshold if there are two, or values."""
        tables = BackgroundTables.find(self.stack.schema, history, labels, accept)
        if len(self.classes_):
            return self._apply(X, _Output(_labels, dtype=self.classes_.dtype), tables)
        return self._apply(X, _Output(_values), tables)

    @errors_name_keywords
    def transform(
        self,
        X: Frame,
        *,
        history: TableLike | None = None,
        labels: TableLike | None = None,
        accept: Names = (),
    ) -> Frame:
        """The meta set of these rows: (rows, outputs of the first level)."""
        tables = BackgroundTables.find(self.stack.schema, history, labels, accept)
        names = output_names(self.stack.levels[0].learners, self.stack.schema.classes)
        return self._apply(X, _Output(_first_level, names), tables)

    @errors_name_keywords
    def explain(
        self,
        X: Frame,
        *,
        history: TableLike | None = None,
        labels: TableLike | None = None,
        accept: Names = (),
    ) -> Explanation | list[Explanation]:
        """The score of one row and the columns that raised it most, or a list for several rows."""
        if is_lazy(X):
            raise InputError("explain takes rows in memory. Choose some, and compute them first.")
        tables = BackgroundTables.find(self.stack.schema, history, labels, accept)
        if self.stack.schema.history:
            parts = self._with_history(X, _explanations, tables)
        else:
            parts = [_explanations(self, batch) for batch in self._reader.batches(X)]
        explanations = [explanation for part in parts for explanation in part]
        return explanations[0] if is_one_row(X) else explanations

    @property
    def importances_(self) -> dict[str, float]:
        """By column or group of history: its share of how far scores move when it is shuffled."""
        moves = self.stack.about.get("importance")
        if not moves:
            raise AttributeError(
                "This model has no feature_importances_. One with segments has none, "
                "and one from release 1.0.0 needs its metrics.json beside it."
            )
        total = sum(moves.values()) or 1
        return {name: move / total for name, move in moves.items()}

    @property
    def feature_importances_(self) -> Array:
        """(columns,): `importances_`, with each group of history counted towards its entity."""
        history = self.stack.schema.history
        entities = entities_by_group(history) if history else {}
        shares = dict.fromkeys(self.columns, 0.0)
        for name, share in self.importances_.items():
            columns = entities.get(name, [name])
            for column in shares.keys() & columns:
                shares[column] += share / len(columns)
        moves = np.array(list(shares.values()))
        return moves / (moves.sum() or 1)

    @errors_name_keywords
    def save(self, path: Location) -> None:
        """Write the folder that `load` and `stacking score` read."""
        save_model(self.stack, path)

    @cached_property
    def _reader(self) -> FrameReader:
        return FrameReader(self.stack.schema, self.columns)

    def _with_history(
        self, frame: Frame, compute: OfBatch[Result], tables: BackgroundTables
    ) -> list[Result]:
        """One result for each batch, in order, and at least one. The rows see each other too."""
        schema = self.stack.schema
        source = self._reader.source(frame)
        formats = Formats()
        with connect(Connection(), "inline") as runner:
            background = tables.open(runner, schema, formats)
            features = open_features(runner, source, schema, formats, background=background)
            reader = runner.share(features.reader)
            tasks = runner.map(
                _of_batches, features.partitions, reader, runner.share(self), compute
            )
            results = [result for part in runner.gather(tasks) for result in part]
        return results or [compute(self, features.reader.empty())]

    def _apply(self, frame: Frame, output: "_Output", tables: BackgroundTables) -> Frame:
        if self.stack.schema.history:
            values = np.concatenate(self._with_history(frame, output.of_batch, tables))
            return output.on_dask(values, like=frame) if is_lazy(frame) else values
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


def _of_batches(
    partition: Partition, reader: FeatureReader, model: Model, compute: OfBatch[Result]
) -> list[Result]:
    return [compute(model, batch) for batch in reader.batches(partition)]


def _explanations(model: Model, batch: FeatureBatch) -> list[Explanation]:
    return explain_batch(batch, model.stack) if len(batch) else []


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

    def of_batch(self, model: Model, batch: FeatureBatch) -> Array:
        return self.compute(model, Block.of(batch))

    def on_dask(self, values: Array, like: Frame) -> Frame:
        """The values of all the rows of a Dask collection, in a collection of the same kind."""
        import dask.array

        if not hasattr(like, "map_partitions"):
            return dask.array.from_array(values, chunks=(like.chunks[0], *values.shape[1:]))
        import dask.dataframe

        ends = np.cumsum(like.map_partitions(len).compute().to_numpy())
        parts = map(
            dask.delayed(self.in_pandas), np.split(values, ends[:-1]), like.index.to_delayed()
        )
        meta = self.in_pandas(self.empty(), like._meta.index)
        return dask.dataframe.from_delayed(list(parts), meta, like.divisions)

    def of_partition(self, frame: Frame, model: Model) -> Frame:
        return self.in_pandas(self.of_rows(frame, model), frame.index)

    def in_pandas(self, values: Array, index: Values) -> Frame:
        import pandas as pd

        if self.names is None:
            return pd.Series(values, index, name="prediction")
        return pd.DataFrame(values, index, self.names)


@errors_name_keywords
def load(path: Location, trust: Sequence[str] = (), *, exact: bool = False) -> Model:
    """Open a model's folder. `trust` names further types that an opaque learner may hold.

    With `exact`, the whole stack scores every row, although the model has a screen.
    """
    if isinstance(trust, str):
        trust = [trust]
    loaded = load_model(path, trust, exact)
    about = loaded.stack.about
    if "importance" not in about:  # format 1 kept it with the metrics
        about["importance"] = (loaded.metrics() or {}).get("importance", {})
    return Model(loaded.stack)

"""A fitted stack, and its file."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from stacking.errors import InputError
from stacking.model.fitted_rows import FittedRows
from stacking.model.level import Level, level_inputs
from stacking.model.outputs import Blend
from stacking.model.records import Array, Record, pack, packed_version, require, unpack
from stacking.model.schema import Baseline, Schema

FORMAT_VERSION = 2
MODEL_FILE = "model.npz"


@dataclass(eq=False)
class Stack(Record):
    schema: Schema
    levels: list[Level]  # the last has one learner, the meta model
    threshold: float = 0.5  # a binary score at or above it predicts the positive class
    baseline: Baseline | None = None
    about: dict[str, Any] = field(
        default_factory=dict
    )  # the recipe, the versions, the period of the rows
    fitted_rows: FittedRows | None = None  # format 1 has none

    @property
    def training_period(self) -> dict[str, Any] | None:
        """The time column and its range, if that is how the fitted rows are known."""
        if self.schema.time or self.fitted_rows is None:
            return self.about["period"]
        return None

    @cached_property
    def meta_weights(self) -> dict[tuple[int, int], float]:
        """The weight of each (level, learner), if the meta model is the default one."""
        meta = self.levels[-1]
        if (
            len(meta.fits) != 1
            or meta.fits[0].steps
            or not isinstance(blend := meta.fits[0].form, Blend)
        ):
            return {}
        inputs = [
            (source, index)
            for source in meta.reads
            for index in range(len(self.levels[source - 1].learners))
        ]
        return dict(zip(inputs, blend.weights.tolist(), strict=True))

    @cached_property
    def _unused(self) -> list[list[int]]:
        read_earlier = {source for level in self.levels[:-1] for source in level.reads}
        unused = [
            key
            for key, weight in self.meta_weights.items()
            if weight == 0 and key[0] not in read_earlier
        ]
        return [
            [learner for source, learner in unused if source == index + 1]
            for index in range(len(self.levels))
        ]

    def outputs(
        self, x: Array, segments: Array | None = None, complete: bool = True
    ) -> list[Array]:
        """Each level's outputs. Unless `complete`, learners that cannot change the score are left at 0."""
        sources = [x]
        for level, unused in zip(self.levels, self._unused, strict=True):
            sources.append(
                level.apply(
                    level_inputs(level.reads, sources), segments, () if complete else unused
                )
            )
        return sources[1:]

    def scores(self, x: Array, segments: Array | None = None) -> Array:
        """(outputs, rows), from features of the shape (features, rows)."""
        return self.outputs(x, segments, complete=False)[-1]

    def decide(self, scores: Array) -> Array:
        """The index of the predicted class."""
        return (
            (scores[0] >= self.threshold).astype(np.int8)
            if len(scores) == 1
            else scores.argmax(axis=0)
        )

    def to_bytes(self) -> bytes:
        return pack(self, FORMAT_VERSION)

    @staticmethod
    def from_bytes(data: bytes, name: str, trusted: Sequence[str] = ()) -> "Stack":
        try:
            if (version := packed_version(data)) > FORMAT_VERSION:
                raise InputError(
                    f"{name} has model format {version}, and this release reads up to {FORMAT_VERSION}. "
                    "Upgrade dask-stacking."
                )
            stack = unpack(data, trusted)
            require(isinstance(stack, Stack), "content")
            stack.scores(np.zeros((len(stack.schema.features), 1)))  # the shapes must fit together
        except InputError:
            raise
        except (
            zipfile.BadZipFile,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            EOFError,
            RuntimeError,
        ) as error:
            raise InputError(
                f"{name} is damaged or is not a model. Restore it from a copy, or train again."
            ) from error
        return stack

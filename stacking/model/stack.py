"""A fitted stack, and its file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypedDict

import numpy as np

from stacking.model.file_format import read_archive, refusing_damage, write_archive
from stacking.model.fitted_rows import FittedRows
from stacking.model.level import Level, level_inputs
from stacking.model.outputs import Blend
from stacking.model.records import Array, Record, require
from stacking.model.schema import Baseline, Schema
from stacking.model.screen import Screen, ScreenSummary
from stacking.model.upgrades import FORMAT_VERSION as FORMAT_VERSION

MODEL_FILE = "model.npz"


class TrainingPeriod(TypedDict):
    """When the training rows happened."""

    column: str
    kind: str  # "date" or "number"
    start: float
    end: float


class Choice(TypedDict):
    """Parameters that a search chose."""

    params: dict[str, object]
    fits: int  # in which it did


class About(TypedDict, total=False):
    """How a model came to be. None of it changes a score."""

    recipe: str  # its name
    rows: int
    period: TrainingPeriod | None
    versions: dict[str, str]  # by library
    importance: dict[str, float]  # by column, the strongest first; none with segments
    time_limit: str | None
    skipped: dict[str, str]  # the learners that did not run, each with the reason
    dropped: list[str]  # those that ran and got no weight, so that the file lacks them
    searches: dict[str, list[Choice]]  # by learner, the commonest choice first
    screen: ScreenSummary | None  # if the recipe asked for one


@dataclass(eq=False)
class Stack(Record, tag="stack"):
    schema: Schema
    levels: list[Level]  # the last has one learner, the meta model
    threshold: float = 0.5  # a binary score at or above it predicts the positive class
    baseline: Baseline | None = None
    about: About = field(default_factory=lambda: About())
    fitted_rows: FittedRows | None = None  # format 1 has none
    screen: Screen | None = None

    @property
    def training_period(self) -> TrainingPeriod | None:
        """The time column and its range, if that is how the fitted rows are known."""
        if self.schema.time or self.fitted_rows is None:
            return self.about["period"]
        return None

    @cached_property
    def meta_weights(self) -> dict[tuple[int, int], float]:
        """The weight of each (level number, learner), if the meta model is the default one."""
        meta = self.levels[-1]
        if len(meta.fits) != 1:
            return {}
        [fit] = meta.fits
        if fit.steps or not isinstance(fit.form, Blend):
            return {}
        inputs = [
            (number, learner)
            for number in meta.reads
            for learner in range(len(self.levels[number - 1].learners))
        ]
        return dict(zip(inputs, fit.form.weights.tolist(), strict=True))

    @cached_property
    def _unused_learners(self) -> list[list[int]]:
        """For each level, those that only the meta model reads, and with a weight of 0."""
        read_by_others = {number for level in self.levels[:-1] for number in level.reads}
        unused: list[list[int]] = [[] for _ in self.levels]
        for (number, learner), weight in self.meta_weights.items():
            if weight == 0 and number not in read_by_others:
                unused[number - 1].append(learner)
        return unused

    @property
    def is_booster_alone(self) -> bool:
        """Whether its levels are just the small booster that was fitted to a stack."""
        summary = self.about.get("screen")
        return summary is not None and summary["kind"] == "alone"

    def exact(self) -> "Stack":
        """Without its screen."""
        if self.screen is None:
            return self
        about = self.about | {"screen": None}
        return replace(self, screen=None, baseline=self.screen.exact_baseline, about=about)

    def _level_outputs(self, x: Array, segments: Array | None, complete: bool) -> list[Array]:
        sources = [x]
        for level, unused in zip(self.levels, self._unused_learners, strict=True):
            inputs = level_inputs(level.reads, sources)
            sources.append(level.apply(inputs, segments, skipped=() if complete else unused))
        return sources[1:]

    def outputs(
        self, x: Array, segments: Array | None = None, complete: bool = True
    ) -> list[Array]:
        """Each level's outputs, (the level's width, rows). The last are the scores as served.

        Unless `complete`, learners that cannot change the score are left at 0.
        """
        *lower, exact_scores = self._level_outputs(x, segments, complete)
        return [*lower, self.as_served(x, exact_scores)]

    def as_served(self, x: Array, exact_scores: Array) -> Array:
        """These scores for the rows that pass the screen, and its own for the others."""
        if self.screen is None:
            return exact_scores
        scores, passes = self.screen.apply(x, self.threshold)
        return np.where(passes, exact_scores, scores)

    def scores(self, x: Array, segments: Array | None = None) -> Array:
        """(outputs, rows), from features of the shape (features, rows)."""
        if self.screen is None:
            return self._level_outputs(x, segments, complete=False)[-1]
        scores, passes = self.screen.apply(x, self.threshold)
        rows = np.flatnonzero(passes)
        if len(rows):
            scores[:, rows] = self.exact().scores(x.take(rows, axis=1))  # it has no segments
        return scores

    def decide(self, scores: Array) -> Array:
        """The index of the predicted class."""
        if len(scores) == 1:
            return (scores[0] >= self.threshold).astype(np.int8)
        return scores.argmax(axis=0)

    def to_bytes(self) -> bytes:
        """The file has only the learners that can change a score."""
        return write_archive(self._without_unused_learners())

    def _without_unused_learners(self) -> "Stack":
        if not any(self._unused_learners):
            return self
        *lower, meta = self.levels
        levels = []
        dropped = list(self.about.get("dropped", []))
        for level, unused in zip(lower, self._unused_learners, strict=False):
            used = [place for place in range(len(level.learners)) if place not in unused]
            levels.append(level.only(used or [0]))  # a level cannot be empty
            dropped += [name for name in level.learners if name not in levels[-1].learners]
        inputs = [name for number in meta.reads for name in lower[number - 1].learners]
        kept_inputs = [place for place, name in enumerate(inputs) if name not in dropped]
        [fit] = meta.fits
        assert isinstance(fit.form, Blend)
        levels.append(replace(meta, fits=[replace(fit, form=fit.form.only(kept_inputs))]))
        return replace(self, levels=levels, about=self.about | {"dropped": dropped})

    @staticmethod
    def from_bytes(data: bytes, name: str, trusted: Sequence[str] = ()) -> "Stack":
        stack = read_archive(data, name, trusted)
        with refusing_damage(name):
            require(isinstance(stack, Stack), "content")
            # The shapes must fit together.
            stack.outputs(np.zeros((len(stack.schema.features), 1)), complete=False)
        return stack

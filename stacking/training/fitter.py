"""What a worker does for one fit: choose its rows, run its steps, and fit its learner."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from stacking.errors import StackingError
from stacking.learners.learner import FitSetting
from stacking.model.fit import Fit
from stacking.model.form import Form
from stacking.model.generated import without_unused
from stacking.model.records import Array, Record
from stacking.steps.chain import Chain, FittedSteps, SharedSteps, run_steps
from stacking.steps.step import Columns, FitRows, Setting
from stacking.training.fit_spec import FitSpec
from stacking.training.folds.base import Split
from stacking.training.rows import Rows
from stacking.training.shard import Shard, sampling_shifts

REACH = 1.0  # a prediction may pass the target's extremes by so many times its range

Amount = TypeVar("Amount", int, float)


@dataclass(eq=False)
class Effort(Record):
    """What some fits cost, and what their filters removed."""

    fits: int = 0
    reused: int = 0  # from checkpoints
    seconds: dict[str, float] = field(default_factory=dict)  # by learner
    # Rows by "learner/step", summed over the fits.
    removed: dict[str, int] = field(default_factory=dict)
    # Fits by learner, and then by the parameters that its search chose, as JSON.
    chosen: dict[str, dict[str, int]] = field(default_factory=dict)

    def __add__(self, other: "Effort") -> "Effort":
        return Effort(
            fits=self.fits + other.fits,
            reused=self.reused + other.reused,
            seconds=_summed(self.seconds, other.seconds),
            removed=_summed(self.removed, other.removed),
            chosen={
                learner: _summed(self.chosen.get(learner, {}), other.chosen.get(learner, {}))
                for learner in self.chosen | other.chosen
            },
        )


def _summed(first: dict[str, Amount], second: dict[str, Amount]) -> dict[str, Amount]:
    return {key: first.get(key, 0) + second.get(key, 0) for key in first | second}


@dataclass(frozen=True)
class FitScope:
    """The rows that some fits draw on: those of a shard, or of one of its segments."""

    rows: Rows
    unlabeled: Array | None  # (features, rows)
    class_totals: Array  # the table's rows that these stand for
    fitted_steps: FittedSteps
    segment: str | None = None

    @classmethod
    def whole(cls, shard: Shard) -> "FitScope":
        unlabeled = None if shard.unlabeled is None else shard.unlabeled.x
        return cls(shard.rows, unlabeled, shard.totals.sum(axis=0), shard.fitted_steps)


@dataclass(frozen=True)
class PreparedRows:
    """A fit's rows after its steps, and the forms that do the same to new rows."""

    forms: list[Form]
    rows: FitRows


def prediction_limits(spec: FitSpec, y: Array) -> Array | None:
    """A trend may pass the target's extremes, but a wild row must not get a wild prediction."""
    if spec.level.labels or not spec.learner.is_built_in:
        return None
    reach = REACH * np.ptp(y)
    limits = np.array([y.min() - reach, y.max() + reach])
    return limits.clip(*_natural_limits(y)) if spec.keeps_range else limits


def _natural_limits(y: Array) -> Array:
    """A target that keeps to one sign, or to shares from 0 to 1, is taken to do so always."""
    if y.min() >= 0:
        is_share = 0.5 < y.max() <= 1
        return np.array([0, 1 if is_share else np.inf])
    return np.array([-np.inf, 0 if y.max() <= 0 else np.inf])


class Fitter:
    """Makes fits of one level in one scope."""

    def __init__(self, scope: FitScope, any_fit: FitSpec) -> None:
        self.segment = scope.segment
        self.effort = Effort()
        self._shared = SharedSteps(
            scope.rows.x, any_fit.level.columns, scope.unlabeled, scope.fitted_steps
        )
        self._shifts = sampling_shifts(scope.rows, scope.class_totals)[: len(any_fit.level.labels)]
        # Learners that follow each other often have the same steps.
        self._last_prepared: dict[tuple[Chain, Split, bool], PreparedRows] = {}
        with self.naming_failures("the mixture for the folds"):
            self.rows = any_fit.folds.reassign(scope.rows, self._shared)

    @contextmanager
    def naming_failures(self, what: object) -> Iterator[None]:
        try:
            yield
        except StackingError:
            raise
        except Exception as error:
            name = str(what)
            if self.segment is not None:
                name += f" of segment {self.segment!r}"
            message = f"{name[0].upper()}{name[1:]} failed: {type(error).__name__}: {error}"
            raise StackingError(message) from error

    def fit(self, spec: FitSpec, place: int, threads: int = 1) -> Fit:
        """`place` is the learner's among those of the task."""
        started = time.perf_counter()
        setting = FitSetting(
            seed=spec.seed,
            input_kinds=spec.level.input_kinds,
            gap=spec.level.gap,
            is_one_of_many=spec.per_segment,
            threads=threads,
        )
        with self.naming_failures(spec):
            prepared = self.prepare(spec)
            fitted = spec.learner.fit(prepared.rows, setting)
        steps, form = without_unused(prepared.forms, fitted.form, width=len(prepared.rows.x))
        name = spec.learner.name
        self.effort += Effort(
            fits=1,
            seconds={name: time.perf_counter() - started},
            removed={f"{name}/{step}": count for step, count in prepared.rows.removed},
            chosen={name: {fitted.chosen: 1}} if fitted.chosen else {},
        )
        return Fit(
            learner=place,
            scheme=spec.split.scheme,
            fold=spec.split.fold,
            steps=steps,
            form=form,
            link=fitted.link,
            classes=fitted.classes,
            shifts=prepared.rows.shifts[fitted.classes],
            limits=prediction_limits(spec, prepared.rows.y),
            inverse=fitted.inverse,
        )

    def prepare(self, spec: FitSpec) -> PreparedRows:
        # Resampling must spare the validation rows of a learner that stops early.
        stops_early = spec.learner.stops_early and any(step.resamples for step in spec.steps)
        key = (spec.steps, spec.split, stops_early)
        if key not in self._last_prepared:
            self.release_rows()
            self._last_prepared[key] = self._run_steps(spec, stops_early)
        return self._last_prepared[key]

    def release_rows(self) -> None:
        self._last_prepared.clear()

    def shared_steps(self, spec: FitSpec) -> tuple[list[Form], Columns]:
        """The forms of the steps that are fitted once for all folds, and the columns after them."""
        setting = Setting(seed=spec.shared_seed, repeat=spec.split.repeat, labels=spec.level.labels)
        with self.naming_failures(spec):
            return self._shared.fit(spec.steps, setting)

    def _run_steps(self, spec: FitSpec, stops_early: bool) -> PreparedRows:
        level = spec.level
        shared_forms, columns = self.shared_steps(spec)
        shared_count = self._shared.length(spec.steps)

        fitted = self.rows.where(spec.split.is_fitted(self.rows))
        if not len(fitted):
            raise ValueError("no rows are left to fit on")
        rows = FitRows(
            x=fitted.x,
            columns=columns,
            y=fitted.y.astype(np.intp) if level.labels else fitted.y,
            classes=len(level.labels),
            inner=spec.folds.inner_places(fitted, spec.seed),
            weights=fitted.weights,
            times=fitted.times,
            shifts=self._shifts,
        )
        del fitted  # so that a step that copies the rows frees these
        setting = Setting(
            seed=spec.seed,
            repeat=spec.split.repeat,
            labels=level.labels,
            gap=level.gap,
            stops_early=stops_early,
        )
        quartiles = {place - shared_count: values for place, values in spec.quartiles.items()}
        return PreparedRows(
            *run_steps(spec.steps[shared_count:], shared_forms, rows, setting, quartiles)
        )

"""What a step is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

import numpy as np

from stacking.errors import InputError, suggestion
from stacking.model.form import Form
from stacking.model.frame import Frame
from stacking.model.records import Array
from stacking.recipes.strict import Strict
from stacking.tables.keys import name_key

SYNTHETIC = -1.0  # the `inner` of a row that no inner split may hold out
PER_ROW_FIELDS = ("x", "y", "inner", "weights", "times", "parents")


@dataclass(frozen=True)
class Columns:
    names: tuple[str, ...]
    sizes: tuple[int, ...]  # the number of categories, or 0 for a number

    @classmethod
    def numeric(cls, names: Sequence[str]) -> "Columns":
        return cls(tuple(names), (0,) * len(names))

    @classmethod
    def numbered(cls, prefix: str, count: int) -> "Columns":
        return cls.numeric([f"{prefix} {index + 1}" for index in range(count)])

    def __add__(self, more: "Columns") -> "Columns":
        return Columns(self.names + more.names, self.sizes + more.sizes)

    def take(self, indices: Array) -> "Columns":
        names = tuple(self.names[index] for index in indices)
        sizes = tuple(self.sizes[index] for index in indices)
        return Columns(names, sizes)

    @property
    def numbers(self) -> Array:
        """The indices of the columns that hold numbers."""
        return np.flatnonzero(np.equal(self.sizes, 0))

    @property
    def categories(self) -> Array:
        """The indices of the columns that hold categories."""
        return np.flatnonzero(self.sizes)

    def find(self, names: Sequence[str], step: str, *, numbers_only: bool = True) -> Array:
        """The indices of the columns that a step names."""
        index_of = {name_key(name): index for index, name in enumerate(self.names)}
        indices = []
        for name in names:
            index = index_of.get(name_key(name))
            if index is None:
                raise InputError(
                    f"Step {step} names {name!r}, which is not a feature. "
                    f"{suggestion(name, self.names)}"
                )
            if numbers_only and self.sizes[index]:
                raise InputError(
                    f"Step {step} works on numbers, and column {name!r} has categories."
                )
            indices.append(index)
        return np.array(indices, np.int64)


@dataclass(frozen=True)
class FitRows:
    """The rows of one fit, as they pass through its steps."""

    x: Array  # (columns, rows)
    columns: Columns
    y: Array  # class indices, or values
    classes: int  # how many; 0 for a regression
    inner: Array  # each row's place from 0 to 1, which `inner_splits` cuts into folds
    weights: Array | None = None
    times: Array | None = None  # if folds run forward
    # (classes,) the log-odds that undo sampling
    shifts: Array = field(default_factory=lambda: np.zeros(0))
    removed: tuple[tuple[str, int], ...] = ()  # how many rows each filter took out
    parents: Array | None = None  # (sources, rows) after SMOTE: the `inner` of each one's sources
    frame: Frame | None = None  # how a user's estimator gets the columns

    @property
    def is_real(self) -> Array:
        return self.inner != SYNTHETIC

    @property
    def is_binned(self) -> bool:
        """Whether the shared steps are done, and the cells are bytes. See `steps/binning.py`."""
        return bool(self.x.dtype == np.uint8)

    def class_counts(self) -> Array:
        return np.bincount(self.y, minlength=self.classes)

    def weights_or_ones(self) -> Array:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def relative_weights(self) -> Array:
        """Weights with a mean of 1."""
        weights = self.weights_or_ones()
        return weights / weights.mean()

    def take(self, indices: Array) -> Self:
        arrays = self._per_row_arrays()
        return self._with({name: array.take(indices, axis=-1) for name, array in arrays.items()})

    def followed_by(self, others: Sequence[Self]) -> Self:
        joined = {
            name: np.concatenate([getattr(part, name) for part in (self, *others)], axis=-1)
            for name in self._per_row_arrays()
        }
        return self._with(joined)

    def without(self, is_dropped: Array, step: str) -> Self:
        """The other rows, with a note of how many the step took out."""
        kept = self.take(np.flatnonzero(~is_dropped)) if is_dropped.any() else self
        return replace(kept, removed=(*self.removed, (step, int(is_dropped.sum()))))

    def _with(self, arrays: dict[str, Array]) -> Self:
        return replace(self, **arrays)  # type: ignore[arg-type]

    def _per_row_arrays(self) -> dict[str, Array]:
        values = {name: getattr(self, name) for name in PER_ROW_FIELDS}
        return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class Setting:
    """What a step is told besides its rows."""

    seed: int
    repeat: int
    labels: Sequence[object] = ()  # the classes, as the user writes them
    gap: float = 0  # in time, between the rows of an inner split
    stops_early: bool = False  # the learner will hold out validation rows
    is_shared: bool = False  # the step is being fitted once, for all folds
    quartiles: Array | None = None  # for an IQR filter, if they were found over the partitions


Fitted = tuple[Form | None, Columns]  # a step's form, if it changes anything, and the new columns


class Step(Strict):
    """Its fields are its keys in a recipe. It overrides `fit`, or `run` if that is not enough."""

    step: str

    # A step that reads no label is fitted once, on all rows. One that learns the data's shape is
    # fitted for each fold, so that held-out rows are new to it, unless there are unlabeled rows.
    shared: ClassVar[Literal["always", "with unlabeled", "never"]] = "never"
    differs_by_repeat: ClassVar[bool] = False  # so it is shared only among one repeat's folds
    cleans: ClassVar[bool] = False  # it mends the table, so the pooled learner takes it too
    makes_columns: ClassVar[bool] = False  # of numbers, so later steps cannot be checked ahead
    makes_raw_numbers: ClassVar[bool] = False  # on any scale, and perhaps missing
    resamples: ClassVar[bool] = False
    reads_features: ClassVar[bool] = True
    needs_numbers: ClassVar[bool] = False  # with no category, NaN or infinity among them

    @property
    def weights_rows(self) -> bool:
        """Whether its learner must take row weights."""
        return False

    def applies_to(self, has_categories: bool) -> bool:
        return True

    def stands_in_for(self, needed: "Step") -> bool:
        """Whether a chain that has this step can do without the other."""
        return type(self) is type(needed)

    def for_labels(self, labels: Sequence[object]) -> Self:
        """The step, with any classes that it names by their labels named by their indices."""
        return self

    def check(self, columns: Columns, labels: Sequence[object]) -> None:
        """Refuse, before any work, what cannot succeed on the table's features and classes."""

    def run(self, rows: FitRows, setting: Setting) -> tuple[Form | None, FitRows]:
        """The form that does the step to new rows, if any, and the fit's own rows after it."""
        form, columns = self.fit(rows.x, rows.columns, setting)
        if form is None:
            return None, rows
        return form, replace(rows, x=form.apply(rows.x), columns=columns)

    def fit(self, x: Array, columns: Columns, setting: Setting) -> Fitted:
        """For a step that reads no label and drops or adds no row. `x` is (columns, rows)."""
        raise NotImplementedError


def finite(values: Array) -> Array:
    is_finite = np.isfinite(values)
    return values if is_finite.all() else values[is_finite]

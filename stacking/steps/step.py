"""What a step is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np

from stacking.errors import InputError, suggestion
from stacking.model.form import Form
from stacking.model.records import Array
from stacking.recipes.strict import Strict
from stacking.tables.keys import name_key

INNER_FOLDS = 8  # for target encoding; early stopping watches the last of them
SYNTHETIC = -1.0  # the `inner` of a row that no inner split may hold out
PER_ROW = (
    "x",
    "y",
    "inner",
    "weights",
    "times",
    "parents",
)  # the fields of `FitRows` that run over its rows


@dataclass(frozen=True)
class Columns:
    names: tuple[str, ...]
    sizes: tuple[int, ...]  # the number of categories, or 0 for a number

    @classmethod
    def numbered(cls, prefix: str, count: int) -> "Columns":
        return cls(tuple(f"{prefix} {index + 1}" for index in range(count)), (0,) * count)

    @classmethod
    def numeric(cls, names: Sequence[str]) -> "Columns":
        return cls(tuple(names), (0,) * len(names))

    def __add__(self, more: "Columns") -> "Columns":
        return Columns(self.names + more.names, self.sizes + more.sizes)

    def take(self, indices: Array) -> "Columns":
        return Columns(
            tuple(self.names[index] for index in indices),
            tuple(self.sizes[index] for index in indices),
        )

    @property
    def numbers(self) -> Array:
        return np.flatnonzero(np.equal(self.sizes, 0))

    @property
    def categories(self) -> Array:
        return np.flatnonzero(self.sizes)

    def find(self, names: Sequence[str], step: str, numbers_only: bool = True) -> Array:
        places = {name_key(name): index for index, name in enumerate(self.names)}
        for name in names:
            if name_key(name) not in places:
                raise InputError(
                    f"Step {step} names {name!r}, which is not a feature. {suggestion(name, self.names)}"
                )
            if numbers_only and self.sizes[places[name_key(name)]]:
                raise InputError(
                    f"Step {step} works on numbers, and column {name!r} has categories."
                )
        return np.array([places[name_key(name)] for name in names], np.int64)


@dataclass(frozen=True)
class FitRows:
    """The rows of one fit, as they pass through its steps."""

    x: Array
    columns: Columns
    y: Array  # class indices, or values
    classes: int  # 0 for regression
    inner: (
        Array  # from 0 to 1: the row's place in inner splits, which respects class, group and time
    )
    weights: Array | None = None
    times: Array | None = None  # if folds run forward
    shifts: Array = field(
        default_factory=lambda: np.zeros(0)
    )  # (classes,) the log-odds that undo sampling
    removed: tuple[tuple[str, int], ...] = ()  # rows that each filter took out
    parents: Array | None = (
        None  # (2, rows) after SMOTE: the `inner` of the rows that each was made from
    )

    def take(self, rows: Array) -> "FitRows":
        """`rows` are indices."""
        per_row = {name: getattr(self, name) for name in PER_ROW}
        return replace(
            self,
            **{
                name: each.take(rows, axis=-1) for name, each in per_row.items() if each is not None
            },
        )

    def without(self, dropped: Array, step: str) -> "FitRows":
        kept = self.take(np.flatnonzero(~dropped)) if dropped.any() else self
        return replace(kept, removed=(*self.removed, (step, int(dropped.sum()))))

    @property
    def watched(self) -> Array:
        return self.inner >= 1 - 1 / INNER_FOLDS


@dataclass(frozen=True)
class Setting:
    seed: int
    repeat: int
    labels: Sequence[object] = ()  # the classes, as the user writes them
    gap: float = 0
    stops_early: bool = False
    is_shared: bool = False  # the step is being fitted once, for all folds
    quartiles: Array | None = None  # for an IQR filter, if they had to be found over the partitions


class Step(Strict):
    step: str

    # Steps that read no label are fitted once on all rows. Those that learn the data's shape are fitted for
    # each fold, so that held-out rows are new to them, unless the user has passed unlabeled rows to learn from.
    shared: ClassVar[Literal["always", "with unlabeled", "never"]] = "never"
    resamples: ClassVar[bool] = False
    reads_features: ClassVar[bool] = True
    needs_numbers: ClassVar[bool] = False  # with no category, NaN or infinity among them

    @property
    def cleans(self) -> bool:
        return self.step in ("drop", "replace", "log1p")

    @property
    def weights_rows(self) -> bool:
        return getattr(self, "focus", False)

    @property
    def makes_columns(self) -> bool:
        return self.needs_numbers or self.step in ("encode", "rank")

    def applies_to(self, has_categories: bool) -> bool:
        return True

    def check(self, columns: Columns, labels: Sequence[object]) -> None:
        """Refuse, before any work, what cannot succeed on the table's features and classes."""

    def run(self, rows: FitRows, setting: Setting) -> tuple[Form | None, FitRows]:
        form, columns = self.fit(rows.x, rows.columns, setting)
        return form, rows if form is None else replace(rows, x=form.apply(rows.x), columns=columns)

    def fit(self, x: Array, columns: Columns, setting: Setting) -> tuple[Form | None, Columns]:
        """For a step that reads no label and changes no row."""
        raise NotImplementedError

"""What a model knows of the table that it was trained on."""

from dataclasses import dataclass, field
from typing import Any, Literal

from stacking.model.history import History
from stacking.model.records import Array, Record

Label = bool | int | float | str  # a class, as the user writes it
# How a cell becomes a key. "cased" keeps its case, which told two values of the training table
# apart. "format-1" is "folded", except that 1.000 is not 1.
KeyRule = Literal["folded", "cased", "format-1"]


@dataclass(eq=False)
class Feature(Record, tag="feature"):
    column: str
    kind: str  # a key of `KINDS` in stacking/features/kinds
    # As keys. A category's code is its place here.
    categories: list[str] = field(default_factory=list)
    # Of a date: "hour", "weekday", "day", "month", "days", or "age" at the time column.
    part: str = ""
    key_rule: KeyRule = "folded"
    # Each category as the table has it, for users' own learners. Format 1 has none.
    spellings: list[Label] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.column} ({self.part})" if self.part else self.column


@dataclass(eq=False)
class Schema(Record, tag="schema"):
    features: list[Feature]
    target: str
    task: str  # "binary", "multiclass" or "regression"
    classes: list[Label]  # in the user's own labels; of two, the positive one is second
    ids: list[str]
    segment: Feature | None
    time: str | None
    formats: dict[str, Any]  # how the training files were written, for files that leave it open
    date_orders: dict[str, str]  # "dmy" or "mdy", by column
    gap: float = 0  # how late labels arrive, in the unit of the time
    label_time: str | None = None  # the column that says when each label became known
    history: History | None = None

    @classmethod
    def without_features(cls, target: str) -> "Schema":
        """Enough to read plain cells by."""
        return cls([], target, "", [], [], None, None, {}, {})

    @property
    def feature_columns(self) -> list[str]:
        """What reasons and importances name: the table's columns, and the groups of history."""
        return list(dict.fromkeys(feature.column for feature in self.features))

    @property
    def clock_columns(self) -> list[str]:
        """Those whose time of day is a feature."""
        return [feature.column for feature in self.features if feature.part == "hour"]

    @property
    def columns(self) -> list[str]:
        """All that a table needs for its rows to be scored."""
        names = [feature.column for feature in self.features if feature.kind != "history"]
        if self.history and self.time:
            names += [*self.history.columns, self.time]
        if self.segment:
            names.append(self.segment.column)
        if self.time and any(feature.part == "age" for feature in self.features):
            names.append(self.time)
        return list(dict.fromkeys(names))

    def stored_column(self, feature: Feature) -> str:
        """The column of a batch that the feature is read from."""
        if self.history and feature.kind == "history":
            return self.history.column_for(feature.column, feature.part)
        return feature.column


@dataclass(eq=False)
class Baseline(Record, tag="baseline"):
    """The training rows in brief, for drift and reasons.

    Arrays have a row for each feature and one for the score.
    """

    # (features + 1, bins - 1). Categories are coded by falling frequency, so they bin like numbers.
    edges: Array
    shares: Array  # (features + 1, bins + 1), with missing values last
    magnitudes: Array  # the mean of log2(|value|) over values that are not 0
    mode_shares: Array  # the share of the commonest value among those present
    # Calendar columns and counters, which may be constant or grow in a healthy batch.
    follows_calendar: Array
    typical: Array  # (features, values): what a reason compares a value with
    # The rest is for a night's checks, and has no row for the score. Models of release 1.0 lack it.
    leaned_on: Array | None = None  # whether shuffling the feature's column moves the score much
    # For "missing", "zero" and "unseen": (7 weekdays, features).
    blank_shares: dict[str, Array] | None = None
    negative_shares: Array | None = None  # among the values that are not 0
    anchors: list[int] = field(default_factory=list)  # the numbers that the model leans on most
    correlations: Array | None = None  # (features, anchors), by rank
    positive_share: float | None = None  # of the rows that score above the threshold

    def is_leaned_on(self, index: int) -> bool:
        return self.leaned_on is None or bool(self.leaned_on[index])

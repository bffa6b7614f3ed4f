"""The shapes of what `profile`, `inspect` and the demo return.

Those of `train`, `compare`, `score`, `evaluate` and `explain` are beside the code that makes them.
"""

from typing import TYPE_CHECKING, NotRequired, TypedDict

if TYPE_CHECKING:
    from stacking.model.screen import ScreenSummary
    from stacking.model.stack import Choice
    from stacking.scoring.manifest import NightResult
    from stacking.training.origin import Origin
    from stacking.training.summary import TrainingSummary

Scores = dict[str, dict[str, float | None]]  # by learner, and then by metric


class ProfiledClass(TypedDict):
    label: str
    rows: int


class ProfileFinding(TypedDict):
    column: str
    kind: str
    finding: str
    recipe: NotRequired[str]  # the steps that make a column's codes missing


class ProfiledColumn(TypedDict):
    """The figures of its kind follow these. docs/reports.md has them."""

    name: str
    kind: str
    missing: int | None  # None if the column cannot be read


class Profile(TypedDict):
    out: str
    table: str
    rows: int
    target: str | None
    classes: list[ProfiledClass]
    groups: list[str]
    findings: list[ProfileFinding]
    columns: list[ProfiledColumn]
    correlation: object


class InspectedFeature(TypedDict):
    name: str
    kind: str
    categories: int


class InspectedLearner(TypedDict):
    name: str
    level: int
    form: str | None
    fits: int
    weight: float | None
    needs: dict[str, str]  # versions, by library


class Inspection(TypedDict):
    """It also has what else the model says about its training."""

    model: str
    model_hash: str
    format: int
    recipe: str
    rows: int
    task: str
    target: str
    classes: list[object]
    threshold: float | None
    ids: list[str]
    segment: str | None
    features: list[InspectedFeature]
    learners: list[InspectedLearner]
    time_limit: str | None
    skipped: dict[str, str]
    dropped: list[str]
    searches: "dict[str, list[Choice]]"
    screen: "ScreenSummary | None"
    origin: "Origin | None"
    metrics: "TrainingSummary | None"


class Demo(TypedDict):
    data: str
    train: "TrainingSummary"
    score: "NightResult"

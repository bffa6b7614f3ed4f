"""The shapes of what `evaluate`, `profile`, `inspect` and the demo return.

Those of `train`, `compare`, `score` and `explain` are beside the code that makes them.
"""

from typing import TYPE_CHECKING, NotRequired, TypedDict

if TYPE_CHECKING:
    from stacking.evaluation.budgets import Reviews
    from stacking.metrics.paired import Gap
    from stacking.model.screen import ScreenSummary
    from stacking.model.stack import Choice
    from stacking.scoring.manifest import NightResult
    from stacking.training.summary import TrainingSummary

Scores = dict[str, dict[str, float | None]]  # by learner, and then by metric


class Decisions(TypedDict, total=False):
    """Empty for a regression."""

    confusion: list[list[float]]  # true classes down, predicted ones across
    accuracy: float
    precision: float
    recall: float
    f1: float


class Figures(TypedDict):
    scores: Scores
    decisions: Decisions


class LeftOut(TypedDict):
    no_label: int
    in_training_period: int
    unripe: NotRequired[int]  # younger than the gap, if there are any


class LabelsUse(TypedDict):
    listed: int
    unmatched: int  # ids that no row has
    lists_positives: bool
    ripe_before: str | None  # later rows are left out


class JoinOutcome(TypedDict):
    matched: int
    labels_without_score: int
    scores_without_label: int


class BudgetOutcome(TypedDict):
    alerts: int
    published: bool  # whether the reviews are the alerts that were published
    dated: bool
    rows: "Reviews"
    per: NotRequired[str]
    owners: NotRequired["Reviews"]  # with each value of `per` counted once


class Champion(Figures):
    differences: "dict[str, Gap]"
    metric: str
    beaten: bool


class Evaluation(Figures):
    task: str
    classes: list[object]
    rows: int
    left_out: LeftOut
    labels: NotRequired[LabelsUse]  # with --labels
    join: NotRequired[JoinOutcome]  # if past scores are judged
    calibration: NotRequired[object]
    budget: NotRequired[BudgetOutcome]
    against: NotRequired[Champion]


class ProfiledClass(TypedDict):
    label: str
    rows: int


class ProfileFinding(TypedDict):
    column: str
    kind: str
    finding: str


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
    metrics: "TrainingSummary | None"


class Demo(TypedDict):
    data: str
    train: "TrainingSummary"
    score: "NightResult"

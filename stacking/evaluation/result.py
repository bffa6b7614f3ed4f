"""The shape of what an evaluation returns. docs/reviewing.md describes its keys."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

from stacking.evaluation.budgets import Reviews
from stacking.metrics.paired import Gap
from stacking.metrics.ranking import Ranking
from stacking.metrics.subgroups import GroupFigures
from stacking.metrics.summaries import Performance
from stacking.metrics.tally import Decisions, Metrics


class LeftOut(TypedDict):
    no_label: int
    in_training_period: int
    unripe: NotRequired[int]  # younger than the gap, if there are any


class HeldOutFigures(Performance):
    left_out: LeftOut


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
    rows: Reviews
    per: NotRequired[str]
    owners: NotRequired[Reviews]  # with each value of `per` counted once
    blocks_caught: NotRequired[bool]  # a caught one is not reviewed or counted on later days


class AmountUse(TypedDict):
    column: str
    positives_without: int  # they count as 0


class Figures(TypedDict):
    scores: dict[str, Metrics]
    decisions: Decisions


class Champion(Figures):
    values: dict[str, list[float]]  # by metric: the challenger's and the champion's
    differences: dict[str, Gap]
    metric: str
    beaten: bool


class NightDrift(TypedDict):
    score_psi: float
    feature: str | None  # the one that moved most, of those that do not follow the calendar
    feature_psi: float | None


class Scoring(TypedDict):
    """What a night's manifest says."""

    scored: int
    rejected: int
    model: str
    model_hash: str
    drift: NightDrift | None
    accepted: list[str]  # checks that failed


Absence = Literal["unripe", "in_training_period", "no_label", "no_rows"]


class NightOutcome(TypedDict):
    day: str
    left_out: Absence | None  # why none of its rows is judged
    unripe: int  # rows
    figures: GroupFigures | None
    scoring: Scoring | None  # of past scores


class Subgroup(GroupFigures):
    name: str


class Breakdown(TypedDict):
    column: str
    binned: bool
    positives_only: bool  # the column comes from a list of the positives
    groups: list[Subgroup]


class Evaluation(HeldOutFigures):
    target: str
    task: str
    classes: Sequence[object]
    nights: list[NightOutcome]
    labels: NotRequired[LabelsUse]  # with --labels
    join: NotRequired[JoinOutcome]  # if past scores are judged
    ranking: NotRequired[Ranking]  # for two classes, like the next two
    budget: NotRequired[BudgetOutcome]
    amount: NotRequired[AmountUse]
    by: NotRequired[list[Breakdown]]
    against: NotRequired[Champion]
    out: NotRequired[str]  # the page

"""An evaluation night by night, with the nights that are left out and why."""

from stacking.evaluation.budgets import NO_DAY, day_name, day_number
from stacking.evaluation.inputs import OpenEvaluation
from stacking.evaluation.outcome import Outcome
from stacking.evaluation.past_scores import Night, PastScores
from stacking.evaluation.result import Absence, NightOutcome


def _why_absent(day: int, night: Night | None, outcome: Outcome, opened: OpenEvaluation) -> Absence:
    if outcome.days.fitted[day]:
        return "in_training_period"
    if outcome.days.unripe[day] or (night and night.end > opened.cutoffs.ripe_before):
        return "unripe"
    if outcome.days.unlabelled[day] or (night and night.scoring["scored"]):
        return "no_label"
    return "no_rows"


def describe_nights(outcome: Outcome, opened: OpenEvaluation) -> list[NightOutcome]:
    """Each day that was asked for, was scored, or has rows."""
    first = opened.sides[0]
    published = (
        {night.day: night for night in first.nights} if isinstance(first, PastScores) else {}
    )
    assert outcome.judged.by_day is not None
    judged = outcome.judged.by_day.by_code
    counts = outcome.days
    days = {*map(day_number, opened.days), *published, *judged, *counts.unripe, *counts.fitted}
    nights = []
    for day in sorted(days - {NO_DAY}):
        night = published.get(day)
        group = judged.get(day)
        described = NightOutcome(
            day=str(day_name(day)),
            left_out=None if group else _why_absent(day, night, outcome, opened),
            unripe=counts.unripe[day],
            figures=group.figures() if group else None,
            scoring=night.scoring if night else None,
        )
        nights.append(described)
    return nights

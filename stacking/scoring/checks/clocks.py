"""Has a column whose hour is a feature lost its time of day, or its zone?"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from stacking.model.records import Array
from stacking.model.schema import Baseline, Schema
from stacking.scoring.checks import Finding
from stacking.scoring.checks.mixups import bin_distance
from stacking.scoring.evidence import Evidence

FEWEST_TIMES = 20
FEWEST_FOR_SHIFT = 500
SHIFTS = np.arange(-11.5, 12.5, 0.5)  # hours
LEAST_SHIFT = 3  # summer time and late weekend mornings move a healthy day by less
LEAST_DISTANCE = 0.12
CLOSE_FIT = 0.04
FEWEST_FOR_RHYTHM = 100
KOLMOGOROV_BOUND = 1.63  # over the root of the rows: chance gives a wider gap once in 100 nights


def check_clocks(schema: Schema, baseline: Baseline, evidence: Evidence) -> Iterator[Finding]:
    for index, feature in enumerate(schema.features):
        if feature.part != "hour":
            continue
        name = feature.column
        hours = evidence.sample.x[index]
        zone_then = schema.formats.get("zones", {}).get(name)
        zones_now = Counter(evidence.zones.get(name))
        gained_offset = zone_then == "none" and zones_now["offset"] > zones_now.total() / 2
        if _is_dates_only(hours, baseline.mode_shares[index]):
            yield Finding(
                check="time-of-day",
                finding=f"Column {name!r} has lost its time of day, which the model reads. "
                "Export it with hours and minutes.",
            )
        elif zone_then in ("utc", "offset") and zones_now["none"] > zones_now.total() / 2:
            yield Finding(
                check="time-zone",
                finding=f"Column {name!r} had a time zone in training and has none now, "
                "so its hours may be wrong. Export it with its zone.",
            )
        elif gained_offset and not _keeps_rhythm(baseline, index, hours):
            yield Finding(
                check="time-zone",
                finding=f"Column {name!r} had no time zone in training and has one now, "
                "which moves its hours. Export it as it was for training.",
            )
        elif shift := _shift(baseline, index, hours):
            yield Finding(
                check="time-zone",
                finding=f"Column {name!r} has training's daily rhythm, moved by {shift:+g} hours. "
                "Has its time zone changed?",
            )


def _is_dates_only(hours: Array, mode_share: float) -> bool:
    """Midnight in another zone is some other whole quarter of an hour in UTC."""
    present = hours[np.isfinite(hours)]
    if len(present) < FEWEST_TIMES:
        return False
    counts = np.unique(present[present % 0.25 == 0], return_counts=True)[1]
    return bool(counts.max(initial=0) / len(present) > (1 + mode_share) / 2)


def _keeps_rhythm(baseline: Baseline, index: int, hours: Array) -> bool:
    """Hours in UTC that lie as training's did suggest that its times, with no zone, were UTC."""
    if len(hours) < FEWEST_FOR_RHYTHM:
        return False
    by_chance = KOLMOGOROV_BOUND / len(hours) ** 0.5
    return bool(bin_distance(baseline, index, hours) <= max(by_chance, CLOSE_FIT))


def _shift(baseline: Baseline, index: int, hours: Array) -> float:
    """The hours by which the day has moved whole, or 0."""
    if len(hours) < FEWEST_FOR_SHIFT or bin_distance(baseline, index, hours) < LEAST_DISTANCE:
        return 0
    distances = [bin_distance(baseline, index, (hours - shift) % 24) for shift in SHIFTS]
    best = float(SHIFTS[np.argmin(distances)])
    return best if min(distances) <= CLOSE_FIT and abs(best) >= LEAST_SHIFT else 0

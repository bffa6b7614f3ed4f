"""A column of dates, as its places in the calendar and its distance from the row's own time."""

import math

from stacking.features.kinds.base import Candidate, Encoding, FeatureKind
from stacking.model.records import Array
from stacking.model.schema import Feature, Schema
from stacking.tables.parsing.dates import DAY, date_part, iso

# A day or a month that has come round only once or twice would just tell the learners the time.
FEWEST_DAYS = {"weekday": 6, "day": 90, "month": 730}


class DateParts(FeatureKind):
    follows_calendar = True

    def make(self, candidate: Candidate) -> list[Feature]:
        if candidate.column.kind != "date":
            return []
        span = candidate.column.span
        days = (span.high - span.low) / DAY
        parts = []
        if not span.whole:
            parts.append("hour")
        parts += [part for part, fewest in FEWEST_DAYS.items() if days >= fewest]
        if candidate.is_time:
            if candidate.is_named:
                parts.append("days")
        elif candidate.has_dated_time:
            parts.append("age")
        else:
            parts.append("days")
        return [Feature(candidate.name, "date", part=part) for part in parts]

    def read(self, feature: Feature, encoding: Encoding) -> Array:
        if feature.part == "age":
            now = encoding.seconds(encoding.cells.schema.time or feature.column)
            return (now - encoding.seconds(feature.column)) / DAY
        return date_part(encoding.seconds(feature.column), feature.part)

    def usual(self, schema: Schema, features: list[Feature], values: list[float]) -> str:
        parts = {feature.part: value for feature, value in zip(features, values, strict=True)}
        if math.isfinite(age := parts.get("age", math.nan)):
            return f"{abs(age):,.1f} days {'earlier' if age >= 0 else 'later'} than the row"
        if "hour" in parts:
            return f"around {int(parts['hour']):02}:00"
        if "days" in parts:
            return f"around {iso(parts['days'] * DAY)[:10]}"
        return "any day"

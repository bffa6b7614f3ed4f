"""Say in plain words what a row's features of one group hold."""

import math
import re
from collections.abc import Mapping

from stacking.features.history.formulas import ALL, Groups, class_name
from stacking.model.history import History
from stacking.model.schema import Schema

UNITS = {"s": "second", "m": "minute", "h": "hour", "d": "day", "w": "week"}
NOTABLE_RATIO = 1.5
Parts = Mapping[str, float]  # by `Feature.part`; a missing value is left out


def _noun(history: History, entity: int) -> str:
    """`CUSTOMER_ID` and `customerId` both give `customer`."""
    nouns = [
        re.sub(r"(?<=.)[_ -](id|ID|Id)$|(?<=[a-z])I[dD]$", "", name)
        for name in history.entities[entity]
    ]
    return " and ".join(noun.lower().replace("_", " ") for noun in nouns)


def _counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}" if round(count) == 1 else f"{count:,.0f} {noun}s"


def _adjective(window: str) -> str:
    if window == ALL:
        return "all-time"
    return f"{window[:-1]}-{UNITS[window[-1]]}" if window[-1] in UNITS else window


def _during(window: str) -> str:
    if window == ALL:
        return "so far"
    if window[-1] not in UNITS:
        return f"in the last {window}"
    unit = UNITS[window[-1]]
    return f"in the last {unit}" if window[:-1] == "1" else f"in the last {window[:-1]} {unit}s"


def _ago(history: History, ticks: float) -> str:
    length = ticks * history.tick
    if history.time_kind != "date":
        return f"{length:.3g} earlier"
    for unit, seconds in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if length >= seconds:
            return f"{_counted(length / seconds, unit)} earlier"
    return f"{_counted(length, 'second')} earlier"


def _by_window(parts: Parts, statistic: str) -> dict[str, float]:
    """Shortest first."""
    pairs = (part.rpartition(" ") for part in parts)
    return {window: parts[f"{name} {window}"] for name, _, window in pairs if name == statistic}


def _activity(history: History, noun: str, parts: Parts) -> str:
    if "since last" not in parts:
        return f"this {noun} has no earlier row"
    last = f"the last {_ago(history, parts['since last'])}"
    for window, count in _by_window(parts, "rows").items():
        if count:
            return f"this {noun} has {_counted(count, 'row')} {_during(window)}, {last}"
    return f"this {noun} has earlier rows, {last}"


def _amount(amount: str, noun: str, parts: Parts) -> str:
    ratios = _by_window(parts, "over mean")
    if not ratios:
        return f"this {noun} has no usual {amount} to compare with"
    window, ratio = next(iter(ratios.items()))
    lately = parts.get("recent over usual", 1)
    if lately >= max(NOTABLE_RATIO, ratio):
        return f"this {noun}'s recent {amount} is {lately:.1f}× its {_adjective(window)} mean"
    return f"{amount} is {ratio:.1f}× this {noun}'s {_adjective(window)} mean"


def _partner(noun: str, partner: str, parts: Parts) -> str:
    novelty = "new to" if parts.get("pair is new") else "known to"
    sentence = f"this {partner} is {novelty} this {noun}"
    for window, count in reversed(_by_window(parts, "distinct").items()):
        return f"{sentence}, which had {_counted(count, partner)} {_during(window)}"
    return sentence


def _labels(schema: Schema, history: History, noun: str, parts: Parts) -> str:
    for window, mean in _by_window(parts, "mean").items():
        return f"this {noun}'s mean {schema.target} is {mean:.4g}, of those known {_during(window)}"
    rates = [
        (rate, schema.classes[index], window)
        for index in history.label_classes
        for window, rate in _by_window(parts, f"rate of {class_name(history, index)}").items()
    ]
    if not rates:
        return f"no {schema.target} of this {noun} is known yet"
    rate, label, window = max(rates, key=lambda entry: entry[0])
    if not rate:
        return f"no known {schema.target} of this {noun} is {label}"
    rows = f"this {noun}'s rows whose label came {_during(window)}"
    return f"{schema.target} is {label} in {rate:.0%} of {rows}"


def describe(schema: Schema, group: str, values: Mapping[str, float | None]) -> str:
    history = schema.history
    assert history is not None
    parts = {
        part: value for part, value in values.items() if value is not None and not math.isnan(value)
    }
    for entity in range(len(history.entities)):
        groups = Groups(history, entity)
        noun = _noun(history, entity)
        if group == groups.activity:
            return _activity(history, noun, parts) if parts else f"the {noun} is missing or new"
        if group == groups.labels:
            return _labels(schema, history, noun, parts)
        for amount in history.amounts:
            if group == groups.amount(amount):
                return _amount(amount, noun, parts)
        for partner in history.partners_of(entity):
            if group == groups.partner(partner):
                return _partner(noun, _noun(history, partner), parts)
    raise LookupError(f"no features of history are called {group!r}")

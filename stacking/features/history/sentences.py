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
    words = [noun.lower().replace("_", " ") for noun in nouns]
    if entity in history.two_way:
        return f"two-way {'/'.join(words)} pair"
    return " and ".join(words)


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


def _length(history: History, ticks: float) -> str:
    length = ticks * history.tick
    if history.time_kind != "date":
        return f"{length:.3g}"
    for unit, seconds in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if length >= seconds:
            return _counted(length / seconds, unit)
    return _counted(length, "second")


def _multiple(ratio: float) -> str:
    return f"{ratio:,.1f}×" if abs(ratio) >= 0.1 else f"{ratio:.1g}×"


def _quantity(value: float) -> str:
    return f"{value:,.2f}" if abs(value) >= 1 else f"{value:.3g}"


def _share(rate: float) -> str:
    return f"{rate:.0%}" if rate >= 0.01 else "under 1%"


def _by_window(parts: Parts, statistic: str) -> dict[str, float]:
    """Shortest first."""
    pairs = (part.rpartition(" ") for part in parts)
    return {window: parts[f"{name} {window}"] for name, _, window in pairs if name == statistic}


def _activity(history: History, noun: str, parts: Parts) -> str:
    if not parts:
        return f"the {noun} is missing or new"
    if "since last" not in parts:
        looked_at = ALL if history.all_time else list(history.windows)[-1]
        return f"this {noun} had no rows {_during(looked_at)}"
    before = f"{_length(history, parts['since last'])} before this one"
    for window, count in _by_window(parts, "rows").items():
        if count:
            rows = f"{_counted(count, 'row')} {_during(window)}"
            return f"this {noun} had {rows}; the latest came {before}"
    return f"this {noun}'s latest row came {before}"


def _amount(amount: str, noun: str, parts: Parts) -> str:
    ratios = _by_window(parts, "over mean")
    if not ratios:
        return f"{amount} cannot be compared with this {noun}'s past"
    window, ratio = next(iter(ratios.items()))
    usual = f"{_adjective(window)} mean"
    if f"mean {window}" in parts:
        usual += f" of {_quantity(parts[f'mean {window}'])}"
    lately = parts.get("recent over usual", 1)
    if lately >= max(NOTABLE_RATIO, ratio):
        return f"this {noun}'s recent {amount} is {_multiple(lately)} its {usual}"
    return f"{amount} is {_multiple(ratio)} this {noun}'s {usual}"


def _partner(noun: str, partner: str, parts: Parts) -> str:
    """Whether the pair is new is missing if the partner is."""
    counts = list(_by_window(parts, "distinct").items())
    company = ""
    if counts:
        window, count = counts[-1]
        company = f"had {_counted(count, partner)} {_during(window)}"
    if "pair is new" not in parts:
        return f"this {noun} {company or f'has no known past with this {partner}'}"
    novelty = "new to" if parts["pair is new"] else "known to"
    sentence = f"this {partner} is {novelty} this {noun}"
    return f"{sentence}, which {company}" if company else sentence


def _labels(schema: Schema, history: History, noun: str, parts: Parts) -> str:
    def rows(window: str) -> str:
        return f"this {noun}'s rows that were labelled {_during(window)}"

    for window, mean in _by_window(parts, "mean").items():
        return f"{rows(window)} have a mean {schema.target} of {_quantity(mean)}"
    rates = [
        (rate, schema.classes[index], window)
        for index in history.label_classes
        for window, rate in _by_window(parts, f"rate of {class_name(history, index)}").items()
    ]
    if not rates:
        return f"this {noun} has no labelled rows to go by"
    rate, label, window = max(rates, key=lambda entry: entry[0])
    if not rate:
        _, _, longest = rates[-1]
        return f"none of {rows(longest)} has {schema.target} = {label}"
    return f"{_share(rate)} of {rows(window)} have {schema.target} = {label}"


def entities_by_group(history: History) -> dict[str, list[str]]:
    """The columns of the entity that each group of features is about."""
    entities: dict[str, list[str]] = {}
    for entity, columns in enumerate(history.entities):
        groups = Groups(history, entity)
        amounts = map(groups.amount, history.amounts)
        partners = map(groups.partner, history.partners_of(entity))
        entities |= dict.fromkeys([groups.activity, groups.labels, *amounts, *partners], columns)
    return entities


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
            return _activity(history, noun, parts)
        if group == groups.labels:
            return _labels(schema, history, noun, parts)
        for amount in history.amounts:
            if group == groups.amount(amount):
                return _amount(amount, noun, parts)
        for partner in history.partners_of(entity):
            if group == groups.partner(partner):
                return _partner(noun, _noun(history, partner), parts)
    raise LookupError(f"no features of history are called {group!r}")

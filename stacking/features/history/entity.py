"""The features of one entity, for rows that are together with all the events of their keys."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stacking.features.history.events import NO_KEY, NOT_ASKED, Counting, Events
from stacking.features.history.formulas import Computed, Formulas
from stacking.features.history.partners import Partners
from stacking.features.history.timeline import Past, Stream, Timeline, entity_codes
from stacking.features.history.turning import turn_to_rows
from stacking.model.history import History
from stacking.model.records import Array, Record

ROWS_AT_ONCE = 2**15  # so that a formula's arrays stay in the cache


@dataclass(eq=False)
class Streams(Record):
    """What is known of one entity's keys."""

    rows: Stream
    labels: Stream

    @classmethod
    def of(cls, events: Events, entity: int, counting: Counting) -> "Streams":
        labelled = events if counting.history.uses_labels else events.take(np.empty(0, int))
        return cls(counting.row_stream(events, entity), counting.label_stream(labelled, entity))

    @classmethod
    def concat(cls, parts: Sequence["Streams"]) -> "Streams":
        return cls(
            Stream.concat([part.rows for part in parts]),
            Stream.concat([part.labels for part in parts]),
        )


class EntityHistory:
    def __init__(
        self, events: Events, summaries: Sequence[Streams], entity: int, counting: Counting
    ) -> None:
        """`summaries` stand for older events. No event may lack its key or its time."""
        self._events = events
        self._formulas = Formulas(counting.history, entity)
        # The rows come first, so that a row's place in the stream is its place in `events`.
        streams = Streams.concat([Streams.of(events, entity, counting), *summaries])
        codes, count = entity_codes(np.append(streams.rows.keys, streams.labels.keys))
        self._codes, label_codes = np.split(codes, [len(streams.rows)])
        self._rows = Timeline(streams.rows, self._codes, count)
        self._labels = Timeline(streams.labels, label_codes, count)
        order = self._rows.order
        self._partners = {}
        for partner in counting.history.partners_of(entity):
            partner_keys = np.full(len(order), NO_KEY)
            partner_keys[: len(events)] = events.keys[partner]
            self._partners[partner] = Partners(
                streams.rows.keys[order], partner_keys[order], self._rows.times
            )

    def computed(self, places: Array) -> Iterator[Computed]:
        """For the rows at these places of the timeline, which must rise."""
        formulas = self._formulas
        rows = self._rows.order[places]
        entities = self._codes[rows]
        times = self._rows.times[places]
        past = Past(self._rows, entities, times)
        yield from formulas.of_rows(past)
        for place, amounts in enumerate(self._events.amounts):
            yield from formulas.of_amount(past, place, amounts[rows])
        for partner, links in self._partners.items():
            yield from formulas.of_partner(past, partner, links, places)
        if formulas.history.uses_labels:
            yield from formulas.of_labels(Past(self._labels, entities, times))

    def names(self) -> list[tuple[str, str]]:
        """The group and the part of each feature."""
        return [(group, part) for group, part, _ in self.computed(np.empty(0, np.int64))]

    def features(self) -> tuple[Array, Array]:
        """(asked rows, features), and where in it each asked event is."""
        is_asked = np.zeros(len(self._rows.order), bool)
        is_asked[: len(self._events)] = self._events.places != NOT_ASKED
        asked = np.flatnonzero(is_asked.take(self._rows.order))
        blocks = np.split(asked, range(ROWS_AT_ONCE, len(asked), ROWS_AT_ONCE))
        with np.errstate(over="ignore", invalid="ignore"):
            for index, places in enumerate(blocks):
                block = np.array([feature.values for feature in self.computed(places)], np.float32)
                if index == 0:
                    features = np.empty((len(asked), len(block)), np.float32)
                turn_to_rows(block, features, index * ROWS_AT_ONCE)
        position = np.empty(len(is_asked), np.intp)
        position[self._rows.order[asked]] = np.arange(len(asked))
        return features, position[is_asked]


def feature_names(history: History) -> list[tuple[str, str]]:
    """The group and the part of every feature, entity by entity.

    The formulas are their only list.
    """
    counting = Counting(history=history, has_ids=True, lists_positives=False)
    nothing = Events.none(history)
    entities = range(len(history.entities))
    return [
        name for entity in entities for name in EntityHistory(nothing, [], entity, counting).names()
    ]

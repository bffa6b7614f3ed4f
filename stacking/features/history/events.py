"""The little of each row that history needs, and the streams of one entity that follow from it."""

from dataclasses import dataclass, replace

import numpy as np

from stacking.features.history import kernels
from stacking.features.history.timeline import NEVER, Stream
from stacking.model.history import History
from stacking.model.per_row import PerRow
from stacking.model.records import Array, Record
from stacking.tables.keys import mix

NO_KEY = np.uint64(0)  # of a missing entity
NOT_ASKED = -1  # the place of a row that only feeds the features of others
LARGEST_AMOUNT = 1e15

# The series of the stream of rows. Each amount then has three: present, sum and sum of squares.
ROWS = 0
LAST_ROW, MINUS_FIRST_ROW = range(2)
# The series of the stream of labels. Each class, or the target, then has a sum and two marks.
LABELS = 0


@dataclass(eq=False, kw_only=True)
class Events(PerRow, Record):
    keys: Array  # (entities, rows): hashes, or NO_KEY
    times: Array
    amounts: Array  # (amounts, rows), with NaN for a missing one
    ids: Array  # hashes of the id or, if the model has none, of the row's keys and amounts
    labels: Array  # class indices or values, or NaN
    label_times: Array | None  # when each label became known, where that is given
    places: Array  # in the table that asks for features, or NOT_ASKED
    is_folded: Array  # a summary already has the row, and it is here for its label alone

    @classmethod
    def none(cls, history: History) -> "Events":
        return cls(
            keys=np.empty((len(history.entities), 0), np.uint64),
            times=np.empty(0),
            amounts=np.empty((len(history.amounts), 0)),
            ids=np.empty(0, np.uint64),
            labels=np.empty(0),
            label_times=None,
            places=np.empty(0, np.int64),
            is_folded=np.empty(0, bool),
        )


@dataclass(frozen=True, kw_only=True)
class Counting:
    """How rows and labels are counted in one job."""

    history: History
    has_ids: bool
    lists_positives: bool  # a row is taken for negative until its listed label is known

    def _is_first_copy(self, events: Events, entity: int, among: Array) -> Array:
        """A row that is in the table and in its history counts once."""
        identities = mix(mix(events.ids ^ events.keys[entity]) ^ events.times.view(np.uint64))
        if not self.has_ids:  # rows may then be alike by nature, and only another source has copies
            sources = (events.places == NOT_ASKED).astype(np.uint64)
            repeats = kernels.count_along_chains(kernels.previous_equal(mix(identities ^ sources)))
            identities = mix(identities ^ repeats)
        if among.all():
            return kernels.previous_equal(identities) < 0
        is_first = np.zeros(len(events), bool)
        is_first[among] = kernels.previous_equal(identities[among]) < 0
        return is_first

    def row_stream(self, events: Events, entity: int) -> Stream:
        """One event for each row, in their order. A copy adds nothing."""
        counts = self._is_first_copy(events, entity, among=~events.is_folded)
        addends = np.empty((1 + 3 * len(events.amounts), len(events)))
        addends[ROWS] = counts
        for place, amounts in enumerate(events.amounts):
            is_present = counts & np.isfinite(amounts)
            present, values, squares = addends[1 + 3 * place : 4 + 3 * place]
            present[:] = is_present
            np.where(is_present, amounts, 0).clip(-LARGEST_AMOUNT, LARGEST_AMOUNT, out=values)
            np.square(values, out=squares)
        marks = np.array([events.times, -events.times])
        return Stream(events.keys[entity], events.times, addends, marks)

    def label_stream(self, events: Events, entity: int) -> Stream:
        """One event for each label, at the time when it became known."""
        labelled = events.where(self._is_first_copy(events, entity, among=~np.isnan(events.labels)))
        keys = labelled.keys[entity]
        ripe = labelled.times + self.history.gap
        known = known_times(labelled, self.history.gap)
        streams = [self._arrivals(keys, known, labelled.labels)]
        if self.lists_positives:
            # A chargeback that comes after the gap finds its row already taken for negative.
            is_late = known > ripe
            streams.append(self._arrivals(keys[is_late], ripe[is_late], np.zeros(is_late.sum())))
            # A summary took each of its rows for negative, whatever the list said.
            is_folded = labelled.is_folded
            taken = self._arrivals(keys[is_folded], ripe[is_folded], np.zeros(is_folded.sum()))
            streams.append(replace(taken, addends=-taken.addends))
        return Stream.concat(streams)

    def _arrivals(self, keys: Array, times: Array, labels: Array) -> Stream:
        """The marks are the last time of each class, and then the last time of any other."""
        classes = np.array(self.history.label_classes)[:, None]
        if not len(classes):
            values = labels.clip(-LARGEST_AMOUNT, LARGEST_AMOUNT)
            return Stream(keys, times, np.array([np.ones(len(times)), values]), times[None])
        is_class = labels == classes
        addends = np.vstack([np.ones(len(times)), is_class])
        marks = np.where(np.vstack([is_class, ~is_class]), times, NEVER)
        return Stream(keys, times, addends, marks)


def known_times(events: Events, gap: float) -> Array:
    """A label is known a gap after its row, or from its own time on. It never precedes its row."""
    ripe = events.times + gap
    if events.label_times is None:
        return ripe
    return np.where(
        np.isnan(events.label_times), ripe, np.maximum(events.label_times, events.times)
    )

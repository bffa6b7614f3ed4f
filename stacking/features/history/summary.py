"""Rows that are older than every window, in brief, so that a night need not read them again.

A summary is only ever a saving. It is used if the files that it was made from are unchanged, and
the features are the same with it as without. Labels from a table of their own are never folded
into it, since they can arrive for a row of any age: it keeps the few old rows that have one.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from stacking.features.history.computing import EntityJob, buckets_of
from stacking.features.history.coverage import Coverage
from stacking.features.history.entity import Streams
from stacking.features.history.events import NOT_ASKED, Counting, Events
from stacking.features.history.reading import Contents, ReadPartition, checksum_of, is_listed
from stacking.features.labels import LabelIndex
from stacking.model.records import Array, Record
from stacking.storage.checkpoints import Checkpoints
from stacking.tables.sources import Version

MOST_DAYS_BACK = 14  # a summary that is older is not looked for


@dataclass(eq=False)
class Outline(Record):
    """The part of a summary that the driver holds."""

    cutoff: float  # the rows before it are folded
    versions: dict[str, str]  # of each file that has such rows
    finished: list[str]  # the files that have no others, and need not be read
    coverage: Coverage
    checksum: int

    def stands_for(self, files: Sequence[Version]) -> bool:
        current = {file["url"]: file["version"] for file in files}
        return self.versions.items() <= current.items()


@dataclass(eq=False)
class Summary(Record):
    outline: Outline
    entities: list[Streams]
    labelled: Events  # each folded row whose id is among `searched`
    searched: Array  # the ids that the table of labels had


def load_summary(
    store: Checkpoints, keys: Sequence[str], files: Sequence[Version]
) -> Summary | None:
    """The first that is there and still true."""
    for key in keys:
        summary = store.load(key)
        if isinstance(summary, Summary) and summary.outline.stands_for(files):
            return summary
    return None


def labelled_rows(
    summary: Summary, index: LabelIndex, class_indices: Array, counting: Counting
) -> ReadPartition:
    """The summary's rows that have a label, with what the table of labels says of them today."""
    places = index.places(summary.labelled.ids)
    events = replace(
        summary.labelled,
        labels=class_indices[places],
        label_times=None if index.times is None else index.times[places],
    )
    events = events.where(places < len(index.ids))
    return ReadPartition(events, Contents([], coverage=Coverage.of(events, counting.history)))


def unplaced_ids(summary: Summary, index: LabelIndex, placed: Array) -> int:
    """How many labels are new since the summary and have no row yet. Theirs may be an old one."""
    return len(np.setdiff1d(index.ids, np.append(summary.searched, placed)))


@dataclass(frozen=True, kw_only=True)
class Folding:
    cutoff: float
    counting: Counting
    replays_labels: bool

    def to_fold(self, events: Events) -> Events:
        """With the labels that a summary may hold for good."""
        events = events.where((events.times < self.cutoff) & ~events.is_folded)
        if not self.replays_labels:
            return events
        label = 0.0 if self.counting.lists_positives else np.nan
        return replace(events, labels=np.full(len(events), label), label_times=None)


def _fold_bucket(
    blocks: list[Events], summaries: list[Streams], job: EntityJob, folding: Folding
) -> Streams:
    events = Events.concat([folding.to_fold(block) for block in blocks])
    streams = Streams.concat([Streams.of(events, job.entity, job.counting), *summaries])
    gap = job.counting.history.gap
    return Streams(streams.rows.folded(folding.cutoff), streams.labels.folded(folding.cutoff + gap))


def fold_bundle(
    blocks: list[list[Events]], summaries: list[list[Streams]], job: EntityJob, folding: Folding
) -> Streams:
    buckets = buckets_of(blocks, summaries)
    return Streams.concat([_fold_bucket(*bucket, job, folding) for bucket in buckets])


@dataclass
class FoldedPart:
    """What one partition adds to a summary, beside its streams."""

    labelled: Events
    coverage: Coverage
    checksum: int

    def __add__(self, other: "FoldedPart") -> "FoldedPart":
        labelled = Events.concat([self.labelled, other.labelled])
        return FoldedPart(
            labelled, self.coverage + other.coverage, (self.checksum + other.checksum) % 2**64
        )


def fold_partition(read: ReadPartition, folding: Folding) -> FoldedPart:
    events = read.events
    is_kept = (events.times < folding.cutoff) & is_listed(events, folding.counting.lists_positives)
    labelled = events.where(is_kept & folding.replays_labels)
    labelled = replace(
        labelled, is_folded=np.ones(len(labelled), bool), places=np.full(len(labelled), NOT_ASKED)
    )
    folded = folding.to_fold(events)
    return FoldedPart(labelled, Coverage.of(folded, folding.counting.history), checksum_of(folded))


def save_summary(
    outline: Outline,
    entities: list[Streams],
    folded: FoldedPart,
    index: LabelIndex | None,
    place: tuple[Checkpoints, str],
) -> None:
    """`outline` has the counts of the earlier summary, and `folded` those of the rows since."""
    outline = replace(
        outline,
        coverage=outline.coverage + folded.coverage,
        checksum=(outline.checksum + folded.checksum) % 2**64,
    )
    labelled = folded.labelled.take(np.unique(folded.labelled.ids, return_index=True)[1])
    searched = np.empty(0, np.uint64) if index is None else index.ids
    store, key = place
    with suppress(OSError):  # the next night then reads more
        store.save(key, Summary(outline, entities, labelled, searched))
    store.prune()

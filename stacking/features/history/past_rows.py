"""Gather a table's rows and all that came before them, reading as little as a summary allows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter

import numpy as np

from stacking.errors import TryLater
from stacking.features.background import Background
from stacking.features.history.coverage import Coverage
from stacking.features.history.events import Counting
from stacking.features.history.reading import Contents, ReadPartition, Wanted, read_events
from stacking.features.history.summary import (
    MOST_DAYS_BACK,
    Outline,
    Summary,
    labelled_rows,
    load_summary,
    unplaced_ids,
)
from stacking.features.labels import LabelIndex, Labels, distinct_ids, listed_among
from stacking.features.reader import CellReader
from stacking.model.history import History
from stacking.model.records import Array, digest
from stacking.model.schema import Schema
from stacking.runtime.runner import Future, Runner
from stacking.storage.checkpoints import Checkpoints
from stacking.tables.sources import FileSource, Source, Version
from stacking.tables.table import Table
from stacking.version import __version__

FILES_SEARCHED_FIRST = 16  # for the row of a late label; the number then doubles


@dataclass
class PastRows:
    parts: list[Future[ReadPartition]]  # the table's own come first, and in its order
    own: Contents
    older: Contents = field(default_factory=lambda: Contents([]))  # what was read of the history
    summary: Future[Summary] | None = None
    outline: Outline | None = None

    @property
    def coverage(self) -> Coverage:
        folded = self.outline.coverage if self.outline else Coverage()
        return self.own.coverage + self.older.coverage + folded

    @property
    def checksum(self) -> int:
        """Of the history's rows up to the table's last. No later row, and no label, changes it."""
        return (self.older.checksum + (self.outline.checksum if self.outline else 0)) % 2**64


@dataclass(frozen=True)
class PastReader:
    runner: Runner
    table: Table
    schema: Schema
    background: Background

    @property
    def history(self) -> History:
        assert self.schema.history is not None
        return self.schema.history

    @property
    def labels(self) -> Labels | None:
        return self.background.labels if self.history.uses_labels else None

    @property
    def counting(self) -> Counting:
        lists_positives = bool(self.labels and self.labels.lists_positives)
        return Counting(
            history=self.history, has_ids=bool(self.schema.ids), lists_positives=lists_positives
        )

    @property
    def store(self) -> Checkpoints | None:
        """Only a history of plain files can be read in part."""
        is_of_files = all(isinstance(source, FileSource) for source in self.background.history)
        return self.background.summaries if is_of_files else None

    @property
    def files(self) -> list[Version]:
        """Not the sources' fingerprints: a Delta table has one for all its files."""
        return [
            Version(url=file.url, size=file.size, version=file.version)
            for source in self.background.history
            if isinstance(source, FileSource)
            for file in source.files
        ]

    def cutoff(self, first_time: float) -> float:
        """Rows before it are in no window of a row from that time on."""
        return (first_time - self.history.reach) // self.history.tick * self.history.tick

    def summary_key(self, cutoff: float) -> str:
        schema = self.schema
        labels = self.labels and ("listed" if self.labels.lists_positives else "joined")
        formats = replace(self.table.formats, partition_rows=None)
        reading = [
            schema.time,
            schema.ids,
            schema.target,
            schema.classes,
            schema.label_time,
            repr(formats),
        ]
        # What the checks tolerate changes no total, so models that differ in it share a summary.
        history = replace(self.history, longest_pause=0, tolerable_drought=0.0)
        return digest([history, reading, labels, cutoff, __version__])

    def read(self) -> PastRows:
        parts, own = read_events(
            self.runner, self.table, self.schema, self.labels, Wanted(asks=True)
        )
        past = PastRows(parts, own)
        if own.first > own.last:  # no row has a time
            return past
        with_summary = self._read_after_summary(past, self.store) if self.store else None
        return with_summary or self._read_more(past, self.background.history)

    def _read_more(self, past: PastRows, sources: Sequence[Source]) -> PastRows:
        cutoff = past.outline.cutoff if past.outline else -np.inf
        wanted = Wanted(asks=False, folded_before=cutoff, up_to=past.own.last)
        for source in sources:
            table = source.open(self.runner, self.table.formats, self.schema)
            parts, contents = read_events(self.runner, table, self.schema, self.labels, wanted)
            past = replace(past, parts=past.parts + parts, older=past.older + contents)
        return past

    def _only(self, urls: Sequence[str]) -> list[Source]:
        wanted = set(urls)
        sources: list[Source] = []
        for source in self.background.history:
            assert isinstance(source, FileSource)
            if files := [file for file in source.files if file.url in wanted]:
                sources.append(replace(source, files=files))
        return sources

    def _read_after_summary(self, past: PastRows, store: Checkpoints) -> PastRows | None:
        runner = self.runner
        newest = self.cutoff(past.own.first)
        cutoffs = [newest - days * self.history.tick for days in range(MOST_DAYS_BACK)]
        keys = tuple(map(self.summary_key, cutoffs))
        loaded = runner.submit(load_summary, store, keys, runner.share(self.files))
        outline = runner.result(runner.submit(_outline_of, loaded))
        if outline is None:
            return None
        summary = runner.submit(_present, loaded)
        past = replace(past, summary=summary, outline=outline)
        finished = set(outline.finished)
        past = self._read_more(
            past, self._only([file["url"] for file in self.files if file["url"] not in finished])
        )
        for url, (first, last) in past.older.spans.items():
            if (
                url not in outline.versions
                and first < outline.cutoff
                and last >= self.history.origin
            ):
                return None  # a new file has old rows
        return self._with_old_labels(past, summary, outline) if self.labels else past

    def _with_old_labels(
        self, past: PastRows, summary: Future[Summary], outline: Outline
    ) -> PastRows:
        """Old files are searched, the newest first, for as long as a new label has no row."""
        runner = self.runner
        assert self.labels is not None
        index = self.labels.index
        unread = list(outline.finished)
        count = FILES_SEARCHED_FIRST
        while unread:
            placed = runner.reduce(distinct_ids, self.listed_ids(past))
            if not runner.result(runner.submit(unplaced_ids, summary, index, placed)):
                break
            past = self._read_more(past, self._only(unread[-count:]))
            del unread[-count:]
            count *= 2
        cells = CellReader(self.schema, self.table.formats)
        class_indices = runner.submit(LabelIndex.read, index, cells)
        kept = runner.submit(labelled_rows, summary, index, class_indices, self.counting)
        contents = runner.result(runner.submit(attrgetter("contents"), kept))
        return replace(past, parts=[*past.parts, kept], older=past.older + contents)

    def listed_ids(self, past: PastRows) -> list[Future[Array]]:
        assert self.labels is not None
        return self.runner.map(_listed_ids, past.parts, self.labels.index)


def _outline_of(summary: Summary | None) -> Outline | None:
    return summary.outline if summary else None


def _present(summary: Summary | None) -> Summary:
    if summary is None:  # its worker was lost, and its file has gone since
        raise TryLater("The summary of the history was removed during the job. Run it again.")
    return summary


def _listed_ids(read: ReadPartition, index: LabelIndex) -> Array:
    return listed_among(read.events.ids, index)

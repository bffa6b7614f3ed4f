"""A level of the stack: its fits for all rows, and those for each segment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from stacking.model.file_format import read_archive, write_archive
from stacking.model.fit import Bank, Fit
from stacking.model.opaque import Opaque
from stacking.model.outputs import output_width
from stacking.model.records import Array, Record

FEATURES = 0  # among what a level reads
POOLED = -1  # the segment code of rows that have no segment of their own
CACHED_SEGMENT_BYTES = 2**27

Shelved = Array | list[Fit] | None  # a segment's fits: as an archive's bytes, as they are, or none


def shelve(fits: list[Fit]) -> Shelved:
    """Pack a segment's fits, so that a model of many segments loads without building each."""
    if any(isinstance(fit.form, Opaque) for fit in fits):
        return fits  # whether their types are trusted is settled when the model loads
    return np.frombuffer(write_archive(fits), np.uint8)


def unshelve(shelved: Shelved) -> list[Fit]:
    if isinstance(shelved, np.ndarray):
        return read_archive(shelved, "A segment of the model")
    return shelved or []


def rows_by_code(codes: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct code, with the indices of its rows."""
    order = np.argsort(codes, kind="stable")
    distinct, starts = np.unique(codes[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts)[1:], strict=True)


class _Selection(NamedTuple):
    """Some of a level's fits, which are scored together."""

    segment: int
    split: tuple[int, int] | None = None  # only the fits that held out this (scheme, fold)
    skipped: tuple[int, ...] = ()  # learners

    def includes(self, fit: Fit) -> bool:
        return fit.learner not in self.skipped and self.split in (None, (fit.scheme, fit.fold))


@dataclass(eq=False)
class Level(Record, tag="level"):
    learners: list[str]
    reads: list[int]  # FEATURES, or n for the outputs of level n
    output: str  # "probability", "logit" or "label"
    classes: int  # 0 for regression
    fits: list[Fit]  # in a segmented level, those of the one pooled learner
    segments: list[Shelved] = field(default_factory=list)  # by segment code; None falls back

    def __post_init__(self) -> None:
        self._banks: dict[_Selection, Bank] = {}
        self._cached_bytes = 0

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_banks": {}, "_cached_bytes": 0}

    @property
    def width(self) -> int:
        return len(self.learners) * output_width(self.classes)

    def route(self, segments: Array) -> Array:
        """Segment codes, with POOLED for those that fall back."""
        has_fits = [shelved is not None for shelved in self.segments]
        has_fits.append(False)  # POOLED indexes the last
        return np.where(np.array(has_fits)[segments], segments, POOLED)

    def fits_of(self, code: int) -> list[Fit]:
        if code == POOLED:
            return self.fits
        return unshelve(self.segments[code])

    def only(self, places: list[int]) -> "Level":
        """With only these learners, and their fits."""
        if len(places) == len(self.learners):
            return self

        def kept(fits: list[Fit]) -> list[Fit]:
            return [
                replace(fit, learner=places.index(fit.learner))
                for fit in fits
                if fit.learner in places
            ]

        learners = [self.learners[place] for place in places]
        if not self.segments:
            return replace(self, learners=learners, fits=kept(self.fits))
        segments = [
            None if shelved is None else shelve(kept(unshelve(shelved)))
            for shelved in self.segments
        ]
        return replace(self, learners=learners, segments=segments)

    def apply(self, x: Array, segments: Array | None, skipped: Sequence[int] = ()) -> Array:
        """Outputs for new rows, (width, rows). Skipped learners need not be computed."""
        if not self.segments:
            return self._outputs(_Selection(POOLED, skipped=tuple(skipped)), x)
        out = np.empty((self.width, x.shape[1]))
        for code, rows in self._rows_by_segment(x.shape[1], segments):
            # The pooled learner stands in for all the others, so it is never skipped.
            selection = _Selection(code, skipped=() if code == POOLED else tuple(skipped))
            out[:, rows] = self._outputs(selection, x.take(rows, axis=1))
        return out

    def held_out(self, x: Array, segments: Array | None, folds: Array) -> tuple[Array, Array]:
        """Each row's mean output from the fits that held out its fold, and whether any did.

        `folds` is (schemes, rows). The results are (width, rows) and (rows,).
        """
        totals = np.zeros((self.width, x.shape[1]))
        counts = np.zeros(x.shape[1])
        for code, segment_rows in self._rows_by_segment(x.shape[1], segments):
            splits = {(fit.scheme, fit.fold) for fit in self.fits_of(code)}
            for scheme, fold in sorted(splits):
                rows = segment_rows[folds[scheme, segment_rows] == fold]
                if len(rows):
                    selection = _Selection(code, split=(scheme, fold))
                    totals[:, rows] += self._outputs(selection, x.take(rows, axis=1))
                    counts[rows] += 1
        return totals / np.maximum(counts, 1), counts > 0

    def _rows_by_segment(self, rows: int, segments: Array | None) -> Iterator[tuple[int, Array]]:
        if self.segments and segments is not None:
            return rows_by_code(self.route(segments))
        return iter([(POOLED, np.arange(rows))])

    def _outputs(self, selection: _Selection, x: Array) -> Array:
        if self.segments and selection.segment == POOLED:
            pooled_outputs = self._bank(selection, learners=1).apply(x)
            return np.tile(pooled_outputs, (len(self.learners), 1))
        return self._bank(selection, learners=len(self.learners)).apply(x)

    def _bank(self, selection: _Selection, learners: int) -> Bank:
        """Banks are kept for the next batch, those of segments only up to a limit of memory."""
        if selection in self._banks:
            return self._banks[selection]
        fits = [fit for fit in self.fits_of(selection.segment) if selection.includes(fit)]
        bank = Bank(fits, learners=learners, classes=self.classes, output=self.output)
        if selection.segment != POOLED:
            self._cached_bytes += getattr(self.segments[selection.segment], "nbytes", 0)
            if self._cached_bytes >= CACHED_SEGMENT_BYTES:
                return bank
        self._banks[selection] = bank
        return bank


def level_inputs(reads: Sequence[int], sources: Sequence[Array]) -> Array:
    """`sources` has the features, then the outputs of each level so far."""
    if len(reads) == 1:
        return sources[reads[0]]
    return np.vstack([sources[source] for source in reads])


def output_names(learners: Sequence[str], classes: Sequence[object]) -> list[str]:
    if len(classes) > 2:
        return [f"{name}_{label}" for name in learners for label in classes]
    return list(learners)

"""A level of the stack: its fits for all rows, and those for each segment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stacking.model.fit import Bank, Fit
from stacking.model.opaque import Opaque
from stacking.model.outputs import output_width
from stacking.model.records import Array, Record, pack, unpack

FEATURES = 0  # among what a level reads
POOLED = -1  # the segment code of rows that have no segment of their own
CACHED_SEGMENT_BYTES = 2**27

Shelved = Array | list[Fit] | None


def shelve(fits: list[Fit]) -> Shelved:
    """Pack a segment's fits, so that a model of many segments loads without building each."""
    return (
        fits
        if any(isinstance(fit.form, Opaque) for fit in fits)
        else np.frombuffer(pack(fits), np.uint8)
    )


def rows_by_code(codes: Array) -> Iterator[tuple[int, Array]]:
    order = np.argsort(codes, kind="stable")
    distinct, starts = np.unique(codes[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts)[1:], strict=True)


@dataclass(eq=False)
class Level(Record):
    learners: list[str]
    reads: list[int]  # 0 is the features, and n is the outputs of level n
    output: str  # "probability", "logit" or "label"
    classes: int  # 0 for regression
    fits: list[Fit]  # in a segmented level, those of the one pooled learner
    segments: list[Shelved] = field(default_factory=list)  # by segment code; None falls back

    def __post_init__(self) -> None:
        self._banks: dict[Any, Bank] = {}
        self._cached_bytes = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_banks": {}, "_cached_bytes": 0}

    @property
    def width(self) -> int:
        return len(self.learners) * output_width(self.classes)

    def route(self, segments: Array) -> Array:
        """Segment codes, with POOLED for those that fall back."""
        has_fits = np.array([*(shelved is not None for shelved in self.segments), False])
        return np.where(has_fits[segments], segments, POOLED)

    def apply(self, x: Array, segments: Array | None, skipped: Sequence[int] = ()) -> Array:
        """Outputs for new rows, (width, rows). Skipped learners are not computed."""
        if not self.segments:
            return self._apply(POOLED, x, None, skipped)
        out = np.empty((self.width, x.shape[1]))
        for code, rows in self._groups(x.shape[1], segments):
            out[:, rows] = self._apply(
                code, x.take(rows, axis=1), None, () if code == POOLED else skipped
            )
        return out

    def held_out(self, x: Array, segments: Array | None, folds: Array) -> tuple[Array, Array]:
        """Each row's mean output from the fits that held out its fold, and whether any did.

        `folds` is (schemes, rows).
        """
        total, count = np.zeros((self.width, x.shape[1])), np.zeros(x.shape[1])
        for code, rows in self._groups(x.shape[1], segments):
            for scheme, fold in sorted({(fit.scheme, fit.fold) for fit in self.fits_of(code)}):
                if len(chosen := rows[folds[scheme, rows] == fold]):
                    total[:, chosen] += self._apply(
                        code, x.take(chosen, axis=1), (scheme, fold), ()
                    )
                    count[chosen] += 1
        return total / np.maximum(count, 1), count > 0

    def _groups(self, rows: int, segments: Array | None) -> Iterator[tuple[int, Array]]:
        if self.segments and segments is not None:
            return rows_by_code(self.route(segments))
        return iter([(POOLED, np.arange(rows))])

    def fits_of(self, code: int) -> list[Fit]:
        shelved = self.fits if code == POOLED else self.segments[code]
        return unpack(shelved) if isinstance(shelved, np.ndarray) else shelved or []

    def _apply(
        self, code: int, x: Array, split: tuple[int, int] | None, skipped: Sequence[int]
    ) -> Array:
        falls_back = bool(self.segments) and code == POOLED
        key = code, split, tuple(skipped)
        if (bank := self._banks.get(key)) is None:
            fits = [
                fit
                for fit in self.fits_of(code)
                if fit.learner not in skipped and split in (None, (fit.scheme, fit.fold))
            ]
            bank = Bank(fits, 1 if falls_back else len(self.learners), self.classes, self.output)
            self._cached_bytes += 0 if code == POOLED else getattr(self.segments[code], "nbytes", 0)
            if code == POOLED or self._cached_bytes < CACHED_SEGMENT_BYTES:
                self._banks[key] = bank
        return np.tile(bank.apply(x), (len(self.learners), 1)) if falls_back else bank.apply(x)


def level_inputs(reads: Sequence[int], sources: Sequence[Array]) -> Array:
    """`sources` has the features, then the outputs of each level so far."""
    return (
        sources[reads[0]] if len(reads) == 1 else np.vstack([sources[source] for source in reads])
    )


def output_names(learners: Sequence[str], classes: Sequence[object]) -> list[str]:
    return (
        [f"{name}_{label}" for name in learners for label in classes]
        if len(classes) > 2
        else list(learners)
    )

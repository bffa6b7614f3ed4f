"""What a worker does with one partition: read it, score it and write it, a batch at a time."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from stacking.features.stage import FeatureBatch
from stacking.model.level import POOLED
from stacking.model.records import Array, pack, unpack
from stacking.model.stack import Stack
from stacking.scoring import drift
from stacking.scoring.alert_rows import AlertRows
from stacking.scoring.alerts import ROW_BITS
from stacking.scoring.evidence import EvidenceReader
from stacking.scoring.exclusions import ExclusionList
from stacking.scoring.layout import passed_cells, score_table
from stacking.scoring.plan import ScoringPlan
from stacking.scoring.reasons import with_reasons
from stacking.scoring.rejections import REJECTED, describe_first, rejected_rows
from stacking.scoring.scored import Scored
from stacking.storage.files import filesystem
from stacking.storage.parts import read_bytes, write_bytes
from stacking.tables.batch import Batch
from stacking.tables.duplicates import Spellings, save_hashes
from stacking.tables.keys import hash_ids
from stacking.tables.parsing.numbers import is_text
from stacking.tables.table import Partition
from stacking.tables.writing import write_parquet


def score_partition(
    partition: Partition,
    number: int,
    stack: Stack,
    plan: ScoringPlan,
    excluded: ExclusionList | None,
) -> Scored:
    """`excluded` has the cards or ids that raise no alert."""
    resumed = _finished_earlier(number, plan)
    if resumed:
        return resumed
    scorer = _PartitionScorer(number, stack, plan, excluded)
    batches = plan.reader.batches(partition)
    scores_file = plan.staged(number, "part")
    write_parquet(scores_file, plan.output_schema(stack), map(scorer.score, batches))
    scored = scorer.finish(scores_file)
    write_bytes(plan.staged(number, "done"), pack(scored))
    return scored


def _finished_earlier(number: int, plan: ScoringPlan) -> Scored | None:
    """What an earlier try of the job made of the partition, if all its files are still there."""
    with suppress(Exception):  # whatever is wrong with them, scoring again mends it
        scored: Scored = unpack(read_bytes(plan.staged(number, "done")))
        files = scored.files
        if plan.alerts:
            files.append(plan.staged(number, "alerts"))
        if all(system.exists(path) for system, path in map(filesystem, files)):
            scored.counts["resumed"] = scored.counts.get("read", 0)
            return scored
    return None


@dataclass
class _ReadableRows:
    """The rows of a batch that get a score."""

    batch: Batch
    places: Array  # in the batch
    cells: pa.Table
    x: Array  # (features, rows)
    segments: Array | None

    def without(self, unreadable: list[int]) -> "_ReadableRows":
        kept = np.delete(np.arange(len(self.places)), unreadable)
        return _ReadableRows(
            batch=self.batch,
            places=self.places[kept],
            cells=self.cells.take(kept),
            x=self.x.take(kept, axis=1),
            segments=None if self.segments is None else self.segments[kept],
        )


class _PartitionScorer:
    """Scores a partition's batches in their order, and notes what checks and alerts will need."""

    def __init__(
        self, number: int, stack: Stack, plan: ScoringPlan, excluded: ExclusionList | None
    ) -> None:
        self.number = number
        self.stack = stack
        self.plan = plan
        self.excluded = excluded
        self.first_place = number << ROW_BITS  # of the batch at hand
        self.scored = Scored.none(stack)
        per = plan.alerts.per if plan.alerts else None
        self.evidence_reader = EvidenceReader(plan.reader.cells, plan.time, per)
        self.counts: Counter[str] = Counter()
        self.unseen: Counter[str] = Counter()
        self.rejected: list[pa.Table] = []
        self.id_hashes: list[Array] = []
        self.matched: list[Array] = []
        self.spellings = Spellings()
        self.fitted_ids: list[pa.Table] = []
        self.alert_rows = AlertRows(plan.reader.columns.empty_table())

    def score(self, batch: FeatureBatch) -> pa.Table:
        """The batch's rows of the score file."""
        rows = self._set_unreadable_aside(batch)
        scores = self.stack.scores(rows.x, rows.segments)
        self.unseen.update(batch.unseen)
        self._count(rows, scores)
        id_hashes = self._hash_ids(rows)
        self._note_evidence(rows, scores, id_hashes)
        self._note_fitted_rows(rows, id_hashes)
        self._note_alerts(rows, scores)
        self.first_place += len(batch)
        table = score_table(self.stack, passed_cells(rows.cells, self.plan.passed), scores)
        if not self.plan.scores_have_reasons:
            return table
        return with_reasons(
            table,
            self.stack,
            cells=rows.cells,
            x=rows.x,
            segments=rows.segments,
            count=self.plan.reasons,
            is_explained=self.stack.decide(scores) == 1,
        )

    def _set_unreadable_aside(self, batch: FeatureBatch) -> _ReadableRows:
        raw = batch.raw
        rows = _ReadableRows(
            batch=raw,
            places=np.arange(len(batch)),
            cells=raw.table,
            x=batch.x,
            segments=batch.segments,
        )
        if not batch.unreadable and not raw.broken:
            return rows
        self.rejected.append(rejected_rows(raw, batch.unreadable, self.stack.schema.ids))
        return rows.without(list(batch.unreadable))

    def _count(self, rows: _ReadableRows, scores: Array) -> None:
        read = len(rows.batch) + len(rows.batch.broken)
        self.counts["read"] += read
        self.counts["scored"] += len(rows.places)
        self.counts["rejected"] += read - len(rows.places)
        if rows.segments is not None:
            routes = self.stack.levels[0].route(rows.segments)
            self.counts["pooled"] += int(np.count_nonzero(routes == POOLED))
        if self.stack.schema.task == "binary":
            self.counts["predicted_positive"] += int(self.stack.decide(scores).sum(dtype=int))

    def _id_cells(self, rows: _ReadableRows) -> list[pa.Array]:
        return [rows.cells[name].combine_chunks() for name in self.stack.schema.ids]

    def _hash_ids(self, rows: _ReadableRows) -> Array:
        if not self.stack.schema.ids:
            return np.zeros(len(rows.places), np.uint64)
        self.id_hashes.append(hash_ids(self._id_cells(rows)))
        return self.id_hashes[-1]

    def _note_evidence(self, rows: _ReadableRows, scores: Array, id_hashes: Array) -> None:
        self.scored.histograms += drift.measure(self.stack, rows.x, scores)
        self.scored.evidence = self.evidence_reader.add(
            self.scored.evidence,
            rows.batch,
            rows=rows.places,
            x=rows.x,
            scores=scores,
            id_hashes=id_hashes,
            first_place=self.first_place,
        )

    def _note_fitted_rows(self, rows: _ReadableRows, id_hashes: Array) -> None:
        """So that no evaluation of these scores counts them, whatever becomes of the model."""
        ids = self.stack.schema.ids
        if not ids or not self.stack.fitted_rows:
            return
        is_fitted = self.stack.fitted_rows.recognises(rows.x, id_hashes)
        if is_fitted.any():
            names = [self.plan.passed[name] for name in ids]
            self.fitted_ids.append(pa.table(self._id_cells(rows), names=names).filter(is_fitted))

    def _exclude(self, rows: _ReadableRows, columns: list[str]) -> Array:
        """Whether each row is on the list. The matches are counted."""
        if self.excluded is None:
            return np.zeros(len(rows.places), bool)
        hashes = hash_ids([rows.cells[name] for name in columns])
        is_excluded = self.excluded.has(hashes)
        self.counts["excluded"] += int(np.count_nonzero(is_excluded))
        self.matched.append(hashes[is_excluded])
        return is_excluded

    def _note_alerts(self, rows: _ReadableRows, scores: Array) -> None:
        rule = self.plan.alerts
        if not rule:
            return
        if rule.per and is_text(rows.cells[rule.per].type):
            self.spellings.add(rows.cells[rule.per].combine_chunks())
        if rule.per and len(rule.cooling):
            cooled = rule.cooled_cards(rows.cells[rule.per])
            self.counts["cooled"] += len(cooled)
            self.scored.cooled = np.union1d(self.scored.cooled, cooled)
        is_open = ~self._exclude(rows, rule.excluded_by)
        self.scored.best = rule.add(
            self.scored.best,
            rows.batch,
            rows=rows.places[is_open],
            scores=scores[0][is_open],
            first_place=self.first_place,
        )
        self.alert_rows.update(rows.batch, self.first_place, self.scored.best.places)

    def finish(self, scores_file: str) -> Scored:
        """Write the partition's other files, once its last batch is scored."""
        scored = self.scored
        scored.parts = [scores_file]
        scored.counts = dict(self.counts)
        scored.unseen = {column: cells for column, cells in self.unseen.items() if cells}
        if self.plan.alerts:
            self.alert_rows.save(self.plan.staged(self.number, "alerts"))
        if self.fitted_ids:
            url = self.plan.staged(self.number, "fitted")
            write_parquet(url, self.fitted_ids[0].schema, self.fitted_ids)
            scored.fitted_parts = [url]
        if self.rejected:
            url = self.plan.staged(self.number, "rejected")
            write_parquet(url, REJECTED, self.rejected)
            scored.rejected_parts = [url]
            scored.first_rejection = describe_first(self.rejected[0])
        if self.id_hashes:
            scored.hashes = self._save_hashes(self.id_hashes, "ids")
        if self.spellings.ids:
            spellings, owners = self.spellings.distinct()
            scored.spelling_hashes = self._save_hashes([spellings], "spellings")
            scored.owner_hashes = self._save_hashes([owners], "owners")
        if self.matched:
            scored.matched = np.unique(np.concatenate(self.matched))
        return scored

    def _save_hashes(self, hashes: list[Array], suffix: str) -> dict[str, list[int]]:
        url = self.plan.staged(self.number, suffix)
        return {url: save_hashes(hashes, url)}

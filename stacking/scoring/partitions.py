"""What a worker does with one partition: read it, score it and write it, a batch at a time."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from stacking.features.reader import CellReader, Encoded
from stacking.metrics.histograms import Histograms
from stacking.model.level import POOLED
from stacking.model.outputs import output_width
from stacking.model.records import Array, Record, pack, unpack
from stacking.model.stack import Stack
from stacking.scoring import drift
from stacking.scoring.alert_rows import AlertRows
from stacking.scoring.alerts import ROW_BITS, AlertRule, Candidates
from stacking.scoring.evidence import Evidence, EvidenceReader
from stacking.scoring.layout import score_table
from stacking.scoring.reasons import column_effects, reason_columns
from stacking.storage.files import filesystem
from stacking.storage.parts import read_bytes, write_bytes
from stacking.tables.batch import Batch
from stacking.tables.duplicates import save_hashes
from stacking.tables.keys import hash_ids
from stacking.tables.writing import write_parquet

REJECTED = pa.schema(
    {
        "file": pa.string(),
        "row": pa.int64(),
        "id": pa.string(),
        "reason": pa.string(),
        "line": pa.string(),
    }
)


@dataclass(eq=False)
class Scored(Record):
    histograms: Histograms
    best: Candidates
    evidence: Evidence
    counts: dict[str, int] = field(default_factory=dict)
    unseen: dict[str, int] = field(default_factory=dict)
    first_rejection: str = ""
    parts: list[str] = field(default_factory=list)
    rejected_parts: list[str] = field(default_factory=list)
    fitted_parts: list[str] = field(
        default_factory=list
    )  # the ids of rows that the model was fitted on
    hashes: dict[str, list[int]] = field(default_factory=dict)

    def absorb(self, later: "Scored", alerts: int) -> "Scored":
        return Scored(
            self.histograms + later.histograms,
            self.best.best_with(later.best, alerts),
            self.evidence + later.evidence,
            dict(Counter(self.counts) + Counter(later.counts)),
            dict(Counter(self.unseen) + Counter(later.unseen)),
            self.first_rejection or later.first_rejection,
            self.parts + later.parts,
            self.rejected_parts + later.rejected_parts,
            self.fitted_parts + later.fitted_parts,
            self.hashes | later.hashes,
        )


@dataclass
class Scoring:
    """What every partition of one job needs, beside the model."""

    cells: CellReader
    columns: pa.Schema
    passed: dict[str, str]  # the output's name for each id and kept column
    batch_cells: int
    folder: str = ""
    alerts: AlertRule | None = None
    time: str | None = None  # the column that says which day a row is of

    def alert_rows_url(self, index: int) -> str:
        return f"{self.folder}/{index}.alerts"

    def leading(self, table: pa.Table) -> dict[str, pa.Array]:
        return {name: table[column] for column, name in self.passed.items()}

    def output_schema(self, stack: Stack) -> pa.Schema:
        scores = np.zeros((output_width(len(stack.schema.classes)), 0))
        return score_table(stack, self.leading(self.columns.empty_table()), scores).schema


def _rejections(batch: Batch, encoded: Encoded, ids: list[str]) -> pa.Table:
    rows = sorted(encoded.unreadable)
    cells = (
        batch.table.select(ids).take(pa.array(rows, pa.int64())).to_pylist()
        if ids
        else [{}] * len(rows)
    )
    found: list[tuple[Any, ...]] = [
        (
            *batch.locate(row),
            ",".join(map(str, own.values())) or None,
            encoded.unreadable[row],
            None,
        )
        for row, own in zip(rows, cells, strict=True)
    ]
    found += [(row.file, None, None, row.reason, row.text) for row in batch.broken]
    return pa.table(list(zip(*found, strict=True)), schema=REJECTED)


def _score(
    partition: Any, index: int, stack: Stack, job: Scoring, excluded: Array | None
) -> Scored:
    schema, stem = stack.schema, f"{job.folder}/{index}"
    nothing = np.zeros((len(schema.features), 0))
    result = Scored(
        histograms=drift.measure(stack, nothing, np.zeros((1, 0))),
        best=Candidates.none(),
        evidence=Evidence.none(len(schema.features)),
        parts=[f"{stem}.part"],
    )
    witness = EvidenceReader(job.cells, job.time)
    counts: Counter[str] = Counter()
    unseen: Counter[str] = Counter()
    rejections, hashes = [], []
    fitted_ids = []
    alert_rows = AlertRows(job.columns.empty_table())

    def tables(place: int) -> Iterator[pa.Table]:
        for batch in partition.batches(job.columns, job.batch_cells):
            encoded, rows, table = job.cells.features(batch), np.arange(len(batch)), batch.table
            x, segments = encoded.x, encoded.segments
            if encoded.unreadable or batch.broken:
                rejections.append(_rejections(batch, encoded, schema.ids))
                rows = np.delete(rows, list(encoded.unreadable))
                x, segments, table = (
                    x.take(rows, axis=1),
                    None if segments is None else segments[rows],
                    table.take(rows),
                )
            scores = stack.scores(x, segments)
            result.histograms += drift.measure(stack, x, scores)
            counts.update(
                read=len(batch) + len(batch.broken),
                scored=len(rows),
                rejected=len(encoded.unreadable) + len(batch.broken),
            )
            unseen.update(encoded.unseen)
            if segments is not None:
                counts.update(
                    pooled=int(np.count_nonzero(stack.levels[0].route(segments) == POOLED))
                )
            if schema.task == "binary":
                counts.update(predicted_positive=int(stack.decide(scores).sum(dtype=int)))
            id_hashes = np.zeros(len(rows), np.uint64)
            if schema.ids:
                id_hashes = hash_ids(
                    [table[name].combine_chunks() for name in schema.ids], same_types=True
                )
                hashes.append(id_hashes)
            if schema.ids and stack.fitted_rows:
                ids = table.select(schema.ids).rename_columns(
                    [job.passed[name] for name in schema.ids]
                )
                is_fitted = stack.fitted_rows.includes(
                    x, hash_ids([cells.combine_chunks() for cells in ids.columns])
                )
                if is_fitted.any():
                    fitted_ids.append(ids.filter(is_fitted))
            result.evidence = witness.add(
                result.evidence, batch, rows=rows, x=x, id_hashes=id_hashes, first_place=place
            )
            if job.alerts:
                result.best = job.alerts.add(result.best, batch, rows, scores[0], place, excluded)
                alert_rows.update(batch, place, result.best.places)
            place += len(batch)
            yield score_table(stack, job.leading(table), scores)

    write_parquet(result.parts[0], job.output_schema(stack), tables(index << ROW_BITS))
    if job.alerts:
        alert_rows.save(job.alert_rows_url(index))
    if fitted_ids:
        write_parquet(f"{stem}.fitted", fitted_ids[0].schema, fitted_ids)
        result.fitted_parts = [f"{stem}.fitted"]
    if rejections:
        write_parquet(f"{stem}.rejected", REJECTED, rejections)
        first = rejections[0].slice(0, 1).to_pylist()[0]
        result.rejected_parts = [f"{stem}.rejected"]
        where = f"row {first['row']}" if first["row"] else repr(first["line"][:60])
        result.first_rejection = f"{first['file']}, {where}: {first['reason']}"
    if hashes:
        result.hashes = {f"{stem}.ids": save_hashes(hashes, f"{stem}.ids")}
    result.counts, result.unseen = dict(counts), dict(+unseen)
    return result


def score_partition(
    partition: Any, index: int, stack: Stack, job: Scoring, excluded: Array | None
) -> Scored:
    """A partition that an earlier try of the job finished is not scored again."""
    marker = f"{job.folder}/{index}.done"
    with suppress(Exception):
        result = unpack(read_bytes(marker))
        written = [*result.parts, *result.rejected_parts, *result.fitted_parts, *result.hashes]
        if job.alerts:
            written.append(job.alert_rows_url(index))
        if all(system.exists(path) for system, path in map(filesystem, written)):
            result.counts["resumed"] = result.counts.get("read", 0)
            return result
    write_bytes(marker, pack(result := _score(partition, index, stack, job, excluded)))
    return result


def explain_rows(batch: Batch, stack: Stack, job: Scoring) -> pa.Table:
    encoded = job.cells.all_features(batch)
    table = score_table(stack, job.leading(batch.table), stack.scores(encoded.x, encoded.segments))
    for name, column in reason_columns(
        stack, batch.table, column_effects(stack, encoded.x, encoded.segments)
    ).items():
        table = table.append_column(name, column)
    return table


def explain_alerts(index: int, places: Array, ranks: Array, stack: Stack, job: Scoring) -> pa.Table:
    """The alerts of one partition, from the cells that were kept when it was scored."""
    order = np.argsort(places)
    picked = AlertRows.load(job.alert_rows_url(index)).batches(places)
    table = pa.concat_tables(explain_rows(batch, stack, job) for batch in picked)
    if not job.passed:  # nothing else says which row an alert is
        origins = [origin for batch in picked for origin in batch.origins]
        table = table.add_column(0, "row", pa.array([origin.first_row + 1 for origin in origins]))
        table = table.add_column(0, "file", pa.array([origin.file for origin in origins]))
    return table.add_column(0, "rank", pa.array(ranks[order]))

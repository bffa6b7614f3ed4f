"""Give a table its features of history.

Training and every other job do so through `add_history`.
"""

from dataclasses import replace

import numpy as np

from stacking.errors import CheckFailed
from stacking.features.background import Background
from stacking.features.history.computing import (
    Dealing,
    EntityJob,
    answer_bundle,
    bundle_inputs,
    cut_into_slices,
    extend_table,
    for_keys_of,
)
from stacking.features.history.coverage import Coverage
from stacking.features.history.entity import Streams, feature_names
from stacking.features.history.past_rows import PastReader, PastRows
from stacking.features.history.summary import (
    Folding,
    Outline,
    Summary,
    fold_bundle,
    fold_partition,
    save_summary,
)
from stacking.features.history.use import HistoryUse, WithHistory
from stacking.model.schema import Schema
from stacking.runtime.runner import Future, Runner, add_up, together
from stacking.tables.parsing.dates import iso
from stacking.tables.table import Table

MOST_SIEVED_ROWS = 2_000_000  # of the asking table; one task holds all their keys


def add_history(
    runner: Runner, table: Table, schema: Schema, background: Background
) -> WithHistory:
    if background.prepared:
        return background.prepared()
    reader = PastReader(runner, table, schema, background)
    past = reader.read()
    use, accepted = check_history(reader, past)
    return WithHistory(with_features(reader, past), use, accepted)


def check_history(reader: PastReader, past: PastRows) -> tuple[HistoryUse, dict[str, str]]:
    """What the features are made from, and the findings that were accepted."""
    table = reader.table
    findings = _findings(reader, past)
    matched = None
    # With no rows, or no history, it is not the fault of the labels that none of them matches.
    if reader.labels and past.own.first <= past.own.last and "missing-history" not in findings:
        matched = reader.labels.count_matches(
            reader.runner, reader.listed_ids(past), f"{table.name} or its history"
        )
    for check, finding in findings.items():
        if check not in reader.background.accept:
            raise CheckFailed.named(check, f"{table.name}: {finding}")
    return _describe(reader, past, matched), findings


def _findings(reader: PastReader, past: PastRows) -> dict[str, str]:
    history = reader.history
    first = past.own.first
    last = past.own.last
    if first > last:
        return {}
    if past.own.coverage.rows:
        span = past.own.coverage.span_but_for_strays()
        first = max(first, span[0] * history.tick)
        last = min(last, (span[-1] + 0.5) * history.tick)
    coverage = past.coverage
    findings = {}
    if past.own.last < history.origin:
        findings["missing-history"] = (
            "Its rows are older than any that the model's history began with."
        )
    elif not reader.background.history and first > history.origin + history.tick * (
        1 + history.longest_pause
    ):
        findings["missing-history"] = (
            "The model uses the past of each "
            f"{' and '.join(map(history.name_of, range(len(history.entities))))}, "
            "and there is none. "
            "Name the earlier rows with --history, or score days with {date} in the path."
        )
    elif finding := coverage.missing_days(history, first, last, reader.background.delivered_days):
        findings["missing-history"] = finding
    if history.uses_labels and (finding := coverage.stopped_labels(history, first, last)):
        if not coverage.news:
            finding = (
                "The model uses earlier labels, and there are none. Name them with --labels, "
                "or give "
                f"the history its column {reader.schema.target!r}."
            )
        findings["stopped-labels"] = finding
    return findings


def _describe(reader: PastReader, past: PastRows, matched: int | None) -> HistoryUse:
    history = reader.history
    rows_by_tick = past.coverage.rows
    first: str | float | None = None
    if rows_by_tick:
        start = min(map(int, rows_by_tick)) * history.tick
        first = iso(start)[:10] if history.time_kind == "date" else start
    return HistoryUse(
        sources=[source.name for source in reader.background.history],
        first=first,
        rows=sum(rows_by_tick.values()) - sum(past.own.coverage.rows.values()),
        checksum=f"{past.checksum:016x}",
        labels_matched=matched,
    )


def _streams_of(summary: Summary, entity: int) -> Streams:
    return summary.entities[entity]


def with_features(reader: PastReader, past: PastRows) -> Table:
    runner = reader.runner
    history = reader.history
    if not past.parts:  # an empty file
        return reader.table
    slices = cut_into_slices(past.own.rows)
    asked_rows = sum(past.own.rows)
    rows = sum((past.own.coverage + past.older.coverage).rows.values())
    dealing = Dealing.of(rows, runner.threads)
    folding = _next_folding(reader, past)
    answers = []
    folded = []
    for entity in range(len(history.entities)):
        job = runner.share(
            EntityJob(
                entity=entity,
                counting=reader.counting,
                dealing=dealing,
                slice_starts=np.array([cut.first_place for cut in slices]),
                folds_before=folding.cutoff if folding else -np.inf,
            )
        )
        if asked_rows <= min(rows // 2, MOST_SIEVED_ROWS):
            job = runner.submit(for_keys_of, job, together(past.parts[: len(past.own.rows)]))
        summary = runner.submit(_streams_of, past.summary, entity) if past.summary else None
        inputs = bundle_inputs(runner, past.parts, summary, job, dealing.bundles)
        answers.append([runner.submit(answer_bundle, *bundle, job) for bundle in inputs])
        if folding:
            parts = [runner.submit(fold_bundle, *bundle, job, folding) for bundle in inputs]
            folded.append(runner.submit(Streams.concat, together(parts)))
    names = [history.column_for(group, part) for group, part in feature_names(history)]
    table = extend_table(runner, reader.table, slices, names, answers)
    if folding:
        _save(reader, past, folding, folded)
    return table


def _next_folding(reader: PastReader, past: PastRows) -> Folding | None:
    """If there is somewhere to keep a summary, and it would fold more than the last one did."""
    if not reader.store or past.own.first > past.own.last:
        return None
    cutoff = reader.cutoff(past.own.first)
    if cutoff <= (past.outline.cutoff if past.outline else reader.history.origin):
        return None
    return Folding(cutoff=cutoff, counting=reader.counting, replays_labels=bool(reader.labels))


def _save(
    reader: PastReader, past: PastRows, folding: Folding, entities: list[Future[Streams]]
) -> None:
    runner = reader.runner
    earlier = past.outline or Outline(-np.inf, {}, [], Coverage(), 0)
    versions = dict(earlier.versions)
    finished = set(earlier.finished)
    for file in reader.files:
        first, last = past.older.spans.get(file["url"], (np.inf, np.inf))
        if first < folding.cutoff:
            versions[file["url"]] = file["version"]
        if first <= last < folding.cutoff:
            finished.add(file["url"])
    in_order = [file["url"] for file in reader.files if file["url"] in finished]
    outline = replace(earlier, cutoff=folding.cutoff, versions=versions, finished=in_order)
    folded = runner.reduce(add_up, runner.map(fold_partition, past.parts, folding))
    index = reader.labels.index if reader.labels else None
    assert reader.store is not None
    place = reader.store, reader.summary_key(folding.cutoff)
    runner.result(
        runner.submit(save_summary, runner.share(outline), together(entities), folded, index, place)
    )

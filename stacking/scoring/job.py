"""The scoring job for one table: score its partitions, run the checks, and publish."""

import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import stacking
from stacking.errors import CheckFailed, InputError, StackingError
from stacking.features.reader import CellReader
from stacking.model.level import rows_by_code
from stacking.model.records import digest
from stacking.progress import log
from stacking.runtime.runner import Future, Runner
from stacking.scoring.alerts import ROW_BITS, AlertRule, excluded_ids
from stacking.scoring.checks.night import check_dated, check_rows
from stacking.scoring.drift import describe_drift
from stacking.scoring.layout import passed_through
from stacking.scoring.options import ScoreOptions
from stacking.scoring.partitions import REJECTED, Scored, Scoring, explain_alerts, score_partition
from stacking.storage.files import File, NoSuchTable, filesystem, list_files
from stacking.storage.models import LoadedModel
from stacking.storage.parts import write_bytes
from stacking.storage.publishing import Output, SingleFile
from stacking.tables.duplicates import count_duplicates
from stacking.tables.formats import Formats
from stacking.tables.parsing.numbers import is_readable
from stacking.tables.table import Table, open_table, open_table_for
from stacking.tables.writing import count_rows, join_csv, join_parquet

SCORES_FORMAT = 1
SHOWN_ALERTS = 20
Render = Callable[[dict[str, Any], list[dict[str, Any]]], str]


def _merge(parts: list[Scored], alerts: int) -> Scored:
    return reduce(lambda first, later: first.absorb(later, alerts), parts)


def _fingerprints(files: list[File]) -> list[dict[str, object]]:
    return [{"url": file.url, "size": file.size, "version": file.version} for file in files]


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass
class ScoreJob:
    runner: Runner
    model: LoadedModel
    stack: Future  # the model, on the workers
    options: ScoreOptions
    render: Render

    def run(
        self, location: str, files: list[File], output: Output, day: str | None
    ) -> dict[str, Any]:
        started, options = _now(), self.options
        excluded = list_files(options.exclude) if options.exclude else []
        settings = {"keep": list(options.keep), "alerts": options.alerts, "per": options.per}
        sources = [[file.url, file.size, file.version] for file in (*files, *excluded)]
        key = digest(
            [self.model.hash, sources, settings, vars(options.formats), stacking.__version__]
        )
        with output.opened(), self.runner.scope():
            previous = output.previous() or {}
            if previous.get("job") == key and not options.stopping(
                previous["checks"], previous["rows"]
            ):
                log.info("%s is up to date.", output.url)
                return previous | {"out": output.url, "unchanged": True}
            is_by_another = previous.get("model_hash", self.model.hash) != self.model.hash
            if day and is_by_another and "replace" not in options.accept:
                raise CheckFailed(
                    f"Another model scored {output.url}, and people may have acted on it. "
                    "Pass --replace to score it again."
                )
            manifest = {
                "format": SCORES_FORMAT,
                "job": key,
                "date": day,
                "model": self.model.url,
                "model_hash": self.model.hash,
                "inputs": _fingerprints(files),
                "options": settings,
                "exclude": self._about_exclusions(excluded),
                "started": started,
                **self._about_model(),
            }
            try:
                staged = self._stage(location, files, excluded, output, manifest)
            except Exception:
                self._refuse_changes(
                    location, files
                )  # a file that is being rewritten fails in many ways
                raise
            self._refuse_changes(location, files)
            published = output.publish(staged, manifest | {"finished": _now()})
        system, path = filesystem(output.side_note("stopped.html"))
        with suppress(OSError):
            system.rm_file(path)
        return published | {"out": output.url, "unchanged": False}

    def _about_exclusions(self, files: list[File]) -> dict[str, object] | None:
        if not files:
            return None
        columns = self.options.alert_columns(self.model.stack.schema.ids)
        return {"columns": columns, "files": _fingerprints(files)}

    def _about_model(self) -> dict[str, Any]:
        stack = self.model.stack
        schema = {
            name: getattr(stack.schema, name)
            for name in ("target", "task", "classes", "ids", "formats", "date_orders")
        }
        versions = {
            "dask-stacking": stacking.__version__,
            "numpy": np.__version__,
            "pyarrow": pa.__version__,
        }
        return {
            "schema": schema,
            "threshold": stack.threshold,
            "training_period": stack.training_period,
            "versions": versions,
        }

    def _refuse_changes(self, location: str, files: list[File]) -> None:
        now = None
        with suppress(NoSuchTable):
            now = list_files(location)
        if now != files and "changed-input" not in self.options.accept:
            raise CheckFailed.named(
                "changed-input",
                f"{location} changed while it was being scored, so nothing is published. Run again once it is whole.",
            )

    def _time_column(self, table: Table, day: str | None) -> str | None:
        """The one that dated the training rows. Unless it makes a feature, only --date reads it."""
        stack = self.model.stack
        period = stack.about["period"]
        if not period or period["kind"] != "date":
            return None
        if not day and period["column"] not in stack.schema.columns:
            return None
        try:
            [column] = table.select([period["column"]])
        except InputError:  # a night need not have it
            return None
        return column.name if is_readable(column.type) else None

    def _scoring(self, table: Table, folder: str, day: str | None) -> Scoring:
        schema, options = self.model.stack.schema, self.options
        passed = passed_through(schema, [*schema.ids, *options.keep, *filter(None, [options.per])])
        time = self._time_column(table, day)
        names = list(dict.fromkeys([*schema.columns, *passed, *filter(None, [time])]))
        if table.schema.names:
            columns = table.select(names, "The model, --keep or --per needs it.")
        else:
            columns = pa.schema([(name, pa.string()) for name in names])
        rule = None
        if options.alerts:
            rule = AlertRule(options.alerts, options.per, options.alert_columns(schema.ids))
        return Scoring(
            cells=CellReader(schema, table.formats),
            columns=columns,
            passed=passed,
            batch_cells=table.batch_cells,
            folder=folder,
            alerts=rule,
            time=time,
        )

    def _stage(
        self,
        location: str,
        files: list[File],
        blocked: list[File],
        output: Output,
        manifest: dict[str, Any],
    ) -> dict[str, str]:
        runner, stack, options = self.runner, self.model.stack, self.options
        runner.check_paths([files[0].address])
        table = open_table_for(stack.schema, location, files, runner, options.formats)
        layout = [
            [(piece.start, piece.end) for piece in partition.pieces]
            for partition in table.partitions
        ]
        folder = output.staging(runner.check_paths, digest([manifest["job"], layout]))
        job = self._scoring(table, folder, day := manifest["date"])
        excluded = None
        if blocked and job.alerts:
            excluded = excluded_ids(
                runner,
                open_table(str(options.exclude), blocked, runner, Formats()),
                job.alerts.excluded_by,
            )
        shared = runner.share(job)
        tasks = [
            runner.submit(score_partition, each, index, self.stack, shared, excluded)
            for index, each in enumerate(table.partitions)
        ]
        runner.wait(tasks, "Scoring")
        scored: Scored = runner.results(
            [runner.reduce(partial(_merge, alerts=options.alerts or 0), tasks)]
        )[0]
        del tasks

        rows = {
            "read": 0,
            "scored": 0,
            "rejected": 0,
            **scored.counts,
            "duplicate_ids": count_duplicates(runner, scored.hashes),
        }
        findings = list(check_rows(stack, scored))
        if day:
            published = (output.previous() or {}).get("rows", {}).get("scored", 0)
            findings += check_dated(
                scored, day=day, time=job.time, out=output.url, published_rows=published
            )
            manifest["row_sketch"] = scored.evidence.sketch.as_text()
        manifest |= {
            "rows": rows,
            "unseen": scored.unseen,
            "checks": findings,
            "drift": describe_drift(stack, scored.histograms, scored.unseen),
        }
        if failed := options.stopping(findings, rows):
            report = output.write_side_note(
                "stopped.html", self.render(manifest | {"stopped": failed}, []).encode()
            )
            first = (
                f" The first: {scored.first_rejection}." if failed[0]["check"] == "rejected" else ""
            )
            raise CheckFailed.named(
                failed[0]["check"],
                f"{location}: {failed[0]['finding']}{first} Nothing is published; see {report}.",
            )

        staged = self._score_files(scored, job, output)
        if scored.rejected_parts:
            runner.call(
                join_parquet,
                tuple(scored.rejected_parts),
                REJECTED,
                staged.setdefault("_rejected.parquet", f"{folder}/rejected.joined"),
            )
        if scored.fitted_parts:  # so that no evaluation counts them, whatever becomes of the model
            output_types = job.output_schema(stack)
            ids = pa.schema([output_types.field(job.passed[name]) for name in stack.schema.ids])
            staged["_fitted.parquet"] = f"{folder}/fitted.joined"
            runner.call(join_parquet, tuple(scored.fitted_parts), ids, staged["_fitted.parquet"])
        shown = []
        if job.alerts:
            alerts, buffer = self._alerts(scored, job, shared), io.BytesIO()
            pq.write_table(alerts, buffer)
            write_bytes(
                staged.setdefault("_alerts.parquet", f"{folder}/alerts.joined"), buffer.getvalue()
            )
            rows["alerts"], shown = len(alerts), alerts.slice(0, SHOWN_ALERTS).to_pylist()
        write_bytes(
            staged.setdefault("_report.html", f"{folder}/report.joined"),
            self.render(manifest, shown).encode(),
        )
        return staged

    def _score_files(self, scored: Scored, job: Scoring, output: Output) -> dict[str, str]:
        if (written := self.runner.call(count_rows, tuple(scored.parts))) != scored.counts.get(
            "scored", 0
        ):
            raise StackingError(
                f"The staged files hold {written:,} rows of {scored.counts['scored']:,}. "
                f"Remove {output.work}, and run again."
            )
        if not output.joins_parts:
            # The job's key is in the names, so a reader that listed an earlier output fails rather than mixing the two.
            return {
                f"part-{index:06}-{job.folder[-8:]}.parquet": url
                for index, url in enumerate(scored.parts)
            }
        name, join = (
            (output.name, join_csv)
            if isinstance(output, SingleFile)
            else ("scores.parquet", join_parquet)
        )
        self.runner.call(
            join,
            tuple(scored.parts),
            job.output_schema(self.model.stack),
            joined := f"{job.folder}/scores.joined",
        )
        return {name: joined}

    def _alerts(self, scored: Scored, job: Scoring, shared: Future) -> pa.Table:
        places = scored.best.places
        tasks = [
            self.runner.submit(explain_alerts, index, places[own], own + 1, self.stack, shared)
            for index, own in rows_by_code(places >> ROW_BITS)
        ]
        if not tasks:
            return (
                job.output_schema(self.model.stack)
                .insert(0, pa.field("rank", pa.int64()))
                .empty_table()
            )
        return pa.concat_tables(self.runner.gather(tasks, "Explaining alerts")).sort_by("rank")

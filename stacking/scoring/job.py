"""The scoring job for one table: score its partitions, check the night, and publish it."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import cast

import pyarrow as pa

from stacking.errors import CheckFailed, InputError, TryLater
from stacking.features.background import NO_BACKGROUND, Background
from stacking.features.labels import labels_for
from stacking.features.stage import FeatureTable
from stacking.model.records import digest
from stacking.model.stack import Stack
from stacking.progress import log
from stacking.runtime.runner import Future, Runner
from stacking.runtime.side_by_side import Turn
from stacking.scoring.background import night_background
from stacking.scoring.checks import Finding
from stacking.scoring.checks.night import check_dated, check_rows, failed_checks
from stacking.scoring.cooldown import Cooldown
from stacking.scoring.drift import describe_drift
from stacking.scoring.exact_alerts import exact_alerts, may_miss_alerts
from stacking.scoring.exclusions import ExclusionList, read_exclusions
from stacking.scoring.explaining import explain_alerts
from stacking.scoring.layout import passed_through
from stacking.scoring.manifest import (
    Heading,
    Manifest,
    NightResult,
    Published,
    RowCounts,
    describe_job,
    now,
    published_at,
    with_cooldown,
    with_history,
)
from stacking.scoring.options import ScoreOptions
from stacking.scoring.partitions import score_partition
from stacking.scoring.plan import ScoringPlan, open_night, plan_scoring
from stacking.scoring.scored import Scored, merge_scored
from stacking.scoring.staging import StagedFiles
from stacking.storage.files import filesystem
from stacking.storage.models import LoadedModel
from stacking.storage.publishing import Output
from stacking.tables.duplicates import count_duplicates
from stacking.tables.formats import Formats
from stacking.tables.parsing.dates import iso
from stacking.tables.sources import Source, source_of

SHOWN_ALERTS = 10_000  # a browser takes too long over more
STOPPED_PAGE = "stopped.html"

# Makes the night's page of its manifest and its alerts.
Render = Callable[[dict[str, object], list[dict[str, object]]], str]


@dataclass
class ScoreJob:
    """What the nights of one command share."""

    runner: Runner
    model: LoadedModel
    shared_stack: Future[Stack]  # the model, on the workers
    options: ScoreOptions
    render: Render
    backgrounds: Mapping[str | None, Background] = field(default_factory=dict)  # prepared, by day

    def run(
        self, source: Source, output: Output, day: str | None, template: str | None, turn: Turn
    ) -> NightResult:
        """`template` is the table's path with `{date}` in it, which also finds the earlier days."""
        options = self.options
        stack = self.model.stack
        excluded = source_of(options.exclude) if options.exclude else None
        heading = describe_job(self.model, options, day=day, source=source, excluded=excluded)
        with output.opened(), self.runner.scope():
            previous = published_at(output)
            labels = source_of(options.labels) if options.labels else None

            @cache
            def open_features() -> FeatureTable:
                background = self.background(labels, template, day, output)
                with self._refusing_changes_on_error(source):
                    return open_night(
                        self.runner,
                        source,
                        stack,
                        options,
                        is_dated=bool(day),
                        background=background,
                    )

            if stack.schema.history:
                with turn.in_order("history"):  # each day starts from the last one's summary
                    if use := open_features().history:
                        heading = with_history(heading, use, labels)
            cooldown = None
            if options.cooldown_days:
                turn.wait_for_earlier_jobs()  # their alerts decide this night's
                cooldown = self._cooldown(day, output)
                heading = with_cooldown(heading, cooldown)
            if previous and self._is_up_to_date(previous, heading):
                log.info("%s is up to date.", output.url)
                return {**previous, "out": output.url, "unchanged": True}
            if previous and day:
                self._refuse_to_replace(previous, output)

            features = open_features()
            with self._refusing_changes_on_error(source):
                plan = self._plan(features, output, heading, cooldown)
                exclusions = self._read_exclusions(excluded, plan)
                scored = self._score(features, plan, exclusions)
                manifest = self._check(scored, heading)
                alerts = None
                if plan.alerts and not failed_checks(manifest, options):
                    if may_miss_alerts(stack, scored.best):
                        scored.best = exact_alerts(
                            self.runner, features.partitions, self.shared_stack, plan, exclusions
                        )
                    alerts = self._alerts(scored, plan)
                turn.wait_for_earlier_jobs()  # a day is checked against those that are published
                self._check_day(manifest, scored, plan, output, template)
                if exclusions is not None:
                    self._check_exclusions(exclusions, scored, manifest)
                manifest["checks"] += [
                    Finding(check=check, finding=text) for check, text in features.accepted.items()
                ]
                self._stop_if_broken(manifest, scored, source, output)
                files = self._stage(scored, plan, manifest, alerts, output)
            self._refuse_changes(source)
            if cooldown:
                self._refuse_stale_cooldown(cooldown, day, output)
            published = cast(Published, output.publish(files, {**manifest, "finished": now()}))
        remove_stopped_page(output)
        return {**published, "out": output.url, "unchanged": False}

    def background(
        self, labels: Source | None, template: str | None, day: str | None, output: Output
    ) -> Background:
        schema = self.model.stack.schema
        if not schema.history:
            return NO_BACKGROUND
        if day in self.backgrounds:
            return self.backgrounds[day]
        opened = labels_for(self.runner, labels, schema, self.options.formats)
        return night_background(
            schema.history, self.options, opened, template=template, day=day, output=output
        )

    def _cooldown(self, day: str | None, output: Output) -> Cooldown:
        options = self.options
        if not day:
            raise InputError(
                "--cooldown reads the alerts of the earlier days in --out, so it needs --date."
            )
        assert options.per and options.cooldown_days
        schema = self.model.stack.schema
        column = passed_through(schema, options.passed_columns(schema.ids))[options.per]
        return Cooldown.before(day, days=options.cooldown_days, out=output.url, column=column)

    def _refuse_stale_cooldown(self, cooldown: Cooldown, day: str | None, output: Output) -> None:
        if self._cooldown(day, output).checksum != cooldown.checksum:
            raise TryLater(
                f"Another job changed the alerts of a day before {day}, which --cooldown reads, "
                "so nothing is published. Run again."
            )

    def _is_up_to_date(self, previous: Published, heading: Heading) -> bool:
        """The same job is not up to date if it no longer accepts what the checks found."""
        return previous["job"] == heading["job"] and not failed_checks(previous, self.options)

    def _refuse_to_replace(self, previous: Published, output: Output) -> None:
        if previous["model_hash"] != self.model.hash and "replace" not in self.options.accept:
            raise CheckFailed(
                f"Another model scored {output.url}, and people may have acted on it. "
                "Pass --replace to score it again."
            )

    @contextmanager
    def _refusing_changes_on_error(self, source: Source) -> Iterator[None]:
        try:
            yield
        except Exception:  # a file that is being rewritten fails in many ways
            self._refuse_changes(source)
            raise

    def _refuse_changes(self, source: Source) -> None:
        if "changed-input" not in self.options.accept and source.has_changed():
            raise CheckFailed.named(
                "changed-input",
                f"{source.name} changed while it was being scored, so nothing is published. "
                "Run again once it is whole.",
            )

    def _plan(
        self, features: FeatureTable, output: Output, heading: Heading, cooldown: Cooldown | None
    ) -> ScoringPlan:
        # An earlier try's files are of use only if it cut the table in the same places.
        key = digest([heading["job"], features.table.layout, heading.get("labels")])
        folder = output.staging(self.runner.check_paths, key)
        return plan_scoring(self.model.stack, features.reader, self.options, folder, cooldown)

    def _read_exclusions(
        self, excluded: Source | None, plan: ScoringPlan
    ) -> Future[ExclusionList] | None:
        if not excluded or not plan.alerts:
            return None
        # The list is seldom saved by the program that saved the table.
        formats = Formats(sheet=self.options.formats.sheet)
        table = excluded.expecting(plan.alerts.excluded_by).open(self.runner, formats)
        return read_exclusions(self.runner, table, plan.alerts.excluded_by)

    def _score(
        self, features: FeatureTable, plan: ScoringPlan, exclusions: Future[ExclusionList] | None
    ) -> Scored:
        runner = self.runner
        shared_plan = runner.share(plan)
        tasks = [
            runner.submit(
                score_partition, partition, number, self.shared_stack, shared_plan, exclusions
            )
            for number, partition in enumerate(features.partitions)
        ]
        runner.wait(tasks, "Scoring")
        merge = partial(merge_scored, alerts=self.options.alerts or 0)
        return runner.result(runner.reduce(merge, tasks))

    def _check(self, scored: Scored, heading: Heading) -> Manifest:
        """The manifest, with what the checks found in the night's own rows."""
        stack = self.model.stack
        counts = {"read": 0, "scored": 0, "rejected": 0, **scored.counts}
        counts["duplicate_ids"] = count_duplicates(self.runner, scored.hashes)
        if scored.owner_hashes:
            repeated_owners = count_duplicates(self.runner, scored.owner_hashes)
            repeated_spellings = count_duplicates(self.runner, scored.spelling_hashes)
            counts["merged_spellings"] = repeated_owners - repeated_spellings
        if "cooldown" in heading:
            heading["cooldown"]["matched"] = len(scored.cooled)
            counts.setdefault("cooled", 0)
        return {
            **heading,
            "rows": cast(RowCounts, counts),
            "unseen": scored.unseen,
            "checks": list(check_rows(stack, scored)),
            "drift": describe_drift(stack, scored.histograms, scored.unseen),
        }

    def _check_day(
        self,
        manifest: Manifest,
        scored: Scored,
        plan: ScoringPlan,
        output: Output,
        template: str | None,
    ) -> None:
        """The manifest gains what later nights need of this one, and how it fits its day."""
        day = manifest["date"]
        if day:
            size = sum(file["size"] for file in manifest["inputs"])
            manifest["checks"] += check_dated(
                scored, day=day, time=plan.time, output=output, template=template, size=size
            )
            manifest["row_sketch"] = scored.evidence.sketch.as_text()
        elif math.isfinite(scored.evidence.last_time):
            manifest["last_day"] = iso(scored.evidence.last_time)[:10]

    def _check_exclusions(
        self, exclusions: Future[ExclusionList], scored: Scored, manifest: Manifest
    ) -> None:
        """The manifest gains the list's matches, and what is wrong with it."""
        summary = self.runner.result(self.runner.submit(ExclusionList.summary, exclusions))
        assert manifest["exclude"] is not None
        manifest["exclude"]["listed"] = summary.listed
        manifest["exclude"]["matched"] = len(scored.matched)
        manifest["rows"].setdefault("excluded", 0)
        manifest["checks"] += summary.findings()

    def _stop_if_broken(
        self, manifest: Manifest, scored: Scored, source: Source, output: Output
    ) -> None:
        failed = failed_checks(manifest, self.options)
        if not failed:
            return
        page = self.render({**manifest, "stopped": failed}, [])
        page_url = output.write_side_note(STOPPED_PAGE, page.encode())
        check = failed[0]["check"]
        finding = failed[0]["finding"]
        if check == "rejected":
            finding += f" The first: {scored.first_rejection}."
        raise CheckFailed.named(
            check, f"{source.name}: {finding} Nothing is published; see {page_url}."
        )

    def _stage(
        self,
        scored: Scored,
        plan: ScoringPlan,
        manifest: Manifest,
        alerts: pa.Table | None,
        output: Output,
    ) -> dict[str, str]:
        """The files to publish, by name. The manifest gains the count of alerts."""
        files = StagedFiles(self.runner, self.model.stack, plan)
        files.add_scores(scored, output)
        files.add_row_lists(scored)
        shown_alerts = []
        if alerts is not None:
            files.add_alerts(alerts)
            manifest["rows"]["alerts"] = len(alerts)
            shown_alerts = alerts.slice(0, SHOWN_ALERTS).to_pylist()
        files.add_report(self.render(dict(manifest), shown_alerts))
        return files.urls

    def _alerts(self, scored: Scored, plan: ScoringPlan) -> pa.Table:
        places = scored.best.places
        if not len(places):
            return plan.no_alerts(self.model.stack)
        return explain_alerts(self.runner, places, self.shared_stack, self.runner.share(plan))


def remove_stopped_page(output: Output) -> None:
    system, path = filesystem(output.side_note(STOPPED_PAGE))
    with suppress(OSError):
        system.rm_file(path)

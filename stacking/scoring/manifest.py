"""The manifest that is published with the scores. docs/nightly.md describes its keys."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NotRequired, TypedDict, cast, final

import numpy as np
import pyarrow as pa

from stacking.features.history.use import HistoryUse
from stacking.model.records import digest
from stacking.scoring.checks import Finding
from stacking.scoring.cooldown import Cooldown, CooldownUse
from stacking.scoring.drift import Drift
from stacking.scoring.options import ScoreOptions
from stacking.storage.models import LoadedModel
from stacking.storage.publishing import Output
from stacking.tables.sources import Source, Version
from stacking.version import __version__

SCORES_FORMAT = 1


class SavedOptions(TypedDict):
    keep: list[str]
    alerts: int | None
    per: str | None
    exact: NotRequired[bool]  # release 1.0 had no screens
    # Each is there only if it was asked for.
    reasons: NotRequired[int]
    cooldown: NotRequired[str]


class Exclusions(TypedDict):
    columns: list[str]
    files: list[Version]
    # Known once the rows are scored.
    listed: NotRequired[int]  # distinct values
    matched: NotRequired[int]  # those of them that some row has


class SavedSchema(TypedDict):
    """What it takes to evaluate the scores without the model."""

    target: str
    task: str
    classes: Sequence[object]
    ids: list[str]
    formats: Mapping[str, object]
    date_orders: Mapping[str, str]
    # Release 1.0 recorded none of these.
    time: NotRequired[str | None]
    gap: NotRequired[float]
    label_time: NotRequired[str | None]


class Heading(TypedDict):
    """What is known before a row is read."""

    format: int
    job: str | None  # equal for two jobs that would publish the same scores
    date: str | None
    model: str
    model_hash: str
    inputs: list[Version]
    options: SavedOptions
    exclude: Exclusions | None
    cooldown: NotRequired[CooldownUse]
    history: NotRequired[HistoryUse]
    labels: NotRequired[list[Version]]
    started: str
    schema: SavedSchema
    threshold: float
    training_period: object
    versions: dict[str, str]


class RowCounts(TypedDict):
    read: int  # scored + rejected
    scored: int
    rejected: int
    duplicate_ids: int
    pooled: NotRequired[int]
    predicted_positive: NotRequired[int]
    resumed: NotRequired[int]  # from an earlier try of the job
    alerts: NotRequired[int]
    excluded: NotRequired[int]  # by --exclude, from the alerts
    cooled: NotRequired[int]  # likewise, by --cooldown
    merged_spellings: NotRequired[int]  # of --per values: 1 if the table has both 007 and 7


class Manifest(Heading):
    """What is known once the rows are scored and checked."""

    row_sketch: NotRequired[str]  # of a dated night, by which its neighbours know a repeat
    last_day: NotRequired[str]  # of any row, if the model has a gap and there is no date
    rows: RowCounts
    unseen: dict[str, int]  # cells, by column
    checks: list[Finding]  # in a published manifest, these were accepted
    drift: Drift


class Published(Manifest):
    maker: str
    kind: str
    finished: str
    files: list[str]


@final
class NightResult(Published):
    out: str
    unchanged: bool


@final
class NightResults(TypedDict):
    days: list[NightResult]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def published_at(output: Output) -> Published | None:
    return cast(Published | None, output.previous())


def describe_job(
    model: LoadedModel,
    options: ScoreOptions,
    *,
    day: str | None,
    source: Source,
    excluded: Source | None,
) -> Heading:
    schema = model.stack.schema
    saved_options = SavedOptions(
        keep=list(options.keep), alerts=options.alerts, per=options.per, exact=options.exact
    )
    if options.reasons:
        saved_options["reasons"] = options.reasons
    if options.cooldown_days:
        saved_options["cooldown"] = f"{options.cooldown_days}d"
    read_files = list(source.fingerprint)
    exclusions = None
    if excluded:
        read_files += excluded.fingerprint
        exclusions = Exclusions(
            columns=options.alert_columns(schema.ids), files=excluded.fingerprint
        )
    versions = [[file["url"], file["size"], file["version"]] for file in read_files]
    key = digest([model.hash, versions, saved_options, vars(options.formats), __version__])
    return Heading(
        format=SCORES_FORMAT,
        job=key,
        date=day,
        model=model.url,
        model_hash=model.hash,
        inputs=source.fingerprint,
        options=saved_options,
        exclude=exclusions,
        started=now(),
        schema=SavedSchema(
            target=schema.target,
            task=schema.task,
            classes=schema.classes,
            ids=schema.ids,
            formats=schema.formats,
            date_orders=schema.date_orders,
            time=schema.time,
            gap=schema.gap,
            label_time=schema.label_time,
        ),
        threshold=model.stack.threshold,
        training_period=model.stack.training_period,
        versions={
            "dask-stacking": __version__,
            "numpy": np.__version__,
            "pyarrow": pa.__version__,
        },
    )


def with_history(heading: Heading, use: HistoryUse, labels: Source | None) -> Heading:
    """The rows of the history are part of the job. Labels are not, since more always arrive."""
    return {
        **heading,
        "job": digest([heading["job"], use["checksum"]]),
        "history": use,
        "labels": labels.fingerprint if labels else [],
    }


def with_cooldown(heading: Heading, cooldown: Cooldown) -> Heading:
    """The entities that are left out are part of the job, so a change to them is a new job."""
    return {**heading, "job": digest([heading["job"], cooldown.checksum]), "cooldown": cooldown.use}

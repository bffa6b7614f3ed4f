"""The manifest that is published with the scores. docs/nightly.md describes its keys."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NotRequired, TypedDict, cast

import numpy as np
import pyarrow as pa

import stacking
from stacking.model.records import digest
from stacking.scoring.checks import Finding
from stacking.scoring.drift import Drift
from stacking.scoring.options import ScoreOptions
from stacking.storage.files import File
from stacking.storage.models import LoadedModel
from stacking.storage.publishing import Output

SCORES_FORMAT = 1


class Fingerprint(TypedDict):
    url: str
    size: int
    version: str


class SavedOptions(TypedDict):
    keep: list[str]
    alerts: int | None
    per: str | None


class Exclusions(TypedDict):
    columns: list[str]
    files: list[Fingerprint]


class SavedSchema(TypedDict):
    """What it takes to evaluate the scores without the model."""

    target: str
    task: str
    classes: Sequence[object]
    ids: list[str]
    formats: Mapping[str, object]
    date_orders: Mapping[str, str]


class Heading(TypedDict):
    """What is known before a row is read."""

    format: int
    job: str | None  # equal for two jobs that would publish the same scores
    date: str | None
    model: str
    model_hash: str
    inputs: list[Fingerprint]
    options: SavedOptions
    exclude: Exclusions | None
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


class Manifest(Heading):
    """What is known once the rows are scored and checked."""

    row_sketch: NotRequired[str]  # of a dated night, by which its neighbours know a repeat
    rows: RowCounts
    unseen: dict[str, int]  # cells, by column
    checks: list[Finding]  # in a published manifest, these were accepted
    drift: Drift


class Published(Manifest):
    maker: str
    kind: str
    finished: str
    files: list[str]


class NightResult(Published):
    out: str
    unchanged: bool


class NightResults(TypedDict):
    days: list[NightResult]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def published_at(output: Output) -> Published | None:
    return cast(Published | None, output.previous())


def _fingerprints(files: list[File]) -> list[Fingerprint]:
    return [Fingerprint(url=file.url, size=file.size, version=file.version) for file in files]


def describe_job(
    model: LoadedModel,
    options: ScoreOptions,
    *,
    day: str | None,
    source: list[File],
    excluded: list[File] | None,
) -> Heading:
    schema = model.stack.schema
    saved_options = SavedOptions(keep=list(options.keep), alerts=options.alerts, per=options.per)
    inputs = _fingerprints(source)
    exclusions = None
    if excluded:
        columns = options.alert_columns(schema.ids)
        exclusions = Exclusions(columns=columns, files=_fingerprints(excluded))
    read_files = inputs + (exclusions["files"] if exclusions else [])
    versions = [[file["url"], file["size"], file["version"]] for file in read_files]
    return Heading(
        format=SCORES_FORMAT,
        job=digest(
            [model.hash, versions, saved_options, vars(options.formats), stacking.__version__]
        ),
        date=day,
        model=model.url,
        model_hash=model.hash,
        inputs=inputs,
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
        ),
        threshold=model.stack.threshold,
        training_period=model.stack.training_period,
        versions={
            "dask-stacking": stacking.__version__,
            "numpy": np.__version__,
            "pyarrow": pa.__version__,
        },
    )

"""What `stacking score` published, with each night's manifest and side files."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stacking.errors import InputError
from stacking.evaluation.budgets import NO_DAY, day_number
from stacking.evaluation.details import Details
from stacking.evaluation.result import NightDrift, Scoring
from stacking.evaluation.rows import Period, Scores
from stacking.features.reader import CellReader
from stacking.model.fitted_rows import TwinShares
from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.model.stack import TrainingPeriod
from stacking.runtime.runner import Runner
from stacking.scoring.alerts import ROW_BITS
from stacking.scoring.drift import Drift
from stacking.scoring.layout import passed_through, score_names
from stacking.scoring.manifest import Published
from stacking.storage.files import File, Location, list_files
from stacking.storage.parts import read_bytes
from stacking.storage.publishing import MANIFEST, SingleFile, read_manifest
from stacking.tables.batch import Batch
from stacking.tables.formats import Formats
from stacking.tables.keys import hash_ids, label_codes, name_key
from stacking.tables.parsing.dates import DAY
from stacking.tables.sources import FileSource
from stacking.tables.table import BATCH_CELLS, Partition, Table, WrapsPartition
from stacking.tables.writing import as_written, from_csv_text


def _drift_in_brief(drift: Drift | None) -> NightDrift | None:
    if not drift:
        return None
    psi = {
        name: feature["psi"]
        for name, feature in drift["features"].items()
        if not feature.get("follows_calendar")
    }
    moved = max(psi, key=psi.__getitem__, default=None)
    return NightDrift(
        score_psi=drift["score"]["psi"],
        feature=moved,
        feature_psi=max(psi.values(), default=None),
    )


def _end_of_rows(manifest: Published) -> float:
    """A time that the rows are older than. Failing all else, that is when they were scored."""
    if day := manifest["date"]:
        return float(day_number(day) + 1) * DAY
    scored_at = datetime.fromisoformat(manifest["started"]).timestamp()
    if day := manifest.get("last_day"):
        return min(float(day_number(day) + 1) * DAY, scored_at)
    return scored_at


@dataclass
class Night:
    """One published output."""

    manifest_url: str
    files: list[str]
    day: int
    end: float
    period: Period | None  # of the model that scored it
    alerts: int | None
    per: str | None
    kept: list[str]
    predicted_positive: int
    scoring: Scoring

    @classmethod
    def of(cls, manifest_url: str, manifest: Published) -> "Night":
        day = manifest["date"]
        return cls(
            manifest_url=manifest_url,
            files=manifest["files"],
            day=day_number(day) if day else NO_DAY,
            end=_end_of_rows(manifest),
            period=Period.of(cast(TrainingPeriod | None, manifest["training_period"])),
            alerts=manifest["options"]["alerts"],
            per=manifest["options"]["per"],
            kept=manifest["options"]["keep"],
            predicted_positive=manifest["rows"].get("predicted_positive", 0),
            scoring=Scoring(
                scored=manifest["rows"]["scored"],
                rejected=manifest["rows"]["rejected"],
                model=manifest["model"],
                model_hash=manifest["model_hash"],
                drift=_drift_in_brief(manifest["drift"]),
                accepted=list(dict.fromkeys(finding["check"] for finding in manifest["checks"])),
            ),
        )

    def has(self, column: str) -> bool:
        return name_key(column) in map(name_key, [*self.kept, self.per or ""])

    def ids_in(self, side_file: str, id_names: list[str]) -> Array:
        if side_file not in self.files:
            return np.empty(0, np.uint64)
        url = self.manifest_url.removesuffix(MANIFEST[1:]) + side_file[1:]
        table = pq.read_table(io.BytesIO(read_bytes(url)), columns=id_names)
        return hash_ids(table.columns)


def _is_csv(url: str) -> bool:
    return url.lower().endswith(".csv")


def _manifest_url(file: File) -> str:
    if _is_csv(file.url):
        return SingleFile(file.url, "scores").manifest_url
    return f"{file.url.rpartition('/')[0]}/{MANIFEST}"


def _read_scores_manifest(url: str, location: Location) -> Published:
    manifest = read_manifest(url)
    if not manifest or manifest["kind"] != "scores":
        raise InputError(
            f"{location} is neither a model nor what `stacking score` wrote: "
            f"there is no {MANIFEST} with it."
        )
    return cast(Published, manifest)


def _of_days(
    manifests: dict[str, Published], days: Sequence[str], location: Location
) -> dict[str, Published]:
    """Scores with no dates are all kept: the days may be those of the table."""
    dates = sorted(filter(None, (manifest["date"] for manifest in manifests.values())))
    if not days or not dates:
        return manifests
    if not set(days).intersection(dates):
        raise InputError(
            f"{location} has no night from {days[0]} to {days[-1]}. "
            f"Its nights run from {dates[0]} to {dates[-1]}, so choose a --date among those."
        )
    return {url: manifest for url, manifest in manifests.items() if manifest["date"] in days}


@dataclass(frozen=True)
class _PassedColumns(WrapsPartition):
    """A partition of scores, as the id and kept columns of the table that was scored."""

    partition: Partition
    stored: dict[str, pa.Field]  # by the name that the column had in that table
    is_csv: bool

    def batches(self, schema: pa.Schema, cells: int = BATCH_CELLS) -> Iterator[Batch]:
        by_key = {name_key(name): field for name, field in self.stored.items()}
        stored = pa.schema([by_key[name_key(name)] for name in schema.names])
        for batch in self.partition.batches(stored, cells):
            table = from_csv_text(batch.table) if self.is_csv else batch.table
            yield replace(batch, table=table.rename_columns(schema.names))


@dataclass
class PastScores:
    source: FileSource
    schema: Schema  # with no features
    nights: list[Night]
    night_of_file: dict[str, int]

    @classmethod
    def find(cls, location: Location, days: Sequence[str] = ()) -> "PastScores":
        """With `days`, only those nights of dated scores."""
        return cls.of(location, list_files(location), days)

    @classmethod
    def of(cls, location: Location, files: list[File], days: Sequence[str] = ()) -> "PastScores":
        all_urls = dict.fromkeys(map(_manifest_url, files))
        by_url = {url: _read_scores_manifest(url, location) for url in all_urls}
        by_url = _of_days(by_url, days, location)
        source = FileSource(
            str(location), [file for file in files if _manifest_url(file) in by_url]
        )
        manifest_of_file = {file.url: _manifest_url(file) for file in source.files}
        urls = list(by_url)
        manifests = list(by_url.values())
        saved = {"time": None, **manifests[-1]["schema"]}
        saved["gap"] = max(manifest["schema"].get("gap", 0) for manifest in manifests)
        schema = Schema(features=[], segment=None, **saved)  # type: ignore[arg-type]
        for manifest in manifests:
            stored = manifest["schema"]
            if stored["classes"] != schema.classes or stored["ids"] != schema.ids:
                raise InputError(
                    f"The days in {location} have different classes or ids. Evaluate them apart."
                )
        if not schema.ids:
            raise InputError(
                f"{location} has no id to join labels by. "
                "Train with --id, or evaluate the model itself."
            )
        nights = [Night.of(url, manifest) for url, manifest in zip(urls, manifests, strict=True)]
        night_of_url = {url: night for night, url in enumerate(urls)}
        night_of_file = {file: night_of_url[url] for file, url in manifest_of_file.items()}
        return cls(source, schema, nights, night_of_file)

    @property
    def periods(self) -> list[Period]:
        return [night.period for night in self.nights if night.period]

    @property
    def twin_shares(self) -> TwinShares:
        """The scores have no twins: each night has listed its fitted rows."""
        return TwinShares()

    @property
    def expects_few_positives(self) -> bool:
        predicted = sum(night.predicted_positive for night in self.nights)
        return 2 * predicted < sum(night.scoring["scored"] for night in self.nights)

    @property
    def is_csv(self) -> bool:
        return _is_csv(self.source.files[0].url)

    @property
    def id_names(self) -> list[str]:
        """The id's columns, as the scores name them."""
        return list(passed_through(self.schema, self.schema.ids).values())

    @property
    def is_dated(self) -> bool:
        return any(night.day != NO_DAY for night in self.nights)

    def has(self, column: str) -> bool:
        """Whether every night has kept it."""
        return all(night.has(column) for night in self.nights)

    def open(self, runner: Runner) -> Table:
        """Each column shows its decimal mark, since a kept one is still as its table wrote it."""
        return self.source.open(runner, Formats(encoding="utf-8"))

    def open_rows(self, runner: Runner) -> Table:
        """The scored rows, with their ids and the columns that every night has kept."""
        table = self.open(runner)
        first = self.nights[0]
        kept = [name for name in (*first.kept, first.per) if name and self.has(name)]
        passed = passed_through(self.schema, [*self.schema.ids, *kept])
        names = list(passed.values())
        if self.is_csv:
            names = as_written(names)
        stored = dict(zip(passed, table.select(names), strict=True))
        return replace(
            table,
            schema=pa.schema([field.with_name(name) for name, field in stored.items()]),
            partitions=runner.map(_PassedColumns, table.partitions, stored, self.is_csv),
        )


@dataclass
class ScoreReader:
    past: PastScores
    columns: pa.Schema
    details: Details
    uses_list: Sequence[bool]  # for each night: whether only its published alerts can be reviewed

    @classmethod
    def of(
        cls, past: PastScores, table: Table, *, details: Details, uses_list: Sequence[bool]
    ) -> "ScoreReader":
        schema = past.schema
        details = details.renamed(lambda name: passed_through(schema, [*schema.ids, name])[name])
        names = [*past.id_names, *score_names(schema), "prediction", *details.names]
        names = list(dict.fromkeys(names))
        if past.is_csv:
            names = as_written(names)
        return cls(past, table.select(names), details, uses_list)

    def _read(self, batch: Batch, first_place: int) -> Scores:
        if self.past.is_csv:
            batch.table = from_csv_text(batch.table)
        schema = self.past.schema
        cells = CellReader(schema, Formats(decimal="."))
        keys = hash_ids([batch.column(name) for name in self.past.id_names])
        nights = [self.past.night_of_file[origin.file] for origin in batch.origins]
        alerted = np.zeros(len(batch), bool)
        if schema.task == "binary":
            alerted = label_codes(batch.column("prediction"), schema.classes) == 1
        return Scores(
            keys=keys,
            places=first_place + np.arange(len(batch)),
            scores=np.array([cells.strictly(batch, name) for name in score_names(schema)]),
            alerted=alerted,
            nights=np.repeat(np.array(nights, np.int16), [origin.rows for origin in batch.origins]),
            owners=self.details.owners(batch, keys),
            amounts=self.details.amounts(batch),
            groups=self.details.groups(batch),
            fitted=np.zeros(len(batch), bool),
            reviewable=np.ones(len(batch), bool),
        )

    def _mark_from_side_files(self, rows: Scores) -> None:
        id_names = self.past.id_names
        for index in np.unique(rows.nights):
            night = self.past.nights[index]
            members = rows.nights == index
            keys = rows.keys[members]
            rows.fitted[members] = np.isin(keys, night.ids_in("_fitted.parquet", id_names))
            if self.uses_list[index]:
                rows.reviewable[members] = np.isin(keys, night.ids_in("_alerts.parquet", id_names))

    def read(self, partition: Partition, index: int) -> Scores:
        place = index << ROW_BITS
        parts = [self._read(Batch(self.columns.empty_table(), []), place)]
        for batch in partition.batches(self.columns):
            parts.append(self._read(batch, place))
            place += len(batch)
        rows = Scores.concat(parts)
        self._mark_from_side_files(rows)
        return rows

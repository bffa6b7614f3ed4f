"""The two sides of an evaluation: past scores, and labels that came later. Each is read into rows keyed by id."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from stacking.batch.alerts import ROW_BITS
from stacking.batch.budgets import NO_DAY
from stacking.batch.layout import passed_through, score_names
from stacking.errors import InputError
from stacking.metrics.evaluation import level_outputs
from stacking.model.records import Array
from stacking.model.schema import Schema
from stacking.model.stack import Stack
from stacking.tables.batch import Batch
from stacking.tables.cells import CellReader, refuse_broken_rows
from stacking.tables.dates import DAY
from stacking.tables.files import File, Location, list_files
from stacking.tables.formats import Formats
from stacking.tables.keys import hash_ids, label_codes, mix
from stacking.tables.numbers import folded, is_missing
from stacking.tables.publishing import MANIFEST, SingleFile, read_manifest

Keyed = dict[str, Array]  # arrays whose last axis runs over rows; "key" is the hash of the id


@dataclass
class PastScores:
    location: str
    files: list[File]
    schema: Schema
    manifests: list[dict[str, Any]]

    @classmethod
    def find(cls, location: Location) -> "PastScores":
        files = list_files(location)
        urls = {
            SingleFile(file.url, "scores").manifest_url
            if file.url.lower().endswith(".csv")
            else f"{file.url.rpartition('/')[0]}/{MANIFEST}"
            for file in files
        }
        manifests = [
            manifest for url in sorted(urls) if (manifest := read_manifest(url)) and manifest["kind"] == "scores"
        ]
        if len(manifests) < len(urls):
            raise InputError(
                f"{location} is neither a model nor what `stacking score` wrote: there is no {MANIFEST} with it."
            )
        schema = Schema(features=[], segment=None, time=None, **manifests[0]["schema"])
        if any(each["schema"][key] != manifests[0]["schema"][key] for each in manifests for key in ("classes", "ids")):
            raise InputError(f"The days in {location} have different classes or ids. Evaluate them apart.")
        if not schema.ids:
            raise InputError(f"{location} has no id to join labels by. Train with --id, or evaluate the model itself.")
        return cls(str(location), files, schema, manifests)


def in_buckets(parts: list[Keyed], buckets: int) -> list[Keyed]:
    """Rows with one id land in one bucket. With no rows at all, each is empty."""
    if not parts:
        return [{}] * buckets
    rows = join_keyed(parts)
    places = rows["key"] % np.uint64(buckets)
    return [take_keyed(rows, np.flatnonzero(places == bucket)) for bucket in range(buckets)]


def join_keyed(parts: list[Keyed]) -> Keyed:
    parts = [part for part in parts if part]
    return {name: np.concatenate([part[name] for part in parts], axis=-1) for name in (parts[0] if parts else ())}


def take_keyed(rows: Keyed, chosen: Array) -> Keyed:
    return {name: values[..., chosen] for name, values in rows.items()}


def _owners(batch: Batch, per: str, keys: Array) -> Array:
    return np.where(is_missing(folded(batch.column(per)), ()), mix(keys), hash_ids([batch.column(per)]))


def _days(seconds: Array) -> Array:
    return np.nan_to_num(np.floor(seconds / DAY), nan=NO_DAY).astype(np.int64)


def score_columns(schema: Schema) -> tuple[list[str], list[str]]:
    """The names of the ids, and of the results, in a score file."""
    return list(passed_through(schema, schema.ids).values()), list(dict.fromkeys([*score_names(schema), "prediction"]))


def read_scores(
    partition: Any, index: int, schema: Schema, columns: pa.Schema, per: str | None, buckets: int
) -> list[Keyed]:
    cells, parts, place = CellReader(schema, Formats(decimal=".")), [], index << ROW_BITS
    for batch in partition.batches(columns):
        rows = {
            "key": hash_ids([batch.column(name) for name in score_columns(schema)[0]]),
            "place": place + np.arange(len(batch)),
        }
        rows["scores"] = np.array([cells.strictly(batch, name) for name in score_names(schema)])
        if schema.task == "binary":
            rows["alerted"] = label_codes(batch.column("prediction"), schema.classes)
        if "date" in columns.names:
            rows["day"] = _days(cells.strictly(batch, "date", "date"))
        if per in columns.names:
            rows["owner"] = _owners(batch, str(per), rows["key"])
        parts.append(rows)
        place += len(batch)
    return in_buckets(parts, buckets)


@dataclass
class LabelSide:
    cells: CellReader
    columns: pa.Schema
    ids: list[str]  # none, if only models are judged
    per: str | None
    periods: list[dict[str, Any]]  # of training; rows inside any of them are left out
    day: str | None  # the timestamp column
    batch_cells: int
    readers: list[CellReader] = field(default_factory=list)


def read_labels(partition: Any, index: int, side: LabelSide, stacks: list[Stack], buckets: int) -> list[Keyed]:
    """With the scores of those sides that are models."""
    parts, place, cells = [], index << ROW_BITS, side.cells
    for batch in partition.batches(side.columns, side.batch_cells):
        refuse_broken_rows(batch)
        places = place + np.arange(len(batch))
        keys = hash_ids([batch.column(name) for name in side.ids]) if side.ids else mix(places)
        rows = {"key": keys, "place": places, "y": cells.labels(batch), "trained": np.zeros(len(batch), bool)}
        for period in side.periods:
            times = cells.strictly(batch, period["column"], period["kind"])
            rows["trained"] |= (times >= period["start"]) & (times <= period["end"])
        rows["day"] = _days(cells.strictly(batch, side.day, "date")) if side.day else np.full(len(batch), NO_DAY)
        if side.per in side.columns.names:
            rows["owner"] = _owners(batch, str(side.per), keys)
        for model, outputs in enumerate(level_outputs(batch, stacks, side.readers)):
            rows[f"scores {model}"] = outputs[-1]
            rows[f"alerted {model}"] = stacks[model].decide(outputs[-1])
        parts.append(take_keyed(rows, ~np.isnan(rows["y"])))
        place += len(batch)
    return in_buckets(parts, buckets)

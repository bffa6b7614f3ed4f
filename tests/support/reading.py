"""Read files as training and scoring do, without fitting anything."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stacking.features.roles import assign_roles
from stacking.features.stage import features_of, open_features
from stacking.model.schema import Schema
from stacking.recipes.recipe import Recipe
from stacking.runtime.runner import Threads
from stacking.tables.formats import Formats
from stacking.tables.sources import source_of

RUNNER = Threads(1)


def purchases(rows=120):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"{number:05}" for number in range(rows)],
            "amount": random.lognormal(6, 1.5, rows).round(2),
            "items": random.integers(-5, 3000, rows) // 100 * 100,
            "km": np.where(random.random(rows) < 0.2, np.nan, random.normal(0, 9, rows).round(1)),
            "city": random.choice(
                ["Zürich", "São Paulo", "Köln", 'Paris, "left" bank', "Besançon"], rows
            ),
            "online": random.random(rows) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 400, rows), "D"),
            "y": (random.random(rows) < 0.3).astype(int),
        }
    )


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def opened(path, **formats):
    return source_of(path).open(RUNNER, Formats(**formats))


def batches_of(table, names=None):
    columns = table.select(names or table.schema.names)
    return [batch for partition in table.partitions for batch in partition.batches(columns)]


def roles_of(path, target="y", **options):
    recipe = Recipe(target=target, **options)
    return assign_roles(opened(path, **Formats.take_from(options)), RUNNER, recipe)


@dataclass
class Read:
    x: np.ndarray
    unreadable: list[str]
    unseen: int


def feature_batches(features):
    return [batch for part in features.partitions for batch in features.reader.batches(part)]


def as_scored(schema: Schema, path, **formats):
    features = open_features(RUNNER, source_of(path), schema, Formats(**formats), strict=False)
    batches = feature_batches(features)
    reasons = [reason for batch in batches for reason in batch.unreadable.values()]
    reasons += [row.reason for batch in batches for row in batch.raw.broken]
    return Read(
        x=np.hstack([batch.x for batch in batches]),
        unreadable=reasons,
        unseen=sum(sum(batch.unseen.values()) for batch in batches),
    )


def as_trained(path, **options):
    """All that decides the model: the features, the classes, and the values of both."""
    schema = roles_of(path, **options).schema
    table = opened(path, **Formats.take_from(options))
    batches = feature_batches(features_of(RUNNER, table, schema, also=[schema.target]))
    features = [(feature.name.lower(), feature.categories) for feature in schema.features]
    x = np.hstack([batch.x for batch in batches])
    return features, x, np.concatenate([batch.labels for batch in batches])


def column_file(folder, cells, name="table.csv", delimiter=";"):
    """The cells as the column `v`, beside a label and another feature."""
    lines = [f"{cell}{delimiter}{row % 3}{delimiter}{row % 2}" for row, cell in enumerate(cells)]
    return write(folder / name, "\n".join([delimiter.join("vwy"), *lines, ""]))

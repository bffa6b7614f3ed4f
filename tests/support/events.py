"""Small tables of events, and their features of history as the stage gives them."""

import numpy as np
import pandas as pd

from stacking.check_names import HISTORY_CHECKS
from stacking.features.background import Background
from stacking.features.history.entity import feature_names
from stacking.features.labels import labels_for
from stacking.features.stage import open_features
from stacking.model.history import History
from stacking.model.schema import Feature, Schema
from stacking.runtime.runner import Threads
from stacking.tables.formats import Formats
from stacking.tables.sources import source_of

DAY = 86_400
START = pd.Timestamp("2024-01-01")
WINDOWS = {"1h": 3600, "1d": DAY, "3d": 3 * DAY, "6d": 6 * DAY}
GAP = 2 * DAY
RUNNER = Threads(2)


def event_table(seed, rows=400, days=20, classes=2):
    """With ties in time, a busy card, missing cells, and labels that come early, late or never."""
    random = np.random.default_rng(seed)
    half_hours = np.sort(random.integers(days * 48, size=rows))
    frame = pd.DataFrame(
        {
            "id": random.permutation(rows) + 1000,
            "at": START + pd.to_timedelta((half_hours - half_hours[0]) * 1800, "s"),
            "card": np.minimum(random.integers(12, size=rows), 8).astype(float),
            "shop": random.choice(["a", "b", "c", "d", "e", None], rows),
            "amount": random.choice([5.0, 5.0, 19.99, 250.1, 1e9, -3.0, np.nan], rows),
            "y": random.integers(classes, size=rows) if classes else random.normal(size=rows),
        }
    )
    frame["known"] = frame["at"] + pd.to_timedelta(random.integers(-2, 14, rows) * 12, "h")
    frame["card"] = frame.card.mask(random.random(rows) < 0.05)
    return frame


def schema_for(classes=2, label_time=None, ids=("id",), all_time=True):
    history = History(
        entities=[["card"], ["shop"], ["card", "shop"]],
        amounts=["amount"],
        windows=WINDOWS,
        all_time=all_time,
        time_kind="date",
        origin=START.timestamp(),
        gap=GAP,
        uses_labels=True,
        label_classes=[1] if classes == 2 else list(range(classes)),
        tick=DAY,
    )
    return Schema(
        features=[Feature(group, "history", part=part) for group, part in feature_names(history)],
        target="y",
        task={0: "regression", 2: "binary"}.get(classes, "multiclass"),
        classes=list(range(classes)),
        ids=list(ids),
        segment=None,
        time="at",
        formats={},
        date_orders={},
        gap=GAP,
        label_time=label_time,
        history=history,
    )


def features(schema, table, history=None, labels=None, summaries=None, runner=RUNNER, **formats):
    """A frame with a column for each feature. The tables are paths."""
    formats = Formats(**formats)
    background = Background(
        history=[source_of(history)] if history else [],
        labels=labels_for(runner, labels and source_of(labels), schema, formats),
        accept=HISTORY_CHECKS,
        summaries=summaries,
    )
    opened = open_features(runner, source_of(table), schema, formats, background=background)
    parts = runner.gather(runner.map(_matrix, opened.partitions, opened.reader))
    return pd.DataFrame(np.hstack(parts).T, columns=[feature.name for feature in schema.features])


def _matrix(partition, reader):
    return np.hstack([batch.x for batch in (reader.empty(), *reader.batches(partition))])


def saved(frame, path):
    path.parent.mkdir(exist_ok=True, parents=True)
    frame.to_parquet(path, index=False)
    return path

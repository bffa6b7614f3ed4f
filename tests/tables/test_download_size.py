"""Scoring a parquet file on S3 downloads it about once, in few requests."""

import numpy as np
import pandas as pd
import pytest
import s3fs

import stacking
from stacking.tables.parquet import read_ahead
from tests.conftest import train_on
from tests.storage.test_object_store import s3  # noqa: F401

ROWS = 100_000


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """A folder with a model, and the rows for it to score."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(ROWS, 12))).add_prefix("x")
    frame["id"] = [f"tx-{number}" for number in random.permutation(ROWS)]
    frame["shop"] = random.choice(["north", "south", "east"], ROWS)
    folder = tmp_path_factory.mktemp("night")
    train_on(frame[:1000].assign(y=frame.x0 + frame.x1 > 1), folder, id="id")
    return folder, frame


@pytest.fixture
def downloads(monkeypatch):
    """The size of each response that the server gives to a GET."""
    sizes = []
    call = s3fs.S3FileSystem._call_s3

    async def counted(system, method, *arguments, **options):
        response = await call(system, method, *arguments, **options)
        if method == "get_object":
            sizes.append(response["ContentLength"])
        return response

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", counted)
    monkeypatch.setattr(s3fs.S3FileSystem, "call_s3", s3fs.core.sync_wrapper(counted))
    return sizes


@pytest.mark.parametrize(
    ("group_rows", "held_bytes", "options"),
    [
        (2000, read_ahead.HELD_BYTES, {}),
        (ROWS, read_ahead.HELD_BYTES, {}),
        (2000, read_ahead.HELD_BYTES, {"alerts": 100}),
        (ROWS, read_ahead.HELD_BYTES, {"alerts": 100}),
        (ROWS, 2**23, {}),  # a row group too large to hold
    ],
)
def test_a_file_is_downloaded_once(
    group_rows,
    held_bytes,
    options,
    s3,  # noqa: F811
    night,
    downloads,
    tmp_path,
    monkeypatch,
):
    monkeypatch.setattr(read_ahead, "HELD_BYTES", held_bytes)
    folder, frame = night
    frame.to_parquet(local := tmp_path / "night.parquet", row_group_size=group_rows)
    s3.put_file(local, "bank/large.parquet")
    stacking.score(folder / "model", "s3://bank/large.parquet", tmp_path / "remote", **options)
    assert 0.9 < sum(downloads) / local.stat().st_size < 1.5
    assert len(downloads) < 40
    stacking.score(folder / "model", local, tmp_path / "local", **options)
    assert pd.read_parquet(tmp_path / "remote").equals(pd.read_parquet(tmp_path / "local"))

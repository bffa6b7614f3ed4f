"""Input, model, checkpoints and output on an S3 server, which has no rename."""

import io
import itertools
import json
import logging
import os

import pandas as pd
import pytest
import s3fs
from botocore.exceptions import EndpointConnectionError
from moto.server import ThreadedMotoServer

import stacking
from stacking import InputError, TryLater
from stacking.storage import locks
from stacking.storage.files import list_files
from tests.support.kills import train_arguments
from tests.support.processes import Cluster, Process, until


@pytest.fixture(scope="module")
def s3(cards):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = dict.fromkeys(["ACCESS_KEY_ID", "SECRET_ACCESS_KEY"], "dummy")
    settings |= dict.fromkeys(["CONFIG_FILE", "SHARED_CREDENTIALS_FILE"], os.devnull)
    settings |= {"EC2_METADATA_DISABLED": "true", "DEFAULT_REGION": "us-east-1"}
    settings["ENDPOINT_URL"] = "http://{}:{}".format(*server.get_host_and_port())
    with pytest.MonkeyPatch.context() as patch:
        for name in [
            name
            for name in os.environ
            if name.upper().startswith("AWS_") or "PROXY" in name.upper()
        ]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        s3fs.S3FileSystem.clear_instance_cache()
        system = s3fs.S3FileSystem(use_listings_cache=False)
        system.mkdir("bank")
        system.put_file(cards / "train.parquet", "bank/history/train.parquet")
        system.put_file(cards / "night.parquet", "bank/in/2025-02-01.parquet")
        yield system
        system.rm("bank", recursive=True)  # the servers of one process share their buckets
        s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


def whole_run(s3, out):
    """As the docs tell a reader to."""
    manifest = json.loads(s3.cat_file(f"{out}/_manifest.json"))
    return {name: s3.cat_file(f"{out}/{manifest['run']}/{name}.copy") for name in manifest["files"]}


def test_train_and_score_a_night_with_nothing_on_disk(s3, cards, tmp_path):
    train = *train_arguments("s3://bank/history", tmp_path / "m")[:-1], "s3://bank/models/first"
    score = (
        "score",
        "s3://bank/models/first",
        "s3://bank/in/{date}.parquet",
        "--out",
        "s3://bank/scores",
        "--json",
    )
    with Cluster() as cluster:
        cluster.run(*train).finish()
        saved = s3.find("bank/models/.stacking-checkpoints", detail=True)
        cluster.run(*train).finish()
        assert saved and s3.find("bank/models/.stacking-checkpoints", detail=True) == saved
        cluster.run(*score, "--date", "2025-02-01..2025-02-02", "--partition-rows", 1500).finish(75)
        assert (
            cluster.run(*score, "--date", "2025-02-01", "--partition-rows", 1500)
            .finish()
            .json()["unchanged"]
        )
    stacking.score(cards / "model", cards / "night.parquet", tmp_path / "local")
    found = pd.read_parquet("bank/scores", filesystem=s3).drop(columns="date")
    pd.testing.assert_frame_equal(found, pd.read_parquet(tmp_path / "local"))
    assert not [name for name in s3.find("bank") if ".staging" in name or name.endswith(".lock")]


@pytest.mark.parametrize("name", ["cut", "cut.csv"])
def test_publishing_that_is_cut_short_leaves_a_whole_output(s3, cards, monkeypatch, name):
    out, copy = f"s3://bank/{name}", s3fs.S3FileSystem._cp_file
    main = out if name.endswith(".csv") else f"{out}/scores.parquet"

    def score(keep):
        stacking.score(cards / "model", cards / "night.parquet", out, keep=keep)
        return s3.cat_file(main)

    new, earlier, mended = score("amount"), score(()), 0
    for cut in itertools.count(
        1, 2
    ):  # each of the two files is copied to its run, and then to its place
        copies = itertools.count()

        def failing(system, *paths, cut=cut, copies=copies):
            if next(copies) == cut:
                raise ConnectionResetError
            s3fs.core.sync(system.loop, copy, system, *paths)

        with monkeypatch.context() as patch:
            patch.setattr(s3fs.S3FileSystem(), "cp_file", failing.__get__(s3fs.S3FileSystem()))
            try:
                score("amount")
                break
            except ConnectionResetError:
                assert s3.cat_file(main) in (earlier, new)
        if main != out:
            assert whole_run(s3, out)["scores.parquet"] == earlier
        if s3.cat_file(main) == new:
            mended += 1
            assert score(()) == earlier  # though the manifest claims that it is there already
    assert mended and s3.cat_file(main) == new
    assert main == out or len(s3.ls(f"{out}/_runs")) == 1
    assert "amount" in (pd.read_csv if main == out else pd.read_parquet)(io.BytesIO(new))


def test_lease_stops_a_second_job_and_a_dead_one_runs_out(s3, cards, monkeypatch):
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.05)
    job = cards / "model", cards / "night.parquet", "s3://bank/leased"
    held = locks.Lease(s3, "bank/.leased.lock", "leased")
    with pytest.raises(TryLater, match="Another job"):
        stacking.score(*job)
    held.stopped.set()
    held.heartbeat.join()
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.2)
    assert stacking.score(*job)["rows"]["scored"] == 3000
    with pytest.raises(TryLater):
        held.confirm()  # so a holder that was only asleep cannot publish


@pytest.mark.parametrize("foreign", ["plan.txt", "_runs/monday/plan.txt"])
def test_objects_that_we_did_not_write_are_refused(s3, cards, foreign):
    s3.pipe_file(f"bank/notes/{foreign}", b"mine")
    for out in ("s3://bank/notes", "s3://bank"):
        with pytest.raises(InputError, match="`out=`"):
            stacking.score(cards / "model", cards / "night.parquet", out)
    assert s3.find("bank/notes") == [f"bank/notes/{foreign}"]
    s3.rm_file(f"bank/notes/{foreign}")


def test_missing_bucket_or_credentials_is_one_message(s3, cards):
    command = "stacking", "score", cards / "model", cards / "night.parquet", "--out"
    assert "Cannot write" in Process(*command, "s3://absent/scores").finish(2).err
    unknown = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    assert "credentials" in Process(*command, "s3://bank/anonymous", env=unknown).finish(1).err


def test_folder_markers_are_neither_input_nor_foreign(s3, cards):
    day = "marked/in/2025-02-01"
    folders = [
        "marked",
        "marked/in",
        day,
        f"{day}/empty",
        "marked/out",
        "marked/out/date=2025-02-01",
    ]
    for folder in [*folders, "marked/out/date=2025-02-01/_runs"]:
        for marker in ("/", "_$folder$"):
            s3.call_s3("put_object", Bucket="bank", Key=folder + marker)
    s3.put_file(cards / "night.parquet", f"bank/{day}/part-0.parquet")
    job = cards / "model", "s3://bank/marked/in/{date}", "s3://bank/marked/out"
    assert len(stacking.score(*job, date="2025-02-01")["inputs"]) == 1
    assert stacking.score(*job, date="2025-02-01")["unchanged"]
    assert not stacking.score(*job, date="2025-02-01", keep="amount")["unchanged"]
    assert len(list_files("s3://bank/marked/in/*")) == len(list_files(f"s3://bank/{day}/*")) == 1
    s3.call_s3("put_object", Bucket="bank", Key=f"{day}/_temporary/")
    with pytest.raises(TryLater, match="_temporary"):
        stacking.score(*job, date="2025-02-01")


def test_object_that_was_replaced_since_the_listing_is_not_read(s3):
    s3.pipe_file("bank/replaced.csv", b"a\n1\n")
    [listed] = list_files("s3://bank/replaced.csv")
    with pytest.raises(TryLater), listed.open(cache_type="none") as stream:
        assert stream.read(2) == b"a\n"
        s3.pipe_file("bank/replaced.csv", b"a\n2\n")
        stream.read()
    with pytest.raises(TryLater), listed.open():
        pass


def test_heartbeat_outlives_a_connection_error(s3, monkeypatch):
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.02)
    lease = locks.Lease(s3, "bank/.flaky.lock", "flaky")
    reads = []

    def flaky(path, read=s3.cat_file):
        reads.append(path)
        if len(reads) == 1:
            raise EndpointConnectionError(endpoint_url="the store")
        return read(path)

    monkeypatch.setattr(s3, "cat_file", flaky)
    until(lambda: len(reads) > 2 or not lease.heartbeat.is_alive())
    assert lease.heartbeat.is_alive()
    lease.release()

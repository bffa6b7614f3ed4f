"""Lost and late workers change no result, and a killed training refits only what is missing."""

import os
import time

import pandas as pd
import pytest

from stacking.storage import checkpoints
from tests.conftest import QUICK, train_on
from tests.support.kills import contents, train_arguments
from tests.support.processes import Cluster, Process, until

SAVING = {"train": r"rename .*\.checkpoint$", "score": r"rename .*\.part$"}


def _command(kind, cards, out):
    if kind == "train":
        return *train_arguments(cards / "train.parquet", out), "--partition-rows", 4000
    return (
        "score",
        cards / "model",
        cards / "night.parquet",
        "--partition-rows",
        250,
        "--alerts",
        5,
        "--out",
        out,
    )


def _saved(folder):
    return {
        file.name: file.stat().st_ino for file in folder.glob(".stacking-checkpoints/*.checkpoint")
    }


@pytest.fixture(scope="module")
def undisturbed(cards, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    for kind in SAVING:
        Process("stacking", *_command(kind, cards, folder / kind)).finish()
    return folder


@pytest.mark.parametrize("kind", SAVING)
def test_worker_killed_after_another_joined_late(cards, undisturbed, tmp_path, kind):
    with Cluster(workers=0) as cluster:
        doomed = cluster.add_worker(freeze=(SAVING[kind], 3))
        with cluster.run(*_command(kind, cards, tmp_path / "out")) as driver:
            assert doomed.until_frozen()
            late = cluster.add_worker(freeze=(SAVING[kind], 0))
            doomed.kill()
            driver.finish()
    assert late.steps
    assert contents(tmp_path / "out") == contents(undisturbed / kind)


def test_job_that_starts_before_any_worker(cards, undisturbed, tmp_path):
    with (
        Cluster(workers=0) as cluster,
        cluster.run(*_command("score", cards, tmp_path / "out")) as driver,
    ):
        until(lambda: "Receive client connection" in cluster.scheduler.err)
        cluster.add_worker()
        driver.finish()
    assert contents(tmp_path / "out") == contents(undisturbed / "score")


def test_last_worker_lost_then_train_refits_only_what_is_missing(cards, undisturbed, tmp_path):
    command = _command("train", cards, tmp_path / "out")
    with Cluster(workers=0) as cluster:
        worker = cluster.add_worker(freeze=(SAVING["train"], 4))
        with cluster.run(*command, "--timeout", 2) as driver:
            assert worker.until_frozen()
            worker.kill()
            assert "no workers" in driver.finish(75).err
        before = _saved(tmp_path)
        cluster.add_worker()
        cluster.run(*command).finish()
    assert len(before) == 3
    assert before.items() < _saved(tmp_path).items()  # a refit would be a new file
    assert contents(tmp_path / "out") == contents(undisturbed / "train")


def test_what_a_change_refits(cards, tmp_path):
    frame = pd.read_parquet(cards / "train.parquet").drop(columns=["transaction", "card", "time"])

    def new_fits(frame, recipe):
        before = _saved(tmp_path)
        train_on(frame, tmp_path, "fraud", recipe)
        return len(_saved(tmp_path).items() - before.items())

    base_fits = 2 * 3
    everything = new_fits(frame, QUICK)
    assert new_fits(frame, QUICK) == 0
    assert new_fits(frame, QUICK | {"meta": {"learner": "logistic"}}) == everything - base_fits > 0
    next(tmp_path.glob(".stacking-checkpoints/*.checkpoint")).write_bytes(b"damaged")
    assert new_fits(frame, QUICK) + new_fits(frame, QUICK | {"meta": {"learner": "logistic"}}) == 1
    frame.loc[7, "amount"] += 0.01
    assert new_fits(frame, QUICK) == everything


def test_store_is_bounded_and_spares_other_files(tmp_path, monkeypatch):
    store, keys = checkpoints.Checkpoints(str(tmp_path)), [digit * 32 for digit in "0123"]
    (tmp_path / "notes.checkpoint").write_text("mine")
    os.utime(tmp_path / "notes.checkpoint", (0, 0))
    for age, key in zip([30, 3, 2, 1], keys, strict=True):
        store.get_or_compute(key, lambda: 1)
        os.utime(tmp_path / f"{key}.checkpoint", (0, time.time() - age * 86_400))
    store.prune()
    assert len(list(tmp_path.iterdir())) == 4
    assert store.get_or_compute(keys[1], lambda: 2) == (1, True)
    monkeypatch.setattr(
        checkpoints, "MOST_BYTES", 2 * (tmp_path / f"{keys[1]}.checkpoint").stat().st_size
    )
    store.prune()
    assert sorted(file.stem for file in tmp_path.iterdir()) == [keys[1], keys[3], "notes"]

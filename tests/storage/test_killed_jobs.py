"""A killed driver or scheduler, or a full disk, leaves a whole output, and a rerun finishes."""

import os
import random
import signal
import subprocess

import pytest

from benchmarks import soak
from tests.support.kills import alternating_jobs, contents, train_arguments
from tests.support.processes import Cluster, Process


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def jobs(cluster, tmp_path_factory):
    return alternating_jobs(cluster, tmp_path_factory.mktemp("kills"))


@pytest.mark.parametrize("name", ["score", "score to CSV"])
def test_driver_killed_at_steps_all_through_publishing(jobs, name):
    job = jobs[name]
    assert {job.survive("driver", step=step) for step in range(2, job.steps, 5)} == {
        "earlier",
        "new",
    }


def test_scheduler_killed_while_publishing(jobs):
    assert jobs["score"].survive("scheduler", step=jobs["score"].steps // 2) == "new"


@pytest.mark.parametrize(
    ("name", "victim"), [("train", "driver"), ("train", "scheduler"), ("score", "scheduler")]
)
def test_killed_at_a_random_moment(jobs, name, victim):
    chance = random.Random(name + victim)
    assert any(
        jobs[name].survive(victim, share=chance.random() / 2**attempt) for attempt in range(10)
    )


def test_soak_runs_small(monkeypatch, jobs, capsys):
    monkeypatch.setattr(soak, "alternating_jobs", lambda *_: jobs)
    monkeypatch.setattr(soak, "Cluster", lambda: Cluster(workers=0))
    soak.main(kills=1)
    assert "1 kills" in capsys.readouterr().out


def test_score_resumes_by_partition(cards, tmp_path):
    command = (
        "score",
        cards / "model",
        cards / "night.parquet",
        "--partition-rows",
        500,
        "--out",
        tmp_path / "s",
    )
    with Cluster(workers=0) as cluster:
        worker = cluster.add_worker(freeze=(r"rename .*\.done$", 4))
        with cluster.run(*command) as driver:
            assert worker.until_frozen()
            cluster.scheduler.kill()
            assert (
                "scheduler was lost" in driver.finish(75).err
            )  # at once, though the scheduler stays away
    assert not (tmp_path / "s").exists()
    rows = Process("stacking", *command, "--json").finish().json()["rows"]
    assert (rows["resumed"], rows["scored"]) == (1500, 3000)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_a_job_and_frees_its_lock(cluster, jobs, number):
    job = jobs["train"]
    with cluster.run(*job.commands[1 - job.turn], freeze=(r"mkdir .*\.staging/", 1)) as driver:
        assert driver.until_frozen()
        driver.send(number)
        assert driver.finish(128 + number).err.endswith("Cancelled. The same command resumes.\n")
    assert contents(job.out) == job.wholes[job.turn]
    assert not list(job.out.parent.glob(".model.lock"))


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("a tmpfs cannot be mounted here; the test with a file-size limit stands in")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def _first_and_second(cards, kind, out):
    if kind == "train":
        first = train_arguments(cards / "train.parquet", out)
        return first, (*first, "--drop", "country")
    first = "score", cards / "model", cards / "night.parquet", "--out", out
    return first, (*first, "--keep", "amount")


@pytest.mark.parametrize(
    ("kind", "name"), [("train", "model"), ("score", "scores"), ("score", "scores.csv")]
)
def test_full_disk(cluster, cards, small_disk, kind, name):
    first, second = _first_and_second(cards, kind, out := small_disk / name)
    cluster.run(*first).finish()
    earlier, room = contents(out), os.statvfs(small_disk)
    (small_disk / "filler").write_bytes(bytes(room.f_bavail * room.f_frsize - 20_000))
    message = cluster.run(*second).finish(1).err
    assert "No space left" in message and str(small_disk) in message
    assert contents(out) == earlier
    (small_disk / "filler").unlink()
    cluster.run(*second).finish()
    assert contents(out) != earlier


def test_worker_that_cannot_write_a_whole_file(cluster, cards, tmp_path):
    first, second = _first_and_second(cards, "score", out := tmp_path / "scores")
    cluster.run(*first).finish()
    earlier = contents(out)
    with Cluster(workers=0) as cramped:
        cramped.add_worker(largest_file=30_000)
        assert "File too large" in cramped.run(*second).finish(1).err
    assert contents(out) == earlier
    cluster.run(*second).finish()
    assert contents(out) != earlier

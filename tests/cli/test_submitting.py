"""`dask-submit` on a TLS cluster of one thread: output, statuses, cancelling and losses."""

import json
import signal
import subprocess
import sys

import pandas as pd
import psutil
import pytest

from tests.conftest import ROOT
from tests.support.kills import train_arguments
from tests.support.processes import Cluster, Process, is_gone, until

TLS = "DASK_DISTRIBUTED__COMM__TLS__"
WAITING = """
import os, signal, subprocess, sys
pause = [sys.executable, "-c", "import signal; signal.pause()"]
child = subprocess.Popen(pause, stderr=subprocess.DEVNULL)
try:
    print(os.getpid(), child.pid)
    signal.pause()
finally:
    print("unwound")
"""


def credentials(folder, **roles):
    """Each role's holder of a certificate, made by the script that operators get."""
    subprocess.run([ROOT / "cluster" / "certificates.sh", folder, *set(roles.values())], check=True)
    env = {
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        f"{TLS}CA_FILE": f"{folder}/ca.pem",
    }
    for role, name in roles.items():
        env |= {
            f"{TLS}{role}__CERT": f"{folder}/{name}.pem",
            f"{TLS}{role}__KEY": f"{folder}/{name}.key",
        }
    return env


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return tmp_path_factory.mktemp("tls")


@pytest.fixture(scope="module")
def cluster(authority):
    """Its machines have no client certificate, so a job has to do with its worker's."""
    with Cluster(
        env=credentials(authority, SCHEDULER="scheduler", WORKER="worker"), protocol="tls"
    ) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def submit(cluster, authority):
    env = credentials(authority, CLIENT="operator")
    return lambda *arguments, **options: cluster.submit(*arguments, env=env, **options)


def script(folder, source):
    (folder / "job.py").write_text(source)
    return folder / "job.py"


def only_here(file):
    """A path that no worker can follow: a process has its /proc/self, as a machine has its disk."""
    return f"/proc/self/cwd/{file.name}" if sys.platform == "linux" else file


def pids_of(job):
    return [int(pid) for pid in until(lambda: job.out.endswith("\n") and job.out).split()]


def test_trains_and_scores_over_tls(submit, cards, tmp_path):
    command = train_arguments(cards / "train.parquet", tmp_path / "model")
    trained = submit(
        *command, "--recipe", only_here(tmp_path / "quick.toml"), "--json", cwd=tmp_path
    ).finish()
    assert "Fitting level 1" in trained.err
    scored = submit(
        "score", "model", cards / "night.parquet", "--out", "scores", "--json", cwd=tmp_path
    ).finish()
    assert scored.json()["model_hash"] == trained.json()["model_hash"]
    assert len(pd.read_parquet(tmp_path / "scores")) == 3000


@pytest.mark.parametrize("who", ["no certificate", "another authority", "no TLS"])
def test_client_without_a_valid_certificate_is_refused(cluster, authority, tmp_path, who):
    env, address = {}, cluster.address
    if who == "another authority":
        env = credentials(tmp_path, CLIENT="other") | {f"{TLS}CA_FILE": f"{authority}/ca.pem"}
    elif who == "no TLS":
        address = address.replace("tls", "tcp")
    job = script(tmp_path, f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert "refused us" in Process("dask-submit", address, job, env=env).finish(2).err
    assert not (tmp_path / "ran").exists()


def test_script_gets_its_arguments_neighbours_and_cluster_and_returns_its_status(
    submit, cluster, tmp_path
):
    (tmp_path / "neighbour.py").write_text("STATUS = 7")
    source = """
import json, os, sys, distributed, neighbour
with distributed.Client() as client:
    worker = client.submit(os.getpid).result()
print(json.dumps([__name__, sys.argv[1:], worker]))
print("é" * 100_000, file=sys.stderr)
sys.exit(neighbour.STATUS)
"""
    job = submit(script(tmp_path, source), "--help", "two words", "--timeout", "x").finish(7)
    assert job.json() == [
        "__main__",
        ["--help", "two words", "--timeout", "x"],
        cluster.workers[0].pid,
    ]
    assert job.err == "é" * 100_000 + "\n"


def test_script_travels_to_the_worker_and_keeps_its_own_traceback(submit, tmp_path):
    with submit(only_here(script(tmp_path, "open('absent')")), cwd=tmp_path) as job:
        job.process.join()
    assert job.process.exitcode == 1 and "Traceback" in job.err and "open('absent')" in job.err


def test_job_has_the_submitters_umask(submit, tmp_path):
    submit(script(tmp_path, "open('made', 'w').close()"), cwd=tmp_path, umask=0o027).finish()
    assert (tmp_path / "made").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("umask", [0o077, 0o002])
def test_files_that_workers_wrote_follow_the_submitters_umask(submit, cards, tmp_path, umask):
    night = cards / "night.parquet"
    submit("score", cards / "model", night, "--out", tmp_path / "s", umask=umask).finish()
    assert {file.stat().st_mode & 0o777 for file in (tmp_path / "s").iterdir()} == {0o666 & ~umask}


def test_our_errors_keep_their_status_in_a_script(submit, tmp_path):
    job = script(tmp_path, "import stacking\nraise stacking.TryLater('Not yet.')")
    assert submit(job).finish(75).err == "Error: Not yet.\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_job_and_its_children_end_with_the_submitter(submit, tmp_path, number):
    with submit(script(tmp_path, WAITING)) as job:
        pids = pids_of(job)  # so output arrives while the job runs
        job.send(number)
        if number != signal.SIGKILL:
            assert job.finish(128 + number).out.endswith("unwound\n")
        until(lambda: all(map(is_gone, pids)))


@pytest.mark.parametrize("lost", ["worker", "scheduler"])
def test_script_ends_with_its_cluster_and_is_not_run_twice(tmp_path, lost):
    with Cluster() as cluster, cluster.submit(script(tmp_path, WAITING)) as job:
        pids = pids_of(job)
        cluster.add_worker()
        (cluster.workers[0] if lost == "worker" else cluster.scheduler).kill()
        assert "was lost" in job.finish(75).err
        assert pids_of(job) == pids
        until(lambda: all(map(is_gone, pids)))


def test_score_starts_again_when_the_worker_beside_it_is_killed(cards, tmp_path):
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
        host = cluster.add_worker(freeze=(r"rename .*\.done$", 3))
        with cluster.submit(*command) as job:
            assert host.until_frozen()
            host.kill()
            cluster.add_worker()
            assert "Starting it again" in job.finish().err
    rows = json.loads((tmp_path / "s" / "_manifest.json").read_text())["rows"]
    assert rows["scored"] == 3000 and rows["resumed"] >= 1000


def test_with_no_address_a_script_gets_a_private_cluster_that_ctrl_c_ends(tmp_path):
    source = """
import json, signal, distributed
with distributed.Client() as client:
    print(json.dumps([client.scheduler.address, len(client.nthreads())]))
    signal.pause()
"""
    with Process("dask-submit", "--workers", 1, script(tmp_path, source)) as job:
        address, workers = json.loads(until(lambda: job.out.endswith("\n") and job.out))
        assert address.startswith("tls://127.0.0.1:") and workers == 1
        family = psutil.Process(job.pid).children(recursive=True)
        job.press_ctrl_c()
        assert job.finish(130).err == "Cancelled.\n"
    until(lambda: all(is_gone(member.pid) for member in family))


def test_with_no_address_a_job_runs_here(cards, tmp_path):
    Process(
        "dask-submit", "score", cards / "model", cards / "night.parquet", "--out", tmp_path / "s"
    ).finish()
    assert len(pd.read_parquet(tmp_path / "s")) == 3000


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.py"], "Cannot read absent.py"),
        (["--timeout", "1", "ADDRESS"], "then a script"),
        (["ADDRESS", "score", "model"], "Missing argument"),
        (
            ["ADDRESS", "score", "model", "table", "--out", "s", "--workers", "2"],
            "Name the cluster once",
        ),
    ],
)
def test_mistakes(cluster, words, message):
    words = [cluster.address if word == "ADDRESS" else word for word in words]
    assert message in Process("dask-submit", *words).finish(2).err

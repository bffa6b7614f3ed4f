"""A cluster that cannot do the job is named in one message, and a local one is private."""

import http.client
import os
import signal
import socket

import pandas as pd
import psutil
import pytest
from distributed import Client

from stacking.runtime.connecting import Connection, connect
from tests.support.kills import train_arguments
from tests.support.processes import Cluster, Process, is_gone, until


@pytest.fixture
def scoring(cards, tmp_path):
    return "score", cards / "model", cards / "night.parquet", "--out", tmp_path / "scores"


def test_scheduler_that_is_not_there(scoring):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        job = Process(
            "stacking", *scoring, "--timeout", 0.2, env={"DASK_SCHEDULER_ADDRESS": address}
        )
        assert f"{address} did not answer" in job.finish(75).err
    job = Process("stacking", *scoring, "--timeout", 0.2, "--scheduler-file", "absent.json")
    assert "No scheduler wrote" in job.finish(75).err


def test_scheduler_with_no_workers_and_then_frozen(scoring):
    with Cluster(workers=0) as cluster:
        assert "no workers" in cluster.run(*scoring, "--timeout", 2).finish(75).err
        cluster.scheduler.send(signal.SIGSTOP)
        assert "did not answer" in cluster.run(*scoring, "--timeout", 0.2).finish(75).err


def _pretend(library):
    import sys
    from importlib import metadata

    if library == "dask-stacking":
        sys.modules["stacking"].__version__ = "0.1"
    else:
        version = metadata.version
        metadata.version = lambda name: "0.1" if name == library else version(name)


@pytest.mark.parametrize("library", ["dask-stacking", "lightgbm"])
def test_worker_with_another_version(scoring, tmp_path, library):
    with Cluster(workers=2) as cluster:
        with Client(cluster.address, set_as_default=False) as client:
            odd = min(client.nthreads())
            client.run(_pretend, library, workers=[odd])
        job = Process("stacking", *scoring, "--scheduler-file", cluster.file)
        assert f"Worker {odd} has {library} 0.1, and this machine has" in job.finish(2).err
    assert not list(tmp_path.iterdir())


def _hide(folder):
    exists = os.stat

    def stat(path, **options):
        return exists("/absent" if str(path).startswith(folder) else path, **options)

    os.stat = stat


@pytest.mark.parametrize("hidden", ["input", "output"])
def test_worker_that_does_not_see_a_path(scoring, cards, tmp_path, hidden):
    folder = cards if hidden == "input" else tmp_path
    with Cluster() as cluster:
        with Client(cluster.address, set_as_default=False) as client:
            client.run(_hide, str(folder))
        assert f"cannot see {folder}" in cluster.run(*scoring).finish(2).err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("flags", [["--workers", 0], ["--timeout", 0], ["--memory-limit", "much"]])
def test_flags_that_make_no_sense(scoring, flags):
    assert flags[0] in Process("stacking", *scoring, *flags).finish(2).err


def _listening(processes):
    return {
        each.laddr
        for process in processes
        for each in process.net_connections()
        if each.status == "LISTEN"
    }


def _status_of(address, route):
    connection = http.client.HTTPConnection(*address, timeout=30)
    try:
        connection.request("GET", route)
        return connection.getresponse().status
    except (OSError, http.client.HTTPException):
        return None  # it speaks TLS
    finally:
        connection.close()


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_local_cluster_is_private_and_leaves_nothing(kind):
    we, environment = psutil.Process(), dict(os.environ)
    earlier, children = _listening([we]), set(we.children())
    with connect(Connection(workers=1 if kind == "processes" else None), kind) as runner:
        worker, address = runner.result(runner.submit(os.getpid)), runner.client.scheduler.address
        opened = _listening([we, *set(we.children()) - children]) - earlier
        assert {each.ip for each in opened} == {"127.0.0.1"}
        routes = "/status", "/health", "/metrics", "/info/main/workers.html", "/json/identity.json"
        assert {_status_of(each, route) for each in opened for route in routes} <= {404, None}
        if kind == "threads":
            assert address.startswith("inproc://")
        else:
            job = Process("dask-submit", address.replace("tls", "tcp"), __file__)
            assert "refused us" in job.finish(2).err
    assert (is_gone(worker), _listening([we]), dict(os.environ)) == (
        kind == "processes",
        earlier,
        environment,
    )


def test_dashboard_is_served_on_request():
    with connect(Connection(dashboard=True), "inline") as runner:
        server = runner.client.cluster.scheduler.http_server
        assert (
            server.address == "127.0.0.1"
            and _status_of((server.address, server.port), "/health") == 200
        )


@pytest.mark.parametrize("flags", [[], ["--workers", 1]], ids=["threads", "processes"])
def test_bad_input_found_by_a_local_worker_is_one_message(tmp_path, flags):
    (tmp_path / "in.parquet").write_bytes(b"PAR1 cut short")
    job = Process(
        "stacking", *train_arguments(tmp_path / "in.parquet", tmp_path / "model"), *flags
    ).finish(2)
    assert len(job.err.splitlines()) == 1 and "damaged" in job.err


@pytest.mark.parametrize("flags", [[], ["--workers", 1]], ids=["threads", "processes"])
def test_ctrl_c_does_not_wait_for_a_long_fit(cards, tmp_path, flags):
    pd.read_parquet(cards / "train.parquet", columns=["amount", "fraud"]).to_parquet(
        tmp_path / "in.parquet"
    )
    (tmp_path / "endless.py").write_text(ENDLESS)
    (tmp_path / "r.toml").write_text('learners = [{ learner = "endless.Endless" }]')
    command = (
        "stacking",
        "train",
        "in.parquet",
        "--target",
        "fraud",
        "--recipe",
        "r.toml",
        "--out",
        "model",
        *flags,
    )
    with Process(*command, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)}) as job:
        until(lambda: (tmp_path / "fitting").exists() or not job.process.is_alive())
        family = psutil.Process(job.pid).children(recursive=True)
        job.press_ctrl_c()
        job.process.join(20)  # Dask would wait 30 s
        assert job.process.exitcode == 130, job.err
        job.finish(130)
    until(lambda: all(is_gone(member.pid) for member in family))


def test_ctrl_c_while_a_local_cluster_starts(scoring):
    with Process(
        "stacking", *scoring, "--dashboard", freeze=(r"mkdir .*dask-scratch-space", 1)
    ) as job:
        assert job.until_frozen()
        job.press_ctrl_c()
        assert job.finish(130).err == "Cancelled. The same command resumes.\n"
        assert not list(job.folder.glob("stacking-*"))


ENDLESS = """
import threading
from sklearn.dummy import DummyClassifier

class Endless(DummyClassifier):
    def fit(self, X, y, sample_weight=None):
        if len(X) > 1000:
            open("fitting", "w").close()
            threading.Event().wait()
        return super().fit(X, y)
"""

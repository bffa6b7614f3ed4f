"""Workers that keep dying, freeze, pause, come late or scale away never leave a job waiting."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import dask
import psutil
import pytest
from distributed import Client, LocalCluster, Worker
from distributed.core import Status

from stacking.errors import InputError, StackingError
from stacking.progress import log
from stacking.runtime import health, link
from stacking.runtime.connecting import Connection, connect
from tests.cli.test_submitting import credentials
from tests.conftest import ROOT
from tests.runtime.test_connecting import _hide, _pretend
from tests.support.processes import COMMANDS, Cluster, Process, is_gone, until

# A scheduler may go on dialling a worker that has just died, for 30 s by default.
FEW_REDIALS = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s"}


@pytest.fixture(autouse=True)
def impatient(monkeypatch, caplog):
    monkeypatch.setattr(health, "SECONDS_BETWEEN_ROLL_CALLS", 0.1)
    monkeypatch.setattr(health, "SILENT_SECONDS", 1.5)
    monkeypatch.setattr(link, "NANNY_SECONDS", 2)
    monkeypatch.setattr(log, "propagate", True)
    caplog.set_level(logging.INFO, "stacking")


def runner_on(cluster, timeout=60):
    return connect(Connection(scheduler=cluster.address, timeout=timeout), "inline")


class TooLargeToSend:
    def __reduce__(self):
        os.kill(os.getpid(), signal.SIGKILL)


def test_result_that_kills_whoever_sends_it_stops_the_job(caplog):
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        Cluster(workers=3, env=FEW_REDIALS) as cluster,
        runner_on(cluster) as runner,
        pytest.raises(StackingError, match="TooLargeToSend lost its worker .* lack of memory"),
    ):
        runner.result(runner.submit(TooLargeToSend))
    assert caplog.text.count("was lost") == 3


def test_losses_between_results_do_not_add_up():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        Cluster(workers=3, env=FEW_REDIALS) as cluster,
        runner_on(cluster) as runner,
    ):
        holder = runner.submit(os.getpid)
        for _ in range(2):
            [pid] = runner.gather([holder])
            os.kill(pid, signal.SIGKILL)
            until(lambda: runner.link.watch() or runner.stall.losses)
        assert not is_gone(runner.gather([holder])[0])


def _freeze_once(marker):
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGSTOP)
    return "done"


def test_worker_that_freezes_in_a_task_is_dropped(tmp_path, caplog):
    with Cluster(workers=2) as cluster, runner_on(cluster, timeout=2) as runner:
        assert runner.result(runner.submit(_freeze_once, tmp_path / "frozen")) == "done"
    assert "has not answered" in caplog.text
    assert caplog.text.count("Going on without it") == 1


def test_result_on_a_frozen_worker_is_computed_again():
    with Cluster(workers=2) as cluster, runner_on(cluster, timeout=2) as runner:
        held = runner.submit(os.getpid)
        [frozen] = runner.gather([held])
        [[holder]] = runner.client.who_has([held]).values()
        [other] = runner.client.nthreads().keys() - {holder}
        os.kill(frozen, signal.SIGSTOP)
        fetched = runner.client.submit(abs, held, workers=[other])
        first, second = runner.results([held]) + runner.gather([fetched])
    assert first == second != frozen


def test_worker_that_was_frozen_before_the_job_is_dropped():
    with Cluster(workers=2) as cluster:
        cluster.workers[0].send(signal.SIGSTOP)
        with runner_on(cluster, timeout=2) as runner:
            assert runner.result(runner.submit(os.getpid)) == cluster.workers[1].pid
            assert runner.threads == 1


def _compute_with_the_gil(marker):
    exists = ctypes.PyDLL(None).access
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    while exists(bytes(marker), os.F_OK):
        pass
    sys.setswitchinterval(interval)
    return os.getpid()


def test_nanny_tells_a_busy_worker_from_a_frozen_one(tmp_path, monkeypatch):
    is_computing = link.Link._is_computing

    def end_the_task_once_asked(self, address):
        answer = is_computing(self, address)
        (tmp_path / "asked").touch()
        return answer

    monkeypatch.setattr(link.Link, "_is_computing", end_the_task_once_asked)
    with connect(Connection(workers=1), "processes") as runner:
        pid = runner.result(runner.submit(os.getpid))
        runner.link.heartbeats.limit = 1
        assert runner.result(runner.submit(_compute_with_the_gil, tmp_path / "asked")) == pid
        assert runner.result(runner.submit(_freeze_once, tmp_path / "frozen")) == "done"
        assert is_gone(pid)


def _pause(dask_worker):
    dask_worker.status = Status.paused


def test_workers_that_stay_paused_stop_the_job(monkeypatch, caplog):
    monkeypatch.setattr(health, "SECONDS_BETWEEN_LINES", 0.5)
    with Cluster() as cluster, runner_on(cluster, timeout=2) as runner:
        runner.client.run(_pause)
        with pytest.raises(StackingError, match="paused for lack of memory"):
            runner.result(runner.submit(os.getpid))
    assert "1 paused for memory" in caplog.text


def test_late_worker_with_another_version_runs_no_task(tmp_path):
    with Cluster() as cluster, runner_on(cluster) as runner:
        cluster.workers[0].kill()
        cluster.add_worker()
        until(lambda: len(runner.client.nthreads()) == 1)
        runner.client.run(_pretend, "lightgbm")
        task = runner.submit(os.mkdir, tmp_path / "ran")
        until(task.done)
        with pytest.raises(InputError, match="has lightgbm 0.1"):
            runner.gather([task])
    assert not (tmp_path / "ran").exists()


def test_late_worker_must_see_the_paths_that_still_exist(tmp_path):
    for name in ("input", "lock"):
        (tmp_path / name).touch()
    with Cluster() as cluster, runner_on(cluster) as runner:
        runner.check_paths([str(tmp_path / "input"), str(tmp_path / "lock")])
        (tmp_path / "lock").unlink()
        cluster.add_worker()
        runner.result(runner.submit(int))
        cluster.add_worker()
        late = runner.client.nthreads().keys() - runner.checked_workers
        runner.client.run(_hide, str(tmp_path), workers=list(late))
        with pytest.raises(InputError, match="cannot see .*input"):
            runner.result(runner.submit(int))


@pytest.fixture
def adaptive():
    with LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_class=Worker,
    ) as cluster:
        cluster.adapt(minimum=0, maximum=2, interval="20ms", wait_count=2)
        yield cluster


def test_adaptive_cluster_starts_for_a_job_and_shrinks_after_it(adaptive):
    with Client(adaptive), connect(Connection(), "inline") as runner:
        assert runner.result(runner.submit(abs, -3)) == 3
    until(lambda: not adaptive.scheduler.workers)


def test_adaptive_cluster_spares_the_worker_beside_a_submitted_job(adaptive, tmp_path):
    os.mkfifo(tmp_path / "go")
    (tmp_path / "job.py").write_text("print('started')\nopen('go').close()")
    with Process("dask-submit", adaptive.scheduler_address, "job.py", cwd=tmp_path) as job:
        until(lambda: job.out or not job.process.is_alive())
        until(lambda: any(worker.long_running for worker in adaptive.scheduler.workers.values()))
        assert adaptive.scheduler.workers_to_close(target=0) == []
        (tmp_path / "go").write_text("")
        job.finish()
    until(lambda: not adaptive.scheduler.workers)
    until(lambda: not any("Dask-Default" in thread.name for thread in threading.enumerate()))


def test_worker_script_brings_back_each_worker_that_the_scheduler_lost(tmp_path):
    tls = credentials(tmp_path, SCHEDULER="member", CLIENT="member")
    env = os.environ | COMMANDS | {"STACKING_CERTIFICATE": str(tmp_path / "member.pem")}
    flags = "--nworkers", "2", "--name=w", "--no-nanny", "--host", "127.0.0.1"
    with Cluster(workers=0, env=tls, protocol="tls") as cluster:
        command = ROOT / "cluster/worker.sh", cluster.address, *flags
        with subprocess.Popen(command, env=env, start_new_session=True) as script:
            try:
                until(lambda: cluster.scheduler.err.count("Register worker") == 2)
                family = psutil.Process(script.pid).children(recursive=True)
                next(member for member in family if "--name=w-1" in member.cmdline()).terminate()
                until(lambda: cluster.scheduler.err.count("Register worker") == 3)
                family = psutil.Process(script.pid).children(recursive=True)
                script.terminate()
                until(lambda: all(is_gone(member.pid) for member in family))
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(script.pid, signal.SIGKILL)

"""The scripts in jobs/ and cluster/ run, and the Docker and Kubernetes files keep their word."""

import os
import re
import runpy
import signal
import subprocess
import sys
from configparser import ConfigParser
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import psutil
import pyarrow.parquet as pq
import pytest
import yaml
from packaging.requirements import Requirement

from stacking.simulation import card_transactions, raw_transactions, segmented_tables
from tests.conftest import ROOT
from tests.support.kills import QUICK_TOML
from tests.support.processes import COMMANDS, PATIENCE, is_gone, until


@pytest.fixture
def run_job(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(ROOT / "jobs" / name, run_name="__main__")

    return run


def test_fraud_training_promotes_a_dated_folder(run_job, cards, tmp_path):
    (recipe := tmp_path / "quick.toml").write_text(QUICK_TOML)
    for day, flags in {
        "2025-03-01": ["--promote"],
        "2025-03-02": ["--promote"],
        "2025-03-03": [],
    }.items():
        run_job(
            "fraud_training.py",
            cards / "train.parquet",
            tmp_path,
            "--day",
            day,
            "--recipe",
            recipe,
            *flags,
        )
    assert (tmp_path / "current" / "model.npz").resolve() == tmp_path / "2025-03-02" / "model.npz"
    assert len(list(tmp_path.glob("2025-*/model.npz"))) == 3


def test_the_jobs_go_from_raw_transactions_to_alerts(run_job, tmp_path):
    transactions, chargebacks = raw_transactions(date(2025, 1, 1), 24)
    for day, rows in transactions.groupby(transactions.time.dt.date):
        rows.to_parquet(tmp_path / f"{day}.parquet", index=False)
    chargebacks.to_csv(tmp_path / "chargebacks.csv", index=False)
    (recipe := tmp_path / "quick.toml").write_text(QUICK_TOML)
    labels = "--labels", tmp_path / "chargebacks.csv"
    flags = "--day=2025-01-24", "--gap=2d", "--entity=terminal", "--promote", "--recipe", recipe
    run_job(
        "fraud_training.py", tmp_path / "2025-01-[01]*.parquet", tmp_path / "m", *labels, *flags
    )
    places = tmp_path / "m" / "current", tmp_path / "{date}.parquet", tmp_path / "scores"
    run_job("nightly_scoring.py", *places, *labels, "--date=2025-01-24", "--alerts=5")
    alerts = pd.read_parquet(tmp_path / "scores" / "date=2025-01-24" / "_alerts.parquet")
    assert alerts.reason_1_value.str.contains("this (?:card|terminal)").any()


def test_segmented_training_scores_its_test_table(run_job, tmp_path):
    train, test = segmented_tables(segments=2, rows=(200, 100), columns=8)
    pq.write_table(train, tmp_path / "train.parquet")
    pq.write_table(test.drop_columns("target"), tmp_path / "test.parquet")
    tables = tmp_path / "train.parquet", tmp_path / "test.parquet"
    run_job("segmented_training.py", *tables, tmp_path / "run", "--recipe", "segmented-nightly")
    assert list(pd.read_csv(tmp_path / "run" / "scores.csv").id) == test["id"].to_pylist()


def test_nightly_job_on_the_local_cluster_with_the_installed_commands(cards, tmp_path):
    yesterday = datetime.now(UTC).date() - timedelta(1)
    for day in (yesterday, yesterday + timedelta(1)):  # midnight may pass
        card_transactions(day, 1, per_day=3000).to_parquet(tmp_path / f"{day}.parquet")
    env = os.environ | COMMANDS | {"STACKING_CERTIFICATE": f"{tmp_path}/keys/local.pem"}
    start = [ROOT / "cluster/local.sh", tmp_path / "keys", "--nworkers=1", "--no-nanny"]
    cluster = subprocess.Popen(start, env=env, start_new_session=True)
    try:
        submit = (
            ROOT / "cluster/with-tls.sh",
            "dask-submit",
            "--scheduler-file",
            tmp_path / "keys/scheduler.json",
        )
        job = (
            ROOT / "jobs/nightly_scoring.py",
            cards / "model",
            "{date}.parquet",
            "scores",
            "--alerts=5",
        )
        done = subprocess.run(
            [*submit, *job], env=env, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == 0 and done.stdout.endswith("(3,000 rows scored, 5 alerts)\n"), (
            done.stderr
        )
        family = psutil.Process(cluster.pid).children(recursive=True)
        assert {each.laddr.ip for member in family for each in member.net_connections()} == {
            "127.0.0.1"
        }
        assert (tmp_path / "keys/local.key").stat().st_mode & 0o077 == 0
        cluster.terminate()
        until(lambda: all(is_gone(member.pid) for member in family))
    finally:
        with suppress(ProcessLookupError):
            os.killpg(cluster.pid, signal.SIGKILL)
        cluster.wait()


def test_slurm_launcher_with_stand_ins_for_sbatch_and_scancel(tmp_path):
    stand_ins = {
        "sbatch": 'eval "exec $(grep dask_worker "$1")" >worker.log 2>&1 &\necho $! | tee job',
        "scancel": 'kill "$1"',
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "job.py").write_text(
        "import os\nprint(os.environ['DASK_SCHEDULER_ADDRESS'])\nraise SystemExit(9)"
    )
    loopback = next(
        name
        for name, own in psutil.net_if_addrs().items()
        if any(a.address == "127.0.0.1" for a in own)
    )
    launch = (
        sys.executable,
        ROOT / "cluster/slurm.py",
        "--jobs=1",
        "--cores=1",
        f"--interface={loopback}",
    )
    env = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{COMMANDS['PATH']}"}
    done = subprocess.run(
        [*launch, "dask-submit", "job.py"],
        env=env,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (done.returncode, done.stdout[:16]) == (9, "tls://127.0.0.1:"), done.stderr
    assert not list(tmp_path.glob(".dask-keys-*"))
    until(lambda: is_gone(int((tmp_path / "job").read_text())))


def test_containers_run_our_tls_scripts_and_publish_no_port():
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    assert not any("ports" in service for service in services.values())
    spec = yaml.safe_load((ROOT / "cluster/daskjob.yaml").read_text())["spec"]
    pods = [role["spec"] for role in (spec["job"], *spec["cluster"]["spec"].values())]
    commands = [services[name]["command"] for name in ("scheduler", "worker", "job")]
    for command in commands + [pod["containers"][0]["args"] for pod in pods]:
        assert os.access(ROOT / command[0], os.X_OK)
        assert "with-tls.sh" in command[0] + (ROOT / command[0]).read_text()
    assert re.findall(r"^USER (\d+)", (ROOT / "docker/Dockerfile").read_text(), re.MULTILINE) == [
        "10001"
    ]


def test_mounting_the_claim_changes_no_file():
    spec = yaml.safe_load((ROOT / "cluster/daskjob.yaml").read_text())["spec"]
    for role in (spec["job"], *spec["cluster"]["spec"].values()):
        assert "fsGroup" not in role["spec"]["securityContext"]
        [secret] = [volume["secret"] for volume in role["spec"]["volumes"] if "secret" in volume]
        assert secret["defaultMode"] & 0o004  # root owns it


@pytest.mark.parametrize(("hour", "status"), [("02", 0), ("09", 0), ("23", 0), ("00", 1)])
def test_service_retries_until_the_day_changes(tmp_path, hour, status):
    unit = ConfigParser(strict=False, interpolation=None)
    unit.read(ROOT / "cluster/stacking-nightly.service")
    assert unit["Unit"]["StartLimitIntervalSec"] == "0"
    (tmp_path / "date").write_text(f"#!/bin/sh\necho {hour}\n")
    (tmp_path / "date").chmod(0o755)
    guard = unit["Service"]["ExecStartPre"].replace("$$", "$").replace("%%", "%")
    assert subprocess.run(guard, shell=True, env={"PATH": str(tmp_path)}).returncode == status


def test_image_pins_every_dependency():
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    needed = (
        f"{setup['options']['install_requires']}\n{setup['options.extras_require']['s3']}".split()
    )
    pins = dict(
        re.findall(
            r"^([\w.-]+)==(\S+)", (ROOT / "docker/requirements.txt").read_text(), re.MULTILINE
        )
    )
    for requirement in map(Requirement, needed):
        assert pins[requirement.name.lower()] in requirement.specifier

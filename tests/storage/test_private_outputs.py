"""Outputs, and the work beside them, are open to nobody new. A promoted model is never lost."""

import os
import stat
import struct
import subprocess
import sys

import pandas as pd
import pytest

import stacking
from stacking import CheckFailed, InputError, jobs
from stacking.storage.access import ACL, DEFAULT_ACL
from stacking.storage.checkpoints import Checkpoints
from stacking.storage.publishing import output_at
from tests.conftest import QUICK
from tests.support.kills import contents

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act for other users")
DRIVER, WORKER, TEAM = 4001, 4002, 4100


@pytest.fixture(autouse=True)
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def score(cards, out, **options):
    return stacking.score(cards / "model", cards / "night.parquet", out, **options)


def test_private_csv_stays_private_with_its_side_files_and_stopped_page(cards, tmp_path):
    score(cards, out := tmp_path / "s.csv")
    assert mode(out) == 0o644
    out.chmod(0o600)
    score(cards, out, alerts=3)
    with pytest.raises(CheckFailed):
        score(cards, out, min_rows=10**6)
    assert [mode(path) for path in tmp_path.iterdir()] == [0o600] * 6


@as_root
@pytest.mark.skipif(sys.platform != "linux", reason="POSIX ACLs")
def test_folder_keeps_its_group_and_acl(cards, tmp_path):
    score(cards, out := tmp_path / "s")
    # The owner, one more user, the group, the mask and others.
    entries = [(1, 7, -1), (2, 5, WORKER), (4, 0, -1), (16, 5, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    os.chown(out, -1, TEAM)
    out.chmod(0o2750)
    try:
        for name in (ACL, DEFAULT_ACL):
            os.setxattr(out, name, acl)
    except OSError:
        pytest.skip("this file system has no ACLs")
    for path in out.iterdir():
        path.chmod(0o640)
    score(cards, out, alerts=3)
    with pytest.raises(CheckFailed):
        score(cards, out, min_rows=10**6)
    assert (mode(out), out.stat().st_gid) == (0o2750, TEAM)
    assert os.getxattr(out, ACL) == os.getxattr(out, DEFAULT_ACL) == acl
    for path in [*out.iterdir(), tmp_path / "_s.stopped.html"]:
        assert (mode(path), path.stat().st_gid) == (0o640, TEAM)
        assert struct.pack("<HHi", *entries[1]) in os.getxattr(path, ACL)


def test_profile_page_keeps_its_mode(cards, tmp_path):
    jobs.profile(cards / "night.parquet", out=(page := tmp_path / "p.html"))
    page.chmod(0o600)
    jobs.profile(cards / "night.parquet", out=page)
    assert mode(page) == 0o600


@pytest.mark.parametrize(
    ("umask", "above", "expected"),
    [(0o022, 0o755, 0o700), (0o002, 0o755, 0o700), (0o002, 0o2775, 0o2770), (0, 0o777, 0o770)],
)
def test_work_is_open_only_to_those_who_may_write_it(tmp_path, umask, above, expected):
    tmp_path.chmod(above)
    (tmp_path / "model").mkdir(0o700)
    os.umask(umask)
    with output_at(tmp_path / "model", "model").opened() as output:
        output.staging()
        assert mode(tmp_path / ".model.staging") == expected
    Checkpoints(str(tmp_path / "fits")).get_or_compute("key", lambda: 1)
    assert mode(tmp_path / "fits") == expected
    assert mode(tmp_path / "fits" / "key.checkpoint") == expected & 0o666


TWO_USERS = f"""
import os, tempfile
from stacking.storage.parts import write_bytes
from stacking.storage.publishing import output_at
from stacking.runtime.runner import Threads

def become(user):
    os.seteuid(0)
    os.seteuid(user)

with tempfile.TemporaryDirectory() as folder:
    os.chown(folder, {DRIVER}, {TEAM})
    os.chmod(folder, 0o2770)
    os.setgroups([{TEAM}])
    os.umask(0o002)
    out = folder + "/s.csv"
    for user in (0, {WORKER}):  # the first round does the imports
        with output_at(out, "scores", single_file=True).opened() as output:
            staged = output.staging() + "/part"
            become(user)
            write_bytes(staged, b"%d" % user)
            become(user and {DRIVER})
            output.publish({{"s.csv": staged}}, {{}})
        status = os.stat(out)
        become(0)
        for name in os.listdir(folder):
            os.chown(folder + "/" + name, {DRIVER}, {TEAM})
        os.chmod(out, 0o600)
        become({DRIVER})
    print(open(out).read(), oct(status.st_mode), status.st_uid)
    become(0)
"""


@as_root
def test_worker_of_another_user_serves_a_private_output():
    done = subprocess.run([sys.executable, "-c", TWO_USERS], capture_output=True, text=True)
    assert done.stdout.split() == [str(WORKER), "0o100600", str(DRIVER)], done.stderr


@pytest.mark.parametrize("spelling", ["current", "current/", "current/."])
def test_model_behind_a_link_is_kept(cards, tmp_path, spelling):
    model = stacking.load(cards / "model")
    model.save(tmp_path / "july")
    (tmp_path / "current").symlink_to("july")
    before = contents(tmp_path / "july")
    out = f"{tmp_path}/{spelling}"
    with pytest.raises(InputError, match="is a link"):
        stacking.train(cards / "train.parquet", "fraud", out, recipe=QUICK)
    with pytest.raises(InputError, match="is a link"):
        model.save(out)
    assert contents(tmp_path / "july") == before


def test_stopped_night_leaves_nothing_that_spark_would_read(cards, tmp_path):
    (tmp_path / "2025-02-01.parquet").symlink_to(cards / "night.parquet")
    out = tmp_path / "scores"
    with pytest.raises(CheckFailed):
        stacking.score(
            cards / "model", tmp_path / "{date}.parquet", out, date="2025-02-01", min_rows=10**6
        )
    with output_at(out / "date=2025-02-01", "scores").opened() as output:
        output.staging()
        names = os.listdir(out)
    assert len(names) == 3  # the page, staging and the lock
    assert all(name[0] == "." or (name[0] == "_" and "=" not in name) for name in names)


def test_what_is_no_path_is_refused_without_its_content(cards, tmp_path):
    frame = pd.DataFrame({"name": ["Ada Secret"] * 2, "y": [0, 1]})
    model, table, out = cards / "model", cards / "night.parquet", tmp_path / "out"
    calls = [
        lambda rows: stacking.train(rows, "y", out),
        lambda rows: stacking.train(table, "fraud", out, test=rows),
        lambda rows: jobs.compare(rows, "y", recipes=[QUICK, QUICK]),
        lambda rows: stacking.score(model, rows, out),
        lambda rows: stacking.score(model, table, out, alerts=1, exclude=rows),
        lambda rows: jobs.evaluate(rows, table),
        lambda rows: jobs.evaluate(model, rows),
        lambda rows: jobs.explain(model, rows, 1),
        lambda rows: jobs.profile(rows, out=tmp_path / "p.html"),
        stacking.load,
    ]
    for call in calls:
        for rows in (frame.to_dict("records"), frame.to_csv()):
            with pytest.raises(InputError, match="must be one path") as refusal:
                call(rows)
            assert "Secret" not in str(refusal.value)

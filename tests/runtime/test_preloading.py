"""Workers that are forked from a server are like those that start afresh, and leave nothing."""

import json
import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.support.processes import is_gone, until

JOB = """
import json, os, signal, sys
from stacking.runtime.connecting import Connection, connect
from stacking.runtime.preloading import preloading

def describe(_):
    import threadpoolctl
    return {
        "parent": os.getppid(),
        "is_preloaded": "colorsys" in sys.modules,
        "is_deaf": signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, []),
        "threads": max(pool["num_threads"] for pool in threadpoolctl.threadpool_info()),
    }

if __name__ == "__main__":
    before = dict(os.environ)
    with preloading(["colorsys"]), connect(Connection(workers=1), "processes") as runner:
        worker = runner.result(runner.submit(describe, 0))
    assert os.environ == before and worker["parent"] != os.getpid()
    print(json.dumps(worker))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")
def test_forked_workers_have_a_nannys_settings_and_nothing_from_the_working_folder(tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "distributed.py").write_text("raise SystemExit('the wrong module')")
    done = subprocess.run(
        [sys.executable, tmp_path / "job.py"],
        capture_output=True,
        text=True,
        cwd=tmp_path / "work",
        env=os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "2"},
    )
    assert done.stderr == ""
    worker = json.loads(done.stdout)
    server = worker.pop("parent")
    assert worker == {"is_preloaded": True, "is_deaf": True, "threads": 1}
    until(lambda: is_gone(server))

"""A job neither trips over the machine and the program that it runs in, nor disturbs them."""

import os
import shutil
import subprocess
import sys

import pandas as pd

from tests.conftest import ROOT, command

CALLER = """
import logging
logging.basicConfig(level=logging.INFO)
from stacking.runtime.connecting import Connection
from stacking.runtime.connecting import connect
with connect(Connection(), "threads") as runner:
    runner.result(runner.submit(int))
logging.getLogger("distributed.worker").info("the caller's own")
"""


def test_scoring_where_nothing_can_be_cached_and_the_locale_is_ascii(cards, tmp_path):
    # Files in the place of folders stop even root from writing.
    install = tmp_path / "install"
    no_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "stacking", install / "stacking", ignore=no_caches)
    for package in list(install.rglob("__init__.py")):
        (package.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    env = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    env |= {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(install), "PYTHONIOENCODING": "ascii"}
    arguments = "score", cards / "model", cards / "night.parquet", "--out", "점수"
    assert "\\uc810" in command(*arguments, env=env, cwd=tmp_path).stdout
    assert len(pd.read_parquet(tmp_path / "점수")) == 3000


def test_our_cluster_stays_out_of_the_callers_log():
    done = subprocess.run([sys.executable, "-c", CALLER], capture_output=True, text=True, cwd=ROOT)
    assert done.stderr == "INFO:distributed.worker:the caller's own\n"

"""Kill a job's driver or scheduler, and check what is left. For tests and the soak benchmark."""

import hashlib
import json
import shutil
import signal
import time
from datetime import date

from stacking.simulation import card_transactions

QUICK_TOML = """
folds = { count = 3 }
learners = [
  { learner = "lightgbm", params = { n_estimators = 25, num_leaves = 7 } },
  { learner = "logistic" },
]
"""
EVERY_STEP = r"^(?!.*__pycache__)"


def train_arguments(table, out):
    recipe = out.parent / "quick.toml"
    recipe.write_text(QUICK_TOML)
    columns = "--target", "fraud", "--id", "transaction", "--drop", "card"
    return "train", table, *columns, "--recipe", recipe, "--out", out


def contents(out):
    """What a reader finds there. Files that hold the time of day count by name alone."""
    if out.is_file():
        return out.read_bytes()
    hashes = {
        file.name: file.suffix in (".parquet", ".npz")
        and hashlib.sha256(file.read_bytes()).hexdigest()
        for file in out.iterdir()
    }
    manifest = json.loads((out / "_manifest.json").read_text())
    assert sorted(hashes) == sorted(["_manifest.json", *manifest["files"]])
    return hashes | {key: manifest.get(key) for key in ("job", "model_hash")}


class Alternating:
    """Two commands that take turns at one output, so that each run has an output to lose."""

    def __init__(self, cluster, out, commands):
        self.cluster = cluster
        self.out = out
        self.commands = commands
        self.wholes = []  # what each command publishes
        self.turn = 1
        for command in commands:
            start = time.monotonic()
            self.steps = cluster.run(*command, freeze=(EVERY_STEP, 0)).finish().steps
            self.seconds = time.monotonic() - start
            self.wholes.append(contents(out))
        assert self.wholes[0] != self.wholes[1]

    def survive(self, victim, step=None, share=None):
        """Kill before a step of the driver's, or after a share of the job's time.

        Returns which output a reader then met, "earlier" or "new", or None if the job had ended.
        """
        cluster = self.cluster
        self.turn = 1 - self.turn
        command = self.commands[self.turn]
        new = self.wholes[self.turn]
        shutil.rmtree(self.out.parent / ".stacking-checkpoints", ignore_errors=True)
        with cluster.run(*command, freeze=step and (EVERY_STEP, step)) as driver:
            if not step:
                driver.process.join(share * self.seconds)
            if not (driver.until_frozen() if step else driver.process.is_alive()):
                driver.finish()
                assert contents(self.out) == new
                return None
            if victim == "scheduler":
                cluster.scheduler.kill()
                driver.send(signal.SIGCONT)
                while cluster.workers:
                    cluster.workers.pop().kill()  # they would end by themselves, but slowly
                cluster.start_scheduler()
                cluster.add_worker()
                driver.finish(0, 75)
        met = contents(self.out)
        assert met in self.wholes, "a part or a mixture"
        assert met == new or driver.process.exitcode != 0
        cluster.run(*command).finish()
        assert contents(self.out) == new
        assert not list(self.out.parent.glob(f".{self.out.name}.*")), "staging or a lock was left"
        return "new" if met == new else "earlier"


def alternating_jobs(cluster, folder):
    """Training, scoring to a folder and scoring to a CSV file, by name."""
    tables = [folder / f"{seed}.parquet" for seed in range(2)]
    for seed, table in enumerate(tables):
        card_transactions(date(2025, 1, 1), 12, per_day=500, seed=seed).to_parquet(table)
    jobs = {
        "train": Alternating(
            cluster,
            folder / "model",
            [train_arguments(table, folder / "model") for table in tables],
        )
    }
    model = shutil.copytree(folder / "model", folder / "kept")
    for name, out in {"score": folder / "scores", "score to CSV": folder / "scores.csv"}.items():
        commands = [
            ("score", model, table, "--partition-rows", 1500, "--out", out) for table in tables
        ]
        jobs[name] = Alternating(cluster, out, commands)
    return jobs

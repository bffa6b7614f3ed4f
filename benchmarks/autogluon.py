"""Train AutoGluon on a public table. The work folder keeps finished runs: all take 40 minutes."""

import json
import shutil

from benchmarks.harness import WORK, peer_python, run

PRESETS = {"best_quality": 150, "medium_quality": 120}


def command(job, **arguments):
    python = peer_python(
        "autogluon", "autogluon.tabular[lightgbm,catboost,xgboost]", "torch==2.13.0"
    )
    return python, "benchmarks/peers/autogluon_peer.py", job, json.dumps(arguments, default=str)


def trained(table, preset):
    """The folder with AutoGluon's model, its test scores and the measurements of its training."""
    folder = WORK / "autogluon" / f"{table.name}-{preset}"
    if not (folder / "run.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        common = {"model": folder / "model", "categorical": table.categorical}
        meaning = {"target": table.target, "task": table.task, "drop": table.id + table.drop}
        limits = {"preset": preset, "seconds": PRESETS[preset]}
        training = run(*command("train", table=table.path("train"), **common, **meaning, **limits))
        run(*command("score", table=table.path("test"), out=folder / "scores.parquet", **common))
        (folder / "run.json").write_text(
            json.dumps({"seconds": training.seconds, "peak_mib": training.peak_mib})
        )
    return folder


def scoring(table, rows):
    """A run of `best_quality` on drawn rows. It prints its seconds, less those of loading."""
    files = {"model": trained(table, "best_quality") / "model", "table": table.drawn(rows)}
    return run(
        *command(
            "score",
            **files,
            out=WORK / "autogluon" / "scores.parquet",
            categorical=table.categorical,
        )
    )

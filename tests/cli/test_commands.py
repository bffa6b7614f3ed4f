"""The command line, as real processes."""

import shutil
import subprocess
import sys
import zipfile

import pandas as pd
from sklearn.metrics import roc_auc_score

from tests.conftest import ROOT, command
from tests.support.tables import number_table


def test_the_demo_then_every_command_on_its_results(tmp_path):
    shown = command("demo", cwd=tmp_path).stdout
    assert all(
        words in shown
        for words in ("average precision", "stack", "mean", "fit time", "stacking-demo/scores")
    )
    model = tmp_path / "stacking-demo" / "model"
    data = tmp_path / "stacking-demo" / "data"
    night = pd.read_parquet(data / "2025-03-10.parquet")
    assert list(night) == ["transaction", "time", "card", "terminal", "amount"]
    assert {
        "model.npz",
        "meta_train.parquet",
        "meta_test.parquet",
        "metrics.json",
        "report.html",
    } < {path.name for path in model.iterdir()}
    scored = tmp_path / "stacking-demo" / "scores" / "date=2025-03-10"
    scores = pd.read_parquet(scored)
    assert list(scores) == ["transaction", "card", "score", "prediction"]
    assert scores.transaction.equals(night.transaction)
    alerts = pd.read_parquet(scored / "_alerts.parquet")
    assert alerts.reason_1_value.str.contains("this (?:card|terminal)").any()

    chargebacks = pd.read_csv(data / "chargebacks.csv").transaction
    night["fraud"] = night.transaction.isin(chargebacks).astype(int)
    assert roc_auc_score(night.fraud, scores.score) > 0.9
    night.to_parquet(tmp_path / "labelled.parquet")
    judged = command("evaluate", scored, tmp_path / "labelled.parquet").stdout
    assert "top 10 a day, per card" in judged
    assert "terminal labels" in command("inspect", model).stdout
    row = model, data / "2025-03-10.parquet", "--row", alerts.transaction[0]
    assert "--history" in command("explain", *row, status=3).stderr
    given = "--history", data / "*.parquet", "--labels", data / "chargebacks.csv"
    explained = command("explain", *row, *given, "--json")
    assert explained["reasons"][0]["value"] == alerts.reason_1_value[0]


def test_bad_input_exits_2_with_one_message(cards, tmp_path):
    done = command(
        "train", cards / "train.parquet", "--target", "frad", "--out", tmp_path / "m", status=2
    )
    assert (
        done.stderr
        == f"Error: {cards / 'train.parquet'} has no column 'frad'. Did you mean 'fraud'?\n"
    )
    assert not list(tmp_path.iterdir())
    (tmp_path / "model.npz").write_bytes((cards / "model" / "model.npz").read_bytes()[:-100])
    assert (
        "model.npz is damaged"
        in command(
            "score", tmp_path, cards / "night.parquet", "--out", tmp_path / "s", status=2
        ).stderr
    )


def test_compare_prints_paired_intervals(cards, tmp_path):
    for name, steps in (("raw", ""), ("logged", 'steps = [{step = "log1p"}]\n')):
        (tmp_path / f"{name}.toml").write_text(f'{steps}learners = [{{learner = "logistic"}}]\n')
    recipes = "--recipe", tmp_path / "raw.toml", "--recipe", tmp_path / "logged.toml"
    shown = command(
        "compare",
        cards / "train.parquet",
        "--target",
        "fraud",
        "--test",
        cards / "night.parquet",
        *recipes,
    ).stdout
    assert "test, against raw" in shown and "difference (95%)" in shown


def test_the_wheel_holds_the_whole_package_and_both_commands(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT / "stacking", source / "stacking", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    expected = {
        str(path.relative_to(source)) for path in (source / "stacking").rglob("*") if path.is_file()
    }
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        source,
    ]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
        scripts = wheel.read(
            next(name for name in wheel.namelist() if name.endswith("entry_points.txt"))
        ).decode()
    assert "stacking = " in scripts and "dask-submit = " in scripts


def test_a_logistic_regressions_strength_raises_no_warning(tmp_path):
    number_table(300).to_parquet(tmp_path / "train.parquet")
    (tmp_path / "recipe.toml").write_text(
        '[[learners]]\nlearner = "logistic"\n'
        'params = { C = 0.1, l1_ratio = 1, solver = "liblinear" }'
    )
    flags = "--target", "y", "--recipe", "recipe.toml", "--out", "model"
    assert "Warning" not in command("train", "train.parquet", *flags, cwd=tmp_path).stderr

"""The command line, as real processes."""

import shutil
import subprocess
import sys
import zipfile

from tests.conftest import ROOT, command
from tests.support.tables import number_table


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

"""What the manual and `--help` tell a newcomer to do works."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

import stacking
from stacking.check_names import SCORING_CHECKS
from stacking.cli.main import main
from tests.conftest import command

ROOT = Path(stacking.__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The folder in which its commands have run, the demo first, and all that they printed."""
    tmp_path = tmp_path_factory.mktemp("tutorial")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.S)
    alias = f'stacking() {{ {shlex.quote(sys.executable)} -m stacking "$@"; }}\n'
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    script = ["bash", "-ec", alias + "".join(blocks)]
    done = subprocess.run(script, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return tmp_path / "stacking-demo", done.stdout


def test_the_demo_then_every_command_on_its_results(tutorial, tmp_path):
    folder, shown = tutorial
    assert all(
        words in shown
        for words in ("average precision", "stack", "mean", "fit time", "stacking-demo/scores")
    )
    model = folder / "model"
    data = folder / "data"
    night = pd.read_parquet(data / "2025-03-10.parquet")
    assert list(night) == ["transaction", "time", "card", "terminal", "amount"]
    assert {
        "model.npz",
        "meta_train.parquet",
        "meta_test.parquet",
        "metrics.json",
        "report.html",
    } < {path.name for path in model.iterdir()}
    scored = folder / "scores" / "date=2025-03-10"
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


def test_the_tutorial_ends_with_a_promoted_challenger(tutorial):
    folder, _ = tutorial
    assert (folder / "models" / "current").resolve().name == "history"
    week = pd.read_parquet(folder / "nights").query("date != '2025-03-01'")
    frauds = pd.read_csv(folder / "data" / "chargebacks.csv").transaction
    fraud_amount = week.amount[week.transaction.isin(frauds)].sum()
    reviewed = stacking.evaluate(
        folder / "nights",
        labels=folder / "data" / "chargebacks.csv",
        date="2025-02-08..2025-02-14",
        amount="amount",
    )
    amounts = reviewed["budget"]["owners"]["all"]["amount"]
    assert amounts["caught"] + amounts["missed"] == pytest.approx(fraud_amount)


@pytest.mark.parametrize("name", main.commands)
def test_help_shows_an_example_that_parses(name):
    subcommand = main.commands[name]
    program, given_name, *arguments = shlex.split(subcommand.example.replace("\\\n", ""))
    assert (program, given_name) == ("stacking", name)
    subcommand.make_context(name, arguments)
    shown = CliRunner().invoke(main, [name, "--help"]).output
    assert shown.index("Example:") < shown.index("Options:")


def test_help_lists_the_checks():
    shown = CliRunner().invoke(main, ["score", "--help"]).output
    assert all(check in shown for check in SCORING_CHECKS)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"

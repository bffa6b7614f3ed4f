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

import stacking
from stacking.check_names import SCORING_CHECKS
from stacking.cli.main import main

ROOT = Path(stacking.__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_tutorial_ends_with_a_promoted_challenger(tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.S)
    command = f'stacking() {{ {shlex.quote(sys.executable)} -m stacking "$@"; }}\n'
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    script = ["bash", "-ec", command + "".join(blocks)]
    done = subprocess.run(script, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    folder = tmp_path / "stacking-demo"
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
    command = main.commands[name]
    program, given_name, *arguments = shlex.split(command.example.replace("\\\n", ""))
    assert (program, given_name) == ("stacking", name)
    command.make_context(name, arguments)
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

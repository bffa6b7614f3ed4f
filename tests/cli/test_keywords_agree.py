"""A flag, a Python keyword and a recipe's key are one thing under one name."""

import inspect
import pydoc
import subprocess
import sys
from dataclasses import fields

import pytest

import stacking
from stacking import InputError, jobs
from stacking.cli.main import main
from stacking.keywords import ClusterKeywords, FormatKeywords, MethodKeywords, TrainingKeywords
from stacking.recipes.recipe import Recipe
from stacking.runtime.connecting import Connection
from stacking.tables.formats import Formats

READING_JOBS = ["train", "compare", "score", "evaluate", "explain", "profile"]


@pytest.mark.parametrize("name", [*READING_JOBS, "inspect"])
def test_a_job_takes_the_flags_of_its_command(name):
    flags = {flag.name for flag in main.commands[name].params} - {"as_json"}
    keywords = set(inspect.signature(getattr(jobs, name)).parameters)
    without_flag = set()
    if name in ("train", "compare"):
        without_flag = {"processes", *MethodKeywords.__annotations__}
    assert keywords == flags | without_flag


def test_each_group_has_the_fields_of_what_it_fills():
    assert list(ClusterKeywords.__annotations__) == [field.name for field in fields(Connection)]
    assert list(FormatKeywords.__annotations__) == [field.name for field in fields(Formats)]
    for_recipe = TrainingKeywords.__annotations__.keys() - ClusterKeywords.__annotations__.keys()
    assert for_recipe | {"target"} == Recipe.model_fields.keys()


@pytest.mark.parametrize("name", READING_JOBS)
def test_help_shows_every_keyword_with_its_type(name):
    shown = pydoc.render_doc(getattr(stacking, name), renderer=pydoc.plaintext)
    assert "workers: int | None = None" in shown
    assert "delimiter: str | None = None" in shown
    assert "**" not in shown


@pytest.mark.parametrize("name", READING_JOBS)
def test_a_misspelt_keyword_is_refused_before_anything_is_read(name):
    with pytest.raises(InputError, match="no option 'wrokers'. Did you mean 'workers'"):
        getattr(stacking, name)("no-such-file", wrokers=2)


def test_the_commands_start_without_a_training_library_or_a_recipe():
    program = "import sys, stacking.cli.main, stacking.scoring.nights; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    imported = set(done.stdout.split())
    assert "stacking.jobs" in imported
    assert not imported & {"stacking.training", "pydantic", "sklearn", "distributed"}

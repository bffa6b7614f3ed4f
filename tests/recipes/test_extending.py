"""A recipe builds on another, and a learner takes part only where it can."""

import pytest

from stacking import InputError, jobs
from stacking.recipes.recipe import load_recipe
from tests.conftest import train_on
from tests.support.tables import number_table

ABSENT = {"learner": "no_such_library.Booster", "when": {"installed": "no_such_library"}}


def names(recipe):
    return [learner.name_or_default for learner in recipe.learners]


def test_keys_override_and_learners_are_appended():
    default = load_recipe("default", {})
    recipe = load_recipe({"extends": "default", "repeats": 2, "learners": [{"learner": "qda"}]}, {})
    assert recipe.learners[:-1] == default.learners
    assert names(recipe)[-1] == "qda"
    assert recipe.repeats == 2
    assert recipe.steps == default.steps


def test_a_learner_replaces_all_of_its_name_and_paths_start_at_each_file(tmp_path):
    (tmp_path / "team").mkdir()
    (tmp_path / "team" / "root.toml").write_text(
        'seed = 4\nlearners = [{ learner = "knn" }, { learner = "svc", name = "a" },'
        '{ learner = "qda" }, { learner = "mlp", name = "a" }]'
    )
    (tmp_path / "team" / "base.toml").write_text('extends = "root.toml"')
    (tmp_path / "mine.toml").write_text(
        'extends = "team/base.toml"\nlearners = [{ learner = "logistic", name = "a" },'
        '{ learner = "knn", params = { n_neighbors = 2 } }]'
    )
    recipe = load_recipe(tmp_path / "mine.toml", {})
    assert [learner.learner for learner in recipe.learners] == ["knn", "logistic", "qda"]
    assert recipe.learners[0].params == {"n_neighbors": 2}
    assert recipe.seed == 4


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ('extends = "./mine.toml"', "in a circle: base extends mine extends base"),
        ('extends = "base.toml"', "in a circle: base extends base"),
        ('extends = "defualt"', "no built-in recipe.*defualt.*Did you mean 'default'"),
        ("extends = 3", "Recipe base, extends: give one"),
        ("repeat = 2", "Recipe base: there is no key 'repeat'"),
        ('time_limit = "soon"', "Recipe base, time_limit: .*such as 90s"),
        ("time_limit = 0", "above 0"),
        ('learners = [{ learner = "knn", when = { installed = "a-b" } }]', "is imported by"),
    ],
)
def test_a_mistake_in_the_extended_recipe_is_named(tmp_path, base, message):
    (tmp_path / "base.toml").write_text(base)
    (tmp_path / "mine.toml").write_text('extends = "base.toml"')
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "mine.toml", {})


def test_when_goes_by_libraries_and_columns(tmp_path):
    learners = [
        ABSENT,
        {"learner": "logistic", "when": {"installed": "sklearn", "min_columns": 4}},
        {"learner": "qda", "when": {"max_columns": 4}},
        {"learner": "knn", "when": {"min_columns": 5}},
        {"learner": "svc", "when": {"max_columns": 3}},
    ]
    summary = train_on(number_table(), tmp_path, recipe={"learners": learners})
    assert [learner["name"] for learner in summary["learners"]] == ["logistic", "qda", "stack"]
    assert summary["skipped"] == {"Booster": "no_such_library is not installed"}
    assert jobs.inspect(tmp_path / "model")["skipped"] == summary["skipped"]


def test_a_recipe_whose_libraries_are_all_absent_says_so(tmp_path):
    with pytest.raises(InputError, match="can run, as no_such_library is not installed"):
        train_on(number_table(), tmp_path, recipe={"learners": [ABSENT]})

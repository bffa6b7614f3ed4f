"""A mistake in a recipe or a table gets one message, and leaves nothing behind."""

import pytest

import stacking
from stacking.recipes.recipe import built_in_names, load_recipe
from stacking.training.level_plans import check_recipe
from tests.conftest import QUICK, train_on
from tests.support.tables import mixed_table


def learner(name, **spec):
    return {"learners": [{"learner": name, **spec}]}


@pytest.mark.parametrize("name", built_in_names())
def test_built_in_recipes_are_valid(name):
    recipe = load_recipe(name, {})
    check_recipe(recipe)
    assert recipe.learners


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("creditcrad", "Did you mean 'creditcard'"),
        ({"repeat": 2}, "no key 'repeat'. Did you mean 'repeats'"),
        ({"folds": {"cuont": 2}}, "folds: there is no key 'cuont'. Did you mean 'count'"),
        ({"folds": {"count": 1}}, "folds count: 1 is not .* from 2 to 100"),
        ({"steps": [{"step": "smoet"}]}, "Did you mean 'smote'"),
        ({"steps": [{"step": "iqr", "colums": ["a"]}]}, "step iqr: .*Did you mean 'columns'"),
        ({"steps": [{"step": "log1p", "columns": ["amont"]}]}, "Did you mean 'amount'"),
        ({"steps": [{"step": "log1p", "columns": ["shop"]}]}, "'shop' has categories"),
        ({"steps": [{"step": "iqr", "columns": ["a"], "within": "fraud"}]}, "Choose from: all"),
        (learner("lightbgm"), "Did you mean 'lightgbm'"),
        (
            learner("lightgbm", params={"num_leafs": 3}),
            "no parameter 'num_leafs'. Did you mean 'num_lea",
        ),
        (learner("logistic", params={"C": -1}), "'C' parameter .* must be"),
        (learner("knn", search={"params": {"n_neighbours": [1]}}), "Did you mean 'n_neighbors'"),
        (learner("no_such.Thing"), "cannot import no_such.Thing"),
        (learner("subprocess.Popen"), "not a scikit-learn estimator"),
        (learner("sklearn.linear_model.Ridge"), "is a regressor"),
        (learner("knn") | {"weight": "size"}, "knn cannot take row weights"),
        ({"meta": {"reads": [3]}}, "can read"),
        ({"threshold": "cost"}, "go together"),
        ({"threshold": "best"}, "is not f1"),
        ({"gap": "7d"}, "Name the column with `time=`"),
        ({"positive": "fraud"}, "no label 'fraud'"),
        ({"drop": ["amont"]}, "no column 'amont'. Did you mean 'amount'"),
    ],
)
def test_mistakes_in_a_recipe(tmp_path, recipe, message):
    with pytest.raises(stacking.InputError, match=message):
        train_on(mixed_table(200).assign(size=1.0), tmp_path, recipe=recipe)
    assert [path.name for path in tmp_path.iterdir()] == ["train.parquet"]


@pytest.mark.parametrize(
    ("positives", "message"),
    [(0, "'y' of .*train.parquet has one class"), (2, "2 rows of class 1, fewer than the 3 folds")],
)
def test_too_few_positives(tmp_path, positives, message):
    with pytest.raises(stacking.InputError, match=message):
        train_on(
            mixed_table(200).assign(y=lambda frame: (frame.index < positives).astype(int)), tmp_path
        )


def test_a_flag_wins_over_the_recipe_file(tmp_path):
    (tmp_path / "own.toml").write_text(
        'target = "y"\ndrop = ["a"]\nid = "shop"\n[[learners]]\nlearner = "logistic"\n'
    )
    result = train_on(mixed_table(200), tmp_path, None, tmp_path / "own.toml", drop=["b"])
    assert result["recipe"] == "own" and result["features"] == ["a", "c", "d", "amount", "colour"]


def test_a_failing_learner_names_itself_and_costs_no_finished_fit(tmp_path):
    frame = mixed_table(300)
    failing = {"learner": "knn", "params": {"n_neighbors": 250}, "name": "wide"}
    good = {"learner": "random_forest", "params": {"n_estimators": 3}}
    with pytest.raises(stacking.StackingError, match=r"Learner wide on fold \d failed: .*250"):
        train_on(frame, tmp_path, recipe=QUICK | {"learners": [failing, good]})
    assert not (tmp_path / "model").exists()
    assert train_on(frame, tmp_path, recipe=QUICK | {"learners": [good]})["fits"]["reused"] == 3

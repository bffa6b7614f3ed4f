"""A user's own learner must see the table as it would in scikit-learn, and never fail at night."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import stacking
from stacking.errors import InputError
from stacking.learners.families.linear import Linear
from stacking.model.opaque import Opaque
from stacking.model.stack import Stack
from tests.learners.problems import SETTING, fit_rows, form_output, problem, small_learner

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "shop": RANDOM.choice(["Web", "Till", "Phone"], 400),
        "age": RANDOM.normal(size=400),
        "amount": RANDOM.normal(size=400),
    }
)
RISK = 2 * TABLE.age + 2 * (TABLE.shop == "Web") - 1
Y = (RANDOM.random(400) < expit(RISK)).astype(int).to_numpy()
BLANKS = TABLE.assign(age=TABLE.age.mask(TABLE.index % 9 == 0))
NIGHT = pd.DataFrame({"shop": ["New", None, "Web"], "age": [0, np.nan, np.inf], "amount": np.nan})


def fit_alone(learner, table=TABLE, y=Y, **spec):
    """A stack that predicts what one fit of the learner on all rows does."""
    recipe = {"learners": [{"learner": learner, **spec}], "meta": {"learner": "mean"}}
    return stacking.StackClassifier(recipe=recipe, cv=2, refit=True).fit(table, y)


def stored_form(fitted):
    stack = Stack.from_bytes(fitted.model_.stack.to_bytes(), "model")
    return stack.levels[0].fits[0].form


def encoded(encoder, shop, age, scaler=None):
    columns = make_column_transformer((encoder, shop), (scaler or StandardScaler(), age))
    return make_pipeline(columns, LogisticRegression())


@pytest.mark.parametrize(
    ("learner", "table"),
    [
        (encoded(OneHotEncoder(), [0], [1]), TABLE),
        (encoded(OneHotEncoder(categories=[["Web", "Till", "Phone"]]), ["shop"], ["age"]), TABLE),
        (encoded(OneHotEncoder(), make_column_selector(dtype_exclude="number"), [1]), TABLE),
        (encoded(OneHotEncoder(), [0], ["age"], SimpleImputer(add_indicator=True)), BLANKS),
        (HistGradientBoostingClassifier(max_iter=5, monotonic_cst={"age": -1}), BLANKS),
        (XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1), BLANKS),
    ],
)
def test_it_predicts_what_it_does_alone_and_scores_blanks_and_new_categories(learner, table):
    fitted = fit_alone(learner, table)
    as_categories = table.astype({"shop": "category"})
    expected = clone(learner).fit(as_categories, Y).predict_proba(as_categories)
    np.testing.assert_allclose(fitted.predict_proba(table), expected, atol=1e-6)
    assert np.isfinite(fitted.predict_proba(NIGHT)).all()
    assert stored_form(fitted).frame.names == list(TABLE)


@pytest.mark.parametrize(
    "learner",
    [
        XGBClassifier(n_estimators=5, monotone_constraints=(0, -1, 0)),
        XGBClassifier(n_estimators=5, monotone_constraints={"age": -1}),
        lightgbm.LGBMClassifier(n_estimators=5, monotone_constraints=[0, -1, 0]),
        RandomForestClassifier(5, monotonic_cst=[0, -1, 0]),
    ],
)
def test_a_constraint_holds_for_the_column_that_it_names(learner):
    ages = pd.DataFrame({"shop": "Web", "age": np.linspace(-2, 2, 30), "amount": 0.0})
    assert (np.diff(fit_alone(learner).predict_proba(ages)[:, 1]) <= 1e-9).all()


class ForArrays(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.centre_ = X[:, 1].mean()
        return self

    def predict_proba(self, X):
        risk = expit(X[:, 1] - self.centre_)
        return np.column_stack([1 - risk, risk])


@pytest.mark.parametrize("table", [TABLE, BLANKS])
@pytest.mark.parametrize(
    "learner",
    [
        make_pipeline(StandardScaler(), LogisticRegression()),
        make_pipeline(make_column_transformer((StandardScaler(), [1])), LogisticRegression()),
        make_pipeline(
            make_column_transformer((SimpleImputer(), ["amount"]), ("passthrough", ["age"])),
            LogisticRegression(),
        ),
        ForArrays(),
    ],
)
def test_one_that_takes_only_numbers_gets_them_in_their_places(learner, table):
    fitted = fit_alone(learner, table)
    assert roc_auc_score(Y, fitted.predict_proba(table)[:, 1]) > 0.75
    assert np.isfinite(fitted.predict_proba(NIGHT)).all()


def test_a_lambda_is_refused_before_any_fit():
    def fail(rows):
        raise AssertionError("it was fitted")

    for function in (lambda rows: fail(rows), fail):
        with pytest.raises(InputError, match="could not be loaded again.*top of a module"):
            fit_alone(make_pipeline(FunctionTransformer(function), LogisticRegression()))


def log_loss_objective(y, margins):
    shares = expit(margins)
    return shares - y, shares * (1 - shares)


@pytest.mark.parametrize("linear_tree", [False, True])
def test_a_custom_objective_gives_margins(linear_tree):
    x, y = problem(2)
    params = {"linear_tree": linear_tree, "objective": log_loss_objective}
    learner = small_learner("lightgbm", 2, params)
    fitted = learner.fit(fit_rows(x, y, 2), SETTING)
    assert (isinstance(fitted.form, Opaque), fitted.link) == (linear_tree, "margin")
    margins = clone(learner.estimator).fit(x, y).predict(x, raw_score=True)
    np.testing.assert_allclose(fitted.form.apply(x.T)[0], margins, atol=1e-9)


def test_a_form_that_differs_from_its_library_gives_way_to_it(monkeypatch):
    x, y = problem(0)
    estimator = LinearRegression().fit(x, y)
    monkeypatch.setattr(LinearRegression, "predict", lambda self, rows: np.exp(rows @ self.coef_))
    assert isinstance(Linear.to_form(estimator, x, y, False).form, Opaque)


@pytest.mark.parametrize("times", [None, np.arange(400.0)])
def test_a_poisson_perceptron_stops_early(times):
    x, _ = problem(0)
    counts = np.random.default_rng(0).poisson(np.exp(x[:, 0])).astype(float)
    params = {"loss": "poisson", "learning_rate_init": 0.01}
    learner = small_learner("mlp", 0, params, patience=3)
    [predicted] = form_output(learner.fit(fit_rows(x, counts, 0, times=times), SETTING), x, 0)
    assert predicted.min() > 0
    assert np.corrcoef(predicted, counts)[0, 1] > 0.6


def test_xgboost_takes_patience():
    fitted = fit_alone("xgboost.XGBClassifier", params={"n_estimators": 500}, patience=3)
    assert stored_form(fitted).estimator.get_booster().num_boosted_rounds() < 100


@pytest.mark.parametrize("params", [{}, {"cat_features": ["shop"]}])
def test_catboost_by_its_path_takes_parameters(params):
    params = params | {"iterations": 30, "depth": 2}
    fitted = fit_alone("catboost.CatBoostClassifier", params=params, patience=5)
    assert roc_auc_score(Y, fitted.predict_proba(TABLE)[:, 1]) > 0.8
    assert np.isfinite(fitted.predict_proba(NIGHT)).all()


@pytest.mark.parametrize("labels", [["0", "1"], ["legit", "fraud"], ["2", "1"]])
def test_class_weights_go_by_the_users_labels(labels):
    y = np.take([int(label) if label.isdigit() else label for label in labels], Y)
    weights = {labels[0]: 1, labels[1]: 50}
    fitted = fit_alone("logistic", y=y, params={"class_weight": weights})
    assert np.mean(fitted.predict(TABLE).astype(str) == labels[1]) > 0.8
    with pytest.raises(InputError, match="class_weight: 'other' is not a class"):
        fit_alone("logistic", y=y, params={"class_weight": {"other": 2}})


@pytest.mark.parametrize("sign", [1, -1])
def test_only_a_built_in_meta_model_keeps_the_targets_sign(sign):
    y = sign * np.exp(2 * TABLE.age)

    def least(meta):
        recipe = {"learners": [{"learner": "linear"}], "meta": {"learner": meta}}
        return (sign * stacking.StackRegressor(recipe=recipe).fit(TABLE, y).predict(TABLE)).min()

    assert least("weights") == 0
    assert least(LinearRegression()) < 0

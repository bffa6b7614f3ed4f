"""Every front takes a history and labels, gives the night's scores, and never scores cold."""

from datetime import date
from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import stacking
from stacking import CheckFailed, InputError, StackClassifier, StackRegressor
from stacking.simulation import raw_transactions

QUICK = {
    "folds": {"count": 2},
    "learners": [{"learner": "lightgbm", "params": {"n_estimators": 15, "num_leaves": 7}}],
}
ROLES = {"id": "transaction", "time": "time", "gap": "2d", "entity": ["card", "terminal"]}


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    """Raw rows, a model, and the scores that `score` gave the last night."""
    folder = tmp_path_factory.mktemp("bank")
    rows, chargebacks = raw_transactions(date(2025, 1, 1), 24)
    past = rows[rows.time < "2025-01-24"]
    night = rows[rows.time >= "2025-01-24"]
    past.to_parquet(folder / "past.parquet", index=False)
    chargebacks.to_csv(folder / "chargebacks.csv", index=False)
    stacking.train(past, "fraud", folder / "model", labels=chargebacks, recipe=QUICK, **ROLES)
    given = {"history": past, "labels": chargebacks}
    stacking.score(folder / "model", night, folder / "scores", alerts=3, **given)
    return SimpleNamespace(
        folder=folder,
        past=past,
        night=night,
        given=given,
        is_fraud=past.transaction.isin(chargebacks.transaction).rename("fraud"),
        model=stacking.load(folder / "model"),
        scores=pd.read_parquet(folder / "scores"),
        alerts=pd.read_parquet(folder / "scores" / "_alerts.parquet"),
    )


def test_a_loaded_model_gives_the_nights_scores(bank):
    paths = {"history": bank.folder / "past.parquet", "labels": bank.folder / "chargebacks.csv"}
    own_labels = {"history": bank.past.assign(fraud=bank.is_fraud)}
    for given in (bank.given, paths, own_labels):
        scores = bank.model.predict_proba(bank.night, **given)[:, 1]
        np.testing.assert_allclose(scores, bank.scores.score, atol=1e-6)
    assert list(bank.model.predict(bank.night, **paths)) == list(bank.scores.prediction)
    assert bank.model.transform(bank.night, **paths).shape == (len(bank.night), 1)


def test_other_forms_of_the_rows_give_the_same_scores(bank):
    expected = bank.scores.score.to_numpy()
    backwards = bank.night[::-1].set_index("transaction")
    for rows in (backwards, bank.night[bank.model.columns].to_numpy()[::-1]):
        scores = bank.model.predict_proba(rows, **bank.given)[::-1, 1]
        np.testing.assert_allclose(scores, expected, atol=1e-6)
    lazy = bank.model.predict_proba(dd.from_pandas(bank.night, npartitions=3), **bank.given)
    scores = lazy.compute()
    assert scores.index.equals(bank.night.index)
    np.testing.assert_allclose(scores["1"], expected, atol=1e-6)


def test_one_row_is_explained_as_its_alert_was(bank):
    alert = bank.alerts.iloc[0]
    row = bank.night[bank.night.transaction == alert.transaction].iloc[0]
    everything = pd.concat([bank.past, bank.night])
    explained = bank.model.explain(row, history=everything, labels=bank.given["labels"])
    assert explained["score"] == pytest.approx(alert.score)
    assert explained["reasons"][0]["value"] == alert.reason_1_value


@pytest.mark.parametrize("method", ["predict", "predict_proba", "transform", "explain"])
def test_no_method_scores_cold(bank, method):
    with pytest.raises(CheckFailed, match='accept="missing-history"'):
        getattr(bank.model, method)(bank.night)


def test_missing_labels_stop_it_unless_that_is_accepted(bank):
    with pytest.raises(CheckFailed, match="labels="):
        bank.model.predict(bank.night, history=bank.past)
    predictions = bank.model.predict(bank.night, history=bank.past, accept="stopped-labels")
    assert len(predictions) == len(bank.night)
    with pytest.raises(InputError, match="Did you mean 'stopped-labels'"):
        bank.model.predict(bank.night, accept="stoped-labels")


def test_a_model_with_no_entity_refuses_a_history(cards):
    night = pd.read_parquet(cards / "night.parquet")
    with pytest.raises(InputError, match="no use for"):
        stacking.load(cards / "model").predict(night, history=night)


def test_groups_have_importances_which_count_towards_their_entities(bank):
    groups = bank.model.importances_
    columns = dict(zip(bank.model.columns, bank.model.feature_importances_, strict=True))
    of_card = ["card activity", "amount by card", "card with terminal", "card labels"]
    assert columns["card"] == pytest.approx(sum(groups[name] for name in of_card))
    assert columns["amount"] == pytest.approx(groups["amount"])


@pytest.mark.parametrize(("honest", "stolen"), [("legit", "fraud"), (2, 1), (1, 0), (False, True)])
def test_an_estimators_history_has_the_users_own_classes(bank, honest, stolen):
    """Whatever the classes are called, and however they sort, the model is the same."""

    def fitted(y, positive, history_labels):
        is_old = bank.past.time < "2025-01-10"
        history = bank.past[is_old].assign(**history_labels)
        labels = None if history_labels else bank.given["labels"]
        stack = StackClassifier(recipe=QUICK, positive=positive, **ROLES)
        return stack.fit(bank.past[~is_old], y[~is_old], history=history, labels=labels)

    plain = fitted(bank.is_fraud.astype(int), 1, {})
    y = bank.is_fraud.map({False: honest, True: stolen})
    named = fitted(y, stolen, {"fraud": y})
    expected = plain.predict_proba(bank.night, **bank.given)[:, 1]
    for given in (bank.given, {"history": bank.past.assign(fraud=y)}):
        scores = named.predict_proba(bank.night, **given)[:, list(named.classes_).index(stolen)]
        np.testing.assert_allclose(scores, expected, atol=1e-6)
    assert named.importances_["terminal labels"] > 0
    with pytest.raises(CheckFailed):
        named.predict(bank.night)


def test_a_history_whose_labels_cannot_be_found_is_refused(bank):
    history = bank.past.assign(fraud=bank.is_fraud)
    with pytest.raises(InputError, match="name of y"):
        StackClassifier(recipe=QUICK, **ROLES).fit(bank.past, bank.is_fraud.values, history=history)


def test_a_saved_regressor_scores_a_night_as_it_predicts_it(bank, tmp_path):
    past = bank.past.assign(loss=bank.past.amount * bank.is_fraud)
    recent = past[past.time >= "2025-01-10"]
    stack = StackRegressor(recipe=QUICK, windows=["1d", "7d"], **ROLES)
    stack.fit(recent.drop(columns="loss"), recent.loss, history=past).save(tmp_path / "model")
    stacking.score(tmp_path / "model", bank.night, tmp_path / "scores", history=past)
    published = pd.read_parquet(tmp_path / "scores").prediction
    np.testing.assert_allclose(stack.predict(bank.night, history=past), published, atol=1e-5)


def test_labels_are_not_blamed_for_an_empty_night_or_a_missing_history(bank):
    assert bank.model.predict_proba(bank.night[:0], **bank.given).shape == (0, 2)
    chargebacks = bank.given["labels"]
    honest = bank.night[~bank.night.transaction.isin(chargebacks.transaction)]
    with pytest.raises(CheckFailed, match="missing-history"):
        bank.model.predict(honest, labels=chargebacks)

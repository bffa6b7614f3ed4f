"""What an estimator saves is about the class that `train` would choose."""

import json

import dask.dataframe as dd
import numpy as np
import pytest

import stacking
from stacking import InputError, LeftOutWarning, StackClassifier
from tests.conftest import QUICK, train_on
from tests.support.tables import number_table


def labelled(common, rare):
    frame = number_table(300)
    return frame.drop(columns="y"), frame.y.map({0: common, 1: rare})


@pytest.mark.parametrize(
    ("common", "rare"), [("legit", "fraud"), ("yes", "no"), (2, 1), (1, 0), (True, False)]
)
def test_it_saves_what_train_would_and_keeps_the_sorted_order(common, rare, tmp_path):
    x, y = labelled(common, rare)
    trained = train_on(x.assign(y=y), tmp_path, threshold=0.5)
    stack = StackClassifier(recipe=QUICK).fit(x, y)
    stack.save(tmp_path / "saved")
    saved = stacking.load(tmp_path / "saved")
    assert stack.positive_ == saved.classes_[1] == trained["classes"][1]
    scores = stacking.load(tmp_path / "model").predict_proba(x)[:, 1]
    np.testing.assert_allclose(saved.predict_proba(x)[:, 1], scores)

    assert list(stack.classes_) == sorted([common, rare])
    probabilities = stack.predict_proba(x)
    np.testing.assert_array_equal(stack.classes_[probabilities.argmax(axis=1)], stack.predict(x))
    assert stack.score(x, y) > 0.75

    metrics = json.loads((tmp_path / "saved" / "metrics.json").read_text())
    assert metrics["importance"] == pytest.approx(trained["importance"])
    assert "Feature importance" in (tmp_path / "saved" / "report.html").read_text()


def test_the_threshold_and_the_meta_set_are_about_the_positive_class():
    x, y = labelled("legit", "fraud")
    lazy_x = dd.from_pandas(x, npartitions=2)
    stack = StackClassifier(recipe=QUICK, threshold=0.1)
    stack.fit(lazy_x, dd.from_pandas(y, npartitions=2))
    fraud = stack.predict_proba(lazy_x).compute().iloc[:, 0]
    np.testing.assert_array_equal(stack.predict(x) == "fraud", fraud >= 0.1)
    assert np.corrcoef(stack.transform(x)[:, 0], fraud)[0, 1] > 0.5


def test_positive_may_be_named():
    x, y = labelled("legit", "fraud")
    assert StackClassifier(recipe=QUICK, positive="legit").fit(x, y).positive_ == "legit"
    with pytest.raises(InputError, match="no label 'frud' for `positive=`. Did you mean 'fraud'"):
        StackClassifier(recipe=QUICK, positive="frud").fit(x, y)


def test_it_warns_of_each_column_and_row_that_it_leaves_out():
    x, y = labelled(0, 1)
    x = x.assign(key=[f"k{row}" for row in range(300)], note=[f"n{row}" for row in range(300)])
    with pytest.warns(LeftOutWarning) as caught:
        stack = StackClassifier(recipe=QUICK).fit(x, y, sample_weight=np.arange(300) >= 7)
    starts = [str(warning.message)[:13] for warning in caught]
    assert starts == ["Column 'key' ", "Column 'note'", "7 rows have a"]
    assert caught[0].filename == __file__
    assert list(stack.feature_importances_ > 0)[-3:] == [True, False, False]

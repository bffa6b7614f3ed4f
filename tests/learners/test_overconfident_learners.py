import numpy as np
from scipy.special import expit

from stacking.learners.families.weights import Weights
from stacking.learners.learner import FitSetting
from stacking.steps.step import Columns, FitRows

ROWS = 50_000
WILD_ROWS = 12


def blend(logits, y):
    x = expit(logits)
    rows = FitRows(x=x, columns=Columns.numbered("a", 2), y=y, classes=2, inner=np.zeros(ROWS))
    setting = FitSetting(seed=0, input_kinds=["probability"] * 2, gap=0, is_one_of_many=False)
    form = Weights(name="stack").fit(rows, setting).form
    return form, form.apply(x)[0]


def test_a_learner_that_is_sure_and_wrong_of_a_few_rows_does_not_put_them_first():
    random = np.random.default_rng(0)
    truth = random.normal(-5, 2.5, ROWS)
    y = (random.random(ROWS) < expit(truth)).astype(int)
    logits = truth + random.normal(0, 0.5, (2, ROWS))
    assert np.isinf(blend(logits, y)[0].trusted).all()

    wild = np.flatnonzero((y == 0) & (truth > -1))[:WILD_ROWS]
    logits[1, wild] = 16
    form, scores = blend(logits, y)
    assert form.weights[1] > 0.3
    assert not np.isin(np.argsort(-scores)[:WILD_ROWS], wild).any()

"""Gini, KS, deciles, subgroups and the further paired intervals, against libraries."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from stacking.metrics.contests import LotSums, catch_gap
from stacking.metrics.ranking import describe_ranking, roc_auc_interval
from stacking.metrics.subgroups import Terms
from stacking.metrics.tally import Tally
from stacking.tables.keys import mix

ROWS = 2000
KEYS = mix(np.arange(ROWS))


def scored(decimals=12):
    random = np.random.default_rng(0)
    scores = random.beta(1, 5, ROWS).round(decimals)
    return scores, (random.random(ROWS) < scores).astype(float)


def curve_of(scores, y, amounts=None):
    return Tally.of(scores[None], y, 2, amounts=amounts).curves[0]


@pytest.mark.parametrize("decimals", [1, 12])
def test_gini_and_ks_with_and_without_ties(decimals):
    scores, y = scored(decimals)
    ranking = describe_ranking(curve_of(scores, y), with_amounts=False)
    assert ranking["gini"] == pytest.approx(2 * metrics.roc_auc_score(y, scores) - 1)
    assert ranking["ks"] == pytest.approx(stats.ks_2samp(scores[y == 1], scores[y == 0]).statistic)


def test_deciles_are_tenths_of_the_sorted_rows():
    scores, y = scored()
    amounts = np.arange(ROWS, dtype=float)
    tenths = np.argsort(-scores).reshape(10, -1)
    table = describe_ranking(curve_of(scores, y, amounts), with_amounts=True)["deciles"]
    expected = {
        "lift": y[tenths].mean(axis=1) / y.mean(),
        "gain": y[tenths].sum(axis=1).cumsum() / y.sum(),
        "amount": (y * amounts)[tenths].sum(axis=1),
        "lowest_score": scores[tenths].min(axis=1),
    }
    for name, values in expected.items():
        assert [decile[name] for decile in table] == pytest.approx(values)


def test_a_constant_score_has_no_lift():
    _, y = scored()
    table = describe_ranking(curve_of(np.full(ROWS, 0.2), y), with_amounts=False)["deciles"]
    assert [decile["lift"] for decile in table] == pytest.approx([1] * 10)


def test_the_interval_of_roc_auc_is_that_of_a_bootstrap():
    scores, y = scored(2)
    draws = np.random.default_rng(1).integers(ROWS, size=(300, ROWS))
    areas = [metrics.roc_auc_score(y[rows], scores[rows]) for rows in draws]
    expected = np.quantile(areas, [0.025, 0.975])
    assert roc_auc_interval(curve_of(scores, y)) == pytest.approx(expected, abs=0.008)


def test_subgroups_of_a_regression_add_up_over_partitions():
    predictions, y = scored()
    codes = np.arange(ROWS) % 3
    first, second = (
        Terms.of_losses(predictions[None, part], y[part], 0).grouped(codes[part])
        for part in (slice(700), slice(700, None))
    )
    figures = (first + second).by_code[1].figures()
    errors = (predictions - y)[codes == 1]
    assert figures["rmse"]["value"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    expected = stats.norm.interval(0.95, errors.mean(), stats.sem(errors))
    assert figures["bias"]["interval"] == pytest.approx(expected)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["accuracy", "precision", "recall", "f1"])
def test_differences_of_decisions(name, classes):
    random = np.random.default_rng(0)
    y = random.integers(classes, size=ROWS)
    is_right = random.random((2, ROWS)) < [[0.8], [0.5]]
    decided = np.where(is_right, y, random.integers(classes, size=(2, ROWS)))
    options = {"average": "macro"} if classes > 2 and name != "accuracy" else {}
    first, second = (getattr(metrics, f"{name}_score")(y, side, **options) for side in decided)
    gap = LotSums.of_decisions(decided, y, classes, KEYS).gap(name)
    assert gap["difference"] == pytest.approx(first - second)
    assert gap["verdict"] == "better"


@pytest.mark.parametrize(
    ("name", "oracle"), [("mae", metrics.mean_absolute_error), ("r2", metrics.r2_score)]
)
def test_differences_of_errors(name, oracle):
    random = np.random.default_rng(0)
    y = random.normal(size=ROWS)
    predictions = y + random.normal(size=(2, ROWS)) * [[0.5], [0.7]]
    gap = LotSums.of_errors(predictions, y, KEYS).gap(name)
    assert gap["difference"] == pytest.approx(oracle(y, predictions[0]) - oracle(y, predictions[1]))
    assert gap["verdict"] == "better"


@pytest.mark.parametrize(("won", "lost"), [(5, 0), (6, 0), (30, 20), (40, 20)])
def test_catches_are_judged_as_by_the_sign_test(won, lost):
    shared = np.arange(1000, 1100)
    keys = np.concatenate([np.arange(won + lost), shared, shared])
    gains = np.repeat([1.0, -1.0, 1.0, -1.0], [won, lost, 100, 100])
    is_clear = stats.binomtest(won, won + lost).pvalue < 0.05
    assert (catch_gap("recall_at_budget", keys, gains)["verdict"] == "better") == is_clear


def test_one_large_amount_wins_no_contest():
    gap = catch_gap("amount_caught", np.arange(4), np.array([1e6, 10, 10, -10]))
    assert gap["verdict"] == "no clear difference"

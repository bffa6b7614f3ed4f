import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from scipy.stats import binomtest
from sklearn import metrics

from stacking import InputError
from stacking.metrics.paired import Paired, wilson_interval
from stacking.metrics.tally import Tally
from stacking.metrics.thresholds import choose_threshold


def scored(seed, rows=400, digits=2):
    random = np.random.default_rng(seed)
    scores = expit(random.normal(-1, 2, rows)).round(digits).clip(0.01, 0.99)
    return scores, (random.random(rows) < scores).astype(int), random.exponential(size=rows)


def in_two_parts(predictions, y, classes, weights, cut, **options):
    first = Tally.of(predictions[:, :cut], y[:cut], classes, weights[:cut], **options)
    second = Tally.of(predictions[:, cut:], y[cut:], classes, weights[cut:], **options)
    return first + second


@given(seed=st.integers(0, 999), cut=st.integers(0, 400), digits=st.sampled_from([1, 9]))
def test_binary(seed, cut, digits):
    scores, y, weights = scored(seed, digits=digits)
    tally = in_two_parts(scores[None], y, 2, weights, cut)
    functions = {
        "roc_auc": metrics.roc_auc_score,
        "average_precision": metrics.average_precision_score,
        "log_loss": metrics.log_loss,
    }
    assert tally.metrics() == pytest.approx(
        {name: oracle(y, scores, sample_weight=weights) for name, oracle in functions.items()}
    )
    decisions = tally.decisions(0.3)
    np.testing.assert_allclose(
        decisions.pop("confusion"),
        metrics.confusion_matrix(y, scores >= 0.3, sample_weight=weights),
    )
    assert decisions == pytest.approx(
        {
            name: getattr(metrics, f"{name}_score")(y, scores >= 0.3, sample_weight=weights)
            for name in decisions
        }
    )


@given(seed=st.integers(0, 999), cut=st.integers(0, 300))
def test_multiclass_and_regression(seed, cut):
    random = np.random.default_rng(seed)
    y = np.arange(300) % 3
    weights = random.exponential(size=300)
    scores = softmax(random.normal(size=(3, 300)), axis=0)
    tally = in_two_parts(scores, y, 3, weights, cut)
    assert tally.metrics()["log_loss"] == pytest.approx(
        metrics.log_loss(y, scores.T, sample_weight=weights)
    )
    assert tally.metrics()["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(y, scores.T, multi_class="ovr", sample_weight=weights)
    )
    assert tally.decisions(0)["f1"] == pytest.approx(
        metrics.f1_score(y, scores.argmax(axis=0), average="macro", sample_weight=weights)
    )
    y = y + 1e9
    functions = {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
    }
    expected = {
        name: oracle(y, y + scores[0], sample_weight=weights) for name, oracle in functions.items()
    }
    assert in_two_parts(y + scores[:1], y, 0, weights, cut).metrics() == pytest.approx(
        expected, rel=1e-5
    )


def test_rounded_scores_bound_memory_and_barely_move_the_metrics():
    scores, y, _ = scored(0, 300_000, 12)
    exact = Tally.of(scores[None], y, 2)
    coarse = Tally.of(scores[None], y, 2, coarse=True)
    assert len(coarse.curves[0].scores) < 10_000
    assert coarse.metrics() == pytest.approx(exact.metrics(), abs=1e-4)


@given(seed=st.integers(0, 999))
def test_thresholds_against_trying_every_one(seed):
    scores, y, amounts = scored(seed)
    curve = Tally.of(scores[None], y, 2, amounts=10 * amounts).curves[0]
    options = [scores >= threshold for threshold in np.r_[np.unique(scores), 2]]

    def chosen(rule, *costs):
        return scores >= choose_threshold(curve, rule, *(costs or (None, None)))

    def f1(alerts):
        return 2 * y[alerts].sum() / (alerts.sum() + y.sum())

    def cost(alerts, misses):
        return 3 * alerts.sum() + (misses * y)[~alerts].sum()

    assert f1(chosen("f1")) == max(map(f1, options))
    assert y[chosen("precision=0.7")].mean() >= 0.7
    assert y[chosen("precision=0.7")].sum() == max(
        y[alerts].sum() for alerts in options[:-1] if y[alerts].mean() >= 0.7
    )
    assert chosen("recall=0.8").sum() == min(
        alerts.sum() for alerts in options if y[alerts].sum() >= 0.8 * y.sum() - 1e-9
    )
    assert chosen("rate=0.1").sum() == max(alerts.sum() for alerts in options if alerts.sum() <= 40)
    assert cost(chosen("cost", 3, 8), 8) == min(cost(alerts, 8) for alerts in options)
    assert cost(chosen("cost", 3, "amount"), 10 * amounts) == pytest.approx(
        min(cost(alerts, 10 * amounts) for alerts in options)
    )
    assert choose_threshold(curve, "0.25", None, None) == 0.25


def test_a_precision_out_of_reach_is_refused():
    with pytest.raises(InputError, match="the best is 0.500"):
        choose_threshold(
            Tally.of(np.array([[0.9, 0.1]]), np.array([0, 1]), 2).curves[0],
            "precision=0.9",
            None,
            None,
        )


def test_paired_intervals_cover_no_difference_between_equals():
    covered = 0
    for seed in range(30):
        random = np.random.default_rng(seed)
        y = random.integers(2, size=300)
        predictions = expit(y + random.normal(size=300) + random.normal(size=(2, 1, 300)) / 2)
        gap = Paired.of(predictions, y, 2, None, random.random(300)).differences()[0]["roc_auc"]
        covered += gap["low"] <= 0 <= gap["high"]
        assert gap["high"] - gap["low"] < 0.1  # unpaired, it would be 0.16
    assert covered >= 26


def test_paired_differences_and_intervals_agree_with_a_plain_bootstrap():
    random = np.random.default_rng(0)
    y = (random.random(1500) < 0.2).astype(int)
    margins = y + random.normal(size=1500) + random.normal(size=(2, 1, 1500)) / 2
    predictions = expit(margins).round(2)
    gaps = Paired.of(predictions, y, 2, None, random.random(1500)).differences()[0]
    for name in ("roc_auc", "average_precision"):

        def gap(rows, metric=getattr(metrics, f"{name}_score")):  # noqa: B008
            return metric(y[rows], predictions[1, 0, rows]) - metric(
                y[rows], predictions[0, 0, rows]
            )

        spread = np.std([gap(random.integers(1500, size=1500)) for _ in range(100)])
        assert gaps[name]["difference"] == pytest.approx(gap(np.arange(1500)))
        assert gaps[name]["high"] - gaps[name]["low"] == pytest.approx(3.92 * spread, rel=0.25)


def test_wilson_interval():
    assert wilson_interval(7, 100) == pytest.approx(
        binomtest(7, 100).proportion_ci(method="wilson")
    )

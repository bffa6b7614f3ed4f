"""A broken night stops at a named check, and an unusual but healthy one does not."""

import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import stacking
from stacking.metrics.correlations import rank_correlations
from stacking.scoring.exclusions import ExclusionList
from stacking.storage.models import load_model, save_model
from tests.conftest import train_on

DAY = "2025-02-04"
ZONE = "Asia/Seoul"


def payments(first_day, rows=2000, days=1, seed=1):
    """`spend` and `trend` are alike and symmetric: only their ties to `usual` tell them apart."""
    random = np.random.default_rng(seed)
    hours = 24 * random.integers(days, size=rows) + random.normal(14, 4, rows) % 24
    usual, spend, trend, noise = random.normal(size=(4, rows))
    frame = pd.DataFrame(
        {
            "key": np.arange(rows) + seed * 10**6,
            "time": pd.Timestamp(first_day) + pd.to_timedelta(np.sort(hours) * 3600 // 1, "s"),
            "amount": random.lognormal(3, 0.7, rows).round(2),
            "tries": random.poisson(3, rows) + 1,
            "usual": usual,
            "spend": 0.6 * usual + 0.8 * spend,
            "trend": trend,
            "noise": noise,
            "billed": random.choice(["fr", "de", "es"], rows, p=[0.8, 0.15, 0.05]),
            "shipped": random.choice(["fr", "de", "es"], rows, p=[0.2, 0.3, 0.5]),
            "device": random.integers(50_000, size=rows),
        },
    )
    frame["branch"] = np.where(frame.time.dt.day_of_week == 6, 0, random.integers(1, 9, rows))
    margin = np.log(frame.amount) + frame.tries / 2 + frame.spend - trend + frame.branch / 3
    margin += 2 * (frame.billed == "de") - 8
    return frame.assign(y=(random.random(rows) < expit(margin)).astype(int))


def zoned(frame):
    return frame.assign(time=frame.time.dt.tz_localize(ZONE))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    history = payments("2025-01-01", rows=6000, days=28, seed=0)
    train_on(history, folder / "timed", id="key", time="time", categorical="device")
    train_on(zoned(history), folder / "zoned", id="key", time="time", drop=["device", "branch"])
    train_on(history.drop(columns=["key", "time", "device"]), folder / "bare")
    stack = load_model(folder / "timed/model").stack
    stack.baseline = replace(
        stack.baseline,
        leaned_on=None,
        blank_shares=None,
        negative_shares=None,
        anchors=[],
        correlations=None,
    )
    save_model(stack, folder / "released/model")
    return folder


@pytest.fixture
def score(models, tmp_path):
    def score(frame, model="timed", day=DAY, suffix="parquet", **options):
        getattr(frame, f"to_{suffix}")(tmp_path / f"{day}.{suffix}", index=False)
        table = tmp_path / f"{{date}}.{suffix}"
        return stacking.score(
            models / model / "model",
            table,
            tmp_path / "scores",
            date=day,
            **options,
        )

    return score


def mostly(column, value):
    return lambda frame: frame.assign(**{column: frame[column].mask(frame.index % 10 < 6, value)})


def negated(column):
    return lambda frame: frame.assign(**{column: -frame[column]})


def swapped(first, second):
    return lambda frame: frame.rename(columns={first: second, second: first})


def twice(frame):
    return pd.concat([frame, frame])


def moved(hours):
    return lambda frame: frame.assign(time=frame.time + pd.Timedelta(hours=hours))


def dates_only(frame):
    return frame.assign(time=frame.time.dt.normalize())


@pytest.mark.parametrize(
    ("model", "fault", "check"),
    [
        ("timed", mostly("amount", np.nan), "mostly-missing"),
        ("timed", mostly("tries", 0), "mostly-zero"),
        ("timed", lambda frame: frame.assign(branch=0), "constant"),
        ("timed", mostly("billed", "FRA"), "mostly-unseen"),
        ("timed", negated("amount"), "negated"),
        ("timed", negated("spend"), "negated"),
        ("timed", swapped("amount", "tries"), "swapped"),
        ("timed", swapped("spend", "trend"), "swapped"),
        ("timed", swapped("billed", "shipped"), "swapped"),
        ("timed", dates_only, "time-of-day"),
        ("zoned", lambda frame: zoned(dates_only(frame)), "time-of-day"),
        ("timed", zoned, "time-zone"),
        ("zoned", lambda frame: frame[::20], "time-zone"),
        ("timed", moved(-9), "time-zone"),
        ("timed", twice, "duplicates"),
        ("timed", lambda frame: pd.concat([frame, frame[:1000]]), "duplicates"),
        ("bare", twice, "duplicates"),
        ("timed", moved(-24), "wrong-day"),
        ("zoned", lambda frame: zoned(moved(24)(frame)), "wrong-day"),
        ("released", mostly("amount", np.nan), "mostly-missing"),
        ("released", mostly("tries", 0), "mostly-zero"),
        ("released", mostly("billed", "FRA"), "mostly-unseen"),
        ("released", negated("amount"), "negated"),
        ("released", swapped("amount", "tries"), "swapped"),
    ],
)
def test_a_fault_stops_the_night_unless_it_is_accepted(score, tmp_path, model, fault, check):
    night = fault(payments(DAY))
    with pytest.raises(stacking.CheckFailed, match=f'accept="{check}"'):
        score(night, model, partition_rows=1500)
    assert not list(tmp_path.glob("scores/date=*"))
    assert score(night, model, accept=check)["rows"]["scored"] == len(night)


def test_zones_are_seen_in_text(score):
    assert score(zoned(payments(DAY)), "zoned", suffix="csv")["checks"] == []
    with pytest.raises(stacking.CheckFailed, match="had a time zone in training"):
        score(payments(DAY), "zoned", suffix="csv")


@pytest.mark.parametrize(
    ("day", "change"),
    [
        (DAY, lambda frame: frame.assign(amount=frame.amount * 1.5)),
        (DAY, lambda frame: frame[:25]),
        (DAY, lambda frame: frame[:2000]),
        (DAY, lambda frame: frame[::40]),
        (DAY, moved(1)),
        (DAY, mostly("noise", np.nan)),
        ("2025-02-02", lambda frame: frame),
    ],
    ids=["sale", "tiny", "morning", "quiet", "summer time", "idle column", "sunday"],
)
def test_a_healthy_night_passes(score, day, change):
    assert score(change(payments(day, rows=4000)), day=day)["checks"] == []


def test_rows_that_are_alike_by_nature_are_neither_copies_nor_an_old_day(tmp_path):
    def coarse(seed):
        return payments(DAY, rows=5000, seed=seed)[["tries", "billed", "shipped", "y"]]

    model = train_on(coarse(0), tmp_path)["model"]
    for day in (1, 2):
        coarse(day).to_parquet(tmp_path / f"2025-02-0{day}.parquet")
    table = tmp_path / "{date}.parquet"
    result = stacking.score(model, table, tmp_path / "scores", date="2025-02-01..2025-02-02")
    assert [night["checks"] for night in result["days"]] == [[], []]


def test_an_old_day_is_known_without_times_whatever_its_order_and_format(score):
    yesterday = payments("2025-02-03")
    score(yesterday, "bare", day="2025-02-03")
    with pytest.raises(stacking.CheckFailed, match=r"2025-02-03.*accept=.repeated-day"):
        score(yesterday[::-1], "bare", suffix="csv", partition_rows=700)
    assert score(payments(DAY, seed=2), "bare")["checks"] == []


def test_a_short_delivery_does_not_replace_a_good_day(score, tmp_path):
    night = payments(DAY)
    score(night)
    with pytest.raises(stacking.CheckFailed, match=r"would replace the 2,000.*accept=.shrunk"):
        score(night[::10], replace=True)
    assert len(pd.read_parquet(tmp_path / "scores" / f"date={DAY}")) == 2000
    assert score(night[::10], accept="shrunk")["rows"]["scored"] == 200


def test_the_score_has_not_drifted_on_a_forward_models_own_table(cards, tmp_path):
    result = stacking.score(cards / "model", cards / "train.parquet", tmp_path / "scores")
    assert result["drift"]["score"]["psi"] < 0.01


@pytest.mark.parametrize(
    ("change", "concern"),
    [
        (lambda frame: frame, None),
        (lambda frame: pd.concat([frame, frame[:3]]), "3 repeated ids"),
        (lambda frame: frame.assign(amount=frame.amount * 3), "amount has moved"),
        (lambda frame: frame.assign(tries=frame.tries.mask(frame.index < 600)), "missing in 30%"),
        (lambda frame: frame.assign(tries=["x", *map(str, frame.tries[1:])]), "1 row could not"),
    ],
)
def test_the_banner_is_green_only_when_nothing_needs_a_look(score, tmp_path, change, concern):
    score(change(zoned(payments(DAY))), "zoned")
    page = (tmp_path / "scores" / f"date={DAY}" / "_report.html").read_text()
    assert ('class="banner"' in page) == (concern is None)
    assert (concern or "nothing needs a look") in page


def test_the_manifest_says_what_was_excluded(score, tmp_path):
    night = payments(DAY)
    night[["device"]][:50].to_csv(blocked := tmp_path / "blocked.csv", index=False)
    score(night, alerts=5, per="device", exclude=blocked)
    manifest = json.loads((tmp_path / "scores" / f"date={DAY}" / "_manifest.json").read_text())
    assert manifest["exclude"]["columns"] == ["device"]
    [file] = manifest["exclude"]["files"]
    assert (file["url"], file["size"]) == (str(blocked), blocked.stat().st_size)


def test_a_batch_costs_no_copy_of_the_exclusions():
    hashes = np.array([0, 7, 8, 2**64 - 1], np.uint64)
    long_list = np.arange(10**6, dtype=np.uint64) << np.uint64(40)
    tracemalloc.start()
    ExclusionList(long_list).has(long_list[:5000] + np.uint64(1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < long_list.nbytes / 10
    for listed in (hashes[:0], hashes[1:3], hashes):
        assert ExclusionList(listed).has(hashes).tolist() == np.isin(hashes, listed).tolist()


def test_rank_correlations_equal_pandas():
    frame = payments(DAY)[["tries", "usual", "spend", "branch"]]
    expected = frame.corr("spearman").to_numpy()[:, [2, 0]]
    np.testing.assert_allclose(
        rank_correlations(frame.to_numpy().T, np.array([2, 0])),
        expected,
        atol=1e-12,
    )

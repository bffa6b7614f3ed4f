"""Nightly scoring: reruns, backfills, late or changing input, and runs side by side."""

import hashlib
import json
import shutil

import pandas as pd
import pytest

import stacking
from stacking import CheckFailed, InputError, TryLater
from stacking.reports.terminal import show_scoring
from stacking.scoring.manifest import NightResult, RowCounts
from tests.conftest import train_on
from tests.support.kills import contents
from tests.support.processes import Process

FIRST, SECOND, THIRD = DAYS = ["2025-02-27", "2025-02-28", "2025-03-01"]
MID_RUN = (r"rename .*\.part$", 1)


class Nights:
    def __init__(self, cards, folder):
        self.model = cards / "model"
        self.folder = folder
        self.out = folder / "scores"
        self.rows = pd.read_parquet(cards / "night.parquet")
        for index, day in enumerate(DAYS):
            self.write(day, self.rows[1000 * index : 1000 * (index + 1)])

    def write(self, day, rows):
        time = pd.Timestamp(day) + (rows.time - rows.time.dt.normalize())
        rows.assign(time=time).to_parquet(self.folder / f"{day}.parquet")

    def score(self, date, model=None, **options):
        return stacking.score(
            model or self.model, self.folder / "{date}.parquet", self.out, date=date, **options
        )

    def start(self, date, model=None, **options):
        table = self.folder / "{date}.parquet"
        return Process(
            "stacking",
            "score",
            model or self.model,
            table,
            "--out",
            self.out,
            "--date",
            date,
            **options,
        )

    def published(self):
        return sorted(day.name.removeprefix("date=") for day in self.out.glob("date=*"))


@pytest.fixture
def nights(cards, tmp_path):
    return Nights(cards, tmp_path)


@pytest.fixture(scope="module")
def other_model(cards, tmp_path_factory):
    history = pd.read_parquet(cards / "train.parquet")
    folder = tmp_path_factory.mktemp("other")
    train_on(history.drop(columns=["time", "card"]), folder, "fraud", id="transaction")
    return folder / "model"


def test_backfill_reads_back_as_one_table_with_a_manifest_for_each_day(nights):
    nights.score(f"{FIRST}..{THIRD}")
    scores = pd.read_parquet(nights.out)
    assert list(scores.transaction) == list(nights.rows.transaction)
    assert scores.date.value_counts().to_dict() == dict.fromkeys(DAYS, 1000)
    manifest = json.loads((nights.out / f"date={SECOND}" / "_manifest.json").read_text())
    assert (
        manifest["model_hash"]
        == hashlib.sha256((nights.model / "model.npz").read_bytes()).hexdigest()
    )
    assert [file["url"] for file in manifest["inputs"]] == [
        str(nights.folder / f"{SECOND}.parquet")
    ]
    assert [manifest["rows"][count] for count in ("read", "scored", "rejected")] == [1000, 1000, 0]
    assert manifest["versions"]["dask-stacking"] == stacking.__version__
    assert manifest["started"] <= manifest["finished"]


def test_bad_day_fails_the_backfill_after_the_others(nights):
    (nights.folder / f"{FIRST}.parquet").write_bytes(b"PAR1 cut short")
    message = nights.start(f"2025-02-26..{THIRD}").finish(2).err  # a fault outranks a late day
    assert "2 of 4 days failed" in message and f"{FIRST}.parquet is damaged" in message
    assert nights.published() == [SECOND, THIRD]


def test_rerun_does_nothing_until_input_or_options_change(nights):
    nights.score(FIRST, partition_rows=100)
    manifest = nights.out / f"date={FIRST}" / "_manifest.json"
    written = manifest.stat()
    assert nights.score(FIRST, partition_rows=100)["unchanged"]
    assert manifest.stat().st_mtime_ns == written.st_mtime_ns
    nights.write(FIRST, nights.rows[2000:2500])
    assert not nights.score(FIRST, partition_rows=100)["unchanged"]
    assert list(pd.read_parquet(nights.out).transaction) == list(nights.rows.transaction[2000:2500])
    nights.score(FIRST, partition_rows=100, keep="amount")
    assert "amount" in pd.read_parquet(nights.out)


def test_every_row_is_scored_or_set_aside_also_after_a_resume(nights):
    rows = nights.rows[:1000].astype({"amount": str})
    rows.loc[[3, 700], "amount"] = "refund"
    nights.write(FIRST, rows)
    with nights.start(FIRST, freeze=(r"rename .*report\.joined$", 1)) as job:
        assert job.until_frozen()
    counts = nights.score(FIRST)["rows"]
    assert [counts[name] for name in ("resumed", "read", "scored", "rejected")] == [
        1000,
        1000,
        998,
        2,
    ]
    rejected = pd.read_parquet(nights.out / f"date={FIRST}" / "_rejected.parquet")
    assert sorted([*pd.read_parquet(nights.out).transaction, *rejected.id]) == list(
        rows.transaction
    )


def test_rerun_mends_a_day_that_lost_a_file(nights):
    nights.score(FIRST)
    next(nights.out.glob("*/part-*")).unlink()
    assert not nights.score(FIRST)["unchanged"]
    assert len(pd.read_parquet(nights.out)) == 1000


def test_day_of_another_model_needs_replace(nights, other_model):
    nights.score(FIRST)
    (nights.out / f"date={FIRST}" / "_report.html").unlink()  # even if it is no longer complete
    earlier = pd.read_parquet(nights.out)
    assert "--replace" in nights.start(FIRST, other_model).finish(3).err
    assert pd.read_parquet(nights.out).equals(earlier)
    nights.score(FIRST, other_model, replace=True)
    assert not pd.read_parquet(nights.out).equals(earlier)


def test_missing_night_is_late_and_an_empty_one_is_a_fault(nights):
    assert "not there yet" in nights.start("2025-03-02").finish(75).err
    nights.write(FIRST, nights.rows[:0])
    assert "no rows" in nights.start(FIRST).finish(3).err
    assert not nights.published()
    assert nights.score(FIRST, accept="empty")["rows"]["scored"] == 0


@pytest.mark.parametrize(
    "moment", [("mkdir .*scores$", 1), MID_RUN], ids=["before reading", "while writing"]
)
def test_input_that_changes_during_the_run(nights, moment):
    with nights.start(FIRST, freeze=moment) as job:
        assert job.until_frozen()
        (nights.folder / f"{FIRST}.parquet").write_bytes(b"PAR1 being copied again")
        assert "changed while" in job.finish(3).err
    assert not list(nights.out.iterdir())


def test_one_day_has_one_run_at_a_time_and_a_dead_one_blocks_nothing(nights):
    with nights.start(FIRST, freeze=MID_RUN) as job:
        assert job.until_frozen()
        with pytest.raises(TryLater, match="Another job"):
            nights.score(FIRST)
        nights.score(SECOND)
        assert len(pd.read_parquet(nights.out)) == 1000
    nights.score(FIRST)
    assert sorted(day.name for day in nights.out.iterdir()) == [f"date={FIRST}", f"date={SECOND}"]


def test_job_keeps_its_model_while_the_folder_is_retrained(nights, other_model):
    model = shutil.copytree(nights.model, nights.folder / "model")
    with nights.start(f"{FIRST}..{SECOND}", model, freeze=MID_RUN) as job:
        assert job.until_frozen()
        stacking.load(other_model).save(model)
        job.finish()
    scored = contents(nights.out / f"date={SECOND}")
    shutil.rmtree(nights.out)
    nights.score(SECOND)
    assert contents(nights.out / f"date={SECOND}") == scored
    with pytest.raises(CheckFailed):
        nights.score(SECOND, model)


@pytest.mark.parametrize(
    ("table", "out", "date"),
    [
        (f"{FIRST}.parquet", "s", FIRST),
        ("{date}.parquet", "s", None),
        ("{date}.parquet", "s", "2025-02-30"),
        ("{date}.parquet", "s", f"{THIRD}..{FIRST}"),
        ("{date}.parquet", "s.csv", FIRST),
        ("{date}.parquet", ".", FIRST),
    ],
)
def test_dates_that_make_no_sense(nights, table, out, date):
    before = sorted(nights.folder.iterdir())
    with pytest.raises(InputError, match="date"):
        stacking.score(nights.model, nights.folder / table, nights.folder / out, date=date)
    assert sorted(nights.folder.iterdir()) == before


def test_the_result_has_the_keys_of_its_type(nights):
    result = nights.score(FIRST, alerts=3)
    assert NightResult.__required_keys__ <= result.keys() <= NightResult.__annotations__.keys()
    assert RowCounts.__required_keys__ <= result["rows"].keys() <= RowCounts.__annotations__.keys()


def test_an_accepted_finding_is_printed_with_its_night(nights, capsys):
    nights.write(SECOND, nights.rows[1000:2000].assign(amount=lambda rows: 100 * rows.amount))
    show_scoring(nights.score(f"{FIRST}..{SECOND}", accept="scale"))
    first, second, accepted = capsys.readouterr().out.splitlines()
    assert FIRST in first
    assert SECOND in second
    assert accepted.startswith("Accepted scale: Column 'amount' is about")

"""A summary of old rows spares a night their files, and never changes a feature."""

import shutil

import pandas as pd
import pytest

from stacking.storage.checkpoints import Checkpoints
from stacking.tables.sources import FileSource
from tests.support.events import event_table, features, saved, schema_for


class Days:
    """Forty daily files, of which each night sees those before it."""

    def __init__(self, folder, labels, label_time, monkeypatch):
        self.folder = folder
        self.labels = labels
        self.frame = event_table(1, rows=900, days=40)
        self.frame["day"] = (self.frame["at"] - self.frame["at"][0]).dt.days
        self.schema = schema_for(label_time=label_time)
        self.store = Checkpoints(str(folder / "summaries"))
        self.opened = []
        open_source = FileSource.open

        def watched(source, *arguments):
            self.opened += [file.url for file in source.files if "/days/" in file.url]
            return open_source(source, *arguments)

        monkeypatch.setattr(FileSource, "open", watched)

    def _table(self, rows):
        return rows if self.labels == "column" else rows.drop(columns=["y", "known"])

    def check_night(self, day):
        """Returns how many files of the history were read."""
        frame = self.frame
        for earlier, rows in frame[frame.day < day].groupby("day"):
            saved(self._table(rows), self.folder / "days" / f"{earlier}.parquet")
        listed = {
            "list": frame[frame.y == 1][["id", "known"]],
            "table": frame[["id", "y", "known"]],
        }
        labels = None
        if self.labels in listed:
            labels = saved(listed[self.labels], self.folder / "labels.parquet")
        night = saved(self._table(frame[frame.day == day]), self.folder / "night.parquet")
        self.opened.clear()
        ours = features(self.schema, night, self.folder / "days", labels, self.store)
        whole = features(
            self.schema, saved(self._table(frame), self.folder / "all.parquet"), None, labels
        )
        pd.testing.assert_frame_equal(
            ours, whole[(frame.day == day).to_numpy()].reset_index(drop=True), rtol=1e-6
        )
        return len(self.opened)


@pytest.mark.parametrize("label_time", [None, "known"])
@pytest.mark.parametrize("labels", ["column", "list", "table"])
def test_nights_equal_training_and_read_only_recent_files(
    tmp_path, monkeypatch, labels, label_time
):
    days = Days(tmp_path, labels, label_time, monkeypatch)
    assert [days.check_night(day) for day in (20, 21, 22, 26)] == [20, 9, 9, 12]

    # A chargeback arrives for a very old row, and another is taken back.
    frame = days.frame
    frame.loc[frame.index[(frame.day == 2) & (frame.y == 0)][:3], "y"] = 1
    frame.loc[frame.index[(frame.day == 3) & (frame.y == 1)][:3], "y"] = 0
    days.check_night(27)
    assert days.check_night(28) == 9

    frame.loc[frame.day == 5, "amount"] += 1  # a corrected day
    assert days.check_night(29) == 29
    frame.loc[frame.index[frame.day == 1][:2], "day"] = 29  # old rows move to a new file
    days.check_night(30)
    assert days.check_night(31) == 9
    shutil.rmtree(tmp_path / "summaries")
    assert days.check_night(32) == 32

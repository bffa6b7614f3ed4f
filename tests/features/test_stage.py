"""Every kind of source gives a model the same rows."""

import dask.dataframe as dd
import numpy as np
import pytest

from stacking.errors import InputError
from stacking.features.in_memory import FrameReader
from stacking.features.stage import open_features
from stacking.runtime.runner import Threads
from stacking.tables.formats import Formats
from stacking.tables.frame_source import FrameSource
from stacking.tables.sources import source_of
from tests.support.reading import RUNNER, purchases, roles_of


@pytest.fixture
def path(tmp_path):
    purchases().to_csv(tmp_path / "purchases.csv", index=False)
    return tmp_path / "purchases.csv"


@pytest.fixture
def schema(path):
    return roles_of(path, id=["id"]).schema


def read_all(source, schema, **options):
    features = open_features(RUNNER, source, schema, Formats(), **options)
    tasks = RUNNER.map(lambda part: list(features.reader.batches(part)), features.partitions)
    return [batch for batches in RUNNER.gather(tasks) for batch in batches]


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_frame_gives_the_features_and_labels_of_its_file(path, schema, is_lazy):
    frame = purchases()
    labels = frame.pop("y")
    names = list(frame.columns)
    if is_lazy:
        frame = dd.from_pandas(frame, npartitions=3)
    batches = read_all(FrameSource(frame, names, {"y": labels}), schema, also=["y"])
    [expected] = read_all(source_of(path), schema, also=["y"])
    np.testing.assert_array_equal(np.hstack([batch.x for batch in batches]), expected.x)
    np.testing.assert_array_equal(np.hstack([batch.labels for batch in batches]), labels)


def test_an_unreadable_cell_is_refused_unless_the_job_sets_rows_aside(path, schema):
    frame = purchases().astype({"amount": object})
    frame.loc[7, "amount"] = "plenty"
    frame.to_csv(path, index=False)
    [lenient] = read_all(source_of(path), schema, strict=False)
    assert list(lenient.unreadable) == [7]
    [strict] = read_all(source_of(path), schema)
    with pytest.raises(InputError, match="row 8: column 'amount' has 'plenty'"):
        _ = strict.x


def test_only_optional_columns_may_be_absent(path, schema):
    [batch] = read_all(source_of(path), schema, optional=["ID", "shop"])
    assert batch.raw.table.column_names == [*schema.columns, "ID"]
    with pytest.raises(InputError, match="no column 'shop'.*Add it"):
        read_all(source_of(path), schema, also=["shop"], remedy="Add it.")


def test_a_source_knows_that_it_was_rewritten_or_removed(path):
    source = source_of(path)
    assert source.size == path.stat().st_size
    assert not source.has_changed()
    path.write_text(path.read_text().replace("True", "TRUE"))
    assert source.has_changed()
    assert source_of(path).fingerprint != source.fingerprint
    path.unlink()
    assert source.has_changed()


def test_opening_files_checks_that_the_workers_see_them(path):
    class Blind(Threads):
        def check_paths(self, urls):
            raise InputError(f"A worker cannot see {urls[0]}.")

    with pytest.raises(InputError, match="cannot see .*purchases.csv"):
        source_of(path).open(Blind(1), Formats())


def test_a_bad_cell_of_a_large_frame_is_named_by_its_row_in_the_whole_frame(schema):
    frame = purchases().astype({"amount": object})
    frame.loc[107, "amount"] = "plenty"
    reader = FrameReader(schema, schema.columns)
    reader.block_rows = 50
    with pytest.raises(InputError, match="row 108: column 'amount'"):
        list(reader.blocks(frame))

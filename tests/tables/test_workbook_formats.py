"""Every format of workbook gives the values that were saved in it."""

import pandas as pd
import pytest
from numpy.testing import assert_equal

from tests.support.reading import as_trained
from tests.tables.workbooks.write import FOLDER, NAMES, ROWS

FRAME = pd.DataFrame(ROWS, columns=NAMES)


@pytest.fixture
def expected(tmp_path):
    FRAME.to_parquet(tmp_path / "table.parquet")
    return as_trained(tmp_path / "table.parquet")


@pytest.mark.parametrize("name", ["table.xls", "table.xlsb", "table.ods"])
def test_other_formats_read_as_parquet_does(name, expected):
    assert_equal(as_trained(FOLDER / name), expected)


def test_a_folder_may_hold_a_workbook_named_for_macros(expected, tmp_path):
    (tmp_path / "folder").mkdir()
    FRAME.to_excel(tmp_path / "folder" / "table.xlsm", index=False)
    assert_equal(as_trained(tmp_path / "folder"), expected)

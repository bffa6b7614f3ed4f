"""No inner split may learn from the rows that it holds out, their children, or their future."""

import numpy as np
import pytest

from stacking.steps.inner_splits import cross_validation_splits, split_for_validation
from stacking.steps.smote import Smote
from stacking.steps.step import Columns, FitRows, Setting

PLACES = np.arange(240) / 240


def rows_of(y, **fields):
    return FitRows(PLACES[None], Columns.numeric("a"), y, 2, PLACES, **fields)


@pytest.mark.parametrize("gap", [0, 10])
def test_forward_splits_fit_all_that_ends_a_gap_before(gap):
    rows = rows_of(np.arange(240) % 2, times=np.arange(240.0))
    splits = cross_validation_splits(rows, 3, gap)
    assert [held_out[0] for _, held_out in splits] == [60, 120, 180]
    for fitted, held_out in splits:
        np.testing.assert_array_equal(fitted, np.arange(held_out[0] - gap))


def test_each_real_row_is_held_out_once_and_never_with_a_child_fitted():
    _, rows = Smote(step="smote").run(rows_of((np.arange(240) % 8 == 0) * 1), Setting(0, 0))
    splits = cross_validation_splits(rows, 3, gap=0)
    assert np.concatenate([held_out for _, held_out in splits]).tolist() == list(range(240))
    for fitted, held_out in splits:
        assert not np.isin(rows.parents[:, fitted], rows.inner[held_out]).any()


def test_validation_rows_are_the_last_eighth_if_both_sides_have_the_classes():
    split = split_for_validation(rows_of(np.arange(240) % 2))
    np.testing.assert_array_equal(split.validation.inner, PLACES[210:])
    np.testing.assert_array_equal(split.fitted.inner, PLACES[:210])
    assert split_for_validation(rows_of((PLACES < 0.5) * 1)) is None
    assert split_for_validation(rows_of((PLACES > 0.9) * 1)) is None

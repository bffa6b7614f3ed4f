"""Small runs of the benchmarks' own parts, so that they do not rot. Nothing is timed."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from benchmarks import kernels, large
from benchmarks.__main__ import ON_REQUEST, USUAL
from benchmarks.library_stacks import fit_with_libraries
from tests.support.reading import roles_of


@pytest.mark.parametrize("name", USUAL + ON_REQUEST)
def test_every_name_is_a_benchmark(name):
    assert callable(import_module(f"benchmarks.{name}").main)


def test_the_tree_race_checks_both_kinds_of_table():
    assert (
        len(
            kernels.tree_rows(
                600, 300, clone(kernels.BOOSTER).set_params(n_estimators=5), with_lleaves=False
            )
        )
        == 2
    )


def test_the_large_tables_have_string_ids_cards_times_and_text(tmp_path):
    path = large.write(tmp_path / "table.parquet", lambda: large.simulate(2000, 10, 1, cut=2))
    roles = roles_of(path, id="id")
    assert roles.schema.ids == ["id"]
    assert {"card", "note"} <= set(roles.left_out)
    assert pd.read_parquet(path).booked.is_monotonic_increasing


def test_the_stack_through_its_libraries_is_the_same_stack():
    x, y, new = kernels.problem(300, 100)
    ours, theirs = fit_with_libraries(x, y)
    np.testing.assert_allclose(theirs.predict_proba(new), ours.predict_proba(new), atol=1e-5)

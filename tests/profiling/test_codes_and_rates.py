"""A profile finds codes among numbers, and gives the label's rate by bin as pandas would."""

import tomllib

import numpy as np
import pandas as pd
import pytest

from stacking.profiling.codes import Ends, find_codes
from tests.conftest import train_on
from tests.profiling.test_profile import found, profile_of


def codes_in(values):
    parts = [Ends.of(part[None].astype(float)) for part in np.array_split(values, 3)]
    ends = parts[0] + parts[1] + parts[2]
    return {code.number: code.rows for code in find_codes(ends, 0, len(values))}


@pytest.mark.parametrize(
    "codes",
    [
        {96: 5, 98: 264},
        {98: 2},
        {97: 4, 98: 9, 99: 30},
        {77: 12, 99: 20},
        {-1: 40, 999: 7},
        {-999: 3, 9999: 3},
        {-9: 30, -8: 20, -7: 10},
        {254: 30, 255: 60},
        {99: 10, 999: 10},
    ],
)
def test_codes_among_small_counts_are_found(codes):
    random = np.random.default_rng(0)
    counts = random.geometric(0.5, 20_000) - 1
    values = np.append(counts, np.repeat(list(codes), list(codes.values())))
    assert codes_in(random.permutation(values)) == codes


@pytest.mark.parametrize("rows", [100, 1000, 20_000])
def test_long_tails_have_no_codes(rows):
    for seed in range(20):
        random = np.random.default_rng(seed)
        for values in (
            random.lognormal(3, 2, rows).round(),
            random.zipf(2, rows),
            random.pareto(1, rows).round(2),
            random.negative_binomial(0.1, 0.05, rows),
            random.integers(-30, 100, rows),
        ):
            assert not codes_in(values)


@pytest.fixture(scope="module")
def loans():
    random = np.random.default_rng(0)
    late = random.poisson(0.3, 3000).astype(float)
    late[:40] = [96] * 5 + [98] * 35
    income = np.where(random.random(3000) < 0.2, np.nan, random.lognormal(8, 1, 3000))
    y = random.random(3000) < 0.05 + 0.1 * late.clip(0, 5)
    return pd.DataFrame({"late": late, "income": income, "y": y.astype(int)})


@pytest.mark.parametrize("kind", ["binary", "regression"])
def test_rates_equal_those_of_pandas(loans, tmp_path, kind):
    table = loans.assign(y=loans.y.mask(loans.index % 50 == 7))
    if kind == "regression":
        table["y"] += np.linspace(0, 1, len(table))
    _, columns = profile_of(table, tmp_path, "y", partition_rows=700)
    labelled = table.dropna(subset="y")
    for name in ("late", "income"):
        bins = columns[name]["bins"]
        assert sum(part["rows"] for part in bins) == len(labelled)
        for part in bins:
            is_inside = labelled[name].isna()
            if part["low"] is not None:
                is_inside = labelled[name].between(part["low"], part["high"])
            assert part["rows"] == is_inside.sum()
            assert part["rates"][-1] == pytest.approx(labelled.y[is_inside].mean())
    assert [part["low"] for part in columns["late"]["bins"] if part["is_code"]] == [96, 98]
    assert columns["late"]["bins"][0]["high"] == 0
    assert len(columns["income"]["bins"]) == 14


def test_the_suggested_steps_train(loans, tmp_path):
    finding = found(profile_of(loans, tmp_path, "y")[0], "sentinel")["late"]
    recipe = tomllib.loads(finding["recipe"])
    assert [step["sentinel"] for step in recipe["steps"]] == [96, 98]
    recipe |= {"learners": [{"learner": "logistic"}], "folds": {"count": 2}}
    result = train_on(loans, tmp_path, recipe=recipe)
    assert result["out_of_fold"]["scores"]["stack"]["roc_auc"] > 0.6

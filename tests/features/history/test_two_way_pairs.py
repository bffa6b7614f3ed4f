"""Entities that swap roles get the past of their pair, and those that only share numbers do not."""

import numpy as np
import pandas as pd
import pytest

import stacking
from stacking.features.history.two_way import sample_pairs, swap_roles
from stacking.tables.keys import mix
from tests.conftest import train_on
from tests.support.events import START, features, saved

ROLES = {"id": "id", "time": "at", "gap": "1h", "entity": ["payer", "payee"]}


def transfers(pairs=1500):
    """Each is answered a day later, in kind. Only the pair's past can tell the answer's label."""
    random = np.random.default_rng(0)
    first = pd.DataFrame(
        {
            "at": START + pd.to_timedelta(random.integers(40 * 86_400, size=pairs), "s"),
            "payer": random.integers(300, size=pairs),
            "payee": random.integers(300, size=pairs),
            "y": (random.random(pairs) < 0.3).astype(int),
        }
    )
    answers = first.assign(at=first["at"] + pd.Timedelta("1D"), payer=first.payee)
    rows = pd.concat([first, answers.assign(payee=first.payer)], keys=[False, True])
    rows = rows.sort_values("at")
    is_answer = rows.index.get_level_values(0).to_numpy()
    return rows.reset_index(drop=True).assign(id=range(len(rows))), is_answer


def test_the_answer_to_a_transfer_is_foreseen_from_the_pairs_past(tmp_path):
    rows, is_answer = transfers()
    model = stacking.load(train_on(rows[:2400], tmp_path, **ROLES)["model"])
    answers = rows[2400:][is_answer[2400:]]
    scores = model.predict_proba(answers, history=rows)[:, 1]
    assert ((scores > 0.5) == answers.y).mean() > 0.9
    [reason, *_] = model.explain(answers[answers.y == 1].iloc[0], history=rows)["reasons"]
    assert reason["column"] == "payer↔payee labels"
    assert "this two-way payer/payee pair's rows" in reason["value"]

    rows = rows.assign(payee=rows.payee.mask(rows.id % 50 == 0))
    ours = features(model.stack.schema, saved(rows, tmp_path / "rows.parquet"))
    sides = [np.minimum(rows.payer, rows.payee), np.maximum(rows.payer, rows.payee)]
    earlier = rows.groupby(sides)["at"].rank(method="min") - 1
    np.testing.assert_array_equal(ours["payer↔payee activity (rows all)"], earlier)


@pytest.mark.parametrize("one_in", [1, 4])
@pytest.mark.parametrize("values", [10, 100, 300, 5000])
def test_pairs_that_are_reversed_by_chance_are_not_two_way(values, one_in):
    random = np.random.default_rng(values)
    first, second = mix(random.integers(1, values, size=(2, 20_000)).astype(np.uint64))
    assert not swap_roles([sample_pairs(first, second, one_in)], one_in)


def test_a_pair_and_its_reverse_may_be_in_different_partitions():
    random = np.random.default_rng(0)
    first, second = mix(random.integers(1, 5000, size=(2, 20_000)).astype(np.uint64))
    samples = [sample_pairs(first, second, 4), sample_pairs(second[:3000], first[:3000], 4)]
    assert swap_roles(samples, 4)

"""One id must have one hash in every type and spelling, and two ids must have two."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from stacking.tables.keys import hash_ids, is_missing_id


def hashes(values, kind=None):
    return hash_ids([pa.array(values, kind)]).tolist()


@pytest.mark.parametrize("number", [0, 900, -900, 2**53, -(2**63), 2**64 - 1, 2**64, 10**25 + 1])
def test_a_whole_number_is_one_id_in_every_type_and_spelling(number):
    spellings = [f"{number}", f"{number}.0", f" {number:040}\u00a0", f"{number:+},00"]
    spelt = hashes(spellings) + hashes([str(number).encode()])
    spelt += hashes([Decimal(number)], pa.decimal128(38, 9))
    spelt += hashes([Decimal(number), Decimal("0.5")], pa.decimal128(38, 9))[:1]
    spelt += hash_ids([pa.array(spellings).dictionary_encode()[1:]]).tolist()
    if -(2**63) <= number < 2**64:
        spelt += hashes([number, None], pa.int64() if number < 0 else pa.uint64())[:1]
    if abs(number) <= 2**53:
        spelt += hashes([float(number), 0.5])[:1]
    assert len(set(spelt)) == 1


def test_different_ids_stay_apart():
    edges = [0, 2**53, 2**63, -(2**63), 2**64, 2**65, 10**30]
    ids = [str(edge + step) for edge in edges for step in range(-20, 20)]
    ids += ["", "-", "ab", "AB", "0ab", "1e1", "1.1", "1.10", "1,000", "1.0.0", "1 0"]
    assert len(set(hashes(ids))) == len(ids)


def test_random_integers_match_their_text():
    numbers = np.random.default_rng(0).integers(-(2**63), 2**63, 2000) >> np.arange(2000) % 64
    assert hashes(numbers) == hashes(numbers.astype(str))


def test_fractions_and_blanks_match_across_types():
    expected = hashes(["1.5", ""])
    assert hashes([1.5, np.nan]) == expected
    assert hashes([Decimal("1.500"), None]) == expected
    assert hashes([None], pa.int8()) == hashes([None]) == expected[1:]
    assert hashes([], pa.string()) == []


@pytest.mark.parametrize(
    "cells",
    [[7, None, -1], [7.0, np.nan, -1.0], ["7", " N/A", "-1.0"], [b"\xff", b"", b"-1"]],
)
def test_missing_ids_are_known_in_every_type(cells):
    assert is_missing_id(pa.array(cells), ()).tolist() == [False, True, False]
    assert is_missing_id(pa.array(cells), ("-1", "x")).tolist() == [False, True, True]

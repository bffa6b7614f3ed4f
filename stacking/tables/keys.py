"""Keys: one spelling for a category, label, id or name, whatever its type, case and padding."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacking.model.form import compiled
from stacking.model.records import Array
from stacking.model.transforms import UNSEEN
from stacking.tables.parsing.numbers import (
    FALSE_WORDS,
    MISSING_WORDS,
    TRUE_WORDS,
    by_distinct,
    folded,
    is_one_of,
    mask,
)


def name_key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def as_keys(cells: pa.Array) -> pa.Array:
    if pa.types.is_floating(cells.type):  # Arrow would write a long whole number with an exponent
        values = cells.to_numpy(zero_copy_only=False)
        is_whole = (np.abs(values) < 2.0**63) & (values == np.round(values))
        whole = pa.array(np.where(is_whole, values, 0).astype(np.int64))
        cells = pc.if_else(is_whole, whole.cast(pa.string()), cells.cast(pa.string()))
    keys = folded(cells)
    if not pc.all(pc.string_is_ascii(keys), min_count=0).as_py():
        keys = pa.array(
            [key and unicodedata.normalize("NFKC", key) for key in keys.to_pylist()],
            pa.large_string(),
        )
    keys = pc.replace_substring_regex(keys, r"^(-?\d+),(\d\d?)$", r"\1.\2")
    return pc.replace_substring_regex(
        keys, r"^(-?\d+)\.00?$|^(\d{4}-\d\d-\d\d) 00:00:00[.0]*z?$", r"\1\2"
    )


def key_of(value: object) -> str:
    return str(as_keys(pa.array([value]))[0].as_py())


def is_absent(keys: pa.Array, missing: Sequence[str] = ()) -> Array:
    return is_one_of(keys, (*MISSING_WORDS, *missing)) | mask(keys.is_null())


def _places(keys: pa.Array, known: pa.Array) -> Array:
    return np.asarray(pc.fill_null(pc.index_in(keys, known), UNSEEN).to_numpy(), float)


def _without_zeros(keys: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(keys, r"^0+(\d+)$", r"\1")


def category_codes(cells: pa.Array, categories: pa.Array, missing: Sequence[str] = ()) -> Array:
    """Each cell's place among the keys; else NaN if it is missing, or UNSEEN."""
    distinct, places = by_distinct(cells)
    keys = as_keys(distinct)
    codes = _places(keys, categories)
    codes[(codes == UNSEEN) & is_absent(keys, missing)] = np.nan
    # A spreadsheet or a column of integers drops the zeros of 00501.
    is_code = (codes == UNSEEN) & mask(pc.ascii_is_decimal(keys))
    if is_code.any():
        codes[is_code] = _places(_without_zeros(keys.filter(is_code)), _without_zeros(categories))
    return codes[places]


def label_codes(cells: pa.Array, classes: Sequence[object], missing: Sequence[str] = ()) -> Array:
    """Like `category_codes`. Classes that are a true and a false match any spelling of those."""
    codes = {key_of(label): code for code, label in enumerate(classes)}
    if len(classes) == 2 and all(codes.keys() & words for words in (TRUE_WORDS, FALSE_WORDS)):
        for words in (TRUE_WORDS, FALSE_WORDS):
            codes |= dict.fromkeys(words, codes[(codes.keys() & words).pop()])
    places = category_codes(cells, pa.array(list(codes), pa.large_string()), missing)
    known = places >= 0
    places[known] = np.array(list(codes.values()))[places[known].astype(int)]
    return places


def mix(values: Array, seed: int = 0) -> Array:
    """Well-spread 64-bit hashes of integers (the SplitMix64 finaliser)."""
    hashed = values.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    hashed = (hashed ^ (hashed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    hashed = (hashed ^ (hashed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return hashed ^ (hashed >> np.uint64(31))


def uniform(values: Array, seed: int) -> Array:
    """A number in [0, 1) that depends on the value and the seed alone."""
    return (mix(values, seed) >> np.uint64(11)) / 2.0**53


@compiled
def _hash_strings(offsets: Array, data: Array) -> Array:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        state = np.uint64(0xCBF29CE484222325)
        for at in range(offsets[row], offsets[row + 1]):
            state = (state ^ np.uint64(data[at])) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(29)
        hashes[row] = state
    return hashes


def hash_text(text: pa.Array) -> Array:
    text = pc.fill_null(text.cast(pa.large_string()), "")
    _, offsets, data = text.buffers()
    edges = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    return mix(_hash_strings(edges.copy(), np.frombuffer(data or b"", np.uint8).copy()))


def id_text(cells: pa.Array) -> pa.Array:
    """Ids keep their case, unlike keys."""
    if isinstance(cells.type, pa.BaseExtensionType):  # a UUID, say
        cells = cells.storage
    if "binary" in str(cells.type):
        return cells.cast(pa.large_binary()).view(pa.large_string())
    if pa.types.is_floating(cells.type):
        return as_keys(cells)
    return pc.utf8_trim_whitespace(cells.cast(pa.large_string()))


def hash_ids(columns: Sequence[pa.Array], same_types: bool = False) -> Array:
    """One hash for each row's id.

    Ids hash as text, so that 7 matches "7", unless all come in the same types.
    """
    hashes = np.zeros(len(columns[0]), np.uint64)
    for cells in columns:
        if same_types and pa.types.is_integer(cells.type):
            values = (
                pc.fill_null(cells.cast(pa.int64(), safe=False), np.iinfo(np.int64).min)
                .to_numpy()
                .view(np.uint64)
            )
        else:
            values = hash_text(id_text(cells))
        hashes = mix(hashes ^ values)
    return hashes

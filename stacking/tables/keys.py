"""How values match, whatever their types: categories and labels by keys, and ids by hashes."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacking.model.records import Array
from stacking.model.schema import KeyRule
from stacking.model.transforms import UNSEEN
from stacking.tables.id_kernel import BLANK, NEGATIVE, text_words
from stacking.tables.parsing.numbers import (
    FALSE_WORDS,
    MISSING_WORDS,
    TRUE_WORDS,
    by_distinct,
    is_missing,
    is_one_of,
    mask,
    text_bytes,
)

_WHOLE = r"^(-?\d+)(?:\.0*|,0{4,})?(?:e\+00)?$"
_WHOLE_IN_FORMAT_1 = r"^(-?\d+)\.00?$"
_MIDNIGHT = r"^(\d{4}-\d\d-\d\d) 00:00:00[.0]*z?$"
WORD_WITH_STOP = r"([a-z]{3})\.$"  # shorter ones may be codes


def name_key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _is_whole(values: Array) -> Array:
    return np.asarray((np.abs(values) < 2.0**63) & (values == np.round(values)))


def as_keys(cells: pa.Array, rule: KeyRule = "folded") -> pa.Array:
    if pa.types.is_floating(cells.type):  # Arrow would write a long whole number with an exponent
        values = cells.to_numpy(zero_copy_only=False)
        is_whole = _is_whole(values)
        whole = pa.array(np.where(is_whole, values, 0).astype(np.int64))
        cells = pc.if_else(is_whole, whole.cast(pa.string()), cells.cast(pa.string()))
    keys = pc.utf8_trim_whitespace(cells.cast(pa.large_string()))
    if rule != "cased":
        keys = pc.utf8_lower(keys)
    if not pc.all(pc.string_is_ascii(keys), min_count=0).as_py():
        keys = pa.array(
            [key and unicodedata.normalize("NFKC", key) for key in keys.to_pylist()],
            pa.large_string(),
        )
    keys = pc.replace_substring_regex(keys, r"^(-?\d+),(\d\d?)$", r"\1.\2")
    whole_number = _WHOLE_IN_FORMAT_1
    if rule != "format-1":
        whole_number = _WHOLE
        keys = pc.replace_substring_regex(keys, r"(?i)^0e-\d+$", "0")  # a DECIMAL's zero
    return pc.replace_substring_regex(keys, f"(?i){whole_number}|{_MIDNIGHT}", r"\1\2")


def loose_keys(keys: pa.Array) -> pa.Array:
    """In lower case, with no full stop after a word, and no sign or zero that a number can lose."""
    number = r"^(?:\+|(-))?0*(\d+)(?:(\.\d*[1-9])0*|\.0*)?$"
    return pc.replace_substring_regex(
        pc.utf8_lower(keys), f"{number}|{WORD_WITH_STOP}", r"\1\2\3\4"
    )


def key_of(value: object, rule: KeyRule = "folded") -> str:
    return str(as_keys(pa.array([value]), rule)[0].as_py())


def is_absent(keys: pa.Array, missing: Sequence[str] = ()) -> Array:
    return is_one_of(keys, (*MISSING_WORDS, *missing)) | mask(keys.is_null())


def _places(keys: pa.Array, known: pa.Array) -> Array:
    return np.asarray(pc.fill_null(pc.index_in(keys, known), UNSEEN).to_numpy(), float)


def _without_zeros(keys: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(keys, r"^0+(\d+)$", r"\1")


def _loose_places(keys: pa.Array, categories: pa.Array, rule: KeyRule) -> Array:
    """For keys that are no category as they are spelt: a spreadsheet drops the zeros of 00501."""
    may_match = (
        rule == "cased"
        or mask(pc.match_substring_regex(keys, r"^[-+.\d]+$|\.$")).any()
        or mask(pc.ends_with(categories, ".")).any()
    )
    if not may_match:
        return np.full(len(keys), float(UNSEEN))
    if rule == "format-1":
        return _places(_without_zeros(keys), _without_zeros(categories))
    keys = loose_keys(keys)
    categories = loose_keys(categories)
    first = _places(keys, categories)
    last = len(categories) - 1 - _places(keys, categories[::-1])
    return np.where(first == last, first, UNSEEN)  # 07 is neither of 007 and 7


class KeyIndex:
    """Finds keys among many. Arrow would build its table of them again for each batch."""

    def __init__(self, known: pa.Array) -> None:
        self.known = known
        hashes = hash_spellings(known)
        self._order = np.argsort(hashes)
        self._hashes = hashes[self._order]

    def places(self, keys: pa.Array) -> Array:
        hashes = hash_spellings(keys)
        ranks = np.minimum(np.searchsorted(self._hashes, hashes), len(self._hashes) - 1)
        candidates = self._order[ranks]
        is_equal = mask(pc.equal(keys, self.known.take(candidates)))
        places = np.where(is_equal, candidates, float(UNSEEN))
        collides = ~is_equal & (self._hashes[ranks] == hashes)
        if collides.any():
            places[collides] = _places(keys.filter(collides), self.known)
        return places


def category_codes(
    cells: pa.Array,
    categories: pa.Array,
    missing: Sequence[str] = (),
    rule: KeyRule = "folded",
    index: KeyIndex | None = None,
) -> Array:
    """Each cell's place among the keys; else NaN if it is missing, or UNSEEN."""
    distinct, places = by_distinct(cells)
    keys = as_keys(distinct, rule)
    codes = index.places(keys) if index else _places(keys, categories)
    codes[(codes == UNSEEN) & is_absent(pc.utf8_lower(keys), missing)] = np.nan
    is_unseen = codes == UNSEEN
    if is_unseen.any():
        codes[is_unseen] = _loose_places(keys.filter(is_unseen), categories, rule)
    return codes[places]


def label_codes(cells: pa.Array, classes: Sequence[object], missing: Sequence[str] = ()) -> Array:
    """Like `category_codes`. Classes that are a true and a false match any spelling of those."""
    rule: KeyRule = "folded"
    if len(set(map(key_of, classes))) < len(classes):  # an old model, with both 1 and 1.0000
        rule = "format-1"
    codes = {key_of(label, rule): code for code, label in enumerate(classes)}
    if len(classes) == 2 and all(codes.keys() & words for words in (TRUE_WORDS, FALSE_WORDS)):
        for words in (TRUE_WORDS, FALSE_WORDS):
            codes |= dict.fromkeys(words, codes[(codes.keys() & words).pop()])
    places = category_codes(cells, pa.array(list(codes), pa.large_string()), missing, rule)
    known = places >= 0
    places[known] = np.array(list(codes.values()))[places[known].astype(int)]
    return places


def mix(values: Array, seed: int = 0) -> Array:
    """Well-spread 64-bit hashes of integers (the SplitMix64 finaliser)."""
    hashed = values.astype(np.uint64)
    hashed += np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    hashed ^= hashed >> np.uint64(30)
    hashed *= np.uint64(0xBF58476D1CE4E5B9)
    hashed ^= hashed >> np.uint64(27)
    hashed *= np.uint64(0x94D049BB133111EB)
    hashed ^= hashed >> np.uint64(31)
    return hashed


def uniform(values: Array, seed: int) -> Array:
    """A number in [0, 1) that depends on the value and the seed alone."""
    return (mix(values, seed) >> np.uint64(11)) / 2.0**53


def _plain(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The cells in one array, in a type that Arrow computes on."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if isinstance(cells.type, pa.BaseExtensionType):  # a UUID, say
        cells = cells.storage
    return cells


def _is_bytes(cells: pa.Array) -> bool:
    return "binary" in str(cells.type)


def _as_text(cells: pa.Array) -> pa.Array:
    if _is_bytes(cells):
        return cells.cast(pa.large_binary()).view(pa.large_string())
    text = cells.cast(pa.large_string())
    if pa.types.is_decimal(cells.type):  # Arrow writes 0E-9 and 1.500
        return pc.replace_substring_regex(text, r"^(0)E.*$|^(.*\.\d*?)0+$", r"\1\2")
    return text


def _text_words(cells: pa.Array, exact: bool = False) -> Array:
    text = pc.fill_null(_as_text(cells), "")
    trim = not _is_bytes(cells)  # every byte of a UUID counts
    if trim and not text_bytes(text).isascii():  # the kernel trims ASCII alone
        text = pc.utf8_trim_whitespace(text)
    _, offsets, data = text.buffers()
    edges = np.frombuffer(offsets or bytes(8), np.int64)[text.offset : text.offset + len(text) + 1]
    letters = np.frombuffer(data or b"", np.uint8)
    # Arrow's buffers may be writable or not, and each kind would have the kernel compiled again.
    edges.flags.writeable = False
    letters.flags.writeable = False
    return text_words(edges, letters, trim, exact)


def _integer_words(values: Array) -> Array:
    words = values.astype(np.uint64)
    is_negative = values < 0
    words[is_negative] = (-words[is_negative] ^ BLANK) * NEGATIVE
    return words


def _float_words(cells: pa.Array) -> Array:
    values = cells.to_numpy(zero_copy_only=False).astype(float, copy=False)
    is_whole = _is_whole(values)
    words = _integer_words(np.where(is_whole, values, 0).astype(np.int64))
    if not is_whole.all():
        words[~is_whole] = _text_words(cells.filter(~is_whole))
        words[np.isnan(values)] = BLANK
    return words


def _id_words(cells: pa.Array) -> Array:
    if pa.types.is_floating(cells.type):
        return _float_words(cells)
    if pa.types.is_decimal(cells.type):
        with suppress(pa.ArrowInvalid):  # some are too long, or not whole
            cells = cells.cast(pa.int64())
    if not pa.types.is_integer(cells.type):
        return _text_words(cells)
    if not cells.null_count:
        return _integer_words(cells.to_numpy())
    return np.where(mask(cells.is_null()), BLANK, _integer_words(cells.fill_null(0).to_numpy()))


def hash_ids(columns: Sequence[pa.Array | pa.ChunkedArray]) -> Array:
    """One uint64 for each row's id, card or group, whichever types the columns have.

    A whole number is its value, however long: 900, 900.0, "900.000" and "000900" are one id, and so
    are "007" and "7". Anything else is its trimmed text, in its own case. Null is the empty text.
    """
    hashes = np.zeros(len(columns[0]), np.uint64)
    for cells in columns:
        hashes = mix(hashes ^ _id_words(_plain(cells)))
    return hashes


def hash_spellings(cells: pa.Array) -> Array:
    """Unlike `hash_ids`, it tells "007" from "7"."""
    return mix(_text_words(_plain(cells), exact=True))


def is_missing_id(cells: pa.Array | pa.ChunkedArray, missing_words: Sequence[str] = ()) -> Array:
    """Null, NaN, a usual word for missing, or one of `missing_words`, which match as ids do."""
    cells = _plain(cells)
    if pa.types.is_primitive(cells.type) or pa.types.is_decimal(cells.type):
        is_blank = mask(cells.is_null(nan_is_null=True))
    else:  # by ASCII's rules, since bytes need not be UTF-8
        words = pc.ascii_lower(pc.ascii_trim_whitespace(_as_text(cells)))
        is_blank = is_missing(words, missing_words)
    if not missing_words:
        return is_blank
    return is_blank | np.isin(_id_words(cells), _text_words(pa.array(missing_words)))

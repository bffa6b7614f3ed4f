"""The compiled pass that turns the text of ids into 64-bit words, which `hash_ids` then mixes.

A whole number's word is its value, so a column of integers needs no pass of this kind.
"""

import numpy as np

from stacking.model.form import compiled
from stacking.model.records import Array

BLANK = np.uint64(0xCBF29CE484222325)  # the word of an empty or null id
NEGATIVE = np.uint64(0xD6E8FEB86659FD93)  # a negative number's word is its size times this

_LARGEST = np.uint64(2**64 - 1)
_TEN = np.uint64(10)
_SPACE, _PLUS, _MINUS, _POINT, _COMMA, _ZERO, _NINE = b" +-.,09"


@compiled
def _text_word(data: Array, start: int, end: int) -> np.uint64:
    word = BLANK
    for at in range(start, end):
        word = (word ^ np.uint64(data[at])) * np.uint64(0x9E3779B97F4A7C15)
        word ^= word >> np.uint64(29)
    return word


@compiled
def _is_zero_fraction(data: Array, start: int, end: int) -> bool:
    """Whether it is nothing, or a decimal mark and zeros. The ",000" of 900,000 is not."""
    if start == end:
        return True
    if data[start] != _POINT and (data[start] != _COMMA or end - start == len(",000")):
        return False
    at = start + 1
    while at < end and data[at] == _ZERO:
        at += 1
    return at == end


@compiled
def _id_word(data: Array, start: int, end: int) -> np.uint64:
    first_digit = start
    if start < end and (data[start] == _MINUS or data[start] == _PLUS):
        first_digit += 1
    at = first_digit
    while at < end and data[at] == _ZERO:
        at += 1
    first_significant = at
    word = np.uint64(0)
    fits = True
    while at < end and _ZERO <= data[at] <= _NINE:
        digit = np.uint64(data[at] - _ZERO)
        if word >= _LARGEST // _TEN and word > (_LARGEST - digit) // _TEN:
            fits = False
        word = word * _TEN + digit
        at += 1
    if at == first_digit or not _is_zero_fraction(data, at, end):
        return _text_word(data, start, end)
    if not fits:
        word = _text_word(data, first_significant, at)
    if data[start] == _MINUS:
        word *= NEGATIVE
    return word


@compiled
def text_words(offsets: Array, data: Array, exact: bool) -> Array:
    """With `exact`, a number is text like any other, so that 007 is not 7."""
    words = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(words)):
        start = offsets[row]
        end = offsets[row + 1]
        while start < end and data[start] <= _SPACE:
            start += 1
        while start < end and data[end - 1] <= _SPACE:
            end -= 1
        if exact:
            words[row] = _text_word(data, start, end)
        else:
            words[row] = _id_word(data, start, end)
    return words

"""Turn the start of a file into text."""

import codecs
import re
from itertools import filterfalse, islice
from typing import NamedTuple

from stacking.errors import InputError
from stacking.tables.csv.cut_short import refuse_half_unicode
from stacking.tables.limits import MOST_HEADER_BYTES

SAMPLE_LINES = 500
# In these, a byte that looks like a quote, a backslash, a delimiter or a line end is one.
BYTE_SAFE = ("utf-8", "ascii", "cp874", "cp949", "koi8-r", *(f"cp{n}" for n in range(1250, 1258)))
CANDIDATES = (*BYTE_SAFE, "utf-8-sig", "utf-16", "cp932", "gb18030", "big5")
WORD = re.compile(rb"(?:[\x80-\xff][@-~]?|[A-Za-z])+")  # a character's second byte may be ASCII
FOREIGN_WORD = re.compile(r"\w{0,20}[^\0-\x7f]{1,20}\w{0,20}")


class Decoded(NamedTuple):
    text: str
    encoding: str
    guessed_word: str  # as it was read, if the encoding is a code page that the user did not name


def _detect(head: bytes) -> str | None:
    """From distinct words: a table's digits and repeats are unlike the prose that chardet knows."""
    import chardet

    lines = islice(filterfalse(bytes.isascii, head.splitlines()), SAMPLE_LINES)
    words = b" ".join(dict.fromkeys(WORD.findall(b" ".join(lines))))
    return chardet.detect(words, include_encodings=CANDIDATES, compat_names=False)["encoding"]


def decode(head: bytes, name: str, named: str | None, saved: str | None) -> Decoded:
    """`named` is the user's encoding, and `saved` the code page of a model's training files."""
    if len(head) == MOST_HEADER_BYTES:  # end on a whole line, and in UTF-16 on a whole character
        end = max(head.rfind(b"\n"), head.rfind(b"\r"))
        if end < 0:
            raise InputError(
                f"{name}: the first line is over the limit of 1 MiB. Is this a CSV file?"
            )
        head = head[: end - end % 2 if b"\0" in head else end]
    elif named is None or named.lower().startswith("utf"):
        refuse_half_unicode(name, head)
    unknown = InputError(
        f"{name} is neither parquet nor text in a known encoding. Name one with --encoding."
    )
    encoding = named or _detect(head)
    if encoding is None:
        raise unknown
    is_guess = not named and not encoding.startswith("utf")
    if is_guess and saved:
        encoding = saved
    try:
        text = head.decode(encoding).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{name} cannot be read as {encoding}: {error}. Name its encoding with --encoding."
        ) from error
    if text[:100].count("\0") > len(text[:100]) / 4:  # UTF-16 with no BOM, or no text at all
        raise unknown
    word = FOREIGN_WORD.search(text) if is_guess else None
    return Decoded(text, codecs.lookup(encoding).name.removesuffix("-sig"), word[0] if word else "")

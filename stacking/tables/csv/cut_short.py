"""Tell a delivery that was cut short from a whole file that lacks its last line end."""

import codecs
import re
import string
from collections import Counter
from collections.abc import Sequence

from stacking.errors import InputError, TryLater

COMPARED_CELLS = 5000
FEWEST_COMPARED_CELLS = 20
MOST_NOVELTY = 0.01  # in a column with a larger share of one-off cells, a new one proves nothing
HALF_CHARACTER_REASONS = (
    "truncated data",
    "unexpected end of data",
    "incomplete multibyte sequence",
)
SHAPES = str.maketrans(string.digits + string.ascii_letters, "9" * 10 + "a" * 52)


class CutShort(TryLater, InputError):
    """A file ends too early, perhaps because it is still being copied."""

    @classmethod
    def damaged(cls, url: str, error: Exception) -> "CutShort":
        return cls(f"{url} is damaged or cut short ({str(error).strip()}). Copy it again.")

    @classmethod
    def in_mid_line(cls, url: str, evidence: str) -> "CutShort":
        return cls(
            f"{url} is cut short: it ends in mid-line, and {evidence}. Copy it again, or wait for "
            "the rest. If it is whole, end it with a newline."
        )

    @classmethod
    def in_mid_character(cls, url: str) -> "CutShort":
        return cls(
            f"{url} is cut short in the middle of a character. Copy it again, or wait for the rest."
        )


def ends_in_mid_line(tail: bytes) -> bool:
    return not tail.rstrip(b" \t\0\x1a").endswith((b"\n", b"\r"))


def refuse_half_character(url: str, tail: bytes, encoding: str) -> None:
    decoder = codecs.getincrementaldecoder(encoding)(errors="ignore")
    decoder.decode(tail)
    undecoded, _ = decoder.getstate()
    if undecoded:
        raise CutShort.in_mid_character(url)


def refuse_half_unicode(url: str, content: bytes) -> None:
    """For a file of unknown encoding, which half a character would pass off as a code page."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        refuse_half_character(url, content, "utf-16")
        return
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(content)
    except UnicodeError:
        return
    if not text.isascii():
        refuse_half_character(url, content, "utf-8")


def ends_in_quotes(tail: bytes, delimiter: str) -> bool:
    """Whether the last cell of the last line opens a quote and does not close it."""
    line = tail.replace(b"\0", b"").splitlines()[-1].decode("latin-1")
    is_opened = re.search(re.escape(delimiter) + r'"([^"]|"")*$', line)
    return bool(is_opened) and line.count('"') % 2 == 1


def _is_only_a_start(last: str, above: Sequence[str]) -> bool:
    counts = Counter(above)
    one_offs = sum(count == 1 for count in counts.values())
    if last in counts or one_offs > MOST_NOVELTY * len(above):
        return False
    return any(cell.startswith(last) for cell in counts)


def is_cut_cell(last: str, above: Sequence[str]) -> bool:
    """Whether a cell is like none above, but like the start of one: `Zür`, or `12.` for 99.99."""
    if len(above) < FEWEST_COMPARED_CELLS:
        return False
    shapes = [cell.translate(SHAPES) for cell in above]
    return _is_only_a_start(last, above) or _is_only_a_start(last.translate(SHAPES), shapes)

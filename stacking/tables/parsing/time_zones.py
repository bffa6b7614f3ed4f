"""Turn times that are written with an offset or a zone's name into UTC."""

import re
import zoneinfo
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacking.model.records import Array

# American names are those of RFC 5322. One that several zones share, as IST, is not guessed at.
_NAMES_BY_HOURS = {
    -10: "hst",
    -9: "akst",
    -8: "pst akdt",
    -7: "mst pdt",
    -6: "cst mdt",
    -5: "est cdt",
    -4: "edt",
    -3: "brt",
    0: "z ut utc gmt wet",
    1: "cet mez bst west wat",
    2: "cest mesz eet sast",
    3: "eest msk eat",
    5: "pkt",
    7: "wib ict",
    8: "hkt sgt awst",
    9: "jst kst",
    9.5: "acst",
    10: "aest",
    10.5: "acdt",
    11: "aedt",
    12: "nzst",
    13: "nzdt",
}
_HOURS = {name: hours for hours, names in _NAMES_BY_HOURS.items() for name in names.split()}
_OFFSET = r"(?:utc|gmt)? ?[+-]\d\d?(?::?[0-5]\d)?"
_REMARK = r"(?: [a-z]{3,5}| ?\(.*\)|\[.*\])?"  # a name after an offset adds nothing to it
_REGION = r"[a-z]+(?:/[a-z_-]+)+"
ZONE = rf"(?:{_OFFSET}|{'|'.join(_HOURS)}|{_REGION}){_REMARK}"


@cache
def _regions() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones()}


def fixed_offset(zone: str) -> float | None:
    """Seconds ahead of UTC, unless the zone is a region. GMT+2 is ahead, as people mean it."""
    if offset := re.match(r"[a-z ]*([+-])(\d\d?):?(\d\d)?\b", zone):
        sign, hours, minutes = offset.groups("0")
        return float(f"{sign}1") * (3600 * int(hours) + 60 * int(minutes))
    name = re.split(r"[ (\[]", zone)[0]
    return 3600 * _HOURS[name] if name in _HOURS else None


def to_utc(seconds: Array, zone: str) -> Array:
    """From the seconds that a clock in the zone showed. NaN if there is no such zone."""
    offset = fixed_offset(zone)
    if offset is not None:
        return seconds - offset
    if zone not in _regions():
        return np.full(len(seconds), np.nan)
    whole = np.nan_to_num(seconds).astype(np.int64)
    shown = pa.array(whole, pa.timestamp("s"))
    utc = pc.assume_timezone(shown, _regions()[zone], ambiguous="earliest", nonexistent="latest")
    return np.asarray(seconds + (utc.view(pa.int64()).to_numpy() - whole))

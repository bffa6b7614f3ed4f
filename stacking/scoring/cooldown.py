"""The entities that the nights before this one alerted, and that --cooldown leaves out."""

import io
import re
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NotRequired, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stacking.errors import InputError
from stacking.model.records import Array, digest
from stacking.progress import log
from stacking.scoring.alerts import ALERTS_FILE
from stacking.storage.parts import read_bytes
from stacking.storage.publishing import MANIFEST, read_manifest
from stacking.tables.keys import hash_ids, is_missing_id, name_key

DAYS_IN = {"d": 1, "w": 7, "h": 1 / 24}
MOST_DAYS = 3660


class CooldownUse(TypedDict):
    """What the manifest records."""

    days: int
    nights: list[str]  # whose alerts were read
    listed: int  # the entities that they alerted
    matched: NotRequired[int]  # those of them that have a row tonight


def cooldown_days(cooldown: str | timedelta) -> int:
    days = 0.0
    if isinstance(cooldown, timedelta):
        days = cooldown / timedelta(days=1)
    elif match := re.fullmatch(r"(\d+)([dwh])", str(cooldown)):
        days = round(int(match[1]) * DAYS_IN[match[2]], 9)
    if not 1 <= days <= MOST_DAYS or days % 1:
        raise InputError(
            f"--cooldown takes from 1 to {MOST_DAYS} whole days, such as 7d or 2w, "
            f"and {str(cooldown)!r} is not that."
        )
    return int(days)


def _read_alerts(night: str) -> pa.Table | None:
    """None if that night is not published, or has no alerts."""
    manifest = read_manifest(f"{night}/{MANIFEST}")
    if not manifest or ALERTS_FILE not in manifest["files"]:
        return None
    try:
        return pq.read_table(io.BytesIO(read_bytes(f"{night}/{ALERTS_FILE}")))
    except (FileNotFoundError, pa.ArrowInvalid):
        raise InputError(
            f"--cooldown needs {night}/{ALERTS_FILE}, which is missing or damaged. "
            "Score that day again."
        ) from None


@dataclass
class Cooldown:
    entities: Array  # hashes, sorted and distinct
    use: CooldownUse

    @property
    def checksum(self) -> str:
        return digest(self.entities.tolist())

    @classmethod
    def before(cls, day: str, *, days: int, out: str, column: str) -> "Cooldown":
        """`out` is the day's own folder, and `column` is the entity's as the alerts name it."""
        folder = out.rpartition("/")[0]
        entities = [np.empty(0, np.uint64)]
        nights = []
        for days_back in range(days, 0, -1):
            night = str(date.fromisoformat(day) - timedelta(days_back))
            alerts = _read_alerts(f"{folder}/date={night}")
            if alerts is None:
                continue
            names = [name for name in alerts.column_names if name_key(name) == name_key(column)]
            if not names:
                log.warning(
                    "The alerts of %s have no %r, so they start no cooldown.", night, column
                )
                continue
            cells = alerts[names[0]]
            entities.append(hash_ids([cells])[~is_missing_id(cells)])
            nights.append(night)
        distinct = np.unique(np.concatenate(entities))
        return cls(distinct, CooldownUse(days=days, nights=nights, listed=len(distinct)))

"""Which files of a folder are parts of its table, by their names."""

import re
from enum import Enum, auto

from stacking.storage.locations import is_folder_marker

TABLE_ENDINGS = "parquet|parq|pq|csv|tsv|tab|txt|psv|dat|xls[xmb]?|ods"
# Rotation and splitting add to a name, as in `tx.csv.2024-03-01`.
TABLE = re.compile(
    rf"\.({TABLE_ENDINGS})(?![a-z])|\.(snappy|gz|gzip|zip|zstd?|bz2|xz|c?[0-9][0-9_t:-]*)$|^[^.]*$"
)
HIDDEN_TABLE = re.compile(rf"\.({TABLE_ENDINGS})(\.(gz|zip|zstd?|bz2|xz))?$")
NO_ROWS = re.compile(
    r"\.(md|rst|pdf|docx?|png|jpe?g|svg|py|sh|ipynb|toml|ya?ml|ini|lock|"
    r"crc|md5|sha[0-9]*|(md5|sha[0-9]*)sum|sig|done|ok|ready|success)$|^(~\$|\._|thumbs\.db$)"
)
# Copies, unfinished uploads and descriptions, which are often named after a table.
NO_PART = re.compile(
    r"[._](bak|backup|old|orig|copy|swp|te?mp|part|partial|filepart|crdownload|inprogress|"
    r"copying_|json|xml|html?|log|ctl|meta|metadata|manifest|schema|asc)$|~$"
)
OTHER_FORMAT = re.compile(
    r"\.(avro|orc|jsonl|ndjson|feather|arrow|sas7bdat|dta|sav|gpg|pgp|7z|rar)(\.[a-z0-9]+)?$"
)
# Spark reads a folder such as `_day=1`, though it starts with an underscore.
HIDDEN = re.compile(r"/\.|/_(?![^/]*=[^/]*/)")


class Role(Enum):
    PART = auto()
    SIDE_FILE = auto()  # it holds no rows
    DOUBTFUL = auto()  # it may hold rows, but is not named as a part
    OTHER_FORMAT = auto()  # it holds rows that cannot be read


def role_of(path: str) -> Role:
    """`path` is what follows the table's folder, and starts with a slash."""
    name = path.rpartition("/")[2].lower()
    if is_folder_marker(path) or NO_ROWS.search(name):
        return Role.SIDE_FILE
    if HIDDEN.search(path):
        return Role.DOUBTFUL if HIDDEN_TABLE.search(name) else Role.SIDE_FILE
    if OTHER_FORMAT.search(name):
        return Role.OTHER_FORMAT
    is_doubtful = "." in name and NO_PART.search(name)
    return Role.PART if TABLE.search(name) and not is_doubtful else Role.DOUBTFUL

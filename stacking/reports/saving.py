"""Where a page that stands alone may be written."""

from collections.abc import Sequence

from stacking.credentials import without_credentials
from stacking.errors import InputError
from stacking.reports.pages import opening
from stacking.storage.locations import Location, filesystem, is_local, real_name
from stacking.storage.parts import write_bytes
from stacking.storage.publishing import refuse_overlap


def refuse_to_replace(out: Location, kind: str, inputs: Sequence[str]) -> None:
    """Only an earlier page of the same kind may be replaced."""
    refuse_overlap(out, inputs)
    if not str(out).lower().endswith((".html", ".htm")):
        raise InputError(f"--out names the page, so it must end in .html, and {out} does not.")
    system, path = filesystem(out)
    if not system.exists(path):
        return
    start = opening(kind).encode()
    is_earlier_page = system.isfile(path) and system.cat_file(path, 0, len(start)) == start
    if not is_earlier_page:
        raise InputError(
            f"{out} exists and is not an earlier {kind}. Remove it, or choose another --out."
        )


def save_page(out: Location, page: str) -> str:
    """Returns its full name."""
    url = real_name(out)
    system, path = filesystem(url)
    if is_local(system):
        system.makedirs(path.rpartition("/")[0] or "/", exist_ok=True)
    write_bytes(url, page.encode())
    return without_credentials(url)

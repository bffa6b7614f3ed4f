"""Present a workbook's sheet as a CSV file, so that titles, headers and cells are read alike."""

import csv
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import IO, TYPE_CHECKING, NamedTuple

from stacking.errors import InputError, suggestion
from stacking.storage.files import File
from stacking.tables import limits
from stacking.tables.csv.dialect import MOST_TITLE_LINES
from stacking.tables.keys import name_key

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
ZIP = b"PK\x03\x04"
WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}  # of Excel and of OpenDocument
SAVE_AS_CSV = "Save the sheet as CSV, and pass that."


class SheetRequest(NamedTuple):
    name: str | None
    expected: tuple[str, ...]  # names of columns, which may tell the table from a sheet of notes
    decimal: str  # the mark of the numbers that are stored as text, which the others get too


def is_workbook(file: File, start: bytes) -> bool:
    """`start` is the file's first four bytes."""
    if start != ZIP:
        return start == OLD_WORKBOOK
    with file.open() as stream:
        try:
            return not WORKBOOK_MEMBERS.isdisjoint(zipfile.ZipFile(stream).namelist())
        except zipfile.BadZipFile:
            return False  # the reader of archives says that it is cut short


def _refuse_large(file: File, stream: IO[bytes]) -> None:
    size = file.size
    if zipfile.is_zipfile(stream):
        size = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
    if size > min(limits.MOST_WORKBOOK_BYTES, limits.most_unpacked_bytes(file.size)):
        raise InputError(
            f"{file.url} unpacks to {size // 2**20:,} MiB, which is over the limit for a "
            f"workbook. {SAVE_AS_CSV}"
        )
    stream.seek(0)


def _has_any(sheet: "CalamineSheet", names: tuple[str, ...]) -> bool:
    top = {name_key(str(cell)) for row in sheet.to_python(nrows=MOST_TITLE_LINES) for cell in row}
    return not top.isdisjoint(map(name_key, names))


def _choose_sheet(workbook: "CalamineWorkbook", request: SheetRequest, url: str) -> "CalamineSheet":
    """Empty and hidden sheets count only if they are named."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    wanted = request.name
    load = partial(workbook.get_sheet_by_name, load_merged_cells=False)
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    for sheet in sheets:
        if wanted is not None and name_key(sheet.name) == name_key(wanted):
            return load(sheet.name)
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    filled = [sheet for sheet in map(load, visible) if sheet.height]
    if not filled:
        raise InputError(f"{url} is empty.")
    if len(filled) == 1:
        return filled[0]
    names = [sheet.name for sheet in filled]
    if wanted is None:
        tables = [sheet for sheet in filled if _has_any(sheet, request.expected)]
        if len(tables) == 1:
            return tables[0]
        raise InputError(f"{url} has the sheets {', '.join(names)}. Choose one with --sheet.")
    raise InputError(f"{url} has no sheet {wanted!r} for --sheet. {suggestion(wanted, names)}")


def _cell_text(cell: object, decimal: str) -> str:
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer():
        return str(int(cell))
    text = repr(cell)
    if text[-4:-3] == ".":  # 1.889 could be taken for thousands
        text += "0"
    return text.replace(".", decimal)


class _Converted(NamedTuple):
    text: bytes
    chosen: str  # the sheet's name, if it was one of several and the user did not name it


@lru_cache(maxsize=1)  # a job makes several passes
def _as_csv(file: File, request: SheetRequest) -> _Converted:
    from python_calamine import CalamineError, CalamineWorkbook

    with file.open() as stream:
        _refuse_large(file, stream)
        try:
            workbook = CalamineWorkbook.from_filelike(stream)
            sheet = _choose_sheet(workbook, request, file.url)
        except CalamineError as error:
            raise InputError(
                f"{file.url} cannot be read as a workbook ({error}). {SAVE_AS_CSV}"
            ) from error
    if sheet.height * sheet.width > limits.MOST_SHEET_CELLS:
        raise InputError(
            f"{file.url}: the sheet {sheet.name!r} spans {sheet.height:,} rows and {sheet.width:,} "
            f"columns, and the limit is {limits.MOST_SHEET_CELLS:,} cells. {SAVE_AS_CSV}"
        )
    text = io.StringIO()
    first_row, _ = sheet.start or (0, 0)
    text.write("\n" * first_row)  # so that --skip-rows counts as the sheet does
    writer = csv.writer(text)
    for row in sheet.to_python():
        writer.writerow([_cell_text(cell, request.decimal) for cell in row])
        if text.tell() > limits.MOST_WORKBOOK_BYTES:  # a workbook stores a repeated text once
            raise InputError(f"{file.url} has more text than a workbook may. {SAVE_AS_CSV}")
    is_guess = len(workbook.sheet_names) > 1 and name_key(request.name or "") != name_key(
        sheet.name
    )
    return _Converted(text.getvalue().encode(), sheet.name if is_guess else "")


@dataclass(frozen=True, kw_only=True)
class Sheet(File):
    """It opens as UTF-8 text with commas, and `size` is that of the text."""

    workbook: File = field(repr=False)
    request: SheetRequest
    chosen: str

    @classmethod
    def of(cls, workbook: File, request: SheetRequest) -> "Sheet":
        text, chosen = _as_csv(workbook, request)
        as_text = vars(replace(workbook, size=len(text)))
        return cls(**as_text, workbook=workbook, request=request, chosen=chosen)

    @contextmanager
    def open(self, cache_type: str | None = None) -> Iterator[IO[bytes]]:
        yield io.BytesIO(_as_csv(self.workbook, self.request).text)

"""The cells of CSV, TSV and xlsx files, as text."""

import csv
import io
import itertools
import json
import re
import sys
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from lgnet.base.errors import LGNetError

MAX_BYTES = 2_000_000_000
SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
_FORMULA = re.compile(r"'*[=+\-@\t\r\n]")

Row = tuple[int, list[str]]  # with the number that an editor shows
Rows = Iterator[Row]


def read_text(file: Path, encoding: str = "") -> str:
    _check_size(file, file.stat().st_size)
    data = file.read_bytes()
    try:
        return data.decode(encoding or json.detect_encoding(data))
    except (UnicodeError, LookupError) as error:
        raise LGNetError(
            f"{file} cannot be read as {encoding or 'UTF-8'} ({error}). Save it as UTF-8, or give the "
            "dataset's `encoding`, such as cp1252."
        ) from None


def readings(file: Path, encoding: str = "") -> list[tuple[str, Callable[[], Rows]]]:
    """The ways to read a file: one for each named sheet, or for each separator of a text file."""
    if file.suffix.lower() in (".xlsx", ".xlsm"):
        return _worksheets(file)
    text = read_text(file, encoding)
    return [("", partial(_delimited, text, separator, file)) for separator in SEPARATORS]


def top_rows(rows: Rows) -> list[Row]:
    """The rows among which a header may stand, without the empty ones."""
    top = []
    with suppress(LGNetError):  # under the wrong separator, quotes may not pair up
        for row in itertools.islice(rows, _TITLE_ROWS):
            if any(row[1]):
                top.append(row)
    return top


def below(header: list[str], rows: Iterable[Row]) -> Rows:
    """Empty rows and repeats of the header are left out, and short rows are filled up."""
    for number, row in rows:
        if any(row) and row != header:
            # Interning keeps a large table of 0s and 1s small.
            yield number, [*map(sys.intern, row), *[""] * (len(header) - len(row))]


def _delimited(text: str, separator: str, file: Path) -> Rows:
    # The added empty line comes out as an empty row, unless an open quote has swallowed the file's end.
    reader = csv.reader(io.StringIO(text + "\n\n", newline=""), delimiter=separator, skipinitialspace=True)
    start = end = 0
    row: list[str] = []
    try:
        for row in reader:
            start, end = end + 1, reader.line_num
            yield start, [cell.strip() for cell in row]
    except csv.Error as error:
        raise LGNetError(f"{file} row {end + 1} cannot be read ({error}). Is a quote left open?") from None
    if row:
        raise LGNetError(f"{file} row {start} leaves a quote open.")


def _worksheets(file: Path) -> list[tuple[str, Callable[[], Rows]]]:
    import openpyxl  # slow, and only this format needs it

    def rows(sheet: "openpyxl.worksheet.worksheet.Worksheet") -> Rows:
        sheet.reset_dimensions()  # some programs store a wrong extent
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            yield number, ["" if cell is None else str(cell).strip() for cell in row]

    try:
        with zipfile.ZipFile(file) as archive:
            _check_size(file, sum(entry.file_size for entry in archive.infolist()))
            if damaged := archive.testzip():  # the rows are read later, a piece at a time
                raise zipfile.BadZipFile(f"{damaged} is damaged")
        with warnings.catch_warnings(action="ignore"):  # about styles, which we do not read
            book = openpyxl.load_workbook(io.BytesIO(file.read_bytes()), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError, zlib.error) as error:
        raise LGNetError(f"{file} is not a readable xlsx workbook ({error}).") from None
    return [
        (sheet.title, partial(rows, sheet)) for sheet in book.worksheets if sheet.sheet_state == "visible"
    ]


def _check_size(file: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise LGNetError(f"{file} holds more than the limit of {MAX_BYTES:,} bytes.")


def as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    cell = cell.encode(errors="backslashreplace").decode()  # a file name need not be valid text
    return "'" + cell if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell

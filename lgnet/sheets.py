"""The cells of CSV, TSV and xlsx files, as text."""

import csv
import io
import itertools
import json
import sys
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from lgnet.errors import LGNetError

MAX_BYTES = 2_000_000_000
_TITLE_ROWS = 50

Rows = Iterator[tuple[int, list[str]]]  # each with the number that an editor shows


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


def find_header(
    file: Path, is_header: Callable[[list[str]], bool], encoding: str = ""
) -> Iterator[tuple[str, list[str], Rows]]:
    """Yields the name, header and rows of each sheet with a header near its top. A text file is one sheet.

    The separator is the one that gives a header. Empty rows are left out, and short ones are filled up.
    """
    readings: Iterable[tuple[str, Rows]]
    if file.suffix.lower() in (".xlsx", ".xlsm"):
        readings = _worksheets(file)
    else:
        text = read_text(file, encoding)
        readings = (("", _delimited(text, separator, file)) for separator in ",;\t|")
    for sheet, rows in readings:
        header = None
        with suppress(LGNetError):  # under the wrong separator, quotes may not pair up
            header = next((row for _, row in itertools.islice(rows, _TITLE_ROWS) if is_header(row)), None)
        if header:
            yield sheet, header, _below(header, rows)
            if not sheet:
                return


def _below(header: list[str], rows: Rows) -> Rows:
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


def _worksheets(file: Path) -> Iterator[tuple[str, Rows]]:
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
    yield from ((sheet.title, rows(sheet)) for sheet in book.worksheets if sheet.sheet_state == "visible")


def _check_size(file: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise LGNetError(f"{file} holds more than the limit of {MAX_BYTES:,} bytes.")

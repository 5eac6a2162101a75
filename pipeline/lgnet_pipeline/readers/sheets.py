"""The cells of CSV, TSV and xlsx files, as text."""

import csv
import io
import json
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

from lgnet.errors import LGNetError

MAX_BYTES = 2_000_000_000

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


def readings(file: Path, encoding: str = "") -> Iterator[tuple[str, Rows]]:
    """Each way to read the file as rows: one per visible worksheet, by name, or one per separator."""
    if file.suffix.lower() in (".xlsx", ".xlsm"):
        yield from _worksheets(file)
        return
    text = read_text(file, encoding)
    for separator in ",;\t|":
        yield "", _delimited(text, separator, file)


def _delimited(text: str, separator: str, file: Path) -> Rows:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            yield line, [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error as error:
        raise LGNetError(f"{file} row {line} cannot be read ({error}). Is a quote left open?") from None


def _worksheets(file: Path) -> Iterator[tuple[str, Rows]]:
    import openpyxl  # slow, and only this format needs it

    def rows(sheet: "openpyxl.worksheet.worksheet.Worksheet") -> Rows:
        sheet.reset_dimensions()  # some programs store a wrong extent
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            yield number, ["" if cell is None else str(cell).strip() for cell in row]

    try:
        with zipfile.ZipFile(file) as archive:
            _check_size(file, sum(entry.file_size for entry in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles, which we do not read
            book = openpyxl.load_workbook(io.BytesIO(file.read_bytes()), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError) as error:
        raise LGNetError(f"{file} is not a readable xlsx workbook ({error}).") from None
    yield from ((sheet.title, rows(sheet)) for sheet in book.worksheets if sheet.sheet_state == "visible")


def _check_size(file: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise LGNetError(f"{file} holds more than the limit of {MAX_BYTES:,} bytes.")

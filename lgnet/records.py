"""Predictions as JSON Lines, CSV or a terminal table, and back from the first two."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

from lgnet.console import printable
from lgnet.errors import LGNetError
from lgnet.predictor import Attribute, Prediction
from lgnet.sheets import below, readings, top_rows

FORMATS = {".jsonl": "jsonl", ".csv": "csv"}
Records = Iterable[tuple[str, Prediction]]

_TABLE_HEAD = "attributes present, with their probabilities"
_FORMULA = re.compile(r"'*[=+\-@\t\r\n]")


def write_records(records: Records, attributes: Sequence[str], form: str, file: TextIO) -> None:
    """Writes each record as it arrives."""
    {"jsonl": _write_jsonl, "csv": _write_csv, "table": _write_table}[form](records, attributes, file)


def holds_records(path: Path) -> bool:
    """Whether the file starts as `lgnet predict` writes it, in any format."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        line = file.readline(10_000_000).strip()
    if line.startswith('{"image": '):
        return '"attributes": {' in line and '": {"probability": ' in line
    cells = line.replace('"', "").split(",")
    is_csv = cells[0] == "image" and cells[-1].endswith(":box")  # a column added by hand makes it the user's
    return is_csv or bool(re.fullmatch(f"image +{_TABLE_HEAD}", line))


def _write_jsonl(records: Records, _: Sequence[str], file: TextIO) -> None:
    for path, prediction in records:
        attributes = {
            name: {
                "probability": float(f"{found.probability:.7g}"),
                "present": found.present,
                "box": found.box,
            }
            for name, found in prediction.attributes.items()
        }
        file.write(json.dumps({"image": path, "attributes": attributes}) + "\n")


def _write_csv(records: Records, attributes: Sequence[str], file: TextIO) -> None:
    writer = csv.writer(file)
    writer.writerow(
        ["image", *(_as_text(name + part) for name in attributes for part in ("", ":present", ":box"))]
    )
    for path, prediction in records:
        cells: list[object] = [_as_text(path)]
        for found in prediction.attributes.values():
            cells += [f"{found.probability:.7g}", int(found.present), " ".join(map(str, found.box or ()))]
        writer.writerow(cells)


def _write_table(records: Records, _: Sequence[str], file: TextIO) -> None:
    width = 0
    for path, prediction in records:
        if not width:
            width = max(len(path), len("image"))
            file.write(f"{'image':{width}}  {_TABLE_HEAD}\n")
        names = sorted(prediction.present, key=lambda name: -prediction[name].probability)
        found = ", ".join(f"{name} {prediction[name].probability:.2f}" for name in names)
        file.write(printable(f"{path:{width}}  {found or 'none'}") + "\n")


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    cell = cell.encode(errors="backslashreplace").decode()  # a file name need not be valid text
    return "'" + cell if _FORMULA.match(cell) else cell


def _from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def read_records(path: Path) -> Iterator[tuple[str, Prediction]]:
    """What `lgnet predict` wrote, also after a spreadsheet has saved the CSV again."""
    return _read_jsonl(path) if FORMATS[path.suffix.lower()] == "jsonl" else _read_csv(path)


def _read_jsonl(path: Path) -> Iterator[tuple[str, Prediction]]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                record = json.loads(line)
                attributes = {
                    name: _attribute(found["probability"], found["present"], found["box"] or ())
                    for name, found in record["attributes"].items()
                }
                yield str(record["image"]), Prediction(attributes)
            except (ValueError, KeyError, TypeError, AttributeError):
                raise LGNetError(f"{path} line {number} is not a UTF-8 line from `lgnet predict`.") from None


def _read_csv(path: Path) -> Iterator[tuple[str, Prediction]]:
    def is_header(row: list[str]) -> bool:
        return "image" in map(str.lower, row) and any(cell.lower().endswith(":present") for cell in row)

    for _, read in readings(path):
        start, header = next((row for row in top_rows(read()) if is_header(row[1])), (0, []))
        if not header:
            continue
        rows = below(header, (row for row in read() if row[0] > start))
        columns = {name.lower(): position for position, name in enumerate(header)}
        names = [name[: -len(":present")] for name in header if name.lower().endswith(":present")]
        for number, row in rows:
            try:
                attributes = {}
                for name in names:
                    probability, present, box = (
                        row[columns[name.lower() + part]] for part in ("", ":present", ":box")
                    )
                    found = bool(float(present.replace(",", ".")))
                    attributes[_from_text(name)] = _attribute(
                        probability.replace(",", "."), found, box.split()
                    )
                yield _from_text(row[columns["image"]]), Prediction(attributes)
            except (ValueError, KeyError):
                raise LGNetError(f"{path} row {number} is not a row from `lgnet predict`.") from None
        return
    raise LGNetError(f"{path} has no header from `lgnet predict`.")


def _attribute(probability: str | float, present: bool, corners: Sequence[str | float]) -> Attribute:
    if not 0 <= float(probability) <= 1:
        raise ValueError(probability)
    if not corners:
        return Attribute(float(probability), present, None)
    x0, y0, x1, y1 = map(float, corners)
    return Attribute(float(probability), present, (x0, y0, x1, y1))

"""Predictions as JSON Lines, CSV or a terminal table, and back from the first two."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TextIO

from lgnet.base.console import marked, printable
from lgnet.base.errors import LGNetError
from lgnet.base.spreadsheets import as_text, below, from_text, readings, top_rows
from lgnet.inference.results import Attribute, Person, Prediction

FORMATS = {".jsonl": "jsonl", ".csv": "csv"}
PEOPLE = "people.csv"  # in the folder of `lgnet track`
Records = Iterable[tuple[str, Prediction]]

_TABLE_HEAD = "attributes present, with their probabilities"
_TRACK = {"person": "number", "first": "first", "last": "last", "frames": "frames"}  # a `Person`'s columns
_BOOL = ("false", "true")


def write_records(records: Records, form: str, file: TextIO) -> None:
    """Writes each record as it arrives."""
    {"jsonl": _write_jsonl, "csv": _write_csv, "table": _write_table}[form](records, file)


def holds_records(path: Path) -> bool:
    """Whether the file starts as `lgnet predict` writes it, in any format."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        line = file.readline(10_000_000).strip()
    if line.startswith('{"image": '):
        return '"attributes": {' in line and '": {"probability": ' in line
    cells = line.replace('"', "").split(",")
    is_csv = cells[0] == "image" and cells[-1].endswith(":box")  # a column added by hand makes it the user's
    return is_csv or bool(re.fullmatch(f"image +{_TABLE_HEAD}", line))


def _write_jsonl(records: Records, file: TextIO) -> None:
    """By hand, because `json` would take a fifth as long as a student's whole prediction."""
    key = cache(json.dumps)
    for path, prediction in records:
        attributes = ", ".join(
            [
                f'{key(name)}: {{"probability": {found.probability:.7g}, "present": {_BOOL[found.present]}, '
                f'"visible": {_BOOL[found.visible]}, "box": {list(found.box) if found.box else "null"}'
                + (', "weak": true}' if found.weak else "}")
                for name, found in prediction.attributes.items()
            ]
        )
        person = round(prediction.person, 4)
        file.write(f'{{"image": {json.dumps(path)}, "person": {person}, "attributes": {{{attributes}}}}}\n')


def _write_csv(records: Records, file: TextIO) -> None:
    writer = csv.writer(file)
    for number, (path, prediction) in enumerate(records):
        track = _TRACK if isinstance(prediction, Person) else {}
        if not number:
            writer.writerow(["image", *track, *_csv_columns(prediction)])
        cells = [as_text(path), *(str(round(getattr(prediction, field), 3)) for field in track.values())]
        for found in prediction.attributes.values():
            cells += f"{found.probability:.7g}", "1" if found.present else "0"
            if found.weak:
                cells.append("weak")
            cells.append("{} {} {} {}".format(*found.box) if found.box else "")
        writer.writerow(cells)


def _csv_columns(prediction: Prediction) -> Iterator[str]:
    for name, found in prediction.attributes.items():
        for part in ("", ":present", *([":note"] if found.weak else []), ":box"):
            yield as_text(name + part)


def _write_table(records: Records, file: TextIO) -> None:
    width = 0
    for path, prediction in records:
        if not width:
            width = max(len(path), len("image"))
            file.write(f"{'image':{width}}  {_TABLE_HEAD}\n")
        names = sorted(prediction.present, key=lambda name: -prediction[name].probability)
        found = ", ".join(
            f"{marked(name, prediction[name].weak)} {prediction[name].probability:.2f}" for name in names
        )
        if prediction.person < 0.5:
            found = "no person"
        elif hidden := [name for name, attribute in prediction.attributes.items() if not attribute.visible]:
            columns = dict.fromkeys(name.partition("=")[0] for name in hidden)  # a group is hidden as a whole
            found = f"{found or 'none'}; not visible: {', '.join(columns)}"
        file.write(printable(f"{path:{width}}  {found or 'none'}") + "\n")


def read_records(path: Path) -> Iterator[tuple[str, Prediction]]:
    """What `lgnet predict` wrote, also after a spreadsheet has saved the CSV again.

    Another method's file needs only `image` and a probability for each attribute. It then decides at 0.5.
    """
    return _read_jsonl(path) if FORMATS[path.suffix.lower()] == "jsonl" else _read_csv(path)


def _read_jsonl(path: Path) -> Iterator[tuple[str, Prediction]]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                record = json.loads(line)
                image, attributes = str(record.pop("image")), {}
                # In another method's flat record, `person` could be an attribute.
                person = float(record.get("person", 1)) if "attributes" in record else 1.0
                for name, found in record.get("attributes", record).items():
                    found = found if isinstance(found, dict) else {"probability": found}
                    read = _attribute(name, found["probability"], found.get("present"), found.get("box"))
                    if not found.get("visible", True) or found.get("weak"):
                        read = replace(
                            read, visible=found.get("visible", True), weak=found.get("weak", False)
                        )
                    attributes[name] = read
            except LGNetError as error:
                raise LGNetError(f"{path} line {number}: {error}") from None
            except (ValueError, KeyError, TypeError, AttributeError):
                raise LGNetError(
                    f"{path} line {number} is not UTF-8 JSON with an image and its attributes."
                ) from None
            yield image, Prediction(attributes, person=person)


def _read_csv(path: Path) -> Iterator[tuple[str, Prediction]]:
    def is_header(row: list[str]) -> bool:
        return "image" in map(str.lower, row) and sum(map(bool, row)) > 1

    for _, read in readings(path):
        start, header = next((row for row in top_rows(read()) if is_header(row[1])), (0, []))
        if not header:
            continue
        ours = [name[: -len(":present")] for name in header if name.lower().endswith(":present")]
        names = ours or [name for name in header if name and name.lower() != "image"]
        keys = [name.lower() for name in header]
        first = 5 if keys[1:5] == list(_TRACK) else 0  # an attribute may be named like one of those
        if twice := [name for name in names if keys[first:].count(name.lower()) > 1]:
            raise LGNetError(f"{path} has several columns named '{twice[0]}'.")
        for number, row in below(header, (row for row in read() if row[0] > start)):
            cells = dict(zip(keys, row, strict=False))
            try:
                found = Prediction({from_text(name): _from_cells(name, cells) for name in names})
                if ours and first:
                    person, start_time, end_time, frames = (
                        float(cell.replace(",", ".")) for cell in row[1:5]
                    )
                    found = Person(
                        found.attributes, True, 1.0, int(person), start_time, end_time, int(frames)
                    )
            except LGNetError as error:
                raise LGNetError(f"{path} row {number}: {error}") from None
            except (ValueError, KeyError):
                raise LGNetError(f"{path} row {number} is not a row from `lgnet predict`.") from None
            yield from_text(cells["image"]), found
        return
    raise LGNetError(f"{path} has no header with a column named 'image' and one for each attribute.")


def _from_cells(name: str, cells: dict[str, str]) -> Attribute:
    key = name.lower()
    decision = cells.get(f"{key}:present")
    present = None if decision is None else bool(float(decision.replace(",", ".")))
    read = _attribute(name, cells[key].replace(",", "."), present, cells.get(f"{key}:box", "").split())
    hidden, weak = f"{key}:box" in cells and not read.probability, cells.get(f"{key}:note") == "weak"
    return replace(read, visible=not hidden, weak=weak) if hidden or weak else read


def _attribute(
    name: str, value: str | float, present: bool | None, corners: Sequence[str | float] | None
) -> Attribute:
    try:
        probability = float(value)
    except ValueError:
        probability = -1
    if not 0 <= probability <= 1:
        raise LGNetError(
            f"'{name}' is {value!r}, not a probability from 0 to 1. Logits need a sigmoid first."
        )
    present = probability >= 0.5 if present is None else present
    if not corners:
        return Attribute(probability, present, None)
    x0, y0, x1, y1 = map(float, corners)
    return Attribute(probability, present, (x0, y0, x1, y1))

"""The files that `lgnet track` writes into its folder."""

import csv
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lgnet.base.console import marked
from lgnet.base.errors import LGNetError
from lgnet.base.threads import batched
from lgnet.inference.prediction_files import PEOPLE, holds_records, write_records
from lgnet.inference.results import Person
from lgnet.inference.tracker import VIEW_SIZE, VIEWS, Sighting
from lgnet.vision.contact_sheet import BOX_COLOURS
from lgnet.vision.crops import cut, encode
from lgnet.vision.video import Frame

DRAWN, CROPS = "drawn.mp4", "crops"
_OWN = re.compile(rf"{PEOPLE}|{DRAWN}|sheet-\d+\.png|thumbnails/\d+\.jpg")
_CROP_EVERY, _CLEAR = 1.0, 0.8  # seconds between a person's crops, and the share that must be uncovered
_SHEET = (10, 3)  # rows and columns of people
_CAPTION, _GAP = 20, 16


@contextmanager
def results_folder(output: Path, with_crops: bool, video: Path) -> Iterator[Path]:
    """Yields a folder whose files replace an earlier result in `output`, if the block succeeds."""
    earlier = [path for path in (*output.glob("*"), *output.glob("thumbnails/*")) if _is_own(path, output)]
    table = output / PEOPLE
    if earlier and not (table.is_file() and (holds_records(table) or table.stat().st_size < 4)):
        raise LGNetError(
            f"{table if table.exists() else earlier[0]} exists and is not as `lgnet track` wrote it, so it "
            "was kept. Choose another --output, or delete it first."
        )
    if any(path.samefile(video) for path in earlier):
        raise LGNetError(f"The new results would replace {video} itself. Choose another --output.")
    if with_crops and any((output / CROPS).glob("*")):
        raise LGNetError(
            f"{output / CROPS} exists and may hold your labels, so it was kept. Choose another --output, or "
            "leave out --crops."
        )
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".", output) as name:
        yield (folder := Path(name))
        for path in earlier:
            path.unlink()
        for path in [path for path in folder.rglob("*") if path.is_file()]:
            target = output / path.relative_to(folder)
            target.parent.mkdir(exist_ok=True)
            os.replace(path, target)


def _is_own(path: Path, output: Path) -> bool:
    return bool(_OWN.fullmatch(path.relative_to(output).as_posix()))


def write_people(people: Iterable[Person], folder: Path) -> int:
    """The table, the thumbnails and the sheets, in the order in which the people leave."""
    count = 0

    def records() -> Iterator[tuple[str, Person]]:
        nonlocal count
        (folder / "thumbnails").mkdir()
        for page, own in enumerate(batched(people, _SHEET[0] * _SHEET[1]), 1):
            own.sort(key=lambda person: person.number)
            _draw_sheet(own).save(folder / f"sheet-{page}.png", compress_level=1)
            for person in own:
                assert person.thumbnail is not None
                (folder / (name := f"thumbnails/{person.number}.jpg")).write_bytes(
                    encode(person.thumbnail, ".jpg")
                )
                count += 1
                yield name, person

    with (folder / PEOPLE).open("w", encoding="utf-8-sig", newline="") as file:
        write_records(records(), "csv", file)
    return count


def _draw_sheet(people: list[Person]) -> Image.Image:
    """A strip for each person, which shows at a glance whether a track has jumped to another."""
    height, width, columns = _CAPTION + VIEW_SIZE[0] + _GAP // 2, VIEWS * VIEW_SIZE[1] + _GAP, _SHEET[1]
    sheet = Image.new(
        "RGB", (min(len(people), columns) * width, -(-len(people) // columns) * height), "white"
    )
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for position, person in enumerate(people):
        left, top = position % columns * width + _GAP // 2, position // columns * height
        pen.text(
            (left, top + 2),
            f"person {person.number}, {person.first:.1f} to {person.last:.1f} s",
            "black",
            font,
        )
        sheet.paste(Image.fromarray(np.hstack(person.views)), (left, top + _CAPTION))
    return sheet


def draw_people(pixels: np.ndarray, sightings: list[Sighting], people: dict[int, Person]) -> np.ndarray:
    """The frame with each person's box, number and present attributes."""
    canvas, scale = np.array(pixels, order="C"), max(1, len(pixels) / 700)
    font, size, line = cv2.FONT_HERSHEY_SIMPLEX, 0.36 * scale, round(12 * scale)
    for number, box, _ in sightings:
        colour, person = tuple(bytes.fromhex(BOX_COLOURS[number % len(BOX_COLOURS)][1:])), people[number]
        x0, y0, x1, y1 = box
        cv2.rectangle(canvas, (x0, y0), (x1, y1), colour, round(2 * scale))
        texts = [str(number), *(marked(name, person[name].weak) for name in person.present)]
        widths = [cv2.getTextSize(text, font, size, 1)[0][0] + 4 for text in texts]
        for row, (text, width) in enumerate(zip(texts, widths, strict=True)):
            left, top = x1 if x1 + max(widths) < canvas.shape[1] else x0 - width, y0 + row * line
            cv2.rectangle(canvas, (left, top), (left + width, top + line), colour, cv2.FILLED)
            cv2.putText(canvas, text, (left + 2, top + line * 4 // 5), font, size, (255,) * 3, 1, cv2.LINE_AA)
    return canvas


class CropSaver:
    """Saves a crop of each person every second, and lists them in a table that says who is who."""

    def __init__(self, folder: Path, clip: str) -> None:
        self._folder, self._due = folder / CROPS, dict[int, float]()
        self._clip = re.sub(
            r"\W+", "_", clip
        )  # in every name, so that several clips' crops can be put together
        self._folder.mkdir()
        self._file = (self._folder / "labels.csv").open("w", encoding="utf-8-sig", newline="")
        self._writer = csv.writer(self._file)
        self._writer.writerow(["image", "person"])

    def add(self, frame: Frame, sightings: list[Sighting]) -> None:
        self._due = {number: time for number, time in self._due.items() if time > frame.time + 1e-6}
        for number, box, clear in sightings:
            if number not in self._due and clear >= _CLEAR:
                self._due[number], person = frame.time + _CROP_EVERY, f"{self._clip}-{number:04d}"
                name = f"{person}-{frame.number:06d}.jpg"
                (self._folder / name).write_bytes(encode(cut(frame.pixels, box), ".jpg"))
                self._writer.writerow([name, person])

    def close(self) -> None:
        self._file.close()

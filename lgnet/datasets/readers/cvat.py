"""CVAT's own XML, for images and for video."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from lgnet.base.spreadsheets import read_text
from lgnet.config.settings import Dataset
from lgnet.datasets.annotations import Annotations
from lgnet.datasets.readers.regions import Region, read_regions, turned


def read(root: Path, file: Path, settings: Dataset) -> Annotations:
    return read_regions(root, file, settings, lambda path: _parse(root, read_text(path, settings.encoding)))


def _parse(root: Path, text: str) -> Iterator[Region]:
    try:
        top = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ValueError(str(error)) from None
    if top.tag != "annotations":
        raise ValueError(f"it starts with <{top.tag}>, not <annotations>")

    def file(name: str, owner: Element) -> str:
        """A project's export has a folder for each subset."""
        subset = owner.get("subset", "")
        return f"{subset}/{name}" if subset and (root / "images" / subset).is_dir() else name

    for image in top.iterfind("image"):
        name, split = file(image.attrib["name"], image), image.get("subset", "")
        size = (int(image.attrib["width"]), int(image.attrib["height"])) if image.get("width") else None
        for number, box in enumerate(image.iterfind("box"), 1):
            origin, values = f"image {image.get('id')} box {number}", _values(box)
            who = values.pop("track_id", box.get("track_id", ""))
            who = who and f"{image.get('task_id', '')} {who}"
            yield Region(name, origin, values, _corners(box), size, box.get("label", ""), who, split)
        if tags := image.findall("tag"):
            values = {key: value for tag in tags for key, value in _values(tag).items()}
            labels = {"tag": [tag.attrib["label"] for tag in tags]}
            yield Region(name, f"image {image.get('id')}", values or labels, split=split)

    for track in top.iterfind("track"):
        who, label, split = (track.get(key, "") for key in ("id", "label", "subset"))
        for box in track.iterfind("box"):
            if box.get("outside") != "1":
                frame = int(box.attrib["frame"])
                name, origin = file(f"frame_{frame:06d}", track), f"track {who} frame {frame}"
                yield Region(name, origin, _values(box), _corners(box), None, label, who, split)


def _values(shape: Element) -> dict[str, str]:
    return {attribute.attrib["name"]: attribute.text or "" for attribute in shape.iterfind("attribute")}


def _corners(box: Element) -> list[float]:
    x0, y0, x1, y1 = corners = [float(box.attrib[key]) for key in ("xtl", "ytl", "xbr", "ybr")]
    return turned(corners, float(box.get("rotation", 0)), ((x0 + x1) / 2, (y0 + y1) / 2))

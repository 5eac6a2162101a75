"""JSON labels, told apart by their keys: COCO, Label Studio, WIDER Attribute and MSP60K."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lgnet.base.errors import LGNetError
from lgnet.base.spreadsheets import read_text
from lgnet.config.settings import Dataset
from lgnet.datasets.annotations import Annotations
from lgnet.datasets.image_names import children
from lgnet.datasets.readers import lists
from lgnet.datasets.readers.regions import Region, read_regions, turned

_WIDER = {1: "yes", -1: "no", 0: "?"}


def read(root: Path, file: Path, settings: Dataset) -> Annotations:
    def load(path: Path) -> Any:
        return first if path == file else json.loads(read_text(path, settings.encoding))

    first = json.loads(read_text(file, settings.encoding))
    if isinstance(first, list):
        return read_regions(root, file, settings, lambda path: _label_studio(load(path), path))
    if "attribute_id_map" in first:
        files = children(file.parent, "wider_attribute_trainval.json", "wider_attribute_test.json")
        contents = map(load, files if file in files else [file])
        return read_regions(root, file, settings, lambda _: (r for own in contents for r in _wider(own)))
    if "annotations" in first:
        return read_regions(root, file, settings, lambda path: _coco(load(path)))
    return lists.read_splits(first, file, settings)


def _corners(x: float, y: float, width: float, height: float) -> list[float]:
    return [x, y, x + width, y + height]


def _wider(content: dict[str, Any]) -> Iterator[Region]:
    names = [content["attribute_id_map"][str(number)] for number in range(len(content["attribute_id_map"]))]
    for image in content["images"]:
        name = image["file_name"]
        for number, target in enumerate(image["targets"], 1):
            values = dict(zip(names, (_WIDER[value] for value in target["attribute"]), strict=True))
            yield Region(
                name, f"target {number}", values, _corners(*target["bbox"]), split=name.split("/")[0]
            )


def _coco(content: dict[str, Any]) -> Iterator[Region]:
    """`attributes` is as CVAT and Datumaro write it, and `attribute_ids` as Fashionpedia does."""
    images = {image["id"]: image for image in content["images"]}
    labels, listed = (
        {one["id"]: one["name"] for one in content.get(key, [])} for key in ("categories", "attributes")
    )
    for found in content["annotations"]:
        if found.get("iscrowd"):
            continue
        image, values = images[found["image_id"]], dict(found.get("attributes") or {})
        if "attribute_ids" in found:
            values |= {name: key in found["attribute_ids"] for key, name in listed.items()}
        track, degrees = values.pop("track_id", found.get("track_id")), values.pop("rotation", 0)
        values = {name: value for name, value in values.items() if name not in ("occluded", "keyframe")}
        x0, y0, x1, y1 = box = _corners(*found["bbox"])
        yield Region(
            image["file_name"],
            f"annotation {found.get('id')}",
            values,
            turned(box, degrees, ((x0 + x1) / 2, (y0 + y1) / 2)),
            (image["width"], image["height"]) if image.get("width") else None,
            labels.get(found.get("category_id"), ""),
            "" if track in (None, -1) else f"{image.get('video_id', '')} {track}",
        )


def _label_studio(tasks: list[dict[str, Any]], file: Path) -> Iterator[Region]:
    """A task's ground truth counts, or else its latest annotation. Predictions are no labels."""
    for task in tasks:
        if "data" not in task:
            raise LGNetError(
                f"{file} lists tasks without `data`. From Label Studio, export JSON, not JSON-MIN."
            )
        done = [one for one in task.get("annotations", []) if not one.get("was_cancelled")]
        if not done:
            continue
        chosen = max(done, key=lambda one: (bool(one.get("ground_truth")), one.get("updated_at") or ""))
        data, origin = task["data"], f"task {task.get('id')}"
        image = data.get("image") or data.get("img") or next(iter(data.values()))
        regions: dict[str | None, Region] = {}  # the results of one box share its id
        for result in chosen["result"]:
            value = result["value"]
            key = result["id"] if "x" in value else None
            region = regions.setdefault(key, Region(image, f"{origin} region {key}" if key else origin))
            if key and "width" in value:
                width, height = region.size = result["original_width"], result["original_height"]
                sides = zip(("x", "y", "width", "height"), 2 * (width, height), strict=True)
                box = _corners(*(value[name] * side / 100 for name, side in sides))
                region.box = turned(box, value.get("rotation") or 0, box[:2])
            region.label = next(iter(value.get("rectanglelabels") or value.get("labels") or []), region.label)
            if "choices" in value:
                region.values[result["from_name"]] = value["choices"]
        if not regions:  # it was looked at, and nothing was ticked
            yield Region(image, origin)
        yield from (region for key, region in regions.items() if region.box or not key)

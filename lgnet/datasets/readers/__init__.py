"""Chooses a dataset's format, finds its annotation file, and reads it."""

import json
import re
from collections.abc import Callable, Set
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from lgnet.base.errors import LGNetError
from lgnet.base.filetypes import LABEL_SUFFIXES, TABLE_SUFFIXES
from lgnet.config.settings import Dataset
from lgnet.datasets.annotations import Annotations
from lgnet.datasets.image_names import children
from lgnet.datasets.readers import cvat, json_layouts, lists, market, pa100k, peta, rap, table, upar
from lgnet.datasets.readers.split_files import family, split_of


@dataclass(frozen=True)
class Format:
    read: Callable[[Path, Path, Dataset], Annotations]  # takes the root and the annotation file
    files: tuple[str, ...]  # glob patterns below the root
    source: str


_RAP = Format(
    rap.read,
    ("RAP_annotation/RAP_annotation.mat", "RAP_annotation.mat"),
    "RAP comes from its authors at CASIA, under a signed agreement",
)
FORMATS = {
    "table": Format(
        table.read,
        ("labels.csv", "labels.tsv", "labels.xlsx"),
        "Your own dataset is a folder of images with a table of labels",
    ),
    "pa100k": Format(
        pa100k.read,
        ("annotation.mat", "annotation/annotation.mat"),
        "PA-100K comes from https://github.com/xh-liu/HydraPlus-Net",
    ),
    "rap": _RAP,
    "rap2": _RAP,
    "peta": Format(
        peta.read,
        ("PETA.mat", "*/archive/Label.txt", "*/*/archive/Label.txt"),
        "PETA comes from https://mmlab.ie.cuhk.edu.hk/projects/PETA.html",
    ),
    "market": Format(
        market.read,
        ("market_attribute.mat", "*/market_attribute.mat"),
        "Market-1501's labels come from https://github.com/vana77/Market-1501_Attribute",
    ),
    "paddleclas": Format(lists.read_lines, ("train_list.txt",), "PaddleClas lists stand beside their images"),
    "json": Format(
        json_layouts.read,
        ("random_split.json",),
        "JSON labels are read as COCO, Label Studio, WIDER Attribute or MSP60K have them",
    ),
    "upar": Format(
        upar.read,
        ("train.csv", "annotations/train.csv", "annotations/*/train.csv"),
        "UPAR comes from https://github.com/speckean/upar_challenge",
    ),
    "cvat": Format(cvat.read, (), "XML labels are read as CVAT 1.1 has them, for images or for video"),
}


def is_demo(name: str, settings: Dataset) -> bool:
    return settings.format == "demo" or (settings.format, name) == ("auto", "demo")


def locate(name: str, root: Path, settings: Dataset) -> tuple[Format, Path]:
    """The dataset's format and annotation file, or an error that says what was looked for."""
    named = name.lower().replace("-", "") if settings.format == "auto" else settings.format
    formats = [FORMATS[named]] if named in FORMATS else list(FORMATS.values())
    if settings.file:
        file = root / settings.file
        if not file.is_file() or not file.resolve().is_relative_to(root.resolve()):
            raise LGNetError(f"The dataset's `file` must name a file within {root}, and {file} is none.")
        return formats[0] if named in FORMATS else _format_of(root, file), file
    for candidate in formats:
        # PETA has one Label.txt per subset, and its reader finds the others.
        found = children(root, *candidate.files)[: 1 if candidate.read is peta.read else None]
        if found:
            return candidate, _only(root, found)
    if named not in FORMATS or named in ("table", "upar", "paddleclas", "json", "cvat"):
        if found := _label_files(root, {"json": {".json"}, "cvat": {".xml"}}.get(named, LABEL_SUFFIXES)):
            file = _only(root, found)
            return formats[0] if named in FORMATS else _format_of(root, file), file
        if other := children(root, "*.xls", "*.ods", "*.numbers"):
            raise LGNetError(f"{other[0]} cannot be read. Save it as .xlsx or .csv.")
    patterns = ", ".join(dict.fromkeys(pattern for candidate in formats for pattern in candidate.files))
    state = "holds no annotations" if root.is_dir() else "is not a folder"
    raise LGNetError(
        f"{root} {state}. Looked for: {patterns}. {formats[0].source}. "
        "Give the folder that holds it as the dataset's `root`, or another file name as its `file`."
    )


def _label_files(root: Path, suffixes: Set[str]) -> list[Path]:
    """The tables nearest to the root, or else the lists that are named after a split, or else what may be a
    labelling tool's export. One for each family."""
    for any_name, depth in product((False, True), range(4)):
        paths = [
            path
            for path in children(root, *(f"{'*/' * depth}*{suffix}" for suffix in sorted(suffixes)))
            if path.is_file()
            and not any(part.startswith((".", "~$")) for part in path.relative_to(root).parts)
        ]
        tables = [path for path in paths if path.suffix.lower() in TABLE_SUFFIXES]
        named = [path for path in paths if re.search("train|label|annot|split", path.stem.lower())]
        exports = [path for path in paths if any_name and path.suffix.lower() in (".json", ".xml")]
        if found := tables or named or exports:
            # A split's file beside no other, such as a list of test images, yields to one with train.
            first = list(dict.fromkeys((family(root, path) or [(0, path)])[0][1] for path in found[:50]))
            return [path for path in first if not split_of(root, path)] or first
    return []


def _only(root: Path, files: list[Path]) -> Path:
    if len(files) > 1:
        lines = (
            f"  file: {json.dumps(path.relative_to(root).as_posix(), ensure_ascii=False)}" for path in files
        )
        cause = f"{root} holds several label files. Choose with `file`, under the dataset in params.yaml:"
        raise LGNetError("\n".join([cause, *lines]))
    return files[0]


def _format_of(root: Path, file: Path) -> Format:
    suffix = file.suffix.lower()
    if suffix == ".mat" or file.name == "Label.txt":
        for candidate in FORMATS.values():
            if file.name.lower() in (Path(pattern).name.lower() for pattern in candidate.files):
                return candidate
        raise LGNetError(f"Give the dataset's `format` for {file}: pa100k, rap, rap2, peta or market.")
    if suffix in (".json", ".xml"):
        return FORMATS["json" if suffix == ".json" else "cvat"]
    if suffix == ".txt" and lists.is_list(file):
        return FORMATS["paddleclas"]
    return FORMATS["upar" if len(family(root, file)) > 1 else "table"]


def read_dataset(name: str, root: Path, settings: Dataset) -> Annotations:
    chosen, file = locate(name, root, settings)
    try:
        annotations = chosen.read(root, file, settings)
    except (
        KeyError,
        IndexError,
        ValueError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:  # a struct with other fields or shapes
        raise LGNetError(f"{file} is not laid out as expected ({error!r}). {chosen.source}.") from error
    if chosen is FORMATS["table"]:
        others = [path for _, path in family(root, file) if path != file]
        annotations.readings += [
            f"File {path}: left out, as `format: table` reads one file" for path in others
        ]
    if settings.partition > annotations.partitions:
        raise LGNetError(f"`partition` is {settings.partition}, but {file} has {annotations.partitions}.")
    return annotations

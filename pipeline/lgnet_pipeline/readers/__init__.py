"""Chooses a dataset's format, finds its annotation file, and reads it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lgnet.errors import LGNetError
from lgnet.settings import Dataset
from lgnet_pipeline.annotations import Annotations
from lgnet_pipeline.folders import children
from lgnet_pipeline.readers import market, pa100k, paddleclas, peta, rap, table, upar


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
    "paddleclas": Format(paddleclas.read, ("train_list.txt",), "PaddleClas lists stand beside their images"),
    "upar": Format(
        upar.read,
        ("train.csv", "annotations/train.csv", "annotations/*/train.csv"),
        "UPAR comes from https://github.com/speckean/upar_challenge",
    ),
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
        return formats[0], file
    for candidate in formats:
        # PETA has one Label.txt per subset, and its reader finds the others.
        found = children(root, *candidate.files)[: 1 if candidate.read is peta.read else None]
        if len(found) > 1:
            names = " and ".join(str(path.relative_to(root)) for path in found)
            raise LGNetError(f"{root} holds {names}. Choose one with the dataset's `file` setting.")
        if found:
            return candidate, found[0]
    patterns = ", ".join(dict.fromkeys(pattern for candidate in formats for pattern in candidate.files))
    state = "holds no annotations" if root.is_dir() else "is not a folder"
    raise LGNetError(
        f"{root} {state}. Looked for: {patterns}. {formats[0].source}. "
        "Give the folder that holds it as the dataset's `root`, or another file name as its `file`."
    )


def read_dataset(name: str, root: Path, settings: Dataset) -> Annotations:
    chosen, file = locate(name, root, settings)
    try:
        annotations = chosen.read(root, file, settings)
    except (KeyError, IndexError, ValueError, TypeError) as error:  # a struct with other fields or shapes
        raise LGNetError(f"{file} is not laid out as expected ({error!r}). {chosen.source}.") from error
    if settings.partition > annotations.partitions:
        raise LGNetError(f"`partition` is {settings.partition}, but {file} has {annotations.partitions}.")
    return annotations

"""PETA: the official download (SUBSET/archive/Label.txt), or the unified one (PETA.mat and images/)."""

from pathlib import Path

import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.base.filetypes import IMAGE_SUFFIXES
from lgnet.base.spreadsheets import read_text
from lgnet.config.settings import Dataset
from lgnet.datasets.annotations import Annotations, numbered
from lgnet.datasets.readers import matlab

PUBLISHED = """
    personalLess30 personalLess45 personalLess60 personalLarger60 carryingBackpack carryingOther
    lowerBodyCasual upperBodyCasual lowerBodyFormal upperBodyFormal accessoryHat upperBodyJacket
    lowerBodyJeans footwearLeatherShoes upperBodyLogo hairLong personalMale carryingMessengerBag
    accessoryMuffler accessoryNothing carryingNothing upperBodyPlaid carryingPlasticBags footwearSandals
    footwearShoes lowerBodyShorts upperBodyShortSleeve lowerBodyShortSkirt footwearSneaker
    upperBodyThinStripes accessorySunglasses lowerBodyTrousers upperBodyTshirt upperBodyOther upperBodyVNeck
""".split()  # noqa: SIM905
_AGES = ["personalLess15", *PUBLISHED[:4]]
_ID_COLUMNS = 4  # image number, person, subset, id within the subset


def read(root: Path, file: Path, settings: Dataset) -> Annotations:
    if file.suffix.lower() != ".mat":
        return _official(root, file.parents[2])
    if not (file.parent / "images").is_dir() and any(root.glob("*/archive/Label.txt")):
        return _official(root, root)
    mat = matlab.load(file)["peta"]
    data, attributes = np.atleast_2d(mat["data"]).astype(np.int32), matlab.strings(mat["attribute"])
    fields = ("train", "val", "test")
    splits, partitions = matlab.partition(mat["partion_attribute"], settings.partition, fields, len(data))
    return Annotations(
        images=[f"images/{number:05d}.png" for number in data[:, 0]],
        origins=numbered(file.name, len(data)),
        attributes=attributes,
        labels=data[:, _ID_COLUMNS:],
        splits=splits,
        people=[str(person) for person in data[:, 1]],
        published=[
            attributes[column - _ID_COLUMNS] for column in matlab.positions(mat["selected_attribute"])
        ],
        groups=[_AGES],
        partitions=partitions,
    )


def _official(root: Path, top: Path) -> Annotations:
    images: list[str] = []
    origins, people, problems = [], [], []
    tokens: list[set[str]] = []
    for file in sorted(top.glob("*/archive/Label.txt")):
        folder, subset = file.parent.relative_to(root).as_posix(), file.parents[1].name
        lines: dict[str, tuple[int, set[str]]] = {}
        for number, line in enumerate(read_text(file).splitlines(), 1):
            key, *words = line.replace("footwearSneakers", "footwearSneaker").split() or [""]
            if lines.setdefault(key, (number, set(words)))[1] != set(words):
                raise LGNetError(f"{file} row {number} labels {key} a second time, differently.")
        for image in sorted(
            path.name for path in file.parent.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES
        ):
            if image.startswith("."):
                continue
            key = image.partition("_")[0]
            key = key if key in lines else Path(key).stem  # CUHK's keys keep the suffix
            number, found = lines.get(key, (0, set()))
            if not number:
                problems.append((len(images), "Label.txt has no line for this image"))
            images.append(f"{folder}/{image}")
            origins.append(f"{folder}/Label.txt row {number}" if number else f"{folder}/Label.txt")
            people.append(f"{subset}/{key}")
            tokens.append(found)
    attributes = PUBLISHED + sorted(set().union(*tokens) - set(PUBLISHED))
    labels = np.array([[name in found for name in attributes] for found in tokens], np.int8)
    return Annotations(
        images,
        origins,
        attributes,
        labels,
        people=people,
        published=PUBLISHED,
        groups=[_AGES],
        problems=problems,
    )

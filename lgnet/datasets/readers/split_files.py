"""Labels that come as one file per split, such as train.csv and val.csv, or train/_classes.csv."""

import os
import re
from pathlib import Path

from lgnet.datasets.tables.cells import SPLIT_WORDS
from lgnet.vision.crops import split_name

_WORD = re.compile(rf"(?<![a-z])({'|'.join(SPLIT_WORDS)})(?![a-z])")


def split_of(root: Path, file: Path) -> int | None:
    """The split that the file's name, or else its nearest folder's, speaks of."""
    words = _WORD.findall(path_below(root, file).lower())
    return SPLIT_WORDS[words[-1]] if words else None


def family(root: Path, file: Path) -> list[tuple[int, Path]]:
    """The files whose paths differ from this one's in the split alone, by split. It is one of them."""
    own, name = split_of(root, file), path_below(root, file)
    if own is None:
        return []
    parts = name.split("/")
    pattern = "/".join("*" if _WORD.search(part.lower()) else _escaped(part) for part in parts)
    others = [path for path in sorted(root.glob(pattern)) if path.is_file()]
    found = [(own, file)]
    for split in {0, 1, 2} - {own}:
        candidates = [path for path in others if split_of(root, path) == split]
        # UPAR has train/train.csv beside val_task1/val.csv, so the file's name may have to do.
        exact = [path for path in candidates if _shape(path_below(root, path)) == _shape(name)]
        loose = [path for path in candidates if _shape(path.name) == _shape(file.name)]
        found += [(split, path) for path in exact or loose]
    return sorted(found)


def located(images: list[str], root: Path, file: Path) -> list[str]:
    """A name that the root lacks may count from the label file's folder, or from a folder named like it."""
    folders = [path_below(root, path) for path in (file.parent, file.with_suffix("")) if path.is_dir()]
    folders = [folder for folder in folders if folder != "."]

    def place(image: str) -> str:
        names = (image, *(f"{folder}/{image}" for folder in folders))
        return next(
            (name for name in names if os.path.isfile(os.path.join(root, split_name(name)[0]))), image
        )

    return [*map(place, images)] if folders else images


def path_below(root: Path, file: Path) -> str:
    return Path(os.path.relpath(file, root)).as_posix()


def _shape(name: str) -> str:
    return _WORD.sub("*", name.lower())


def _escaped(part: str) -> str:
    return re.sub(r"([\[*?])", r"[\1]", part)

"""Reads several datasets as one. A label that a dataset lacks is unknown."""

import posixpath
from dataclasses import replace
from pathlib import Path

import numpy as np

from lgnet.base.errors import ImageError, LGNetError
from lgnet.config.settings import Dataset
from lgnet.datasets.annotations import UNSPLIT, Annotations
from lgnet.datasets.attributes import choose, same_names
from lgnet.datasets.image_names import ImageFolder
from lgnet.datasets.readers import read_dataset
from lgnet.store.index import UNKNOWN

_OF_THE_WHOLE = (
    "join",
    "exclusive",
    "mirror",
    "drop_bad",
    "val_share",
    "test_share",
    "split_seed",
    "near_duplicates",
)


def read_joined(root: Path, parts: tuple[Dataset, ...]) -> Annotations:
    whole, blocks, splits = Annotations([], [], [], np.empty(0), people=[]), [], []
    for part in parts:
        folder, own = _read_part(root, part)
        start, columns = len(whole.images), choose(own, part.attributes)
        names = [own.attributes[column] for column in columns]
        shared = same_names(names, whole.attributes)
        whole.attributes += [name for position, name in enumerate(names) if position not in shared]
        targets = list(same_names(names, whole.attributes).values())
        renamed = {name: whole.attributes[target] for name, target in zip(names, targets, strict=True)}
        for group in own.groups:
            _add_group(whole.groups, [renamed[name] for name in group if name in renamed])

        whole.images += _located(own, root / folder, folder)
        whole.origins += [f"{folder}/{origin}" for origin in own.origins]
        assert whole.people is not None
        whole.people += [person and f"{folder}/{person}" for person in own.people or [""] * len(own.images)]
        whole.problems += [(start + row, cause) for row, cause in own.problems]
        whole.frame_sizes |= {start + row: size for row, size in own.frame_sizes.items()}
        whole.readings += [f"{folder}: {line}" for line in own.readings]
        if start:
            whole.readings.append(f"{folder}: shares {', '.join(names[p] for p in shared) or 'no attribute'}")
        splits.append(np.full(len(own.images), UNSPLIT) if own.splits is None else own.splits)
        guessed = False if own.guessed is None else own.guessed[:, columns]
        blocks.append((slice(start, len(whole.images)), targets, own.labels[:, columns], guessed))

    shape = len(whole.images), len(whole.attributes)
    kind = np.result_type(np.int8, *(labels.dtype for _, _, labels, _ in blocks))
    whole.labels, whole.guessed = np.full(shape, UNKNOWN, kind), np.zeros(shape, bool)
    for rows, targets, labels, guessed in blocks:
        whole.labels[rows, targets], whole.guessed[rows, targets] = labels, guessed
    whole.splits, whole.parts = np.concatenate(splits), np.repeat(range(len(parts)), [*map(len, splits)])
    return whole


def _read_part(root: Path, part: Dataset) -> tuple[str, Annotations]:
    folder = posixpath.normpath(part.root.replace("\\", "/"))
    if folder == "." or folder.startswith(("..", "~")) or Path(folder).is_absolute():
        raise LGNetError(
            f"`join` takes folders within {root}, where changes are noticed, and '{part.root}' is none. "
            "A link to a folder will do."
        )
    if misplaced := [key for key in _OF_THE_WHOLE if getattr(part, key) != getattr(Dataset(), key)]:
        raise LGNetError(
            f"`{misplaced[0]}` holds for the whole dataset. Move it from '{folder}' up beside `join`."
        )
    own = read_dataset(posixpath.basename(folder), root / folder, part)
    return folder, own if part.split == "given" else replace(own, splits=None)


def _located(own: Annotations, root: Path, folder: str) -> list[str]:
    """Each part finds its images in its own folder. A name that it lacks stays, to be reported."""
    files, names = ImageFolder(root), []
    for image in own.images:
        try:
            names.append(image and f"{folder}/{files.resolve(image)}")
        except ImageError:
            names.append(f"{folder}/{image}")
    return names


def _add_group(groups: list[list[str]], members: list[str]) -> None:
    """Groups with a member in common become one."""
    overlapping = [group for group in groups if set(group) & set(members)]
    groups[:] = [group for group in groups if group not in overlapping]
    groups.append(list(dict.fromkeys([*(name for group in overlapping for name in group), *members])))

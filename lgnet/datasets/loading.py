"""Reads and checks a dataset, and completes its splits. The index stage and `lgnet evaluate` both use it."""

import io
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

import numpy as np

from lgnet.base.console import note, printable
from lgnet.base.errors import LGNetError
from lgnet.config.settings import Dataset
from lgnet.datasets.annotations import UNSPLIT, Annotations
from lgnet.datasets.attributes import choose, exclusive_groups, mirror_columns
from lgnet.datasets.checking import Checker, Images
from lgnet.datasets.joining import read_joined
from lgnet.datasets.readers import demo, is_demo, read_dataset
from lgnet.datasets.split_memory import SplitMemory
from lgnet.datasets.splits import TEST, TRAIN, Pool, describe, draw, shares_to_draw
from lgnet.datasets.twins import twin_groups
from lgnet.store.index import NO_SPLIT, UNKNOWN, Index
from lgnet.vision.crops import split_name

_SHOWN = 40


class BadRows(LGNetError):
    def __init__(self, root: Path, rows: list[str]) -> None:
        self.rows = rows
        super().__init__(
            listing(f"Bad rows in {root}", rows)
            + "\nFix them, or set the dataset's `drop_bad: true` to leave them out."
        )


@dataclass(frozen=True)
class Loaded:
    index: Index
    root: Path  # the index's names count from here
    dropped: list[str]  # a line for each bad row that `drop_bad` left out
    memories: list[SplitMemory]  # they hold the splits that were drawn, for the caller to save
    origins: list[str]  # each image's file and row


def load_dataset(
    name: str,
    root: Path,
    settings: Dataset,
    scratch: Path,
    folders: Sequence[Path] = (),
    keep: Callable[[bytes], object] = len,
    log: TextIO | None = None,
) -> Loaded:
    """Prints how it read the labels, and raises `BadRows` unless the settings drop them.

    The demo is drawn into `scratch`. `folders` are a run's and its dataset's, whose drawn splits carry on.
    `keep` and `log` are those of `Checker.examine_images`.
    """
    if is_demo(name, settings):
        root, annotations = scratch, demo.draw_dataset(scratch)
    elif settings.join:
        annotations = read_joined(root, settings.join)
    else:
        annotations = read_dataset(name, root, settings)
    for line in annotations.readings:
        note(printable(line))
    if not annotations.images:
        raise LGNetError(f"Found no labelled images in {root}.")
    if settings.split != "given":
        annotations = replace(annotations, splits=None)
    rows, columns = _rows_in_a_split(annotations, settings), choose(annotations, settings.attributes)
    attributes = [annotations.attributes[column] for column in columns]
    mirror = mirror_columns(attributes, settings.mirror)

    checker = Checker(annotations, root)
    checker.check_labels(rows, columns)
    files = checker.find_files(rows, columns)
    images = checker.examine_images(files, keep, log or io.StringIO())
    if checker.problems and not (settings.drop_bad and images.names):
        raise BadRows(root, checker.report())

    kept = [files[name] for name in images.names]
    labels = annotations.labels[kept][:, columns].astype(np.int8)
    if (labels == UNKNOWN).all():
        raise LGNetError(f"Every label in {root} is unknown, so there is nothing to learn or score.")
    groups = exclusive_groups(attributes, labels, annotations.groups, settings.exclusive)
    people = [annotations.people[row] if annotations.people else "" for row in kept]
    # The people in one frame share its light and scene, so without a track the frame holds them together.
    frames = map(split_name, images.names)
    people = [person or (frame if box else "") for person, (frame, box) in zip(people, frames, strict=True)]
    twins = twin_groups(images.sketches).astype(np.int32)
    splits = np.full(len(kept), UNSPLIT) if annotations.splits is None else annotations.splits[kept]
    parts = np.zeros(len(kept), int) if annotations.parts is None else annotations.parts[kept]
    protocol, memories = _complete_splits(splits, parts, images, people, twins, settings, folders)
    contents = _numbered(images.digests.tolist())
    per_image = labels, splits.astype(np.int8), _numbered(people), contents, twins, images.digests
    guessed = None if annotations.guessed is None else annotations.guessed[kept][:, columns]
    index = Index(attributes, groups, mirror, protocol, images.names, *per_image)
    index = replace(index, guessed=guessed) if guessed is not None and guessed.any() else index
    return Loaded(index, root, checker.report(), memories, [annotations.origins[row] for row in kept])


def listing(title: str, rows: list[str]) -> str:
    lines = [f"{title}: {len(rows):,}", *rows[:_SHOWN]]
    if len(rows) > _SHOWN:
        lines.append(f"... and {len(rows) - _SHOWN:,} more")
    return "\n  ".join(lines)


def _rows_in_a_split(annotations: Annotations, settings: Dataset) -> np.ndarray:
    if annotations.splits is None:
        return np.arange(len(annotations.images))
    if outside := (annotations.splits == NO_SPLIT).sum():
        note(f"{outside:,} images are in no split of partition {settings.partition}.")
    return np.flatnonzero(annotations.splits != NO_SPLIT)


def _complete_splits(
    splits: np.ndarray,
    parts: np.ndarray,
    images: Images,
    people: list[str],
    twins: np.ndarray,
    settings: Dataset,
    folders: Sequence[Path],
) -> tuple[str, list[SplitMemory]]:
    """Draws, in place, the splits that each part lacks. Returns how, in words."""
    lacking = {}
    for part in np.unique(parts):
        given = splits[parts == part]
        lacking[part] = shares_to_draw(None if given[0] == UNSPLIT else given, settings)
    memories = []
    for draws_test in (False, True):
        if not (
            own := [part for part, shares in lacking.items() if shares and (TEST in shares) == draws_test]
        ):
            continue
        rows = np.flatnonzero(np.isin(parts, own) & np.isin(splits, (TRAIN, UNSPLIT)))
        names, digests = [images.names[row] for row in rows], images.digests[rows]
        memory = SplitMemory(folders, settings, draws_test, names, digests)
        # An image that another part has too goes where it lies there.
        elsewhere, others = np.full(twins.max() + 1, NO_SPLIT), ~np.isin(parts, own) & (splits != UNSPLIT)
        elsewhere[twins[others]] = splits[others]
        by_name = memory.by_name()
        namesake = np.where(by_name == NO_SPLIT, elsewhere[twins[rows]], by_name)
        pool = Pool(digests, [people[row] for row in rows], twins[rows], memory.by_content(), namesake)
        splits[rows] = draw(pool, lacking[own[0]], settings)
        memory.learn(splits[rows])
        memories.append(memory)
    ways = dict.fromkeys(describe(shares, any(people), settings) for shares in lacking.values())
    return ("by dataset: " if len(ways) > 1 else "") + "; ".join(ways), memories


def _numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """The same number for the same key, and UNKNOWN for an empty one."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) if key else UNKNOWN for key in keys], np.int32)

"""The index stage: from a dataset as it came to images.h5 and index.h5."""

import shutil
from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np

from lgnet.artefacts import write_artefact
from lgnet.console import note, printable
from lgnet.errors import LGNetError
from lgnet.files import write_text
from lgnet.index import SPLITS, UNKNOWN, Index
from lgnet.workspace import Workspace
from lgnet_pipeline.annotations import NO_SPLIT
from lgnet_pipeline.attributes import choose, exclusive_groups, mirror_columns
from lgnet_pipeline.checking import Checker
from lgnet_pipeline.readers import demo, is_demo, read_dataset
from lgnet_pipeline.splits import complete_splits

_SHOWN = 40


def ensure_index(workspace: Workspace) -> None:
    if not (workspace.has("images") and workspace.has("index")):
        build_index(workspace)


def build_index(workspace: Workspace) -> None:
    settings, root = workspace.settings.dataset, workspace.root
    if is_demo(workspace.dataset, settings):
        root = workspace.folder / "drawn"
        annotations = demo.draw_dataset(root)
    else:
        annotations = read_dataset(workspace.dataset, root, settings)
    if not annotations.images:
        raise LGNetError(f"Found no labelled images in {root}.")
    if settings.split != "given":
        annotations = replace(annotations, splits=None)
    rows = np.arange(len(annotations.images))
    if annotations.splits is not None and (outside := annotations.splits == NO_SPLIT).any():
        note(f"{outside.sum():,} images are in no split of partition {settings.partition}.")
        rows = rows[~outside]
    columns = choose(annotations, settings.attributes)
    attributes = [annotations.attributes[column] for column in columns]
    mirror = mirror_columns(attributes, settings.mirror)

    checker = Checker(annotations, root)
    checker.check_labels(rows, columns)
    files = checker.find_files(rows, columns)
    job = workspace.job("images", {})
    with workspace.exclusive("images"), workspace.exclusive("index"):
        job.work.mkdir(parents=True, exist_ok=True)
        checked = job.work / "checked.txt"
        with write_artefact(job.output, job.header) as writer, checked.open("a+", encoding="latin-1") as log:
            digests = checker.pack_images(files, writer, log)
            _settle(checker.report(), len(digests), workspace)
            kept = [files[name] for name in digests]
            labels = annotations.labels[kept][:, columns].astype(np.int8)
            people = _numbered(annotations.people[row] if annotations.people else "" for row in kept)
            contents = _numbered(digests.values())
            given = None if annotations.splits is None else annotations.splits[kept]
            splits, protocol = complete_splits(given, people, contents, settings)
            groups = exclusive_groups(attributes, labels, annotations.groups, settings.exclusive)
        shutil.rmtree(job.work.parent)
        index = Index(
            attributes,
            groups,
            mirror,
            protocol,
            list(digests),
            labels,
            splits.astype(np.int8),
            people,
            contents,
        )
        job = workspace.job("index", {"images": workspace.source("images", job.output)})
        with write_artefact(job.output, job.header) as writer:
            index.write(writer)
        workspace.record_root(workspace.source("index", job.output))
    for line in [*index.summary(), *remarks(index)]:
        note(printable(line))


def remarks(index: Index) -> list[str]:
    """What a user should know about the labels before training."""
    lines = []
    for split in SPLITS:
        labels = index.labels[index.rows(split)]
        for value, word in ((1, "positives"), (0, "negatives")):
            lacking = [index.attributes[column] for column in np.flatnonzero(~(labels == value).any(0))]
            if lacking and len(labels):
                lines.append(f"No {word} in {split}, so left out of its mA and mAP: {', '.join(lacking)}.")
    for column, other in enumerate(index.mirror):
        if other == UNKNOWN:
            lines.append(
                f"{index.attributes[column]} has no mirror partner, so mirror images do not train it."
            )
        elif column < other:
            lines.append(f"Mirror images swap {index.attributes[column]} and {index.attributes[other]}.")
    return lines


def _settle(problems: list[str], sound: int, workspace: Workspace) -> None:
    """Stops at bad rows unless the user asked to drop them. Either way, the whole list is written out."""
    drop = workspace.settings.dataset.drop_bad and sound > 0
    for name in ("problems.txt", "dropped.txt"):
        (workspace.folder / name).unlink(missing_ok=True)
    if not problems:
        return
    listing = workspace.folder / ("dropped.txt" if drop else "problems.txt")
    write_text(listing, "\n".join(problems) + "\n")
    if drop:
        note(f"Dropped {len(problems):,} bad rows, listed in {listing}.")
        return
    more = [f"... and {len(problems) - _SHOWN:,} more"] * (len(problems) > _SHOWN)
    raise LGNetError(
        "\n  ".join([f"Bad rows in {workspace.root}: {len(problems):,}", *problems[:_SHOWN], *more])
        + f"\nThe list is in {listing}. Fix them, or set the dataset's `drop_bad: true` to leave them out."
    )


def _numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """The same number for the same key, and UNKNOWN for an empty one."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) if key else UNKNOWN for key in keys], np.int32)

"""The index stage: from a dataset as it came to images.h5 and index.h5."""

import os
import shutil
from collections.abc import Hashable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from lgnet.artefacts import write_artefact
from lgnet.console import note, printable
from lgnet.errors import LGNetError
from lgnet.files import write_text
from lgnet.index import NO_SPLIT, SPLITS, UNKNOWN, Index
from lgnet.keeping import keep
from lgnet.workspace import ChangedDataset, Workspace
from lgnet_pipeline.attributes import choose, exclusive_groups, mirror_columns
from lgnet_pipeline.checking import Checker, Packed
from lgnet_pipeline.readers import demo, is_demo, read_dataset
from lgnet_pipeline.split_memory import SplitMemory
from lgnet_pipeline.splits import TEST, TRAIN, Pool, describe, draw, shares_to_draw
from lgnet_pipeline.twins import twin_groups
from lgnet_pipeline.workspace_files import is_released_dvc_yaml

_SHOWN = 40


def ensure_index(workspace: Workspace) -> None:
    """Builds the index if there is none, or if the labels or images have changed."""
    try:
        if workspace.has("images") and workspace.has("index"):
            workspace.inputs(["images", "index"])
            return
    except ChangedDataset:
        note("The labels or images have changed, so the index is made again.")
    except LGNetError:
        return  # the stage that needs the index says what is wrong with it
    build_index(workspace)


def build_index(workspace: Workspace) -> None:
    settings, root = workspace.settings.dataset, workspace.root
    workspace.signature(root)  # before reading, so that an edit meanwhile counts as a change
    if is_demo(workspace.dataset, settings):
        root = workspace.folder / "drawn"
        annotations = demo.draw_dataset(root)
    else:
        annotations = read_dataset(workspace.dataset, root, settings)
    for line in annotations.readings:
        note(printable(line))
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
        _keep_unsaved_models(workspace)
        job.work.mkdir(parents=True, exist_ok=True)
        checked = job.work / "checked.txt"
        with write_artefact(job.output, job.header) as writer, checked.open("a+", encoding="latin-1") as log:
            packed = checker.pack_images(files, writer, log)
            _settle(checker.report(), len(packed.names), workspace)
            kept = [files[name] for name in packed.names]
            labels = annotations.labels[kept][:, columns].astype(np.int8)
            if (labels == UNKNOWN).all():
                raise LGNetError(f"Every label in {root} is unknown, so there is nothing to learn or score.")
            groups = exclusive_groups(attributes, labels, annotations.groups, settings.exclusive)
            people = [annotations.people[row] if annotations.people else "" for row in kept]
            twins = twin_groups(packed.sketches)
            given = None if annotations.splits is None else annotations.splits[kept]
            splits, protocol = _complete_splits(workspace, given, packed, people, twins)
        shutil.rmtree(job.work.parent)
        index = Index(
            attributes,
            groups,
            mirror,
            protocol,
            packed.names,
            labels,
            splits.astype(np.int8),
            _numbered(people),
            _numbered(packed.digests.tolist()),
            twins.astype(np.int32),
            packed.digests,
        )
        job = workspace.job("index", {"images": workspace.source("images", job.output)})
        with write_artefact(job.output, job.header) as writer:
            index.write(writer)
        workspace.record_root(workspace.source("index", job.output))
    for line in [*index.summary(), *remarks(index)]:
        note(printable(line))


def _complete_splits(
    workspace: Workspace, given: np.ndarray | None, packed: Packed, people: list[str], twins: np.ndarray
) -> tuple[np.ndarray, str]:
    """(N,) splits, and where they came from in words."""
    settings = workspace.settings.dataset
    shares = shares_to_draw(given, settings)
    protocol = describe(shares, any(people), settings)
    splits = np.full(len(people), TRAIN) if given is None else given.copy()
    if shares:
        rows = np.flatnonzero(splits == TRAIN)
        digests = packed.digests[rows]
        memory = SplitMemory(workspace, [packed.names[row] for row in rows], digests, TEST in shares)
        pool = Pool(
            digests,
            np.array(people, np.dtypes.StringDType())[rows],
            twins[rows],
            memory.by_content(),
            memory.by_name(),
        )
        splits[rows] = draw(pool, shares, settings)
        memory.save(splits[rows])
    return splits, protocol


def _keep_unsaved_models(workspace: Workspace) -> None:
    """LG-Net 0.2 kept no copies, and under its dvc.yaml the next stages begin by removing the models."""
    if "DVC_STAGE" in os.environ and is_released_dvc_yaml(Path("dvc.yaml")):
        note("This dvc.yaml is from an earlier LG-Net. Run `lgnet-pipeline init .` to upgrade it.")
        for model in workspace.models:
            keep(model)


def remarks(index: Index) -> list[str]:
    """What a user should know about the labels before training."""
    lines = []
    if unlearnable := [index.attributes[column] for column in np.flatnonzero(index.unlearnable())]:
        lines.append(f"No positives or no negatives in train, so never predicted: {', '.join(unlearnable)}.")
    if "drawn" in index.protocol:
        largest = np.bincount(index.twins).max()
        if largest > max(len(index.names) / 5, 1):
            lines.append(
                f"{largest:,} images look almost the same. Drawn splits keep them on one side, unless the "
                "dataset has `near_duplicates: ignore`."
            )
        leaks = index.leaks()
        if index.protocol.startswith("drawn") and (leaks["near_duplicates"] or leaks["person"]):
            lines.append("Images keep the split that they have. Another `split_seed` draws all of them anew.")
    for split in SPLITS[1:]:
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

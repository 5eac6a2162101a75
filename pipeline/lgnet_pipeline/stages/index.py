"""The index stage: from a dataset as it came to images.h5 and index.h5."""

import os
import shutil
from pathlib import Path

import numpy as np

from lgnet.base.console import note, printable
from lgnet.base.errors import LGNetError
from lgnet.base.files import write_text
from lgnet.datasets.loading import BadRows, Loaded, load_dataset
from lgnet.store.hdf5 import ImagePacker, write_artefact
from lgnet.store.index import SPLITS, UNKNOWN, Index
from lgnet.store.kept_models import keep
from lgnet.store.origins import save_origins
from lgnet.store.workspace import ChangedDataset, Workspace
from lgnet_pipeline.starter_files import is_released_dvc_yaml


def run(workspace: Workspace) -> None:
    workspace.signature(workspace.root)  # before reading, so that an edit meanwhile counts as a change
    with workspace.exclusive("images"), workspace.exclusive("index"):
        _keep_unsaved_models(workspace)
        problems, dropped = workspace.folder / "problems.txt", workspace.folder / "dropped.txt"
        problems.unlink(missing_ok=True)
        try:
            loaded = _pack_images(workspace)
        except BadRows as error:
            write_text(problems, "\n".join(error.rows) + "\n")
            raise LGNetError(f"{error} The whole list is in {problems}.") from None
        dropped.unlink(missing_ok=True)
        if loaded.dropped:
            write_text(dropped, "\n".join(loaded.dropped) + "\n")
            note(f"Dropped {len(loaded.dropped):,} bad rows, listed in {dropped}.")
        for memory in loaded.memories:
            memory.save(workspace.base)
        images = workspace.source("images", workspace.folder / "images.h5")
        job = workspace.job("index", {"images": images})
        with write_artefact(job.output, job.header) as writer:
            loaded.index.write(writer)
        workspace.record_root(written := workspace.source("index", job.output))
        save_origins(written, loaded.origins)
    for line in [*loaded.index.summary(), *remarks(loaded.index)]:
        note(printable(line))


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
    run(workspace)


def _pack_images(workspace: Workspace) -> Loaded:
    job = workspace.job("images", {})
    job.work.mkdir(parents=True, exist_ok=True)
    checked = job.work / "checked.txt"
    with write_artefact(job.output, job.header) as writer, checked.open("a+", encoding="latin-1") as log:
        packer = ImagePacker(writer)
        source = workspace.dataset, workspace.root, workspace.settings.dataset, workspace.folder / "drawn"
        loaded = load_dataset(*source, (workspace.folder, workspace.base), packer.add, log)
        packer.finish()
    shutil.rmtree(job.work.parent)
    return loaded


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
    if index.guessed is not None:
        own = sum((index.truth[index.rows(split)] != UNKNOWN).sum() for split in SPLITS[1:])
        lines.append(f"Model-made labels count in no score. Val and test have {own:,} labels of your own.")
    for split in SPLITS[1:]:
        labels = index.truth[index.rows(split)]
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

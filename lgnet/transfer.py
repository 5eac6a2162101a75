"""Scores any model on any labelled dataset, matching attributes by name."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lgnet import __version__
from lgnet.artefacts import Artefact, ImageStore
from lgnet.commands import module_command
from lgnet.console import note, progress
from lgnet.errors import LGNetError, find_name
from lgnet.index import Index
from lgnet.keeping import copy
from lgnet.metrics import decide, resample
from lgnet.params import load_params
from lgnet.predictor import Predictor
from lgnet.provenance import FORMAT_VERSION
from lgnet.scoring import Results
from lgnet.seen import Seen


def score_dataset(
    predictor: Predictor,
    dataset: str | None,
    root: Path | None,
    overrides: Sequence[str],
    split: str | None,
    aliases: dict[str, str],
) -> dict[str, Any]:
    """Indexes the dataset in a temporary workspace. Without a root, params.yaml here describes it."""
    with tempfile.TemporaryDirectory(prefix="lgnet-") as temporary:
        file = Path(temporary, "params.yaml")
        if root is None and Path(file.name).exists():
            shutil.copyfile(file.name, file)
        params = load_params(
            file if root else Path(file.name), dataset or ("own" if root else None), overrides
        )
        folder = file.parent / "data" / params.dataset
        if root is None:  # so that the splits are those that this workspace has drawn
            _copy_splits(Path("data", params.dataset), folder)
        options = [
            f"--set={option}" for option in (*overrides, f"dataset.root={(root or params.root).absolute()}")
        ]
        command = module_command("lgnet_pipeline", "index", f"--dataset={params.dataset}", *options)
        done = subprocess.run(command, cwd=temporary, stderr=subprocess.PIPE, text=True, errors="replace")
        if done.returncode:
            raise LGNetError(
                _listed(folder / "problems.txt", "Bad rows") or done.stderr.split("Error: ", 1)[-1].strip()
            )
        for line in done.stderr.splitlines():
            if line.startswith(("Column", "File ")):
                note(line)
        if dropped := _listed(folder / "dropped.txt", "Dropped"):
            note(dropped)
        index, images = Index.read(Artefact(folder / "index.h5")), ImageStore(Artefact(folder / "images.h5"))
        # A test split that was drawn just now, for a folder outside any workspace, means nothing.
        has_test = len(index.rows("test")) and not (root and index.protocol.startswith("drawn"))
        keep_seen, split = split in ("all", "train", "val"), split or ("test" if has_test else "all")
        rows, overlap = _choose_rows(index, split, Seen.of(predictor.runtime.header), keep_seen)
        summary = _score(predictor, index, images, rows, aliases, params.settings.evaluate.resamples)
    protocol = {"format_version": FORMAT_VERSION, "version": __version__, "dataset": params.dataset}
    if split != "all":
        note(f"Splits: {index.protocol}. `--split all` scores every image.")
    return protocol | {"splits": index.protocol, "split": split, "seen": overlap} | summary


def holds_scores(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(
            re.match(rb'\{\s*"format_version": \d+,\s*"version": "[^"]*",\s*"dataset"', file.read(200))
        )


def _copy_splits(source: Path, target: Path) -> None:
    if (source / "splits").is_dir():
        shutil.copytree(source / "splits", target / "splits")
    if (source / "index.h5").exists():
        copy(source / "index.h5", target / "index.h5")


def _choose_rows(index: Index, split: str, seen: Seen, keep_seen: bool) -> tuple[np.ndarray, dict[str, Any]]:
    """The rows to score, and how many seen images they leave out or count."""
    rows = np.arange(len(index.names)) if split == "all" else index.rows(split)
    if not len(rows):
        raise LGNetError(f"This dataset has no {split} split. Choose another with --split.")
    spoilt = seen.spoils(index.digests[rows], split)
    if spoilt.all() and not keep_seen:
        raise LGNetError("The model has seen all these images in training. `--split all` scores them anyway.")
    left_out, counted = (0, int(spoilt.sum())) if keep_seen else (int(spoilt.sum()), 0)
    overlap = {"left_out": left_out, "counted": counted, "complete": seen.complete}
    return rows if keep_seen else rows[~spoilt], overlap


def _listed(path: Path, title: str) -> str:
    """A list of rows, which would vanish with the temporary workspace."""
    hint = "(`--set dataset.drop_bad=true` leaves bad rows out)"
    return f"{title} {hint}:\n{path.read_text('utf-8').rstrip()}" if path.exists() else ""


def _score(
    predictor: Predictor,
    index: Index,
    images: ImageStore,
    rows: np.ndarray,
    aliases: dict[str, str],
    resamples: int,
) -> dict[str, Any]:
    card = predictor.card
    pairs = match_attributes(card.attributes, index.attributes, aliases)
    ours, theirs = list(pairs), list(pairs.values())
    probabilities = np.empty((len(rows), len(card.attributes)), np.float32)
    with progress("evaluate", len(rows)) as bar:
        for position, prediction in enumerate(predictor.stream(images[row] for row in rows.tolist())):
            probabilities[position] = [found.probability for found in prediction.attributes.values()]
            bar.update()
    results = Results(
        [card.attributes[column] for column in ours],
        index.labels[rows][:, theirs],
        probabilities[:, ours],
        [card.cutoffs[column] for column in ours],
        *(decide(probabilities, thresholds, card.groups)[:, ours] for thresholds in (card.cutoffs, 0.5)),
    )
    return results.summary(resample([results.scorer], index.people[rows], resamples)[0]) | {
        "only_in_model": [name for column, name in enumerate(card.attributes) if column not in ours],
        "only_in_dataset": [name for column, name in enumerate(index.attributes) if column not in theirs],
    }


def match_attributes(model: Sequence[str], dataset: Sequence[str], aliases: dict[str, str]) -> dict[int, int]:
    """The dataset's column for each of the model's that has one. Letter case does not matter."""
    theirs = {name.casefold(): column for column, name in enumerate(dataset)}
    pairs = {
        column: theirs[name.casefold()] for column, name in enumerate(model) if name.casefold() in theirs
    }
    pairs |= {find_name(own, model): find_name(other, dataset) for own, other in aliases.items()}
    if not pairs:
        raise LGNetError(
            f"No attribute has the same name in the model ({', '.join(model)}) and the dataset "
            f"({', '.join(dataset)}). Pair them with --match MODEL_NAME:DATASET_NAME."
        )
    return dict(sorted(pairs.items()))

"""`lgnet-train suspects`: ranks the labels that are likely to be wrong.

A model believes the labels that it has learnt by heart. So stage 1 trains once for each fold of the training
images, without that fold, and every image is judged only by models that have not learnt from it.
"""

import csv
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from lgnet.base.console import note, print_table
from lgnet.base.errors import LGNetError
from lgnet.base.files import atomic
from lgnet.base.spreadsheets import as_text
from lgnet.datasets.splits import find_units
from lgnet.modeling.network import Fusion
from lgnet.store.card import is_model_file, read_model_header
from lgnet.store.index import NO_SPLIT, SPLITS, UNKNOWN, Index
from lgnet.store.origins import read_origins
from lgnet.store.seen import Seen
from lgnet.store.starter import model_path
from lgnet.store.workspace import Workspace
from lgnet.vision.gallery import write_gallery
from lgnet.vision.images import decode
from lgnet_trainer.calibration import fit_platt
from lgnet_trainer.one_branch import Course
from lgnet_trainer.stages import maps
from lgnet_trainer.task import predict_logits
from lgnet_trainer.team import Team, join_team, renew

SHARE, _FEWEST = 0.05, 50  # of the known cells, so many are listed
_SLIPS, _WRONG = 0.02, 0.2  # the assumed share of slips among all cells, and at most among one label's
_EXAMPLES = 20  # with so many of the rarer label, the model has half the say
_SHOWN, _PRINTED = 200, 10
_HEADER = ("rank", "file", "row", "column", "label", "suggested", "doubt", "model-made", "split", "image")


def run(workspace: Workspace, device: str, folds: int) -> None:
    with join_team(device) as team:
        renew(workspace, "maps", maps.make, team)
        job = workspace.job("stage1", workspace.inputs(["images", "index", "maps"]))
        origins, settings = read_origins(job.inputs["index"]), workspace.settings
        course = Course.of(job.inputs, replace(settings.stage1, train_on="train"), job.inputs["maps"])
        index, start = course.data.index, model_path(settings.stage1.weights)
        if is_model_file(start) and np.isin(index.digests, Seen.of(read_model_header(start)).trained).any():
            note(
                f"suspects: {start} has learnt from these images, so the folds start from ImageNet's weights."
            )
            course = replace(course, settings=replace(course.settings, weights="imagenet"))
        work = workspace.folder / "work" / "suspects" / f"{job.work.name}-{folds}"
        logits = _held_out_logits(course, index, folds, settings.seed, work, team)
    if team.leads:
        _report(workspace, course, index, _probabilities(index, logits), origins)


def assign_folds(index: Index, folds: int) -> np.ndarray:
    """(N,) with NO_SPLIT outside train. A person's images and near-duplicates share a fold."""
    train, assigned = index.rows("train"), np.full(len(index.names), NO_SPLIT)
    own = find_units(index.people[train], index.twins[train])
    sizes, loads = np.bincount(own), np.zeros(folds)
    if len(sizes) < folds:
        raise LGNetError(f"{folds} folds need as many people in train, and there are {len(sizes)}.")
    order, choice = np.random.default_rng(0).permutation(len(sizes)), np.empty(len(sizes), int)
    for unit in order[np.argsort(-sizes[order], kind="stable")]:
        choice[unit] = loads.argmin()
        loads[choice[unit]] += sizes[unit]
    assigned[train] = choice[own]
    return assigned


def _held_out_logits(
    course: Course, index: Index, folds: int, seed: int, work: Path, team: Team
) -> np.ndarray:
    """Val and test get the mean of all folds' models."""
    assigned, total = assign_folds(index, folds), np.zeros(index.labels.shape, np.float32)
    for fold in range(folds):
        rows, saved = np.flatnonzero(np.isin(assigned, (fold, NO_SPLIT))), work / f"{fold}.npy"
        if not all(team.gather(saved.exists())):
            note(f"suspects: fold {fold + 1} of {folds}")
            course.data.index = replace(index, splits=np.where(assigned == fold, NO_SPLIT, index.splits))
            (own := work / str(fold)).mkdir(parents=True, exist_ok=True)
            branch = course.train("stage1", seed + fold, own, team)[0]
            logits = predict_logits(branch, course.data, rows, team).numpy()
            with atomic(saved) as path, path.open("wb") as file:
                np.save(file, logits)
            (own / "checkpoint.pt").unlink(missing_ok=True)
        total[rows] += np.load(saved) / np.where(assigned[rows] == NO_SPLIT, folds, 1)[:, None]
    return total


def _probabilities(index: Index, logits: np.ndarray) -> np.ndarray:
    """Calibrated, so that doubts about different attributes can be ranked together."""
    fusion, values = Fusion(len(index.attributes), index.groups), torch.from_numpy(logits)
    fusion.global_weight, fusion.bias, _ = fit_platt(values, index.labels, index.positive_rates())
    return fusion(values, 0 * values).numpy()


def label_doubts(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """(N, C) chances that a label is a slip, by Bayes' rule, and -1 where there is no label.

    A model hardly knows a rare attribute, and would doubt all its positives. So its say grows with the number
    of examples, and slips can make up only a small part of a rare label.
    """
    yes, no = (labels == 1).sum(0), (labels == 0).sum(0)
    rates, say = (yes + 0.5) / (yes + no + 1), np.minimum(yes, no) / (np.minimum(yes, no) + _EXAMPLES)
    tempered = rates + say * (probabilities - rates)
    right, share = (np.where(labels == 1, own, 1 - own) for own in (tempered, rates))
    slip = np.minimum(_SLIPS, _WRONG * share) * (1 - right)
    return np.where(labels == UNKNOWN, -1, slip / (slip + right))


def ranked_cells(index: Index, probabilities: np.ndarray) -> list[tuple[int, int, int | None, float]]:
    """The worst cells' row, attribute, likelier fellow in a group, and doubt."""
    doubts = label_doubts(index.labels, probabilities)
    fellows: dict[int, list[int]] = {}
    for group in index.groups:  # the group's one label is in doubt, not each member that it leaves out
        single = (index.labels[:, group] == 1).sum(1, keepdims=True) == 1
        doubts[:, group] = np.where(single & (index.labels[:, group] == 0), -1, doubts[:, group])
        fellows |= {member: [other for other in group if other != member] for member in group}
    known = int((doubts >= 0).sum())
    count = min(known, max(_FEWEST, round(SHARE * (index.labels != UNKNOWN).sum())))
    cells = []
    for cell in np.argsort(-doubts, axis=None, kind="stable")[:count].tolist():
        row, column = divmod(cell, len(index.attributes))
        others = fellows.get(column) if index.labels[row, column] else None
        likelier = others[probabilities[row, others].argmax()] if others else None
        cells.append((row, column, likelier, float(doubts[row, column])))
    return cells


def _report(
    workspace: Workspace, course: Course, index: Index, probabilities: np.ndarray, origins: list[str]
) -> None:
    cells, lines = ranked_cells(index, probabilities), []
    for rank, (row, column, likelier, doubt) in enumerate(cells, 1):
        file, place = re.split(r" row |(?<=\.\w{3}) |(?<=\.json) |$", origins[row], maxsplit=1)
        name, present = index.attributes[column], index.labels[row, column] == 1
        label, suggested = ("yes", "no") if present else ("no", "yes")
        if likelier is not None:
            suggested = index.attributes[likelier]
            if "=" in name:
                (name, _, label), suggested = name.partition("="), suggested.partition("=")[2]
        made = "yes" if index.guessed is not None and index.guessed[row, column] else "no"
        split = SPLITS[index.splits[row]]
        lines.append(
            [
                rank,
                file,
                place.removeprefix("row "),
                name,
                label,
                suggested,
                f"{doubt:.3f}",
                made,
                split,
                index.names[row],
            ]
        )
    table, page = workspace.reports / "suspects.csv", workspace.reports / "suspects.html"
    with atomic(table) as path, path.open("w", encoding="utf-8-sig", newline="") as output:
        csv.writer(output).writerows([_HEADER, *([as_text(str(cell)) for cell in line] for line in lines)])
    figures = (
        (
            decode(course.data.images[row]),
            [f"{line[0]}. {line[3]}", f"is {line[4]}, may be {line[5]}", origins[row], index.names[row]],
        )
        for (row, *_), line in zip(cells[:_SHOWN], lines, strict=False)
    )
    advice = (
        "A model that has not learnt from these images disagrees with their labels. Often the model is "
        "wrong, so look before you change one."
    )
    write_gallery(
        page, f"Suspect labels in {workspace.dataset}", advice, [("The most doubtful first", figures)]
    )
    print_table(_HEADER, lines[:_PRINTED])
    note(f"suspects: wrote {len(lines):,} cells to {table}, and the first of them with pictures to {page}")

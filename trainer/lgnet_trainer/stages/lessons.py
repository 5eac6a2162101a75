"""The lessons stage: the final model's answers and part maps, stored so that the student never runs it.

Rows are those of the index, followed by the unlabelled crops.
"""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from lgnet.base.console import note, progress
from lgnet.base.threads import batched
from lgnet.config.settings import Settings
from lgnet.modeling.backbones.vit import allow_bfloat16
from lgnet.modeling.devices import exact_inference, place
from lgnet.modeling.folding import fold_model
from lgnet.modeling.model_file import load_model
from lgnet.modeling.network import LGNet
from lgnet.store.hdf5 import ImagePacker, ImageStore, write_artefact
from lgnet.store.index import UNKNOWN, Index
from lgnet.store.seen import Seen
from lgnet.store.shards import Shards
from lgnet.store.workspace import Job, Workspace
from lgnet.vision.edgeboxes import model_proposer
from lgnet.vision.images import decode, read_bytes, resize
from lgnet_trainer.map_sources import stored_planes
from lgnet_trainer.team import Team, join_team
from lgnet_trainer.unlabelled import unlabelled_crops

_SHARD = 256


def run(workspace: Workspace, device: str) -> None:
    with join_team(device) as team:
        make(workspace, team)


def make(workspace: Workspace, team: Team) -> None:
    team.alone(lambda: workspace.run("lessons", lambda job: build(job, workspace.settings, team.device)))


def build(job: Job, settings: Settings, device: torch.device) -> None:
    if not settings.student.enabled:
        with write_artefact(job.output, job.header) as writer:
            writer.details = {"rows": 0}
        return
    source, index = job.inputs["stage2"], Index.read(job.inputs["index"].open())
    teacher = load_model(source.path, source.remedy)
    fold_model(teacher)
    allow_bfloat16(place(teacher, device))
    crops = unlabelled_crops(settings.student.unlabelled, index.digests)
    paths, digests = list(crops.values()), np.array(list(crops), np.uint64)
    rows = index.with_unlabelled(digests).rows("train")
    mapped = np.random.default_rng(0).permutation(len(rows)) < settings.student.crops

    inputs, shards = _Inputs(job, teacher, paths, settings.proposals.forest), Shards(job, len(rows))
    size = 8 if device.type == "cpu" else 128
    with progress("lessons", len(rows), shards.done) as bar:
        for shard in shards.missing(_SHARD):
            parts = []
            for batch in batched(shard, size):
                found = _ask(teacher, inputs.load(rows[batch], device))
                parts.append(_worth_keeping(found, rows[batch], mapped[batch], len(index.names)))
                bar.update(len(batch))
            shards.save(shard, **{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

    with write_artefact(job.output, job.header) as writer:
        unusable = 0
        for arrays in shards.saved():
            writer.append(**arrays)
            unusable += len(arrays["unusable"])
        writer.append(digests=digests)
        packer = ImagePacker(writer)
        for path in paths:
            packer.add(read_bytes(path))
        packer.finish()
        ties = teacher.card.ties
        writer.details |= {"grounding": ties and asdict(ties), "seen": Seen.of(source.header).plain()}
    if unusable:
        note(f"lessons: left out {unusable:,} unlabelled crops that do not show a whole person.")


class _Inputs:
    """The dataset's crops have stored proposals, so only the others need EdgeBoxes."""

    def __init__(self, job: Job, teacher: LGNet, paths: list[Path], forest: str) -> None:
        self._images, self._proposals = (
            ImageStore(job.inputs["images"].open()),
            job.inputs["proposals"].open(),
        )
        self._paths, self._card = paths, teacher.card
        assert teacher.card.proposals
        self._proposer = model_proposer(teacher.card.proposals, forest or None) if paths else None

    def load(self, rows: np.ndarray, device: torch.device) -> dict[str, torch.Tensor]:
        each = [self._one(row) for row in rows.tolist()]
        return {name: torch.from_numpy(np.stack([one[name] for one in each])).to(device) for name in each[0]}

    def _one(self, row: int) -> dict[str, np.ndarray]:
        if self._proposer and row >= len(self._images):
            pixels = decode(read_bytes(self._paths[row - len(self._images)]))
            proposals = self._proposer(pixels)[0]
        else:
            pixels, proposals = decode(self._images[row]), self._proposals.read("boxes", row)
        canvases = {name: resize(pixels, size) for name, size in self._card.canvases.items()}
        return canvases | {"proposals": proposals}


def _ask(teacher: LGNet, inputs: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    """An answer is a probability, or UNKNOWN for what the teacher cannot see."""
    with exact_inference(inputs["image"].device):
        found = teacher.global_branch.locate(inputs["image"], teacher.card.cams)
        outputs = teacher.conclude(found, **inputs)
    answers = outputs.probabilities.half()
    if outputs.visible is None or found.parts is None or found.features is None:
        return {"answers": answers.cpu().numpy()}
    answers = answers.masked_fill(~outputs.visible, UNKNOWN)
    return {"answers": answers.cpu().numpy()} | stored_planes(found.parts, found.features)


def _worth_keeping(
    found: dict[str, np.ndarray], rows: np.ndarray, mapped: np.ndarray, labelled: int
) -> dict[str, np.ndarray]:
    """Training takes every crop for a whole person, so an unlabelled one that is not is unusable."""
    unusable = (rows >= labelled) & (found["answers"] == UNKNOWN).any(1)
    mapped = mapped & ~unusable
    planes = {name: found[name][mapped] for name in ("maps", "features") if name in found}
    return planes | {
        "rows": rows[mapped],
        "answered": rows,
        "answers": found["answers"],
        "unusable": rows[unusable],
    }

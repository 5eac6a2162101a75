"""The maps stage: what SigLIP 2 sees in a sample of the training crops, for stage 1 to learn."""

from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lgnet.base.console import note, progress
from lgnet.base.files import atomic
from lgnet.base.threads import batched
from lgnet.config.anatomy import PARTS
from lgnet.config.settings import Grounding
from lgnet.datasets.ties import tie_by_meaning, tie_by_words
from lgnet.modeling.grounded_branch import FEATURES
from lgnet.modeling.part_maps import part_maps, part_vectors
from lgnet.modeling.siglip import NAME, SIZE, Siglip
from lgnet.store.hdf5 import ImageStore, write_artefact
from lgnet.store.index import UNKNOWN, Index
from lgnet.store.shards import Shards
from lgnet.store.workspace import Job, Workspace
from lgnet.vision.images import decode, resize
from lgnet_trainer.team import Team, join_team

_SHARD, _BATCH = 128, 16


def run(workspace: Workspace, device: str) -> None:
    with join_team(device) as team:
        make(workspace, team)


def make(workspace: Workspace, team: Team) -> None:
    """The leader does the work, and the others wait for it."""
    if team.leads:
        workspace.run("maps", lambda job: build_maps(job, workspace.settings.grounding, team.device))
    team.gather(None)


def build_maps(job: Job, settings: Grounding, device: torch.device) -> None:
    if not settings.enabled:
        with write_artefact(job.output, job.header) as writer:
            writer.details = {"rows": 0, "grounding": None}
        return
    index, images = Index.read(job.inputs["index"].open()), ImageStore(job.inputs["images"].open())
    places = tie_by_words(index.attributes, settings.places)
    siglip = Siglip(settings.weights, device)
    if unknown := [name for name, place in zip(index.attributes, places, strict=True) if place is None]:
        tied = dict(zip(unknown, tie_by_meaning(unknown, siglip.texts), strict=True))
        places = [place or tied[name] for name, place in zip(index.attributes, places, strict=True)]
        listed = ", ".join(f"{name}: {place}" for name, place in tied.items())
        note(f"maps: placed by meaning: {listed}. To correct one, set `grounding.places`.")

    def load(rows: Iterable[int]) -> Tensor:
        return torch.from_numpy(np.stack([resize(decode(images[row]), SIZE) for row in rows])).to(device)

    sample, parts = sample_rows(index, settings.crops), part_vectors(siglip.texts).to(device)
    shards, stored_axes = Shards(job, len(sample)), job.work / "axes.npy"
    with progress("maps", len(sample), shards.done) as bar:
        for shard in shards.missing(_SHARD):
            maps, meanings = [], []
            for canvas in map(load, batched(sample[shard], _BATCH)):
                cells = siglip.cells(canvas)
                maps.append(part_maps(cells, parts, canvas).cpu())
                meanings.append(cells.meaning.cpu())
                bar.update(len(canvas))
            if not stored_axes.exists():  # a resumed run must describe its crops along the same axes
                with atomic(stored_axes) as path, path.open("wb") as file:
                    np.save(file, main_axes(torch.cat(meanings)).numpy())
            axes = torch.from_numpy(np.load(stored_axes))
            shards.save(
                shard,
                rows=sample[shard],
                maps=(255 * torch.cat(maps)).round().byte().numpy(),
                features=F.conv2d(torch.cat(meanings), axes[:, :-1, None, None], axes[:, -1]).half().numpy(),
            )
    shards.merge(grounding={"source": NAME, "parts": list(PARTS), "places": places})


def sample_rows(index: Index, count: int) -> np.ndarray:
    """Training rows in random order, with one crop of every known person before a second of any."""
    rows = np.random.default_rng(0).permutation(index.rows("train"))
    people = np.where(index.people[rows] == UNKNOWN, -1 - np.arange(len(rows)), index.people[rows])
    order = np.argsort(people, kind="stable")
    turns = np.empty(len(rows), int)
    turns[order] = np.arange(len(rows)) - np.searchsorted(people[order], people[order])
    return rows[np.argsort(turns, kind="stable")[:count]]


def main_axes(meanings: Tensor) -> Tensor:
    """(FEATURES, K + 1) weights and offsets that give the principal components of (B, K, H, W) cells.

    They are scaled half-way to equal variance, so that the strongest few do not drown the rest.
    """
    cells = meanings.permute(0, 2, 3, 1).flatten(0, 2).double()
    variances, axes = torch.linalg.eigh(cells.T.cov())
    variances = variances[-FEATURES:].clamp(min=1e-12)
    weights = (axes[:, -FEATURES:] / variances**0.25 / variances.sqrt().mean().sqrt()).T
    return torch.cat([weights, -weights @ cells.mean(0)[:, None]], 1).float()

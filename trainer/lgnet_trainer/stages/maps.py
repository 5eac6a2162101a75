"""The maps stage: what SigLIP 2 sees in a sample of the training crops, for stage 1 to learn."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from lgnet.base.console import note, progress
from lgnet.base.threads import batched
from lgnet.config.settings import Grounding
from lgnet.datasets.ties import tie_by_words
from lgnet.store.card import is_model_file
from lgnet.store.hdf5 import ImageStore, write_artefact
from lgnet.store.index import UNKNOWN, Index
from lgnet.store.shards import Shards
from lgnet.store.starter import model_path
from lgnet.store.workspace import Job, Workspace
from lgnet.vision.images import decode, resize
from lgnet_trainer.map_sources import FromModel, FromSiglip
from lgnet_trainer.team import Team, join_team

_SHARD, _BATCH = 128, 16


def run(workspace: Workspace, device: str) -> None:
    with join_team(device) as team:
        make(workspace, team)


def make(workspace: Workspace, team: Team) -> None:
    settings = workspace.settings.grounding
    team.alone(lambda: workspace.run("maps", lambda job: build_maps(job, settings, team.device)))


def build_maps(job: Job, settings: Grounding, device: torch.device) -> None:
    if not settings.enabled:
        with write_artefact(job.output, job.header) as writer:
            writer.details = {"rows": 0, "grounding": None}
        return
    index, images = Index.read(job.inputs["index"].open()), ImageStore(job.inputs["images"].open())
    places = tie_by_words(index.attributes, settings.places)
    model = model_path(settings.weights)
    source = (
        FromModel(model, device) if is_model_file(model) else FromSiglip(settings.weights, job.work, device)
    )
    if unknown := [name for name, place in zip(index.attributes, places, strict=True) if place is None]:
        tied = dict(zip(unknown, source.places(unknown), strict=True))
        places = [place or tied[name] for name, place in zip(index.attributes, places, strict=True)]
        listed = ", ".join(f"{name}: {place}" for name, place in tied.items())
        note(f"maps: placed {source.placing}: {listed}. To correct one, set `grounding.places`.")

    def load(rows: Iterable[int]) -> Tensor:
        return torch.from_numpy(np.stack([resize(decode(images[row]), source.size) for row in rows])).to(
            device
        )

    sample = sample_rows(index, settings.crops)
    shards = Shards(job, len(sample))
    with progress("maps", len(sample), shards.done) as bar:
        for shard in shards.missing(_SHARD):
            shards.save(shard, rows=sample[shard], **source.planes(map(load, batched(sample[shard], _BATCH))))
            bar.update(len(shard))
    shards.merge(grounding={"source": source.name, "parts": list(source.parts), "places": places})


def sample_rows(index: Index, count: int) -> np.ndarray:
    """Training rows in random order, with one crop of every known person before a second of any."""
    rows = np.random.default_rng(0).permutation(index.rows("train"))
    people = np.where(index.people[rows] == UNKNOWN, -1 - np.arange(len(rows)), index.people[rows])
    order = np.argsort(people, kind="stable")
    turns = np.empty(len(rows), int)
    turns[order] = np.arange(len(rows)) - np.searchsorted(people[order], people[order])
    return rows[np.argsort(turns, kind="stable")[:count]]

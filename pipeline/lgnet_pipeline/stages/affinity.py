"""The affinity stage: each attribute's weight for each proposal, in both views."""

import torch

from lgnet.base.console import progress
from lgnet.config.settings import Affinity
from lgnet.modeling.boxes import mirror
from lgnet.modeling.guidance import affinity
from lgnet.store.hdf5 import write_artefact
from lgnet.store.workspace import Job, Workspace

_BLOCK = 256


def run(workspace: Workspace) -> None:
    workspace.run("affinity", lambda job: build_affinity(job, workspace.settings.affinity))


def build_affinity(job: Job, settings: Affinity) -> None:
    """Stores (N, 2, C, D) affinities, and repeats what else stage 2 needs of cams.h5."""
    proposals, cams = job.inputs["proposals"].open(), job.inputs["cams"].open()
    guide, repeated = ("guides", ["logits", "visible"]) if "guides" in cams else ("boxes", ["logits"])
    with write_artefact(job.output, job.header) as writer, progress("affinity", len(cams)) as bar:
        writer.details = cams.header.details
        for start in range(0, len(cams), _BLOCK):
            rows = slice(start, start + _BLOCK)
            boxes = torch.from_numpy(proposals.read("boxes", rows))
            views = torch.stack([boxes, mirror(boxes)], dim=1).flatten(0, 1)
            weights = affinity(torch.from_numpy(cams.read(guide, rows)).flatten(0, 1), views, settings)
            writer.append(affinity=weights.half().unflatten(0, (-1, 2)).numpy())
            writer.append(**{name: cams.read(name, rows) for name in repeated})
            bar.update(len(boxes))

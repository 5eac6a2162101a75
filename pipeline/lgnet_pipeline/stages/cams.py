"""The cams stage: the frozen stage-1 model's boxes and logits, for the plain and the mirrored view."""

from collections.abc import Iterable

import numpy as np
import torch

from lgnet.base.console import progress
from lgnet.base.threads import cores, ordered_map
from lgnet.config.settings import Cams
from lgnet.modeling.devices import exact_inference, place, use_device
from lgnet.modeling.folding import fold
from lgnet.modeling.model_file import load_model
from lgnet.store.hdf5 import ImageStore
from lgnet.store.shards import Shards
from lgnet.store.workspace import Job, Workspace
from lgnet.vision.images import canvas_size, decode, resize

_SHARD = 512


def run(workspace: Workspace, device: str) -> None:
    workspace.run("cams", lambda job: build_cams(job, workspace.settings.cams, device))


def build_cams(job: Job, settings: Cams, device_name: str) -> None:
    """Stores (N, 2, C, 4) boxes, each as shares of its own view, and what else `Located` has for stage 2."""
    device = use_device(device_name)
    stage1 = job.inputs["stage1"]
    model = load_model(stage1.path, stage1.remedy)
    branch = model.global_branch
    names = ("boxes", "logits", "guides", "visible") if model.card.ties else ("boxes", "logits")
    fold(branch)
    place(branch, device)
    images = ImageStore(job.inputs["images"].open())
    size = canvas_size(branch.branch)
    batch = 8 if device.type == "cpu" else 128  # small batches stay in the CPU's cache

    def load(rows: Iterable[int]) -> torch.Tensor:
        return torch.from_numpy(np.stack([resize(decode(images[row]), size) for row in rows]))

    shards = Shards(job, len(images))
    todo = shards.missing(_SHARD)
    batches = (shard[start : start + batch] for shard in todo for start in range(0, len(shard), batch))
    threads = min(cores(), 8)
    canvases = map(load, batches) if device.type == "cpu" else ordered_map(load, batches, threads, threads)
    with exact_inference(device), progress("cams", len(images), shards.done) as bar:
        for shard in todo:
            parts: dict[str, list[np.ndarray]] = {name: [] for name in names}
            for _ in range(0, len(shard), batch):
                canvas = next(canvases).to(device)
                found = branch.locate(torch.stack([canvas, canvas.flip(2)], 1).flatten(0, 1), settings)
                for name in names:
                    parts[name].append(getattr(found, name).unflatten(0, (-1, 2)).cpu().numpy())
                bar.update(len(canvas))
            shards.save(shard, **{name: np.concatenate(arrays) for name, arrays in parts.items()})
    shards.merge()

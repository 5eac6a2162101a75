"""The cams stage: the frozen stage-1 model's boxes and logits, for the plain and the mirrored view."""

from collections.abc import Iterable

import numpy as np
import torch

from lgnet.base.console import progress
from lgnet.base.threads import batched, cores, ordered_map
from lgnet.config.settings import Cams
from lgnet.modeling.boxes import from_window
from lgnet.modeling.devices import exact_inference, place, use_device
from lgnet.modeling.folding import fold
from lgnet.modeling.guidance import usual_boxes
from lgnet.modeling.model_file import load_model
from lgnet.modeling.network import centre_view
from lgnet.store.hdf5 import ImageStore
from lgnet.store.index import Index
from lgnet.store.workspace import Job, Workspace
from lgnet.vision.images import canvas_size, decode, resize
from lgnet_pipeline.shards import Shards

_SHARD = 512
_SAMPLE = 256  # training images from which the usual boxes are found


def run(workspace: Workspace, device: str) -> None:
    workspace.run("cams", lambda job: build_cams(job, workspace.settings.cams, device))


def build_cams(job: Job, settings: Cams, device_name: str) -> None:
    """Stores (N, 2, C, 4) boxes, each as shares of its own view, (N, 2, C) logits, and the usual boxes."""
    device = use_device(device_name)
    stage1 = job.inputs["stage1"]
    branch = load_model(stage1.path, stage1.remedy).global_branch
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
            logits, boxes = [], []
            for _ in range(0, len(shard), batch):
                canvas = next(canvases).to(device)
                views = torch.stack([canvas, canvas.flip(2)], dim=1).flatten(0, 1)
                view_logits, _, view_boxes = branch.locate(views, settings)
                logits.append(view_logits.unflatten(0, (-1, 2)))
                boxes.append(view_boxes.unflatten(0, (-1, 2)))
                bar.update(len(canvas))
            shards.save(shard, boxes=torch.cat(boxes).cpu().numpy(), logits=torch.cat(logits).cpu().numpy())
        training = Index.read(job.inputs["index"].open()).rows("train")
        sample = batched(np.random.default_rng(0).permutation(training)[:_SAMPLE], 2 * batch)
        maps = torch.cat([branch.locate(load(rows).to(device), settings)[1] for rows in sample])
        window = centre_view(load([0]), branch.branch)[1]
        usual = from_window(usual_boxes(maps.cpu())[None], window)[0]
    shards.merge(usual_boxes=usual.tolist())

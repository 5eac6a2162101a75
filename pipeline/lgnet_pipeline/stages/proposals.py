"""The proposals stage: EdgeBoxes for every image, on Dask."""

from pathlib import Path
from typing import Any

import numpy as np

from lgnet.base.console import progress
from lgnet.base.errors import LGNetError
from lgnet.base.threads import cores
from lgnet.store.hdf5 import ImageStore
from lgnet.store.index import Index
from lgnet.store.shards import Shards
from lgnet.store.workspace import Job, Workspace
from lgnet.vision.edgeboxes import Proposer, grid_boxes
from lgnet_pipeline.dask_worker import propose_shard
from lgnet_pipeline.stages.index import ensure_index

_SHARD_BYTES = 64_000_000
_BLANK = b"P5 8 8 255 " + bytes(64)  # a PGM file


def run(workspace: Workspace, workers: int | None, scheduler: str | None, shard_size: int) -> None:
    ensure_index(workspace)
    workspace.run("proposals", lambda job: build_proposals(workspace, job, workers, scheduler, shard_size))


def build_proposals(
    workspace: Workspace, job: Job, workers: int | None, scheduler: str | None, shard_size: int
) -> None:
    settings = workspace.settings.proposals
    images = ImageStore(job.inputs["images"].open())
    shards = Shards(job, len(images))
    todo = shards.missing(shard_size, images.lengths, _SHARD_BYTES)

    def keep(shard: range, rows: np.ndarray) -> None:
        counts = (rows[..., 2] > 0).sum(1, dtype=np.int16)
        shards.save(shard, boxes=rows[..., :4], scores=rows[..., 4], counts=counts)

    if settings.source == "grid":
        grid = np.column_stack([grid_boxes(settings.count), np.ones(settings.count, np.float32)])
        for shard in todo:
            keep(shard, np.broadcast_to(grid, (len(shard), *grid.shape)))
    elif todo:
        from lgnet_pipeline.cluster import DeadlyImage, connect, run_shards  # a grid does without Dask

        file = Path(settings.forest) if settings.forest else None
        Proposer(settings, file)  # fail here, once, and not on every worker
        forest = (file.name, file.read_bytes()) if file else None
        algorithm = job.header.step.algorithm
        with (
            connect(scheduler, workers or min(cores(), len(todo))) as client,
            progress("proposals", len(images), shards.done) as bar,
        ):

            def submit(data: list[bytes]) -> Any:
                return client.submit(propose_shard, data, settings, forest, algorithm, pure=False)

            try:
                for shard, parts in run_shards(
                    client, lambda rows: submit([images[row] for row in rows]), todo
                ):
                    keep(shard, np.concatenate(parts))
                    bar.update(len(shard))
            except DeadlyImage as error:
                if submit([_BLANK]).exception():
                    raise LGNetError(
                        "The Dask workers die even on a blank image, most likely for lack of memory. Give "
                        "them more, or start fewer with --workers or LGNET_WORKERS."
                    ) from None
                names = Index.read(workspace.inputs(["images", "index"])["index"].open()).names
                raise LGNetError(
                    f"{names[error.args[0]]} crashes or hangs every worker. Remove or replace that image."
                ) from None
            except ImportError as error:
                raise LGNetError(f"A Dask worker lacks a package ({error}). Install LG-Net there.") from None
    shards.merge()

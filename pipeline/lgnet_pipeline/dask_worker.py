"""What runs on a Dask worker. It gets bytes, so it needs no view of the data folder."""

import faulthandler
import os
import tempfile
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.config.settings import Proposals
from lgnet.store.provenance import algorithm_version
from lgnet.vision.edgeboxes import Proposer
from lgnet.vision.images import decode

PATIENCE = 120  # seconds for one image


def propose_shard(
    images: list[bytes], settings: Proposals, forest: tuple[str, bytes] | None, algorithm: int
) -> np.ndarray:
    """(images, count, 5): each box with its score. `forest` is that file's name and content."""
    if algorithm != algorithm_version("proposals"):
        raise LGNetError("A Dask worker has another version of LG-Net. Install the same one everywhere.")
    cv2.setNumThreads(1)  # OpenCV ignores Dask's thread limits
    proposer = _proposer(settings, forest)
    results = []
    with open(os.devnull, "w") as nowhere:
        try:
            for data in images:
                # Native code that hangs cannot be interrupted, so turn a hang into a worker's death.
                faulthandler.dump_traceback_later(PATIENCE, exit=True, file=nowhere)
                results.append(np.column_stack(proposer(decode(data))))
        finally:
            faulthandler.cancel_dump_traceback_later()
    return np.stack(results)


@lru_cache(maxsize=1)
def _proposer(settings: Proposals, forest: tuple[str, bytes] | None) -> Proposer:
    if forest is None:
        return Proposer(settings)
    with tempfile.TemporaryDirectory() as folder:  # OpenCV reads a forest only from a file
        path = Path(folder, forest[0])
        path.write_bytes(forest[1])
        return Proposer(settings, path)

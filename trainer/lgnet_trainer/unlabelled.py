"""The crops in `student.unlabelled` that a student may learn from."""

from collections import Counter
from pathlib import Path

import numpy as np

from lgnet.base.console import note, printable, progress
from lgnet.base.errors import ImageError, LGNetError
from lgnet.inference.image_paths import expand
from lgnet.store.seen import file_digest
from lgnet.vision.images import decode, read_bytes

MAX_CROPS = 2_000_000


def unlabelled_crops(folder: str, known: np.ndarray) -> dict[int, Path]:
    """The readable images by their digests. Those with a `known` one are left out, so no test image leaks."""
    if not folder:
        return {}
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise LGNetError(f"`student.unlabelled` is {folder}, which is not a folder.")
    paths = [Path(name) for name in expand([str(root)]) if Path(name) != root]
    if not 0 < len(paths) <= MAX_CROPS:
        raise LGNetError(
            f"{root} holds {len(paths):,} images. `student.unlabelled` takes 1 to {MAX_CROPS:,}."
        )
    crops: dict[int, Path] = {}
    taken, left_out = set(known.tolist()), Counter[str]()
    with progress("checking", len(paths), hidden=len(paths) < 2000) as bar:
        for path in paths:
            bar.update()
            try:
                decode(data := read_bytes(path))
            except ImageError as error:
                note(printable(f"{path}: {error}"))
                left_out["could not be read"] += 1
                continue
            digest = int.from_bytes(file_digest(data), "little")
            if digest in taken or digest in crops:
                left_out["are in the dataset" if digest in taken else "are copies"] += 1
            else:
                crops[digest] = path
    reasons = "".join(f", {count:,} {reason}" for reason, count in left_out.items())
    note(f"lessons: of the images in {root}, {len(crops):,} are new{reasons}.")
    return crops

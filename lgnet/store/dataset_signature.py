"""Tells whether a dataset's files have changed since they were indexed."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from lgnet.base.files import hash_file, walk
from lgnet.base.filetypes import IMAGE_SUFFIXES, LABEL_SUFFIXES


def signature(root: Path, skipped: Iterable[Path] = ()) -> str:
    """A hash of the label files' content, and of the images' names, sizes and times."""
    digest = hashlib.sha256()
    top = os.path.join(root, "")
    for entry in walk(top, skipped):
        suffix = os.path.splitext(entry.name)[1].lower()
        if suffix in IMAGE_SUFFIXES and entry.is_file():
            status = entry.stat()
            state = f"{status.st_size} {status.st_mtime_ns}"
        elif suffix in LABEL_SUFFIXES and entry.is_file() and not entry.name.startswith("~$"):
            state = hash_file(Path(entry.path))
        else:
            continue
        digest.update(os.fsencode(f"{entry.path[len(top) :]}\0{state}\0"))
    return digest.hexdigest()[:20]

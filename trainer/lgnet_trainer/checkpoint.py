"""The state of an unfinished training run."""

import io
import zipfile
from pathlib import Path
from typing import Any

import torch

from lgnet.base.errors import LGNetError
from lgnet.base.files import atomic
from lgnet.store.provenance import FORMAT_VERSION


def save_checkpoint(path: Path, parts: dict[str, Any], state: dict[str, Any]) -> None:
    """`parts` have a `state_dict`. `state` holds only tensors and plain values, or it will not load."""
    content = {"format_version": FORMAT_VERSION, "state": state}
    buffer = io.BytesIO()  # on a full disk, torch's own writer raises an error that names no cause
    torch.save(content | {name: part.state_dict() for name, part in parts.items()}, buffer)
    with atomic(path) as temporary:
        temporary.write_bytes(buffer.getbuffer())


def load_checkpoint(path: Path, parts: dict[str, Any]) -> dict[str, Any] | None:
    """Restores the parts and returns the state, if there is a checkpoint."""
    if not path.exists():
        return None
    try:
        with zipfile.ZipFile(path) as archive:  # torch.load does not look at the checksums
            if archive.testzip():
                raise ValueError("a checksum fails")
        content = torch.load(path, map_location="cpu", weights_only=True)
        if content["format_version"] > FORMAT_VERSION:
            raise ValueError("it has a newer format")
    except Exception as error:  # zip and unpickling raise many kinds
        raise LGNetError(f"Cannot resume from {path}: {error}. Delete it to train from the start.") from None
    for name, part in parts.items():
        part.load_state_dict(content[name])
    return content["state"]

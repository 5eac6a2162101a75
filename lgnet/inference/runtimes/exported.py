"""What holds for an ONNX export under any runtime: its checksum, its header, and the form of its inputs."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from lgnet.base.errors import LGNetError
from lgnet.store.card import ModelCard
from lgnet.store.provenance import Header

Arrays = dict[str, np.ndarray]

# An export holds the SHA-256 of its own bytes, taken while zeros stood in its place.
BLANK_CHECKSUM = "lgnet-sha256:" + "0" * 64
_CHECKSUM = re.compile(rb"lgnet-sha256:[0-9a-f]{64}")


class Exported:
    """A runtime adds `run`, which takes the file's own inputs."""

    def __init__(self, content: bytes, metadata: str, path: Path) -> None:
        self.header = Header.loads(metadata, path)
        if "checksum" in self.header.details and not _CHECKSUM.search(content):  # formats 1 and 2 have none
            raise _damaged(path)
        self.card = ModelCard.of(self.header, path)
        self._edge = self.header.details.get("edge", False)
        self.fixed_batch: int | None = self.header.details.get("batch")

    def __call__(self, inputs: Arrays, one_core: bool = False) -> Arrays:
        if not self._edge:
            return self.run(inputs, one_core)
        outputs = self.run(edge_inputs(inputs, self.card), one_core)
        return outputs | {"visible": outputs["visible"] > 0.5} if "visible" in outputs else outputs

    def run(self, inputs: Arrays, one_core: bool) -> Arrays:
        raise NotImplementedError


def edge_inputs(inputs: Arrays, card: ModelCard) -> Arrays:
    """The one float input of an export for edge runtimes, with its channels first."""
    return {"image": np.ascontiguousarray(inputs[card.largest_canvas].transpose(0, 3, 1, 2), np.float32)}


def in_batches(run: Callable[[Arrays], Arrays], inputs: Arrays, size: int | None) -> Arrays:
    """Runs any number of images through a graph that takes exactly `size`, or any number if that is None."""
    count = len(inputs["image"])
    if size in (None, count):
        return run(inputs)
    assert size
    rows = np.minimum(np.arange(count + -count % size), count - 1).reshape(-1, size)
    parts = [run({name: array[own] for name, array in inputs.items()}) for own in rows]
    return {name: np.concatenate([part[name] for part in parts])[:count] for name in parts[0]}


def read_export(path: Path) -> bytes:
    content = path.read_bytes()
    stated = _CHECKSUM.search(content)
    if stated and with_checksum(content.replace(stated[0], BLANK_CHECKSUM.encode())) != content:
        raise _damaged(path)
    return content


def with_checksum(content: bytes) -> bytes:
    """An export's bytes, with BLANK_CHECKSUM filled in."""
    checksum = f"lgnet-sha256:{hashlib.sha256(content).hexdigest()}"
    return content.replace(BLANK_CHECKSUM.encode(), checksum.encode())


def _damaged(path: Path) -> LGNetError:
    return LGNetError(f"{path} is damaged, or was changed after its export. Export the model again.")

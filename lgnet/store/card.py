"""All that a model file says about itself besides its weights. Needs no torch."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from lgnet.base.errors import LGNetError
from lgnet.base.files import atomic
from lgnet.config.settings import Affinity, Branch, Cams, LocalBranch, Proposals
from lgnet.config.validation import build
from lgnet.evaluation.metrics import likeliest_per_group
from lgnet.store.migrations import upgrade_card, upgrade_tensors
from lgnet.store.provenance import Header
from lgnet.vision.images import canvas_size

METADATA_KEY = "lgnet"


@dataclass(frozen=True)
class Ties:
    """What a grounded model has learnt from outside its dataset."""

    source: str  # the language-image model that made its part maps
    parts: tuple[str, ...]
    places: tuple[str, ...]  # one for each attribute


@dataclass(frozen=True)
class ModelCard:
    kind: Literal["stage1", "lgnet", "student"]  # also its key in metrics.json
    attributes: tuple[str, ...]
    groups: tuple[tuple[int, ...], ...]  # attributes of which exactly one is present
    thresholds: tuple[float, ...]
    global_branch: Branch
    local_branch: LocalBranch | None = None
    cams: Cams = field(default_factory=Cams)
    affinity: Affinity = field(default_factory=Affinity)
    proposals: Proposals | None = None  # a forest stands here as its hash
    ties: Ties | None = None
    # Models of formats 2 and 3 gave a share of the affinity to a fixed box for each attribute.
    usual_share: float = 0
    usual_boxes: tuple[tuple[float, float, float, float], ...] = ()
    likeliest_in_group: bool = False  # whether groups pass over `thresholds`
    unlearnt: tuple[str, ...] = ()  # training had no positives or no negatives, so these are never present
    weak: tuple[str, ...] = ()  # those that a published model is known to do badly

    @property
    def cutoffs(self) -> tuple[float, ...]:
        """The thresholds to decide by."""
        if not self.likeliest_in_group:
            return self.thresholds
        return tuple(likeliest_per_group(self.thresholds, self.groups).tolist())

    @property
    def canvases(self) -> dict[str, tuple[int, int]]:
        """The image inputs by name, with their sizes. Branches of one size share an input."""
        sizes = {"image": canvas_size(self.global_branch)}
        if self.local_branch and canvas_size(self.local_branch) != sizes["image"]:
            sizes["local_image"] = canvas_size(self.local_branch)
        return sizes

    @property
    def largest_canvas(self) -> str:
        return max(self.canvases, key=lambda name: math.prod(self.canvases[name]))

    @property
    def outputs(self) -> list[str]:
        """The outputs that every runtime gives."""
        return ["probabilities", "boxes", *(["person", "visible"] if self.ties else [])]

    @staticmethod
    def of(header: Header, path: Path) -> "ModelCard":
        if is_stand_in(header):
            raise LGNetError(f"{path} holds no model, because `student.enabled` is false in its workspace.")
        try:
            return build(ModelCard, upgrade_card(header.details["card"], header.format_version))
        except (KeyError, TypeError, LGNetError) as error:
            raise LGNetError(f"{path} does not describe a model ({error}).") from None


def is_stand_in(header: Header) -> bool:
    """DVC needs a stage's file even when that stage is turned off."""
    return bool(header.details.get("turned_off"))


def read_model_header(path: Path) -> Header:
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
    except (SafetensorError, OSError) as error:
        raise LGNetError(f"{path} is damaged or not a safetensors file ({error}).") from None
    return Header.loads(metadata.get(METADATA_KEY, ""), path)


def read_tensors(path: Path, header: Header, remedy: str = "") -> dict[str, np.ndarray]:
    """A model's weights, checked against its fingerprint."""
    tensors = safetensors.numpy.load_file(path)
    if header.sealed(content_hash(tensors)) != header:
        raise LGNetError(f"{path} is damaged: its content does not match its fingerprint. {remedy}".strip())
    return upgrade_tensors(tensors, header.format_version)


def write_tensors(path: Path, tensors: dict[str, np.ndarray], header: Header) -> None:
    metadata = {METADATA_KEY: header.sealed(content_hash(tensors)).dumps()}
    with atomic(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(tensors, metadata))


def content_hash(tensors: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for key in sorted(tensors):
        digest.update(key.encode() + tensors[key].tobytes())
    return digest.hexdigest()


def is_model_file(path: Path) -> bool:
    """Whether the file is one of our models, as opposed to a backbone's plain weights."""
    try:
        with safe_open(path, "numpy") as file:
            return METADATA_KEY in (file.metadata() or {})
    except (SafetensorError, OSError):
        return False

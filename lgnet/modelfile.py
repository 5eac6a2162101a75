"""Saves and loads models as self-contained safetensors files."""

import hashlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from lgnet import __version__
from lgnet.backbones import load_state
from lgnet.card import METADATA_KEY, ModelCard, read_model_header
from lgnet.errors import LGNetError
from lgnet.files import atomic
from lgnet.network import Fusion, GlobalBranch, LGNet, LocalBranch
from lgnet.provenance import Header


def save_model(path: Path, model: LGNet, header: Header, training: dict[str, Any]) -> None:
    """`training` is the record of the run: its learning curve and choices."""
    tensors = {key: value.cpu().contiguous() for key, value in model.state_dict().items()}
    details = {"card": asdict(model.card), "training": training, "version": __version__}
    header = replace(header, details=details).sealed(_content_hash(tensors))
    with atomic(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, {METADATA_KEY: header.dumps()}))


def load_model(path: Path, remedy: str = "") -> LGNet:
    """The model on the CPU, ready for inference."""
    header = read_model_header(path)
    tensors = safetensors.torch.load_file(path)
    if header.sealed(_content_hash(tensors)) != header:
        raise LGNetError(f"{path} is damaged: its content does not match its fingerprint. {remedy}".strip())
    card = ModelCard.of(header, path)
    count = len(card.attributes)
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
        model = LGNet(
            card,
            GlobalBranch(card.global_branch, count),
            LocalBranch(card.local_branch, count) if card.local_branch else None,
            Fusion(count, card.groups),
        )
    load_state(model, tensors, path)
    return model.eval().requires_grad_(False)


def _content_hash(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for key in sorted(tensors):
        digest.update(key.encode() + tensors[key].numpy().tobytes())
    return digest.hexdigest()

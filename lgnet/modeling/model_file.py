"""Saves and loads models as self-contained safetensors files."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from lgnet import __version__
from lgnet.modeling.backbones.design import load_state
from lgnet.modeling.global_branch import GlobalBranch
from lgnet.modeling.grounded_branch import GroundedBranch
from lgnet.modeling.local_branch import LocalBranch
from lgnet.modeling.network import Fusion, LGNet
from lgnet.store.card import ModelCard, read_model_header, read_tensors, write_tensors
from lgnet.store.provenance import Header
from lgnet.store.seen import Seen


def save_model(path: Path, model: LGNet, header: Header, training: dict[str, Any], seen: Seen) -> None:
    """`training` is the record of the run: its learning curve and choices."""
    tensors = {key: value.cpu().contiguous().numpy() for key, value in model.state_dict().items()}
    details = {"card": asdict(model.card), "training": training, "seen": seen.plain(), "version": __version__}
    write_tensors(path, tensors, replace(header, details=details))


def load_model(path: Path, remedy: str = "") -> LGNet:
    """The model on the CPU, ready for inference."""
    header = read_model_header(path)
    tensors = {key: torch.from_numpy(value) for key, value in read_tensors(path, header, remedy).items()}
    card = ModelCard.of(header, path)
    count = len(card.attributes)
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
        model = LGNet(
            card,
            GroundedBranch(card.global_branch, card.ties)
            if card.ties
            else GlobalBranch(card.global_branch, count),
            LocalBranch(card.local_branch, count) if card.local_branch else None,
            Fusion(count, card.groups),
        )
    load_state(model, tensors, path)
    return model.eval().requires_grad_(False)

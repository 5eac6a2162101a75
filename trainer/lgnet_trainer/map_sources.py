"""Where part maps come from: SigLIP 2, or a model that has learnt them from it."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lgnet.base.errors import LGNetError
from lgnet.base.files import atomic
from lgnet.config.anatomy import PARTS
from lgnet.datasets.ties import tie_by_meaning
from lgnet.modeling.devices import exact_inference, place
from lgnet.modeling.grounded_branch import FEATURES
from lgnet.modeling.model_file import load_model
from lgnet.modeling.part_maps import part_maps, part_vectors
from lgnet.modeling.siglip import NAME, SIZE, Siglip


def stored_planes(shares: Tensor, features: Tensor) -> dict[str, np.ndarray]:
    return {"maps": (255 * shares).round().byte().cpu().numpy(), "features": features.half().cpu().numpy()}


class FromSiglip:
    name, size, parts, placing = NAME, SIZE, tuple(PARTS), "by meaning"

    def __init__(self, weights: str, work: Path, device: torch.device) -> None:
        self._siglip, self._axes = Siglip(weights, device), work / "axes.npy"
        self._vectors = part_vectors(self._siglip.texts).to(device)

    def places(self, names: list[str]) -> list[str]:
        return tie_by_meaning(names, self._siglip.texts)

    def planes(self, canvases: Iterable[Tensor]) -> dict[str, np.ndarray]:
        maps, meanings = [], []
        for canvas in canvases:
            cells = self._siglip.cells(canvas)
            maps.append(part_maps(cells, self._vectors, canvas).cpu())
            meanings.append(cells.meaning.cpu())
        if not self._axes.exists():  # a resumed run must describe its crops along the same axes
            with atomic(self._axes) as path, path.open("wb") as file:
                np.save(file, main_axes(torch.cat(meanings)).numpy())
        axes = torch.from_numpy(np.load(self._axes))
        features = F.conv2d(torch.cat(meanings), axes[:, :-1, None, None], axes[:, -1])
        return stored_planes(torch.cat(maps), features)


class FromModel:
    placing = "on the whole person, for lack of a known word"

    def __init__(self, path: Path, device: torch.device) -> None:
        self._model = place(load_model(path), device)
        if not (ties := self._model.card.ties):
            raise LGNetError(f"`grounding.weights` is {path}, a model that was trained without grounding.")
        self.name, self.size, self.parts = ties.source, self._model.card.canvases["image"], ties.parts

    def places(self, names: list[str]) -> list[str]:
        return ["person"] * len(names)

    def planes(self, canvases: Iterable[Tensor]) -> dict[str, np.ndarray]:
        maps, features = [], []
        for canvas in canvases:
            with exact_inference(canvas.device):
                found = self._model.global_branch.locate(canvas, self._model.card.cams)
            assert found.parts is not None and found.features is not None
            maps.append(found.parts)
            features.append(found.features)
        return stored_planes(torch.cat(maps), torch.cat(features))


def main_axes(meanings: Tensor) -> Tensor:
    """(FEATURES, K + 1) weights and offsets that give the principal components of (B, K, H, W) cells.

    They are scaled half-way to equal variance, so that the strongest few do not drown the rest.
    """
    cells = meanings.permute(0, 2, 3, 1).flatten(0, 2).double()
    variances, axes = torch.linalg.eigh(cells.T.cov())
    variances = variances[-FEATURES:].clamp(min=1e-12)
    weights = (axes[:, -FEATURES:] / variances**0.25 / variances.sqrt().mean().sqrt()).T
    return torch.cat([weights, -weights @ cells.mean(0)[:, None]], 1).float()

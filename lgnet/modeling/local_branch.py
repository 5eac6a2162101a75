"""The local branch: it describes an image's cells or proposals, and a pooling makes logits of them.

B images, C attributes, D proposals, P parts, K channels. A *part* is a cell of the feature map under the
dense head, and a proposal under the roi head.
"""

import importlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from lgnet.config import settings
from lgnet.modeling.backbones.backbone import Backbone
from lgnet.modeling.boxes import area, into_window
from lgnet.modeling.devices import memory_format
from lgnet.modeling.guidance import normalise
from lgnet.modeling.regions import roi_align, weight_maps

# The roi head runs its last block on about this many cells at a time, which bounds its memory.
ROI_CELLS = 40_000


class View(NamedTuple):
    """What the branch is shown. Boxes are shares of the whole image."""

    pixels: Tensor  # (B, 3, H, W)
    window: Tensor  # (B, 4): the box of the image that the pixels show
    proposals: Tensor  # (B, D, 4)
    affinity: Tensor  # (B, C, D)


class Description(NamedTuple):
    vectors: Tensor  # (B, P, K): the paper's X
    weights: Tensor  # (B, C, H, W) or (B, C, D): the guidance, which sums to 1 over the parts
    mean: Tensor  # (B, K)


class Parts(NamedTuple):
    """(B, C, P) logits of an image's cells or proposals, and their weights, which sum to 1."""

    logits: Tensor
    weights: Tensor
    layout: tuple[int, ...] = ()  # (H, W) for cells, (D,) for proposals

    @staticmethod
    def whole(logits: Tensor) -> "Parts":
        """The image as its only part."""
        return Parts(logits[..., None], torch.ones_like(logits[..., None]))

    def pooled(self) -> Tensor:
        # OpenVINO 2026.5 scales a sum wrongly, for several images, if the sum itself drops its axis.
        return (self.logits * self.weights).sum(-1, keepdim=True).flatten(1)


class LocalBranch(nn.Module):
    def __init__(self, branch: settings.LocalBranch, attributes: int, weights: str = "random") -> None:
        super().__init__()
        self.branch = branch
        self.backbone = Backbone(branch, weights)
        self.linear = nn.Linear(self.backbone.channels, attributes)
        pooling = importlib.import_module(f"lgnet.modeling.poolings.{branch.pooling}")
        self._pool = pooling.pool
        for name in pooling.LAYERS:
            layer = nn.Linear(self.backbone.channels, attributes, bias=False)
            nn.init.zeros_(layer.weight)  # so that training starts from the guidance alone
            self.add_module(name, layer)
        if branch.head == "roi":
            self.backbone.split()  # fail now if there is no last block

    def forward(self, pixels: Tensor, window: Tensor, proposals: Tensor, affinity: Tensor) -> Parts:
        return self._pool(self, View(pixels, window, proposals, affinity))

    def describe(self, view: View) -> Description:
        boxes = into_window(view.proposals, view.window)
        weights = normalise(view.affinity.float(), boxes)
        # The whole window stands in for the proposals of an image that has none.
        missing = weights[:, :1].sum(-1, keepdim=True) == 0
        first = torch.arange(boxes.shape[1], device=boxes.device) == 0
        whole = (torch.arange(4, device=boxes.device) >= 2).float()
        weights = weights + (missing & first).float()
        boxes = torch.where(missing & first[:, None], whole, boxes)
        head = self._dense if self.branch.head == "dense" else self._roi
        return Description(*head(view.pixels, boxes, weights))

    def classify(self, parts: Description) -> Parts:
        """Each part is scored first and weighed after, which needs no D x C x K tile."""
        # Parts lose the same channels, or pooling would undo the dropout.
        kept = self.dropout(torch.ones_like(parts.vectors[:, :1]))
        logits = F.linear(parts.vectors * kept, self.linear.weight).mT + self.linear.bias[:, None]
        return Parts(logits, parts.weights.flatten(2), tuple(parts.weights.shape[2:]))

    def _dense(self, pixels: Tensor, boxes: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The cells' vectors, weights and mean. Pooling and weighing fold into one map, being linear."""
        features = self.backbone(pixels)
        maps = weight_maps(weights, boxes, features.shape[2], features.shape[3])
        vectors = features.permute(0, 2, 3, 1).flatten(1, 2)  # this way, gradients come back channels-last
        return vectors, maps, vectors.mean(1)

    def _roi(self, pixels: Tensor, boxes: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The proposals' vectors, weights and mean."""
        real = area(boxes) > 0
        if self.training:
            boxes = _repeat_real(boxes, real)
        trunk, last_block = self.backbone.split()
        features = trunk(self.backbone.normalise(pixels))
        images = max(1, ROI_CELLS // (boxes.shape[1] * self.branch.roi_size**2))
        if torch.compiler.is_exporting() or len(boxes) <= images:
            vectors = self._describe(last_block, features, boxes)
        else:
            vectors = self._describe_in_parts(last_block, features.split(images), boxes.split(images))
        return vectors, weights, (vectors * real[..., None]).sum(1) / real.sum(1, keepdim=True)

    @torch.compiler.disable  # the compiler cannot follow a checkpoint that changes BatchNorm
    def _describe_in_parts(
        self, last_block: nn.Module, features: Sequence[Tensor], boxes: Sequence[Tensor]
    ) -> Tensor:
        def contexts() -> tuple[Any, Any]:
            return nullcontext(), _statistics_kept(last_block)

        parts = [
            checkpoint(self._describe, last_block, *part, use_reentrant=False, context_fn=contexts)
            for part in zip(features, boxes, strict=True)
        ]
        return torch.cat(parts)

    def _describe(self, last_block: nn.Module, features: Tensor, boxes: Tensor) -> Tensor:
        """The paper's X: a (B, D, K) vector for each proposal."""
        regions = roi_align(features, boxes, self.branch.roi_size).flatten(0, 1)
        regions = regions.contiguous(memory_format=memory_format(regions.device))
        return last_block(regions).mean((2, 3)).unflatten(0, (-1, boxes.shape[1]))

    def dropout(self, x: Tensor) -> Tensor:
        return F.dropout(x, self.branch.dropout, self.training)


def _repeat_real(boxes: Tensor, real: Tensor) -> Tensor:
    """Real boxes take turns in place of the padding, to keep it out of BatchNorm. Cutting it out would make
    the host wait for the device."""
    turns = ((~real).cumsum(1) - 1) % real.sum(1, keepdim=True)
    stand_ins = real.byte().argsort(dim=1, descending=True, stable=True).gather(1, turns)
    return torch.where(real[..., None], boxes, boxes.take_along_dim(stand_ins[..., None], 1))


@contextmanager
def _statistics_kept(module: nn.Module) -> Iterator[None]:
    """Running a block again for its gradients must not count its batch twice in BatchNorm."""
    norms = [layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)]
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.momentum = 0.0
    try:
        yield
    finally:
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum

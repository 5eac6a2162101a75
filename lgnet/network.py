"""LG-Net: the global branch, the local branch, and the fusion of their logits.

B images, C attributes, D proposals. A *canvas* is a (B, H, W, 3) RGB uint8 batch at `canvas_size`, and a
*window* is the box of each image that the network sees.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from lgnet import settings
from lgnet.backbones import Backbone
from lgnet.boxes import area, from_window, into_window
from lgnet.card import ModelCard
from lgnet.guidance import activation_boxes, affinity, normalise
from lgnet.images import canvas_size
from lgnet.pooling import roi_align, weight_maps

# The roi head runs its last block on about this many cells at a time, which bounds its memory.
ROI_CELLS = 40_000
# Attention learns more slowly than the classifier, or it would settle on noise before that can tell it apart.
ATTENTION_SCALE = 0.3


def centre_window(branch: settings.Branch) -> list[float]:
    """The box of the image that lies within the canvas's margin."""
    height, width = canvas_size(branch)
    x, y = branch.margin / width, branch.margin / height
    return [x, y, 1 - x, 1 - y]


def centre_view(canvas: Tensor, branch: settings.Branch) -> tuple[Tensor, Tensor]:
    """How evaluation sees a canvas: (B, 3, H, W) pixels without the margin, and their (1, 4) window."""
    (height, width), margin = canvas_size(branch), branch.margin
    pixels = canvas[:, margin : height - margin, margin : width - margin].permute(0, 3, 1, 2)
    return pixels, torch.tensor([centre_window(branch)], device=canvas.device)


class GlobalBranch(nn.Module):
    def __init__(self, branch: settings.Branch, attributes: int, weights: str = "random") -> None:
        super().__init__()
        self.branch = branch
        self.backbone = Backbone(branch, weights)
        self.linear = nn.Linear(self.backbone.channels, attributes)

    def forward(self, pixels: Tensor) -> Tensor:
        """(B, C) logits."""
        return self.linear(F.dropout(self.backbone(pixels).mean((2, 3)), self.branch.dropout, self.training))

    def locate(self, canvas: Tensor, cams: settings.Cams) -> tuple[Tensor, Tensor, Tensor]:
        """(B, C) logits, (B, C, H, W) activation maps, and their (B, C, 4) boxes as shares of the image."""
        pixels, window = centre_view(canvas, self.branch)
        maps = F.conv2d(self.backbone(pixels), self.linear.weight[..., None, None])
        return maps.mean((2, 3)) + self.linear.bias, maps, from_window(activation_boxes(maps, cams), window)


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
        return (self.logits * self.weights).sum(-1)


class LocalBranch(nn.Module):
    def __init__(self, branch: settings.LocalBranch, attributes: int, weights: str = "random") -> None:
        super().__init__()
        self.branch = branch
        self.backbone = Backbone(branch, weights)
        self.linear = nn.Linear(self.backbone.channels, attributes)
        if branch.pooling == "both":
            self.average = nn.Linear(self.backbone.channels, attributes, bias=False)
        if branch.pooling == "attention":
            self.attention = nn.Linear(self.backbone.channels, attributes, bias=False)
            nn.init.zeros_(self.attention.weight)  # it starts as the guidance alone
        if branch.head == "roi":
            self.backbone.split()  # fail now if there is no last block

    def forward(self, pixels: Tensor, window: Tensor, proposals: Tensor, weights: Tensor) -> Parts:
        """Takes (B, D, 4) proposals, as shares of the whole image, and (B, C, D) affinities.

        Each part is scored first and weighed after, which needs no D x C x K tile.
        """
        if self.branch.pooling == "average":
            return Parts.whole(self.linear(self._dropout(self.backbone(pixels).mean((2, 3)))))
        boxes = into_window(proposals, window)
        weights = normalise(weights.float(), boxes)
        # The whole window stands in for the proposals of an image that has none.
        missing = weights[:, :1].sum(-1, keepdim=True) == 0
        first = torch.arange(boxes.shape[1], device=boxes.device) == 0
        whole = (torch.arange(4, device=boxes.device) >= 2).float()
        weights = weights + (missing & first).float()
        boxes = torch.where(missing & first[:, None], whole, boxes)
        vectors, weights, mean = (self._dense if self.branch.head == "dense" else self._roi)(
            pixels, boxes, weights
        )
        layout, weights = tuple(weights.shape[2:]), weights.flatten(2)
        # Parts lose the same channels, or pooling would undo the dropout.
        logits = F.linear(vectors * self._dropout(torch.ones_like(vectors[:, :1])), self.linear.weight).mT
        if self.branch.pooling == "attention":
            weights = (weights.log() + ATTENTION_SCALE * self.attention(vectors).mT).softmax(-1)
        if self.branch.pooling == "both":  # the whole image is one more part, and the two kinds add up
            logits = 2 * torch.cat([logits, self.average(self._dropout(mean))[..., None]], dim=-1)
            weights = F.pad(weights, (0, 1), value=1.0) / 2
        return Parts(logits + self.linear.bias[:, None], weights, layout)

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
        return last_block(regions).mean((2, 3)).unflatten(0, (-1, boxes.shape[1]))

    def _dropout(self, x: Tensor) -> Tensor:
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


class Fusion(nn.Module):
    """Adds the branches' logits and gives probabilities. Training fits the weights; the paper's are 1."""

    global_weight: Tensor
    local_weight: Tensor
    bias: Tensor
    same_group: Tensor

    def __init__(self, attributes: int, groups: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.register_buffer("global_weight", torch.ones(attributes))
        self.register_buffer("local_weight", torch.ones(attributes))
        self.register_buffer("bias", torch.zeros(attributes))
        same_group = torch.zeros(attributes, attributes)
        for group in groups:
            same_group[torch.tensor(group)[:, None], torch.tensor(group)] = 1
        self.register_buffer("same_group", same_group, persistent=False)

    def forward(self, global_logits: Tensor, local_logits: Tensor) -> Tensor:
        logits = self.global_weight * global_logits + self.local_weight * local_logits + self.bias
        probabilities = logits.sigmoid().clamp(min=1e-12)
        # Exclusive attributes share one unit of probability.
        return probabilities / (probabilities @ self.same_group + 1 - self.same_group.amax(0)).clamp(
            min=1e-12
        )


class Outputs(NamedTuple):
    probabilities: Tensor  # (B, C)
    boxes: Tensor  # (B, C, 4)
    maps: Tensor  # (B, C, H, W)
    affinity: Tensor | None  # (B, C, D)
    attention: Tensor | None  # (B, C, H, W) under the dense head, (B, C, D) under roi
    global_logits: Tensor
    local_logits: Tensor


class LGNet(nn.Module):
    """The whole model, for inference. A stage-1 model has no local branch."""

    usual_boxes: Tensor

    def __init__(
        self,
        card: ModelCard,
        global_branch: GlobalBranch,
        local_branch: LocalBranch | None,
        fusion: Fusion,
    ) -> None:
        super().__init__()
        self.card = card
        self.global_branch = global_branch
        self.local_branch = local_branch
        self.fusion = fusion
        self.register_buffer("usual_boxes", torch.tensor(card.usual_boxes), persistent=False)

    def forward(
        self, image: Tensor, proposals: Tensor | None = None, local_image: Tensor | None = None
    ) -> Outputs:
        """Takes the inputs that `ModelCard.canvases` lists, and (B, D, 4) proposals."""
        global_logits, maps, boxes = self.global_branch.locate(image, self.card.cams)
        weights, attention, local_logits = None, None, torch.zeros_like(global_logits)
        if self.local_branch is not None and proposals is not None:
            weights = affinity(boxes, proposals, self.card.affinity, self.usual_boxes)
            view = centre_view(image if local_image is None else local_image, self.local_branch.branch)
            parts = self.local_branch(*view, proposals, weights)
            local_logits = parts.pooled()
            if self.local_branch.branch.pooling == "attention":
                attention = parts.weights.unflatten(2, parts.layout)
        elif self.local_branch is not None:
            raise ValueError("A model with a local branch needs proposals.")
        probabilities = self.fusion(global_logits, local_logits)
        return Outputs(probabilities, boxes, maps, weights, attention, global_logits, local_logits)

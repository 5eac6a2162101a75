"""LG-Net: the global branch, and the fusion of its logits with the local branch's.

B images, C attributes, D proposals. A *canvas* is a (B, H, W, 3) RGB uint8 batch at `canvas_size`, and a
*window* is the box of each image that the network sees.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lgnet.config import settings
from lgnet.modeling.backbones.backbone import Backbone
from lgnet.modeling.boxes import from_window
from lgnet.modeling.guidance import activation_boxes, affinity
from lgnet.modeling.local_branch import LocalBranch
from lgnet.store.card import ModelCard
from lgnet.vision.images import canvas_size

if TYPE_CHECKING:
    from lgnet.modeling.grounded_branch import GroundedBranch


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


class Located(NamedTuple):
    """What a global branch finds in a canvas. Only a grounded one gives the last three."""

    logits: Tensor  # (B, C)
    maps: Tensor  # (B, C, H, W), of the window
    boxes: Tensor  # (B, C, 4), as shares of the image
    guides: Tensor | None = None  # (B, C, H, W) float16, of the image: where the local branch should look
    person: Tensor | None = None  # (B,) the probability that the image shows one
    visible: Tensor | None = None  # (B, C) whether the attribute's place is in view


class GlobalBranch(nn.Module):
    """The paper's: a plain classifier, whose class activation maps give the boxes."""

    def __init__(self, branch: settings.Branch, attributes: int, weights: str = "random") -> None:
        super().__init__()
        self.branch = branch
        self.backbone = Backbone(branch, weights)
        self.linear = nn.Linear(self.backbone.channels, attributes)

    def forward(self, pixels: Tensor) -> Tensor:
        """(B, C) logits."""
        return self.linear(F.dropout(self.backbone(pixels).mean((2, 3)), self.branch.dropout, self.training))

    def locate(self, canvas: Tensor, cams: settings.Cams) -> Located:
        pixels, window = centre_view(canvas, self.branch)
        maps = F.conv2d(self.backbone(pixels), self.linear.weight[..., None, None])
        boxes = from_window(activation_boxes(maps, cams), window)
        return Located(maps.mean((2, 3)) + self.linear.bias, maps, boxes)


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

    def forward(self, global_logits: Tensor, local_logits: Tensor, visible: Tensor | None = None) -> Tensor:
        logits = self.global_weight * global_logits + self.local_weight * local_logits + self.bias
        probabilities = logits.sigmoid().clamp(min=1e-12)
        # Exclusive attributes share one unit of probability.
        totals = (probabilities @ self.same_group + 1 - self.same_group.amax(0)).clamp(min=1e-12)
        return probabilities / totals if visible is None else probabilities / totals * self.in_view(visible)

    def in_view(self, visible: Tensor) -> Tensor:
        """A group can be decided only if all its members are visible."""
        return visible & ((~visible).float() @ self.same_group == 0)


class Outputs(NamedTuple):
    probabilities: Tensor  # (B, C)
    boxes: Tensor  # (B, C, 4)
    maps: Tensor  # (B, C, H, W)
    affinity: Tensor | None  # (B, C, D)
    attention: Tensor | None  # (B, C, H, W) under the dense head, (B, C, D) under roi
    global_logits: Tensor
    local_logits: Tensor
    person: Tensor | None  # (B,)
    visible: Tensor | None  # (B, C)


class LGNet(nn.Module):
    """The whole model, for inference. A stage-1 model has no local branch."""

    usual_boxes: Tensor

    def __init__(
        self,
        card: ModelCard,
        global_branch: "GlobalBranch | GroundedBranch",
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
        found = self.global_branch.locate(image, self.card.cams)
        weights, attention, local_logits = None, None, torch.zeros_like(found.logits)
        if self.local_branch is not None and proposals is not None:
            weights = self._affinity(found, proposals).half()  # as it was stored for training
            view = centre_view(image if local_image is None else local_image, self.local_branch.branch)
            parts = self.local_branch(*view, proposals, weights)
            local_logits = parts.pooled()
            if self.local_branch.branch.pooling == "attention":
                attention = parts.weights.unflatten(2, parts.layout)
        elif self.local_branch is not None:
            raise ValueError("A model with a local branch needs proposals.")
        probabilities = self.fusion(found.logits, local_logits, found.visible)
        visible = None if found.visible is None else self.fusion.in_view(found.visible)
        logits = found.logits, local_logits
        return Outputs(
            probabilities, found.boxes, found.maps, weights, attention, *logits, found.person, visible
        )

    def _affinity(self, found: Located, proposals: Tensor) -> Tensor:
        own = affinity(found.boxes if found.guides is None else found.guides, proposals, self.card.affinity)
        if not self.card.usual_share:
            return own
        return own.lerp_(
            affinity(self.usual_boxes[None], proposals, self.card.affinity), self.card.usual_share
        )

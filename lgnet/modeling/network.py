"""LG-Net: the two branches, and the fusion of their logits. B images, C attributes, D proposals."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lgnet.modeling.global_branch import GlobalBranch, Located, centre_view
from lgnet.modeling.grounded_branch import GroundedBranch
from lgnet.modeling.guidance import affinity
from lgnet.modeling.local_branch import LocalBranch
from lgnet.store.card import ModelCard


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
    """The whole model, for inference. A stage-1 model and a student have no local branch."""

    usual_boxes: Tensor

    def __init__(
        self,
        card: ModelCard,
        global_branch: GlobalBranch | GroundedBranch,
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
        return self.conclude(self.global_branch.locate(image, self.card.cams), image, proposals, local_image)

    def conclude(
        self,
        found: Located,
        image: Tensor,
        proposals: Tensor | None = None,
        local_image: Tensor | None = None,
    ) -> Outputs:
        """All that follows the global branch."""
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

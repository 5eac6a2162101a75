"""The paper's global branch, and what any global branch sees and gives.

B images, C attributes. A *canvas* is a (B, H, W, 3) RGB uint8 batch at `canvas_size`, and a *window* is the
box of each image that the network sees.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lgnet.config import settings
from lgnet.modeling.backbones.backbone import Backbone
from lgnet.modeling.boxes import from_window
from lgnet.modeling.guidance import activation_boxes
from lgnet.vision.images import canvas_size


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
    """What a global branch finds in a canvas. Only a grounded one gives the last five."""

    logits: Tensor  # (B, C)
    maps: Tensor  # (B, C, H, W), of the window
    boxes: Tensor  # (B, C, 4), as shares of the image
    guides: Tensor | None = None  # (B, C, H, W) float16, of the image: where the local branch should look
    person: Tensor | None = None  # (B,) the probability that the image shows one
    visible: Tensor | None = None  # (B, C) whether the attribute's place is in view
    parts: Tensor | None = None  # (B, P, H, W) shares, of the window
    features: Tensor | None = None  # (B, K, H, W), of the window: its guess at SigLIP 2's


class GlobalBranch(nn.Module):
    """A plain classifier, whose class activation maps give the boxes."""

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

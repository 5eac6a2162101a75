"""Turns SigLIP 2's patches into a map of each part. P parts, and K channels."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lgnet.config.anatomy import PARTS
from lgnet.modeling.siglip import Cells

_TEMPLATES = ("{}", "a photo of {}.", "a close-up photo of {}.")


def part_vectors(embed: Callable[[list[str]], np.ndarray]) -> Tensor:
    """(P, K) unit vectors, each the mean of a part's phrases."""
    texts = [[form.format(phrase) for phrase in phrases for form in _TEMPLATES] for phrases in PARTS.values()]
    return F.normalize(torch.stack([torch.from_numpy(embed(own)).mean(0) for own in texts]), dim=1)


def part_maps(cells: Cells, parts: Tensor, canvas: Tensor) -> Tensor:
    """(B, P, 2H, 2W) shares that sum to 1 over the parts. `canvas` has the (B, h, w, 3) images."""
    maps = (100 * F.conv2d(cells.meaning, parts[..., None, None])).softmax(1)
    # One patch alone is often wrong, so each takes in the opinions of those that look like it.
    look = F.normalize(cells.look.flatten(2) - cells.look.mean((2, 3))[..., None], dim=1)
    maps = _mix(maps, 6 * look.mT @ look)
    return follow_colours(F.interpolate(maps, scale_factor=2, mode="bilinear"), canvas)


def follow_colours(maps: Tensor, canvas: Tensor) -> Tensor:
    """Averages over near cells of like colour, which draws the maps' edges to the image's."""
    colours = F.avg_pool2d(canvas.permute(0, 3, 1, 2).float(), canvas.shape[1] // maps.shape[2]).flatten(2).mT
    colours = colours / colours.std(1).mean(1).clamp(min=1)[:, None, None]
    places = torch.cartesian_prod(
        *(torch.arange(side, device=maps.device).float() for side in maps.shape[2:])
    )
    distance = (torch.cdist(places, places) / 1.5).square() + (torch.cdist(colours, colours) / 0.6).square()
    return _mix(maps, -distance.clamp(max=60) / 2)  # tinier weights would be subnormal, which is slow


def _mix(maps: Tensor, likeness: Tensor) -> Tensor:
    """Each cell becomes the mean of all, weighed by the softmax of its row of (B, HW, HW) `likeness`."""
    return (maps.flatten(2) @ likeness.softmax(2).mT).view_as(maps)

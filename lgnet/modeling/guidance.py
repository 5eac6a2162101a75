"""Localization guidance: class activation boxes, and their affinity with the proposals."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lgnet.config.settings import Affinity, Cams
from lgnet.modeling.boxes import area, intersection, iou
from lgnet.modeling.devices import memory_format


def activation_boxes(maps: Tensor, settings: Cams) -> Tensor:
    """(B, C, 4) boxes, as shares of the map, round the active cells of (B, C, H, W) activation maps.

    Every box has an area. Where the peak is not positive, the threshold is measured from the map's minimum.
    """
    height, width = maps.shape[2:]
    peak = maps.amax((2, 3), keepdim=True)
    floor = torch.where(peak > 0, 0, maps.amin((2, 3), keepdim=True))
    level = floor + settings.threshold * (peak - floor)
    at_peak = maps >= peak
    active = (maps > level) | at_peak
    if settings.region == "peak":
        active = _connected(at_peak, active)

    padded = F.pad(maps, (1, 1, 1, 1), mode="replicate")

    def reach(dy: int, dx: int) -> Tensor | float:
        """How far the region extends from each cell's centre towards one neighbour, in cells."""
        if not settings.subcell:
            return 0.5
        drop = maps - padded[..., 1 + dy : 1 + dy + height, 1 + dx : 1 + dx + width]
        return ((maps - level) / drop.clamp(min=1e-6)).clamp(0.25, 1.0)

    ys = torch.arange(height, device=maps.device)[:, None] + 0.5
    xs = torch.arange(width, device=maps.device)[None, :] + 0.5
    edges = [
        torch.where(active, (xs - reach(0, -1)) / width, 1).amin((2, 3)),
        torch.where(active, (ys - reach(-1, 0)) / height, 1).amin((2, 3)),
        torch.where(active, (xs + reach(0, 1)) / width, 0).amax((2, 3)),
        torch.where(active, (ys + reach(1, 0)) / height, 0).amax((2, 3)),
    ]
    return torch.stack(edges, dim=-1).clamp(0.0, 1.0)


def _connected(seeds: Tensor, active: Tensor) -> Tensor:
    """The active cells within H + W steps of a seed, diagonals included. The fixed count lets it export."""
    region, allowed = (
        cells.float().contiguous(memory_format=memory_format(cells.device)) for cells in (seeds, active)
    )
    for _ in range(active.shape[2] + active.shape[3]):
        region = F.max_pool2d(region, 3, stride=1, padding=1) * allowed
    return region > 0


def usual_boxes(maps: Tensor) -> Tensor:
    """(C, 4) boxes round where each attribute's map differs most between many images' (B, C, H, W) maps.

    An image without the attribute has its own box anywhere, so this says where to look. It needs no labels.
    """
    spread = maps.std(0, correction=0) + 1e-9
    spread = spread / spread.amax((1, 2), keepdim=True)
    # Every map varies most on the torso. Dividing much of that out leaves what is the attribute's own.
    return activation_boxes((spread / spread.mean(0) ** 0.7)[None], Cams(threshold=0.9, region="all"))[0]


def affinity(cam_boxes: Tensor, proposals: Tensor, settings: Affinity, usual: Tensor | None = None) -> Tensor:
    """The paper's A: (B, C, D) float16 weights of (B, D, 4) proposals for (B, C, 4) activation boxes.

    `usual` holds the (C, 4) usual boxes, where the settings give them a share.
    """

    def weigh(boxes: Tensor) -> Tensor:
        if settings.measure == "uniform":
            return normalise(torch.zeros_like(cam_boxes[..., :1]), proposals)
        measure = iou if settings.measure == "iou" else intersection
        weights = measure(boxes, proposals)
        for _ in range(settings.power.bit_length() - 1):  # `pow(4)` would take longer than all the rest
            weights.square_()
        return normalise(weights, proposals)

    if not settings.usual:
        return weigh(cam_boxes).half()
    assert usual is not None
    return weigh(cam_boxes).lerp_(weigh(usual), settings.usual).half()


def normalise(weights: Tensor, proposals: Tensor) -> Tensor:
    """Each attribute's row sums to 1 over the real proposals: evenly if it was all zero, to 0 without any."""
    real = (area(proposals) > 0).float()[:, None]
    weights = weights * real
    weights = torch.addcmul(weights, (weights.sum(-1, keepdim=True) == 0).float(), real)
    return weights.div_(weights.sum(-1, keepdim=True).clamp(min=1e-37))

"""Localization guidance: class activation boxes, and their affinity with the proposals."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lgnet.config.settings import Affinity, Cams
from lgnet.modeling.boxes import area, intersection, iou, over_union
from lgnet.modeling.devices import memory_format
from lgnet.modeling.regions import box_masks

_POINTS, _STEEP = 64, 50  # along a profile, and the slope of its threshold


def activation_boxes(
    maps: Tensor, settings: Cams, tighter: Tensor | None = None, single: Tensor | None = None
) -> Tensor:
    """(B, C, 4) boxes, as shares of the map, round the active cells of (B, C, H, W) activation maps.

    For each map, `tighter` adds to the threshold, and `single` says whether it shows one thing.
    """
    threshold: Tensor | float = settings.threshold
    if tighter is not None:
        threshold = (threshold + tighter).clamp(max=0.99)[:, None, None]
    if settings.region == "profile":
        return profile_boxes(maps, threshold)
    single = torch.ones(1, dtype=torch.bool, device=maps.device) if single is None else single[:, None, None]
    return region_boxes(maps, threshold, single if settings.region == "peak" else None, settings.subcell)


def profile_boxes(maps: Tensor, threshold: Tensor | float) -> Tensor:
    """Boxes from the highest value in each column and in each row. It exports as a few plain operators."""
    height, width = maps.shape[2:]
    # Row 0 reads the columns from the right, 1 the rows from the bottom, and 2 and 3 the other way.
    across, down = (F.interpolate(torch.eye(n)[None], _POINTS, mode="linear")[0] for n in (width, height))
    reading = torch.cat([torch.block_diag(across.flip(1), down.flip(1)), torch.block_diag(across, down)], 1)
    profiles = (torch.cat([maps.amax(2), maps.amax(3)], 2) @ reading.to(maps.device)).unflatten(2, (4, -1))
    peak, floor = profiles.amax(3, keepdim=True), profiles.amin(3, keepdim=True).clamp(max=0)
    drop = (peak - profiles) * (_STEEP / (peak - floor).clamp(min=1e-6))
    inside = (_STEEP * (1 - threshold) + 0.5 - drop).clamp(0, 1)  # a step would let rounding move an edge
    reach = (inside * torch.linspace(1 / _POINTS, 1, _POINTS, device=maps.device)).amax(3)
    return torch.tensor([1.0, 1, 0, 0], device=maps.device) + reach * reach.new_tensor([-1.0, -1, 1, 1])


def region_boxes(maps: Tensor, threshold: Tensor | float, single: Tensor | None, subcell: bool) -> Tensor:
    """Boxes round the cells above a share of each map's peak; where `single`, round the peak's region alone.

    Every box has an area. Where the peak is not positive, the threshold is measured from the map's minimum.
    """
    height, width = maps.shape[2:]
    peak = maps.amax((2, 3), keepdim=True)
    floor = torch.where(peak > 0, 0, maps.amin((2, 3), keepdim=True))
    level = floor + threshold * (peak - floor)
    at_peak = maps >= peak
    active = (maps > level) | at_peak
    if single is not None:
        active = _connected(at_peak | (active & ~single), active)

    padded = F.pad(maps, (1, 1, 1, 1), mode="replicate")

    def reach(dy: int, dx: int) -> Tensor | float:
        """How far the region extends from each cell's centre towards one neighbour, in cells."""
        if not subcell:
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


def affinity(guides: Tensor, proposals: Tensor, settings: Affinity) -> Tensor:
    """The paper's A: (B, C, D) float32 weights of (B, D, 4) proposals.

    The guides are (B, C, 4) activation boxes, or (B, C, H, W) maps of the whole image with a peak of 1.
    """
    if settings.measure == "uniform":
        return normalise(torch.zeros_like(guides.flatten(2)[..., :1], dtype=torch.float), proposals)
    if guides.ndim == 3:
        weights = iou(guides, proposals) if settings.measure == "iou" else intersection(guides, proposals)
    else:
        weights = soft_intersection(guides.float(), proposals)
        if settings.measure == "iou":
            weights = over_union(weights, guides.float().mean((2, 3)), area(proposals))
    for _ in range(settings.power.bit_length() - 1):  # `pow(4)` would take longer than all the rest
        weights.square_()
    return normalise(weights, proposals)


def soft_intersection(maps: Tensor, boxes: Tensor) -> Tensor:
    """(B, C, D) areas of (B, D, 4) boxes, in which each cell counts by its value in (B, C, H, W) maps."""
    return maps.flatten(2) @ box_masks(boxes, maps.shape[2], maps.shape[3]).mT * area(boxes)[:, None]


def normalise(weights: Tensor, proposals: Tensor) -> Tensor:
    """Each attribute's row sums to 1 over the real proposals: evenly if it was all zero, to 0 without any."""
    real = (area(proposals) > 0).float()[:, None]
    weights = weights * real
    weights = torch.addcmul(weights, (weights.sum(-1, keepdim=True) == 0).float(), real)
    return weights.div_(weights.sum(-1, keepdim=True).clamp(min=1e-37))

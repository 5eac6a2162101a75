"""Pooling over boxes, written as matrix products: quick backwards on a CPU, and exportable."""

import torch
from torch import Tensor


def coverage(start: Tensor, end: Tensor, cells: int) -> Tensor:
    """(..., cells): the share of each interval that lies in each of `cells` equal parts of [0, 1]."""
    edges = torch.arange(cells + 1, device=start.device) / cells
    inside = torch.minimum(end[..., None], edges[1:]) - torch.maximum(start[..., None], edges[:-1])
    return inside.clamp(min=0) / (end - start).clamp(min=1e-6)[..., None]


def box_masks(boxes: Tensor, height: int, width: int) -> Tensor:
    """(B, D, H x W): the share of each of (B, D, 4) boxes that lies in each cell."""
    rows = coverage(boxes[..., 1], boxes[..., 3], height)
    columns = coverage(boxes[..., 0], boxes[..., 2], width)
    return (rows[..., :, None] * columns[..., None, :]).flatten(2)


def weight_maps(affinity: Tensor, boxes: Tensor, height: int, width: int) -> Tensor:
    """(B, C, H, W) cell weights that average over each of (B, D, 4) boxes and weigh them by (B, C, D)."""
    return (affinity @ box_masks(boxes, height, width)).unflatten(2, (height, width))


def roi_align(features: Tensor, boxes: Tensor, size: int) -> Tensor:
    """(B, D, K, size, size) from (B, K, H, W) features and (B, D, 4) boxes, with 2 x 2 samples a bin."""
    rows = _bilinear(boxes[..., 1], boxes[..., 3], features.shape[2], size)
    columns = _bilinear(boxes[..., 0], boxes[..., 2], features.shape[3], size)
    weights = (rows[:, :, :, None, :, None] * columns[:, :, None, :, None, :]).flatten(4).flatten(1, 3)
    pooled = weights @ features.flatten(2).transpose(1, 2)
    return pooled.unflatten(1, (boxes.shape[1], size, size)).permute(0, 1, 4, 2, 3)


def _bilinear(start: Tensor, end: Tensor, cells: int, bins: int) -> Tensor:
    """(..., bins, cells): each cell's part in each bin along one axis."""
    steps = (torch.arange(2 * bins, device=start.device) + 0.5) / (2 * bins)
    points = ((start[..., None] + (end - start)[..., None] * steps) * cells - 0.5).clamp(0, cells - 1)
    weights = (1 - (points[..., None] - torch.arange(cells, device=start.device)).abs()).clamp(min=0)
    return weights.unflatten(-2, (bins, 2)).mean(-2)

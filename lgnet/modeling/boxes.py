"""Box geometry. Boxes are float32 (..., 4) tensors of half-open (x0, y0, x1, y1), as shares of an image.

A box without area is padding.
"""

import torch
from torch import Tensor


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: Tensor, b: Tensor) -> Tensor:
    """(..., M, N) shared areas of (..., M, 4) and (..., N, 4) boxes."""

    def along(axis: int) -> Tensor:
        start = torch.maximum(a[..., :, None, axis], b[..., None, :, axis].contiguous())
        end = torch.minimum(a[..., :, None, axis + 2], b[..., None, :, axis + 2].contiguous())
        return end.sub_(start).clamp_(min=0)

    return along(0).mul_(along(1))


def iou(a: Tensor, b: Tensor) -> Tensor:
    """(..., M, N) intersection over union. Padding gives 0, never NaN."""
    return over_union(intersection(a, b), area(a), area(b))


def over_union(shared: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Divides (..., M, N) shared areas, in place, by the unions of regions with these M and N areas."""
    return shared.div_((first[..., :, None] + second[..., None, :]).sub_(shared).clamp_(min=1e-12))


def mirror(boxes: Tensor) -> Tensor:
    """The same regions in the left-right mirror image. Padding stays padding."""
    x0, y0, x1, y1 = boxes.unbind(-1)
    return torch.stack([1 - x1, y0, 1 - x0, y1], dim=-1)


def into_window(boxes: Tensor, window: Tensor) -> Tensor:
    """(B, N, 4) boxes as shares of (B, 4) windows: clipped, and padding where they lie mostly outside."""
    origin, extent = _frame(window)
    moved = (boxes - origin) / extent
    clipped = moved.clamp(0.0, 1.0)
    return clipped * (area(clipped) >= 0.5 * area(moved))[..., None]


def from_window(boxes: Tensor, window: Tensor) -> Tensor:
    """(B, N, 4) boxes given as shares of (B, 4) windows, as shares of the image."""
    origin, extent = _frame(window)
    return origin + boxes * extent


def _frame(window: Tensor) -> tuple[Tensor, Tensor]:
    start, end = window[:, None, :2], window[:, None, 2:]
    return start.repeat(1, 1, 2), (end - start).repeat(1, 1, 2)

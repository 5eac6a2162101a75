"""Random views of a batch, made on the device. Proposals follow through the window that each view returns."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lgnet.config.settings import Stage1, Stage2
from lgnet.vision.images import canvas_size


def random_view(canvas: Tensor, settings: Stage1 | Stage2) -> tuple[Tensor, Tensor]:
    """(B, 3, H, W) float pixels from a canvas, and the (B, 4) window of the image that each shows."""
    (height, width), (canvas_height, canvas_width) = settings.size, canvas_size(settings)

    def spread() -> Tensor:
        return between(-1, 1, canvas)

    # Whole-pixel shifts keep an unzoomed view an exact crop.
    x = 0.5 + (settings.shift * spread()).round() / canvas_width
    y = 0.5 + (settings.shift * spread()).round() / canvas_height
    half_width = (1 + settings.zoom * spread()) * width / canvas_width / 2
    half_height = (1 + settings.zoom * spread()) * height / canvas_height / 2
    window = torch.stack([x - half_width, y - half_height, x + half_width, y + half_height], dim=1)

    pixels = sample(canvas.permute(0, 3, 1, 2), points(window, settings.size))
    pixels = pixels.mul_((1 + settings.lighting * spread()).view(-1, 1, 1, 1)).clamp_(max=255)
    if settings.erase:
        chosen = between(0, 1, canvas)[:, None] < settings.erase
        rows = chosen & ((_centres(height, canvas) - 0.5 - 0.4 * spread()[:, None]).abs() < 1 / 8)
        columns = (_centres(width, canvas) - 0.5 - 0.4 * spread()[:, None]).abs() < 1 / 6
        pixels = pixels.masked_fill_(rows[:, None, :, None] & columns[:, None, None, :], 120)
    return pixels, window


def between(low: float, high: float, batch: Tensor) -> Tensor:
    """A random number for each item of the batch."""
    return low + (high - low) * torch.rand(len(batch), device=batch.device)


def points(window: Tensor, size: tuple[int, ...]) -> Tensor:
    """(B, H, W, 2): where the pixels of each of (B, 4) windows lie, as (x, y) shares of the image."""
    xs = torch.lerp(window[:, 0:1], window[:, 2:3], _centres(size[1], window))
    ys = torch.lerp(window[:, 1:2], window[:, 3:4], _centres(size[0], window))
    return torch.stack(torch.broadcast_tensors(xs[:, None, :], ys[:, :, None]), dim=-1)


def sample(planes: Tensor, at: Tensor) -> Tensor:
    """The values of (B, K, h, w) planes at (B, H, W, 2) points. Beyond the border, they repeat it."""
    # MPS lacks grid_sample's own mode for that.
    x, y = (at[..., axis].clamp(0.5 / side, 1 - 0.5 / side) for axis, side in enumerate(planes.shape[:1:-1]))
    return F.grid_sample(planes.float(), 2 * torch.stack([x, y], dim=-1) - 1, align_corners=False)


def _centres(count: int, like: Tensor) -> Tensor:
    return (torch.arange(count, device=like.device) + 0.5) / count

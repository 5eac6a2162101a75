"""Random views of a batch, made on the device. Proposals follow through the window that each view returns."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lgnet.config.settings import Stage1, Stage2
from lgnet.vision.images import canvas_size


def random_view(canvas: Tensor, settings: Stage1 | Stage2) -> tuple[Tensor, Tensor]:
    """(B, 3, H, W) float pixels from a canvas, and the (B, 4) window of the image that each shows."""
    count, device = len(canvas), canvas.device
    (height, width), (canvas_height, canvas_width) = settings.size, canvas_size(settings)

    def spread() -> Tensor:
        return 2 * torch.rand(count, device=device) - 1

    # Whole-pixel shifts keep an unzoomed view an exact crop.
    x = 0.5 + (settings.shift * spread()).round() / canvas_width
    y = 0.5 + (settings.shift * spread()).round() / canvas_height
    half_width = (1 + settings.zoom * spread()) * width / canvas_width / 2
    half_height = (1 + settings.zoom * spread()) * height / canvas_height / 2
    window = torch.stack([x - half_width, y - half_height, x + half_width, y + half_height], dim=1)

    across = (torch.arange(width, device=device) + 0.5) / width
    down = (torch.arange(height, device=device) + 0.5) / height
    # Clamping repeats the border. MPS lacks grid_sample's own mode for that.
    xs = torch.lerp(window[:, 0:1], window[:, 2:3], across).clamp(0.5 / canvas_width, 1 - 0.5 / canvas_width)
    ys = torch.lerp(window[:, 1:2], window[:, 3:4], down).clamp(0.5 / canvas_height, 1 - 0.5 / canvas_height)
    grid = torch.stack(torch.broadcast_tensors(2 * xs[:, None, :] - 1, 2 * ys[:, :, None] - 1), dim=-1)
    pixels = F.grid_sample(canvas.permute(0, 3, 1, 2).float(), grid, align_corners=False)
    pixels = pixels.mul_((1 + settings.lighting * spread()).view(-1, 1, 1, 1)).clamp_(max=255)

    if settings.erase:
        chosen = torch.rand(count, 1, device=device) < settings.erase
        rows = chosen & ((down - 0.5 - 0.4 * spread()[:, None]).abs() < 1 / 8)
        columns = (across - 0.5 - 0.4 * spread()[:, None]).abs() < 1 / 6
        pixels = pixels.masked_fill_(rows[:, None, :, None] & columns[:, None, None, :], 120)
    return pixels, window

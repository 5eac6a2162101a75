"""Loose, cut-off and empty crops, made from whole ones, so that a model learns to say what is in view."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from lgnet.config.anatomy import BODY, ZONES
from lgnet_trainer.augment import between, points, sample

_EMPTY, _CUT = 0.25, 0.35  # shares of the crops; the rest are loose
_CLUTTER = 0.6  # share of the bands whose patch may show some of the person: real streets are not plain
_PATCH = (6, 4)  # cells of the part maps that a backdrop is made from


def odd_crops(canvas: Tensor, maps: Tensor, features: Tensor, size: tuple[int, int]) -> list[Tensor]:
    """Pixels at `size`, the maps and features that go with them, and (B, Z) how far each zone is in view."""
    kind = between(0, 1, canvas)
    cut = kind > 1 - _CUT
    window = torch.where(cut[:, None], _cut_window(canvas), _loose_window(canvas))
    there = (kind >= _EMPTY).float()[:, None]
    scenery, other_scenery, divide = _Backdrop(maps, 0), _Backdrop(maps, _CLUTTER), _Divide(canvas)

    def compose(planes: Tensor, shape: tuple[int, ...]) -> Tensor:
        at = points(window, shape)
        inside = (16 * torch.minimum(at, 1 - at).amin(3) + 1).clamp(0, 1)[:, None] * there[..., None, None]
        # The backdrops come from neighbours in the batch, so that a person does not always match the scene.
        first, second = scenery(planes, shape).roll(1, 0), other_scenery(planes, shape)
        return first.lerp(second, divide(shape)).lerp(sample(planes, at), inside)

    pixels = _recolour(compose(canvas.permute(0, 3, 1, 2).float(), size))
    return [
        pixels,
        *(compose(planes, planes.shape[2:]) for planes in (maps, features)),
        there * in_view(window),
    ]


def in_view(window: Tensor) -> Tensor:
    """(B, Z) from 0 to 1 for (B, 4) windows. A zone counts from about a third of its height."""
    shares = [
        (window[:, 3].clamp(max=bottom) - window[:, 1].clamp(min=top)) / (bottom - top)
        for top, bottom in list(ZONES.values())[1:]
    ]
    return F.pad(((torch.stack(shares, 1) - 0.2) / 0.3).clamp(0, 1), (1, 0), value=1)


def _cut_window(batch: Tensor) -> Tensor:
    """Mostly the upper part, as behind a counter or near the camera."""
    upper = between(0, 1, batch) < 0.75
    top = torch.where(upper, between(-0.05, 0.02, batch), between(0.1, 0.55, batch))
    bottom = torch.where(upper, between(0.3, 0.8, batch), 1)
    return torch.stack([between(-0.15, 0.1, batch), top, between(0.9, 1.15, batch), bottom], 1)


def _loose_window(batch: Tensor) -> Tensor:
    sides = [between(0, most, batch) for most in (0.45, 0.15, 0.45, 0.2)]
    return torch.stack([-sides[0], -sides[1], 1 + sides[2], 1 + sides[3]], 1)


def _frame(batch: Tensor, shape: tuple[int, ...]) -> Tensor:
    """(B, H, W, 2) points of a crop, round its centre, in units of its width."""
    corners = F.pad(torch.ones(len(batch), 2, device=batch.device), (2, 0), value=-1)
    corners[:, ::2] /= 2
    return points(corners, shape)


class _Backdrop:
    """A patch of each image without the person, turned, enlarged and mirrored again and again."""

    def __init__(self, maps: Tensor, clutter: float) -> None:
        free = F.avg_pool2d(maps[:, len(BODY) :].sum(1, keepdim=True), _PATCH, 1)
        free = free * (between(0, 1, maps) >= clutter).view(-1, 1, 1, 1)
        chosen = (free + 0.1 * torch.rand_like(free)).flatten(1).argmax(1)
        self._start = torch.stack([chosen % free.shape[3], chosen // free.shape[3]], 1)[:, None, None]
        self._cells = maps.shape[:1:-1]
        angle, repeats = between(0, 2 * math.pi, maps), between(-0.3, 1.8, maps).exp()
        cos, sin = repeats * angle.cos(), repeats * angle.sin()
        self._turn = torch.stack([cos, sin, -sin, cos], 1).view(-1, 1, 2, 2)

    def __call__(self, planes: Tensor, shape: tuple[int, ...]) -> Tensor:
        folded = ((_frame(planes, shape) @ self._turn + 0.5) % 2 - 1).abs()
        at = [
            (self._start[..., axis] + folded[..., axis] * _PATCH[1 - axis]) / self._cells[axis]
            for axis in (0, 1)
        ]
        return sample(planes, torch.stack(at, -1))


class _Divide:
    """A straight band across each crop, like a pole, a kerb or a doorway: 1 within it and 0 outside."""

    def __init__(self, batch: Tensor) -> None:
        angle = (between(0, 1, batch) < 0.4) * math.pi / 2 + between(-0.7, 0.7, batch) ** 3
        self._across = torch.stack([angle.cos(), angle.sin()], 1).view(-1, 1, 2, 1)
        self._middle, self._half = between(-0.6, 0.6, batch), between(0.15, 0.8, batch).square()

    def __call__(self, shape: tuple[int, ...]) -> Tensor:
        offset = (_frame(self._middle, shape) @ self._across)[..., 0] - self._middle[:, None, None]
        return (offset.abs() < self._half[:, None, None]).float()[:, None]


def _recolour(pixels: Tensor) -> Tensor:
    """Other cameras give other contrast and saturation. These crops have no labels that this could spoil."""
    limits = (0.7, 1.7), (0.6, 2), (0.8, 1.2)
    contrast, saturation, light = (between(low, high, pixels).view(-1, 1, 1, 1) for low, high in limits)
    pixels = pixels.mean(1, keepdim=True).lerp(pixels, saturation)
    return (light * pixels.mean((1, 2, 3), keepdim=True).lerp(pixels, contrast)).clamp(0, 255)

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from lgnet.config.anatomy import BODY, PARTS, ZONES
from lgnet_trainer import odd_crops as module
from lgnet_trainer.odd_crops import in_view, odd_crops


def test_zones_in_view_on_paper():
    windows = torch.tensor([[0, 0, 1, 1], [-1, -1, 2, 2], [0, 0, 1, 0.5], [0, 0, 1, 0.64], [0, 0.5, 1, 1]])
    assert list(ZONES) == ["person", "head", "torso", "legs", "feet"]
    expected = [[1, 1, 1, 1, 1], [1, 1, 1, 1, 1], [1, 1, 1, 0, 0], [1, 1, 1, 0.5, 0], [1, 0, 0, 1, 1]]
    assert in_view(windows).numpy() == pytest.approx(np.array(expected), abs=1e-5)


def test_maps_and_zones_say_what_the_pixels_show(monkeypatch):
    monkeypatch.setattr(module, "_recolour", lambda pixels: pixels)
    monkeypatch.setattr(module, "_CLUTTER", 0)
    torch.manual_seed(0)
    maps = torch.zeros(200, len(PARTS), 32, 16)
    maps[:, 0, :5, 5:11] = maps[:, 1, 16:29, 5:11] = 1  # a red head, and green legs
    maps[:, len(BODY)] = 1 - maps.sum(1)
    canvas = 255 * F.interpolate(maps[:, :3], scale_factor=4, mode="bilinear").permute(0, 2, 3, 1)
    pixels, moved, _, zones = odd_crops(canvas, maps, maps, (128, 64))

    assert (F.avg_pool2d(pixels, 4) / 255 - moved[:, :3]).abs().mean((1, 2, 3)).max() < 0.02
    head, legs = moved[:, 0].amax((1, 2)), moved[:, 1].amax((1, 2))
    empty, legless, headless = zones[:, 0] == 0, zones[:, 3] == 0, zones[:, 1] == 0
    assert min(empty.sum(), (legless & ~empty).sum(), (headless & ~empty).sum()) > 5
    assert max(head[empty].max(), legs[empty].max()) < 0.5
    assert min(head[zones[:, 1] == 1].min(), legs[zones[:, 3] == 1].min()) > 0.9
    assert moved[legless, 1].mean((1, 2)).max() < moved[zones[:, 3] == 1, 1].mean((1, 2)).median()

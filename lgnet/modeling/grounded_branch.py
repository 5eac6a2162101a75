"""The global branch with grounding: it maps a person's parts, and looks for each attribute in its place.

B images, C attributes, P parts, Q places in use, Z zones. Part maps have twice the resolution of the cells.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lgnet.config import settings
from lgnet.config.anatomy import PLACES, ZONES
from lgnet.modeling.backbones.backbone import Backbone
from lgnet.modeling.boxes import from_window
from lgnet.modeling.global_branch import Located, centre_view
from lgnet.modeling.guidance import activation_boxes
from lgnet.modeling.local_branch import Parts
from lgnet.modeling.poolings.attention import refine
from lgnet.store.card import Ties

FEATURES = 128  # how many numbers of SigLIP 2's describe a cell
_WIDTH, _FINE_WIDTH = 128, 48


class Sights(NamedTuple):
    """All that training has a say in."""

    parts: Parts  # the attributes' logits and weights in each cell
    maps: Tensor  # (B, P, 2H, 2W) logits
    shares: Tensor  # their softmax over the parts
    zones: Tensor  # (B, Z) logits of being in view
    features: Tensor  # (B, FEATURES, H, W): its guess at SigLIP 2's

    def pooled(self) -> Tensor:
        return self.parts.pooled()


def _unit(inputs: int, outputs: int, kernel: int = 1) -> nn.Sequential:
    groups = inputs if kernel > 1 else 1
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Merge(nn.Module):
    """Adds a backbone's finer features, if it has such, to coarser ones, and mixes them."""

    def __init__(self, coarse: int, fine: int | None, width: int, outputs: int) -> None:
        super().__init__()
        self.coarse = _unit(coarse, width)
        self.fine = _unit(fine, width) if fine else None
        self.mix = nn.Sequential(_unit(width, width, 3), _unit(width, outputs))

    def forward(self, coarse: Tensor, fine: Tensor | None, scale: int) -> Tensor:
        size = [side * scale for side in coarse.shape[2:]] if fine is None else fine.shape[2:]
        merged = F.interpolate(self.coarse(coarse), size, mode="bilinear")
        return self.mix(merged + self.fine(fine) if self.fine else merged)


class Mapper(nn.Module):
    """The layers that are the same whatever the attributes are."""

    def __init__(self, backbone: Backbone, parts: int) -> None:
        super().__init__()
        self.cells = _Merge(backbone.channels, backbone.earlier_channels.get(16), _WIDTH, 2 * _WIDTH)
        self.detail = _Merge(2 * _WIDTH, backbone.earlier_channels.get(8), _FINE_WIDTH, _FINE_WIDTH)
        self.maps = nn.Conv2d(_FINE_WIDTH, parts, 1)
        self.zones = nn.Conv2d(2 * _WIDTH, len(ZONES), 1)
        self.features = nn.Conv2d(2 * _WIDTH, FEATURES, 1)

    def forward(self, last: Tensor, earlier: dict[int, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        cells = self.cells(last, earlier.get(16), 1)
        # A zone is in view if some patch of cells shows it, so a scene like none in training shows nothing.
        zones = F.avg_pool2d(self.zones(cells), 3, 1, 1, count_include_pad=False).amax((2, 3))
        return self.maps(self.detail(cells, earlier.get(8), 2)), zones, cells


class GroundedBranch(nn.Module):
    shows: Tensor  # (Q, P)
    looks: Tensor  # (Q, P)
    tighter: Tensor  # (Q,)
    single: Tensor  # (Q,)
    place: Tensor  # (C,) positions in Q
    zone: Tensor  # (C,) positions in Z

    def __init__(self, branch: settings.Branch, ties: Ties, weights: str = "random") -> None:
        super().__init__()
        self.branch, self.ties = branch, ties
        self.backbone = Backbone(branch, weights)
        self.mapper = Mapper(self.backbone, len(ties.parts))
        self.linear = nn.Linear(2 * _WIDTH, len(ties.places))
        self.attention = nn.Linear(2 * _WIDTH, len(ties.places), bias=False)
        nn.init.zeros_(self.attention.weight)
        # These are saved with the weights, so a model stays as it is when PLACES changes.
        used = sorted(set(ties.places))
        places = [PLACES[name] for name in used]
        tables = {
            "shows": [[float(place.shows.get(part, 0)) for part in ties.parts] for place in places],
            "looks": [[float(place.looks_at(part)) for part in ties.parts] for place in places],
            "tighter": [place.tighter for place in places],
            "single": [place.single for place in places],
            "place": [used.index(name) for name in ties.places],
            "zone": [list(ZONES).index(PLACES[name].zone) for name in ties.places],
        }
        for name, values in tables.items():
            self.register_buffer(name, torch.tensor(values))

    def forward(self, pixels: Tensor) -> Sights:
        maps, zones, cells = self.mapper(*self.backbone.with_earlier(pixels))
        shares = maps.float().softmax(1)
        guides = self._guides(shares.detach(), cells).flatten(2)
        dropped = F.dropout2d(cells, self.branch.dropout, self.training)
        # As convolutions, these need no transposing, which an export would pay for on every image.
        logits, scores = (
            F.conv2d(dropped, layer.weight[..., None, None], layer.bias).flatten(2)
            for layer in (self.linear, self.attention)
        )
        parts = refine(Parts(logits, guides, tuple(cells.shape[2:])), scores)
        return Sights(parts, maps, shares, zones, self.mapper.features(cells))

    def locate(self, canvas: Tensor, cams: settings.Cams) -> Located:
        pixels, window = centre_view(canvas, self.branch)
        sights = self(pixels)
        shown = F.conv2d(sights.shares, self.shows[..., None, None])
        boxes = activation_boxes(shown, cams, self.tighter, self.single)
        guides = self._guides(sights.shares, sights.features)
        margin = round(self.branch.margin * guides.shape[2] / self.branch.size[0])
        # Without a person, no zone is in view.
        zones = sights.zones.minimum(sights.zones[:, :1])
        return Located(
            sights.pooled(),
            shown[:, self.place],
            (from_window(boxes, window) if self.branch.margin else boxes).index_select(1, self.place),
            F.pad(guides / guides.amax((2, 3), keepdim=True), (margin,) * 4).half(),
            sights.zones[:, 0].sigmoid(),
            zones.index_select(1, self.zone) >= 0,
            sights.shares,
            sights.features,
        )

    def _guides(self, shares: Tensor, cells: Tensor) -> Tensor:
        """(B, C, H, W) positive weights: where to look for each attribute."""
        shares = F.interpolate(shares, cells.shape[2:], mode="bilinear")
        return F.conv2d(shares, self.looks[self.place, :, None, None]).float().clamp(min=1e-6).square()

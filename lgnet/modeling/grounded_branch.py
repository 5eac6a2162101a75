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
from lgnet.modeling.guidance import region_boxes
from lgnet.modeling.local_branch import Parts
from lgnet.modeling.poolings.attention import refine
from lgnet.store.card import Ties

FEATURES = 128  # how many numbers of SigLIP 2's describe a cell
_WIDTH, _FINE_WIDTH = 128, 48


class Sights(NamedTuple):
    """All that training has a say in."""

    parts: Parts  # the attributes' logits and weights in each cell
    maps: Tensor  # (B, P, 2H, 2W) logits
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
            "looks": [
                [float(p.shows.get(part, 0) > 0 or part in p.around) for part in ties.parts] for p in places
            ],
            "tighter": [place.tighter for place in places],
            "single": [place.single for place in places],
            "place": [used.index(name) for name in ties.places],
            "zone": [list(ZONES).index(PLACES[name].zone) for name in ties.places],
        }
        for name, values in tables.items():
            self.register_buffer(name, torch.tensor(values))

    def forward(self, pixels: Tensor) -> Sights:
        maps, zones, cells = self.mapper(*self.backbone.with_earlier(pixels))
        guides = self._guides(maps.detach().float().softmax(1), cells).flatten(2)
        vectors = F.dropout2d(cells, self.branch.dropout, self.training).flatten(2).mT
        guided = Parts(self.linear(vectors).mT, guides / guides.sum(2, keepdim=True), tuple(cells.shape[2:]))
        return Sights(refine(guided, self.attention(vectors).mT), maps, zones, self.mapper.features(cells))

    def locate(self, canvas: Tensor, cams: settings.Cams) -> Located:
        pixels, window = centre_view(canvas, self.branch)
        sights = self(pixels)
        shares = sights.maps.softmax(1)
        shown = F.conv2d(shares, self.shows[..., None, None])
        thresholds = (cams.threshold + self.tighter).clamp(max=0.99)[:, None, None]
        single = self.single[:, None, None] if cams.region == "peak" else None
        boxes = from_window(region_boxes(shown, thresholds, single, cams.subcell), window)
        guides = self._guides(shares, sights.features)
        margin = round(self.branch.margin * guides.shape[2] / self.branch.size[0])
        seen = sights.zones >= 0
        return Located(
            sights.pooled(),
            shown[:, self.place],
            boxes[:, self.place],
            F.pad(guides, (margin,) * 4).half(),
            sights.zones[:, 0].sigmoid(),
            seen[:, self.zone] & seen[:, :1],
        )

    def _guides(self, shares: Tensor, cells: Tensor) -> Tensor:
        """(B, C, H, W) weights with a peak of 1: where to look for each attribute."""
        looks = F.conv2d(shares, self.looks[..., None, None]).float()
        looks = F.interpolate(looks, cells.shape[2:], mode="bilinear").clamp(min=1e-6)
        return (looks / looks.amax((2, 3), keepdim=True)).square()[:, self.place]

"""What SigLIP 2 sees in each place of a crop, as vectors that can be compared with those of phrases."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F

from lgnet.config.anatomy import PARTS, PLACES
from lgnet.modeling.devices import use_device
from lgnet.modeling.part_maps import part_maps, part_vectors
from lgnet.modeling.siglip import SIZE, Siglip
from lgnet.vision.images import resize

VIEWS = ("whole", *PLACES)
_FOCUS = 4  # the power of a place's map. Asked about the whole crop, SigLIP 2 names a bag's colour.


class Describer:
    """`weights` is as for `Siglip`."""

    def __init__(self, weights: str, device: str) -> None:
        self._device = use_device(device)
        self._siglip = Siglip(weights, self._device)
        self.texts = self._siglip.texts
        self._parts: torch.Tensor | None = None
        looks = [[place.looks_at(part) for part in PARTS] for place in PLACES.values()]
        self._looks = torch.tensor(looks, device=self._device).float()[..., None, None]

    def __call__(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """(len(crops), len(VIEWS), K) float16."""
        if self._parts is None:
            self._parts = part_vectors(self.texts).to(self._device)
        canvas = torch.from_numpy(np.stack([resize(crop, SIZE) for crop in crops])).to(self._device)
        cells = self._siglip.cells(canvas)
        maps = F.conv2d(F.avg_pool2d(part_maps(cells, self._parts, canvas), 2), self._looks).clamp(min=1e-12)
        weights = F.pad((maps / maps.amax((2, 3), keepdim=True)) ** _FOCUS, (0, 0, 0, 0, 1, 0), value=1)
        return self._siglip.describe(cells, weights).half().cpu().numpy()

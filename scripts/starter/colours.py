"""Model-made labels for the colours of the upper and the lower garment."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from lgnet.base.console import progress
from lgnet.base.threads import batched
from lgnet.config.anatomy import PARTS
from lgnet.modeling.devices import use_device
from lgnet.modeling.part_maps import part_maps, part_vectors
from lgnet.modeling.siglip import SIZE, Siglip
from lgnet.vision.images import decode, read_bytes, resize

COLOURS = ("black", "white", "grey", "red", "blue", "green", "yellow", "brown", "pink", "purple", "orange")
# Each column's parts, and the garments that its phrases name.
COLUMNS = {
    "UpperColour": (("shirt", "coat", "dress"), ("shirt", "t-shirt", "jacket", "top", "coat")),
    "LowerColour": (("trousers", "shorts", "skirt", "dress"), ("trousers", "pants", "shorts", "skirt")),
}
_TEMPLATES = ("{} {}", "a person wearing {} {}.")
_SURE = 0.5  # a colour with less probability stays unknown
_FOCUS = 4  # the power of a garment's map. Asked about the whole crop, SigLIP 2 names a bag's colour.


def label_colours(images: list[Path]) -> dict[str, list[str]]:
    """For each column, each image's colour, or nothing."""
    device = use_device("auto")
    siglip = Siglip("", device)
    parts = part_vectors(siglip.texts).to(device)
    texts = {name: _colour_vectors(siglip, garments).to(device) for name, (_, garments) in COLUMNS.items()}
    labels: dict[str, list[str]] = {name: [] for name in COLUMNS}
    with progress("colours", len(images)) as bar:
        for paths in batched(images, 16):
            pixels = np.stack([resize(decode(read_bytes(path)), SIZE) for path in paths])
            canvas = torch.from_numpy(pixels).to(device)
            cells = siglip.cells(canvas)
            maps = F.avg_pool2d(part_maps(cells, parts, canvas), 2)
            for name, (own, _) in COLUMNS.items():
                garment = maps[:, [list(PARTS).index(part) for part in own]].sum(1)
                weights = (garment / garment.amax((1, 2), keepdim=True)) ** _FOCUS
                described = siglip.describe(cells, weights.clamp(min=1e-6)[:, None])[:, 0]
                shares = (100 * described @ texts[name].T).softmax(1)
                labels[name] += [COLOURS[row.argmax()] if row.max() >= _SURE else "" for row in shares]
            bar.update(len(paths))
    return labels


def _colour_vectors(siglip: Siglip, garments: tuple[str, ...]) -> torch.Tensor:
    phrases = [[form.format(colour, name) for name in garments for form in _TEMPLATES] for colour in COLOURS]
    return F.normalize(torch.from_numpy(np.stack([siglip.texts(own).mean(0) for own in phrases])), dim=1)

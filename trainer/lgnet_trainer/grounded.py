"""What a grounded stage 1 learns beside the labels: part maps, SigLIP 2's features, and what is in view."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lgnet.config.anatomy import BODY
from lgnet.config.settings import Branch, Stage1
from lgnet.modeling.grounded_branch import GroundedBranch, Sights
from lgnet.modeling.local_branch import Parts
from lgnet.store.workspace import Source
from lgnet_trainer.augment import points, sample
from lgnet_trainer.batches import Batch, Batches, Request
from lgnet_trainer.odd_crops import in_view, odd_crops
from lgnet_trainer.task import Task

_PERSON_RISE, _ZONE_RISE = 0.55, 0.35  # see `calibrate_zones`
_MARGIN = 0.5  # in logits
_SHARP = 3  # a map's power whose shape counts: it leaves little of the floor that every map has
_ODD = 4  # one odd crop for this many labelled ones
_MAPS, _WHERE, _FEATURES, _ZONES = 30, 3, 100, 3  # the losses' weights, where the labels' is 1


class MappedBatches(Batches):
    """Training batches also have `maps` and `features`, which are real where `mapped`, and spare crops.

    The spare ones all have maps. They stand last, and have no labels.
    """

    def __init__(self, inputs: dict[str, Source], branch: Branch) -> None:
        super().__init__(inputs, branch)
        self._maps = inputs["lessons" if "lessons" in inputs else "maps"].open()
        self._mapped_rows = self._maps.read("rows")
        self._positions = np.full(len(self.images), -1)
        self._positions[self._mapped_rows] = np.arange(len(self._mapped_rows))

    def __getitem__(self, request: Request) -> Batch:
        if not request.training:
            return super().__getitem__(request)
        random, count = np.random.default_rng(request.rows), len(request.rows)
        spare = random.choice(self._mapped_rows, max(count // _ODD, 2))
        rows = np.concatenate([request.rows, spare])
        mirrored = np.concatenate([request.mirrored, random.random(len(spare)) < 0.5])
        batch, positions = super().__getitem__(Request(rows, mirrored)), self._positions[rows]
        for name in ("maps", "features"):
            planes = self._maps.take(name, positions.clip(min=0))
            planes[mirrored] = planes[mirrored, ..., ::-1]
            batch[name] = torch.from_numpy(planes)
        return batch | {"labels": batch["labels"][:count], "mapped": torch.from_numpy(positions >= 0)}


def grounded_task(labelled: Task, settings: Stage1) -> Task:
    """`labelled` is the task of the labels alone."""

    def augment(batch: Batch) -> Batch:
        count = len(batch["labels"])
        canvas, taught = batch["canvas"], [batch["maps"] / 255, batch["features"].float()]
        whole = labelled.augment(batch | {"canvas": canvas[:count]})
        window = whole["window"]
        moved = [sample(planes[:count], points(window, planes.shape[2:])) for planes in taught]
        odd = odd_crops(canvas[count:], taught[0][count:], taught[1][count:], settings.size)
        both = map(torch.cat, zip([whole["pixels"], *moved, in_view(window)], odd, strict=True))
        return whole | dict(zip(("pixels", "maps", "features", "zones"), both, strict=True))

    def loss(sights: Sights, batch: Batch) -> Tensor:
        count, mapped = len(batch["labels"]), batch["mapped"].float()

        def like(name: str, found: Tensor) -> Tensor:
            return F.interpolate(found.float(), batch[name].shape[2:], mode="bilinear")

        shares = like("maps", sights.maps).log_softmax(1)
        maps, where = -(shares * batch["maps"]).sum(1).mean((1, 2)), _misplacement(shares, batch["maps"])
        features = (like("features", sights.features) - batch["features"]).square().mean((1, 2, 3))
        zones = F.binary_cross_entropy_with_logits(sights.zones.float(), batch["zones"], reduction="none")
        labels = labelled.loss(Parts(sights.parts.logits[:count], sights.parts.weights[:count]), batch)
        taught = (_MAPS * maps + _WHERE * where + _FEATURES * features) @ mapped / mapped.sum()
        return labels + taught + _ZONES * zones.sum(1).mean()

    return replace(labelled, augment=augment, loss=loss)


def _misplacement(log_shares: Tensor, maps: Tensor) -> Tensor:
    """(B,) how badly each part's map matches in shape alone, so that a small part counts like a large one."""
    log_shares, maps = (planes[:, : len(BODY)].flatten(2) for planes in (log_shares, maps))
    wanted = F.normalize(maps**_SHARP, p=1, dim=2)
    return -((wanted * (_SHARP * log_shares).log_softmax(2)).sum(2) * maps.amax(2)).sum(1)


@torch.no_grad()
def calibrate_zones(branch: GroundedBranch, zones: Tensor, labels: np.ndarray) -> None:
    """Sets each zone's bar by the (N, Z) logits of the validation crops, which all show a person.

    Real empty and cut-off crops are harder than those of training, so the bar rises part of the way to the
    lowest of these. It falls if it would hide more than a few of the crops that have a label in its zone.
    """
    bias = branch.mapper.zones.bias
    assert bias is not None
    for zone, logits in enumerate(zones.T):
        bar = (_ZONE_RISE if zone else _PERSON_RISE) * logits.quantile(0.01, interpolation="lower").relu()
        needed = torch.from_numpy(labels == 1)[:, branch.zone.cpu() == zone].any(1) | (zone == 0)
        if needed.any():
            bar = bar.minimum(logits[needed].quantile(0.03, interpolation="lower") - _MARGIN)
        bias[zone] -= bar.item()

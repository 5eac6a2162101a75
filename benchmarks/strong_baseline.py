"""Trains the ResNet-50 strong baseline (Jia et al., 2020) by its whole recipe, and stores its logits.

DATA is a workspace's data/NAME folder, with images.h5 and index.h5. CHECKPOINT keeps the state from which a
stopped run goes on. OUTPUT gets the val and test logits of the best epoch and the last, for `compare`.
"""

import copy
import json
import time
from pathlib import Path
from typing import Any

import click
import timm
import torch
from torchvision.transforms import v2

from lgnet.base.console import note
from lgnet.base.files import write_text
from lgnet.cli.program import device_option
from lgnet.evaluation.metrics import Scorer
from lgnet.modeling.devices import choose_device, cpu_bfloat16, mixed_precision, place
from lgnet.store.hdf5 import Artefact, ImageStore
from lgnet.store.index import Index
from lgnet.store.provenance import FORMAT_VERSION
from lgnet.vision.images import decode
from lgnet_trainer.checkpoint import load_checkpoint, save_checkpoint
from lgnet_trainer.losses.weighted import weighted_loss

_BACKBONE, _PRETRAINED = "resnet50.tv_in1k", True
_SIZE, _BATCH, _EPOCHS = (256, 192), 64, 30
_RESIZE = [v2.ToPILImage(), v2.Resize(_SIZE)]
_AUGMENT = [v2.Pad(10), v2.RandomCrop(_SIZE), v2.RandomHorizontalFlip()]
_NORMALISE = [
    v2.ToImage(),
    v2.ToDtype(torch.float32, scale=True),
    v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
]


def train(index: Index, images: ImageStore, path: Path, device: torch.device) -> dict[str, Any]:
    """Each epoch's `seconds` and `val` logits, and the `test` logits of the best epoch and the last."""
    torch.manual_seed(0)
    model = timm.create_model(_BACKBONE, pretrained=_PRETRAINED, num_classes=len(index.attributes))
    place(model, device)
    optimiser = torch.optim.Adam(model.parameters(), 1e-4, weight_decay=5e-4, fused=True)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.1, patience=4)
    best = copy.deepcopy(model)
    parts = {"model": model, "best": best, "optimiser": optimiser, "plateau": plateau}
    state = load_checkpoint(path, parts) or {"epochs": []}
    epochs = state["epochs"]
    labels, rates = torch.from_numpy(index.labels), torch.from_numpy(index.positive_rates()).float()

    def logits(model: torch.nn.Module, rows: torch.Tensor) -> torch.Tensor:
        transform = v2.Compose(_RESIZE + (_AUGMENT if model.training else []) + _NORMALISE)
        pixels = torch.stack([transform(decode(images[int(row)])) for row in rows])
        return model(pixels.to(device, memory_format=torch.channels_last)).cpu()

    @torch.no_grad()
    def predict(model: torch.nn.Module, split: str) -> torch.Tensor:
        model.eval()
        return torch.cat([logits(model, rows) for rows in torch.from_numpy(index.rows(split)).split(16)])

    training = torch.from_numpy(index.rows("train"))
    for epoch in range(len(epochs), _EPOCHS):
        torch.manual_seed(epoch)
        start = time.perf_counter()
        model.train()
        for rows in training[torch.randperm(len(training))].split(_BATCH):
            optimiser.zero_grad()
            with cpu_bfloat16() if device.type == "cpu" else mixed_precision(device):  # as `accurate` has
                outputs = logits(model, rows)
            weighted_loss(outputs, labels[rows], rates).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
            optimiser.step()
        val = predict(model, "val")
        plateau.step(weighted_loss(val, labels[index.rows("val")], rates).item())
        epochs.append({"seconds": time.perf_counter() - start, "val": val})
        if best_epoch(index, epochs) == epoch:
            best.load_state_dict(model.state_dict())
        save_checkpoint(path, parts, state)
        note(f"epoch {epoch + 1} of {_EPOCHS}: {epochs[-1]['seconds']:.0f} s")
    if "test" not in state:
        state["test"] = {"best on val": predict(best, "test"), "last": predict(model, "test")}
        save_checkpoint(path, parts, state)
    return state


def best_epoch(index: Index, epochs: list[dict[str, Any]]) -> int:
    def merit(epoch: int) -> float:
        logits = epochs[epoch]["val"].numpy()
        scores = Scorer(index.labels[index.rows("val")], logits, logits >= 0).scores()
        return scores["mA"] + scores["f1"] + (scores["common_mAP"] or scores["mAP"])

    return max(range(len(epochs)), key=merit)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("checkpoint", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path))
@device_option
def main(data: Path, checkpoint: Path, output: Path, device: str) -> None:
    index = Index.read(Artefact(data / "index.h5"))
    state = train(index, ImageStore(Artefact(data / "images.h5")), checkpoint, choose_device(device))
    epochs = state["epochs"]
    best = best_epoch(index, epochs)
    chosen = {
        f"best on val (epoch {best + 1})": (best, "best on val"),
        f"last (epoch {len(epochs)})": (-1, "last"),
    }
    names = [index.names[row] for split in ("val", "test") for row in index.rows(split)]
    logits = {}
    for title, (epoch, key) in chosen.items():
        values = torch.cat([epochs[epoch]["val"], state["test"][key]]).double().numpy().round(4)
        logits[title] = dict(zip(names, values.tolist(), strict=True))
    content = {"format_version": FORMAT_VERSION, "attributes": index.attributes, "logits": logits}
    write_text(output, json.dumps(content).replace("], ", "],\n") + "\n")  # a line for each image
    note(f"Wrote {output}")

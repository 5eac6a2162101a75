"""Trains the ResNet-50 strong baseline (Jia et al., 2020) by its whole recipe, and scores it.

DATA is a workspace's data/NAME folder, with images.h5 and index.h5. OUTPUT keeps the state from which a
stopped run goes on. REPORTS are the report folders of LG-Net runs to compare with.
"""

import copy
import time
from pathlib import Path
from typing import Any

import click
import timm
import torch
from torchvision.transforms import v2

from lgnet.artefacts import Artefact, ImageStore
from lgnet.commands import device_option
from lgnet.comparison import COMPARED, Outcome, differences
from lgnet.console import note, percent, print_table
from lgnet.devices import choose_device, cpu_bfloat16, mixed_precision, place
from lgnet.images import decode
from lgnet.index import Index
from lgnet.metrics import Scorer, resample
from lgnet_trainer.checkpoint import load_checkpoint, save_checkpoint
from lgnet_trainer.loss import weighted_loss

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
    model = timm.create_model("resnet50.tv_in1k", pretrained=True, num_classes=len(index.attributes))
    place(model, device)
    optimiser = torch.optim.Adam(model.parameters(), 1e-4, weight_decay=5e-4, fused=True)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.1, patience=4)
    best = copy.deepcopy(model)
    parts = {"model": model, "best": best, "optimiser": optimiser, "plateau": plateau}
    state = load_checkpoint(path, parts) or {"epochs": []}
    epochs = state["epochs"]
    labels, rates = torch.from_numpy(index.labels), torch.from_numpy(index.positive_rates()).float()

    def logits(model: torch.nn.Module, rows: torch.Tensor) -> torch.Tensor:
        transform = v2.Compose(_RESIZE + _AUGMENT * model.training + _NORMALISE)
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
        scores = score(index, "val", epochs[epoch]["val"]).scores()
        return scores["mA"] + scores["f1"] + (scores["common_mAP"] or scores["mAP"])

    return max(range(len(epochs)), key=merit)


def score(index: Index, split: str, logits: torch.Tensor) -> Scorer:
    return Scorer(index.labels[index.rows(split)], logits.numpy(), logits.numpy() >= 0)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("reports", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path))
@device_option
def main(data: Path, output: Path, reports: tuple[Path, ...], device: str) -> None:
    stored = Artefact(data / "index.h5")
    index, ours = Index.read(stored), [Outcome.read(folder, "lgnet", "test") for folder in reports]
    state = train(index, ImageStore(Artefact(data / "images.h5")), output, choose_device(device))
    epochs, test = state["epochs"], state["test"]
    pace = min(epoch["seconds"] for epoch in epochs)  # so that a busy machine never counts against it
    rows = []
    for name, epoch in (("best on val", best_epoch(index, epochs)), ("last", len(epochs) - 1)):
        scores = score(index, "test", test[name]).scores()
        rows.append(
            [name, epoch + 1, f"{(epoch + 1) * pace / 60:.1f}", *(percent(scores[key]) for key in COMPARED)]
        )
    print_table(["", "epoch", "minutes", *COMPARED], rows, "The strong baseline, split test")
    if ours:
        scorer = score(index, "test", test["best on val"])
        [samples] = resample([scorer], index.people[index.rows("test")], len(ours[0].samples))
        theirs = Outcome(stored.header.step.fingerprint, scorer.scores(), samples)
        print_table(COMPARED, [differences(ours, [theirs])], "LG-Net's mean minus the baseline's best epoch")

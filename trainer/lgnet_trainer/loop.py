"""The one training loop. It trains either branch, resumes after a kill, and keeps the best epoch."""

import copy
import math
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_ema_multi_avg_fn

from lgnet.console import note, percent, progress
from lgnet.devices import place
from lgnet.errors import LGNetError
from lgnet.metrics import COMMON, Scorer
from lgnet.settings import Stage1, Stage2
from lgnet_trainer.batches import Batches, training_rows
from lgnet_trainer.checkpoint import load_checkpoint, save_checkpoint
from lgnet_trainer.loss import weighted_loss
from lgnet_trainer.schedule import Schedule
from lgnet_trainer.steps import make_optimiser, predict_logits, train_step
from lgnet_trainer.team import Team

CHECK_STEPS = 25  # looking at the loss waits for the device, so it happens only this often
SAVE_SECONDS = 30


def fit(
    branch: nn.Module, data: Batches, settings: Stage1 | Stage2, seed: int, work: Path, team: Team
) -> tuple[Tensor, dict[str, Any]]:
    """Leaves the best epoch's weights in `branch`. Returns its validation logits and the run's record."""
    stage = "stage2" if isinstance(settings, Stage2) else "stage1"
    schedule = Schedule(training_rows(data.index, settings, team.size), settings, seed, team)
    rates = torch.from_numpy(data.index.positive_rates()).float().to(team.device)
    place(branch, team.device)
    optimiser = make_optimiser(branch, settings)
    kept = copy.deepcopy(branch) if settings.ema else branch  # what is validated and saved
    average = get_ema_multi_avg_fn(1 - 1 / max(settings.ema * schedule.steps, 1))
    parts: dict[str, Any] = {"branch": branch, "optimiser": optimiser} | (
        {"kept": kept} if settings.ema else {}
    )

    path = work / "checkpoint.pt"
    state: dict[str, Any] = {"step": 0, "loss": 0.0, "history": [], "best": None}
    if saved := load_checkpoint(path, parts):
        state = saved
        note(f"{stage}: resuming at step {state['step']:,} of {schedule.steps:,}")
    stepped: Any = DistributedDataParallel(branch) if team.size > 1 else branch
    stepped = torch.compile(stepped) if team.compiles else stepped
    losses, saved_at = torch.zeros((), device=team.device), time.monotonic()

    branch.train()
    batches = data.stream(schedule.requests(state["step"]), team.device, team.size)
    with progress(
        stage, schedule.steps * schedule.batch, state["step"] * schedule.batch, not team.leads
    ) as bar:
        for step, batch in enumerate(batches, state["step"]):
            _seed(team.device, schedule.step_seed(step))
            for group in optimiser.param_groups:
                group["lr"] = group["peak_lr"] * schedule.rate(step)
            losses += train_step(stepped, optimiser, batch, rates, settings)
            if settings.ema:
                average(_floats(kept), _floats(branch), None)
            bar.update(schedule.batch)

            epoch, within = divmod(step + 1, schedule.per_epoch)
            if within % CHECK_STEPS:
                continue
            state["step"] = step + 1
            state["loss"] += sum(team.gather(losses.item())) / team.size
            losses.zero_()
            if not within and math.isfinite(state["loss"]):
                _end_epoch(state, kept, data, rates.cpu(), settings, schedule.per_epoch, team)
                branch.train()
                if team.leads:
                    last = state["history"][-1]
                    note(f"{stage}: epoch {epoch}/{schedule.epochs}, val mAP {percent(last['val_mAP'])}")
            if not math.isfinite(state["loss"]):
                last_good = f" The last good checkpoint is {path}." * path.exists()
                raise LGNetError(f"The loss is not finite by step {step + 1}. Lower {stage}.lr.{last_good}")
            if team.leads and time.monotonic() - saved_at >= SAVE_SECONDS:
                save_checkpoint(path, parts, state)
                saved_at = time.monotonic()

    best = state["best"]
    branch.load_state_dict(best["weights"])
    return best["logits"], {"history": state["history"], "best_epoch": best["epoch"]}


def _end_epoch(
    state: dict[str, Any],
    branch: nn.Module,
    data: Batches,
    rates: Tensor,
    settings: Stage1 | Stage2,
    steps: int,
    team: Team,
) -> None:
    """Validates, extends the history, and remembers the weights if they are the best so far."""
    rows = data.index.rows("val")
    if team.size > 1:  # BatchNorm's statistics drift apart between steps
        for buffer in branch.buffers():
            torch.distributed.broadcast(buffer, 0)
    own = predict_logits(branch, data, rows, team)
    if not own.isfinite().all():
        state["loss"] = math.nan
        return
    residual = isinstance(settings, Stage2) and settings.loss == "sum"
    trained = own + data.global_logits(rows) if residual else own
    labels = data.index.labels[rows]
    scorer = Scorer(labels, trained.numpy(), trained.numpy() >= 0)
    # The AP of an attribute with few positives is mostly noise, so it has less say.
    say = np.minimum(scorer.positives / COMMON, 1)[scorer.scored]
    score = float(scorer.per_attribute()["AP"][scorer.scored] @ say / max(say.sum(), 1e-9))
    state["history"].append(
        {
            "train_loss": state["loss"] / steps,
            "val_loss": weighted_loss(trained, torch.from_numpy(labels), rates).item(),
            "val_mAP": scorer.scores()["mAP"],
        }
    )
    state["loss"] = 0.0
    if state["best"] is None or settings.train_on != "train" or score >= state["best"]["score"]:
        weights = {key: value.to("cpu", copy=True) for key, value in branch.state_dict().items()}
        state["best"] = {"score": score, "epoch": len(state["history"]), "weights": weights, "logits": own}


def _seed(device: torch.device, seed: int) -> None:
    # torch.manual_seed records a stack trace for each kind of device that is not in use.
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)
    else:
        torch.get_device_module(device).manual_seed(seed)


def _floats(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in (*module.parameters(), *module.buffers()) if tensor.is_floating_point()]

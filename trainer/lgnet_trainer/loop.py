"""The one training loop. It runs any task, resumes after a kill, and keeps the best epoch."""

import copy
import math
import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_ema_multi_avg_fn

from lgnet.base.console import note, percent, progress
from lgnet.base.errors import LGNetError
from lgnet.modeling.devices import place
from lgnet_trainer.batches import Batches, training_rows
from lgnet_trainer.checkpoint import load_checkpoint, save_checkpoint
from lgnet_trainer.schedule import Schedule
from lgnet_trainer.steps import make_optimiser, train_step
from lgnet_trainer.task import Task
from lgnet_trainer.team import Team

CHECK_STEPS = 25  # looking at the loss waits for the device, so it happens only this often
SAVE_SECONDS = 30


def fit(
    module: nn.Module, task: Task, data: Batches, seed: int, work: Path, team: Team
) -> tuple[Tensor, dict[str, Any]]:
    """Leaves the best epoch's weights in `module`. Returns its validation logits and the run's record."""
    stage, settings = task.name, task.settings
    schedule = Schedule(training_rows(data.index, settings, team.size), settings, seed, team)
    place(module, team.device)
    optimiser = make_optimiser(module, settings)
    kept = copy.deepcopy(module) if settings.ema else module  # what is validated and saved
    average = get_ema_multi_avg_fn(1 - 1 / max(settings.ema * schedule.steps, 1))
    parts: dict[str, Any] = {"branch": module, "optimiser": optimiser} | (
        {"kept": kept} if settings.ema else {}
    )

    path = work / "checkpoint.pt"
    state: dict[str, Any] = {"step": 0, "loss": 0.0, "history": [], "best": None}
    if saved := load_checkpoint(path, parts):
        state = saved
        note(f"{stage}: resuming at step {state['step']:,} of {schedule.steps:,}")
    stepped: Any = DistributedDataParallel(module) if team.size > 1 else module
    stepped = torch.compile(stepped) if team.compiles else stepped
    losses, saved_at = torch.zeros((), device=team.device), time.monotonic()

    module.train()
    batches = data.stream(schedule.requests(state["step"]), team.device, team.size)
    with progress(
        stage, schedule.steps * schedule.batch, state["step"] * schedule.batch, not team.leads
    ) as bar:
        for step, batch in enumerate(batches, state["step"]):
            _seed(team.device, schedule.step_seed(step))
            for group in optimiser.param_groups:
                group["lr"] = group["peak_lr"] * schedule.rate(step)
            losses += train_step(stepped, optimiser, batch, task)
            if settings.ema:
                average(_floats(kept), _floats(module), None)
            bar.update(schedule.batch)

            epoch, within = divmod(step + 1, schedule.per_epoch)
            if within % CHECK_STEPS:
                continue
            state["step"] = step + 1
            state["loss"] += sum(team.gather(losses.item())) / team.size
            losses.zero_()
            if not within and math.isfinite(state["loss"]):
                _end_epoch(state, kept, task, data, schedule.per_epoch, team)
                module.train()
                if team.leads and math.isfinite(state["loss"]):
                    last = state["history"][-1]
                    note(f"{stage}: epoch {epoch}/{schedule.epochs}, val mAP {percent(last['val_mAP'])}")
            if not math.isfinite(state["loss"]):
                last_good = f" The last good checkpoint is {path}." if path.exists() else ""
                raise LGNetError(f"The loss is not finite by step {step + 1}. Lower {stage}.lr.{last_good}")
            if team.leads and time.monotonic() - saved_at >= SAVE_SECONDS:
                save_checkpoint(path, parts, state)
                saved_at = time.monotonic()

    best = state["best"]
    module.load_state_dict(best["weights"])
    return best["logits"], {"history": state["history"], "best_epoch": best["epoch"]}


def _end_epoch(
    state: dict[str, Any], module: nn.Module, task: Task, data: Batches, steps: int, team: Team
) -> None:
    """Validates, extends the history, and remembers the weights if they are the best so far."""
    if team.size > 1:  # BatchNorm's statistics drift apart between steps
        for buffer in module.buffers():
            torch.distributed.broadcast(buffer, 0)
    found = task.validate(module, data, team)
    if math.isnan(found.score):
        state["loss"] = math.nan
        return
    state["history"].append({"train_loss": state["loss"] / steps} | found.record)
    state["loss"] = 0.0
    if state["best"] is None or task.settings.train_on != "train" or found.score >= state["best"]["score"]:
        weights = {key: value.to("cpu", copy=True) for key, value in module.state_dict().items()}
        epoch = len(state["history"])
        state["best"] = {"score": found.score, "epoch": epoch, "weights": weights, "logits": found.logits}


def _seed(device: torch.device, seed: int) -> None:
    # torch.manual_seed records a stack trace for each kind of device that is not in use.
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)
    else:
        torch.get_device_module(device).manual_seed(seed)


def _floats(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in (*module.parameters(), *module.buffers()) if tensor.is_floating_point()]

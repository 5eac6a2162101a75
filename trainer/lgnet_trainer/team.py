"""The processes that train together: one, or as many as `torchrun` started."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from lgnet.modeling.devices import use_device
from lgnet.store.workspace import Workspace


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1
    compiles: bool = False

    @property
    def leads(self) -> bool:
        """Only the leader writes and prints."""
        return self.rank == 0

    def share(self, rows: np.ndarray) -> np.ndarray:
        """This process's part of the rows. Nothing is repeated to even the parts out."""
        return np.array_split(rows, self.size)[self.rank]

    def alone(self, work: Callable[[], None]) -> None:
        """The leader does the work, and the others wait for it."""
        if self.leads:
            work()
        self.gather(None)

    def gather(self, value: Any) -> list[Any]:
        """Every process's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values


@contextmanager
def join_team(device_name: str, compiles: bool = False) -> Iterator[Team]:
    torch.backends.cudnn.benchmark = True  # every training batch has the same shape
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team(use_device(device_name), compiles=compiles)
        return
    # Each process tries its own GPU alone, or all would take memory on the first.
    on_gpus = device_name.startswith("cuda") or (device_name == "auto" and torch.cuda.is_available())
    device = use_device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpus else device_name)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(device, dist.get_rank(), dist.get_world_size(), compiles)
    finally:
        dist.destroy_process_group()


def renew(workspace: Workspace, kind: str, make: Callable[[Workspace, Team], None], team: Team) -> None:
    """Makes an input that is missing or out of date for any process."""
    if not all(team.gather(workspace.is_fresh(kind))):
        make(workspace, team)

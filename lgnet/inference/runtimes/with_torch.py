"""Runs a .safetensors model."""

import os
import threading
from pathlib import Path

from lgnet.inference.runtimes.exported import Arrays
from lgnet.store.card import read_model_header

_TURNS: dict[int, threading.Lock] = {}  # by process, as torch keeps its precision flags per process


def _torch_turn() -> threading.Lock:
    if _TURNS and os.getpid() not in _TURNS:
        import torch

        torch.set_num_threads(1)  # a fork has lost OpenMP's threads, and would wait for them for ever
    return _TURNS.setdefault(os.getpid(), threading.Lock())


class TorchRuntime:
    """Gives every field of `network.Outputs`."""

    def __init__(self, path: Path, device: str) -> None:
        import torch

        from lgnet.modeling.devices import choose_device, place
        from lgnet.modeling.folding import fold_model
        from lgnet.modeling.model_file import load_model

        with _torch_turn(), torch.autocast("cpu", enabled=False):
            self._device = choose_device(device)
            self.model = load_model(path)
            fold_model(self.model)
            place(self.model, self._device)
        self.header, self.card = read_model_header(path), self.model.card
        self.on_cpu = self._device.type == "cpu"

    def __call__(self, inputs: Arrays, one_core: bool = False) -> Arrays:
        import torch

        from lgnet.modeling.devices import exact_inference

        with _torch_turn(), exact_inference(self._device):
            outputs = self.model(
                **{name: torch.from_numpy(array).to(self._device) for name, array in inputs.items()}
            )
            return {
                name: value.cpu().numpy() for name, value in outputs._asdict().items() if value is not None
            }

"""What every kind of backbone hands to `Backbone`, and the reading of weights files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from lgnet.base.errors import LGNetError
from lgnet.modeling.devices import memory_format

FREEZE_LEVELS = (0, 2, 4, 8, 16)
PROBE = 256  # side of the image from which strides are measured


class Normalise(nn.Module):
    """From (B, 3, H, W) RGB in 0 to 255 to what the pretrained weights expect."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float], bgr: bool = False) -> None:
        super().__init__()
        self.bgr = bgr
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(1, 3, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = pixels.flip(1) if self.bgr else pixels
        return ((pixels.float() - self.mean) / self.std).contiguous(
            memory_format=memory_format(pixels.device)
        )


class Features(nn.Module):
    """A timm model's `forward_features` as one layer."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        return self.model.forward_features(x)


@dataclass(frozen=True)
class Design:
    """A chain of layers that ends in a (B, channels, H, W) feature map."""

    normalise: Normalise
    layers: nn.Sequential
    channels: int
    frozen: dict[int, int]  # for each value of `freeze`, how many layers do not train
    last_block: int = 0  # the layer from which the roi head runs on each proposal; 0 if there is none
    # For strides from 8 that are finer than the last: the layer that ends each, and its channels.
    earlier: dict[int, tuple[int, int]] = field(default_factory=dict)

    @staticmethod
    @torch.no_grad()
    def of_cnn(normalise: Normalise, layers: nn.Sequential) -> "Design":
        """Finds each layer's stride by running the chain once."""
        x, strides, ends = torch.zeros(1, 3, PROBE, PROBE), [], {}
        for number, layer in enumerate(layers.eval()):
            x = layer(x)
            strides.append(nearest_stride(x))
            ends[strides[-1]] = number, x.shape[1]
        last_block = max((number for number, layer in enumerate(layers) if _looks_around(layer)), default=0)
        frozen = {
            level: min(sum(stride <= level for stride in strides), last_block) for level in FREEZE_LEVELS
        }
        earlier = {stride: end for stride, end in ends.items() if 8 <= stride < strides[-1]}
        return Design(normalise, layers, x.shape[1], frozen, last_block, earlier)


def nearest_stride(features: Tensor) -> int:
    return min((1, 2, 4, 8, 16, 32, 64, 256), key=lambda stride: abs(PROBE / features.shape[-1] - stride))


def _looks_around(layer: nn.Module) -> bool:
    return any(isinstance(module, nn.Conv2d) and module.kernel_size != (1, 1) for module in layer.modules())


def read_weights(weights: str) -> dict[str, Tensor]:
    path = Path(weights)
    if weights == "imagenet":
        raise LGNetError("This backbone has no weights to download. Set `weights` to a file or random.")
    if not path.is_file():
        raise LGNetError(f"There is no weights file {path}. Put it there, or set `weights` to its path.")
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception:  # unpickling raises many kinds
        raise LGNetError(f"{path} is not a file of plain tensors (.safetensors or .pth).") from None


def load_state(module: nn.Module, state: dict[str, Tensor], origin: object) -> None:
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        reason = str(error).splitlines()[1].strip()[:200]
        raise LGNetError(f"The weights in {origin} do not fit this network: {reason}") from None

"""Backbones as plain chains of layers, from RGB pixels to a feature map."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from lgnet.bninception import BGR_MEAN, bninception, from_published
from lgnet.devices import memory_format
from lgnet.errors import LGNetError
from lgnet.settings import Branch
from lgnet.vit import Transformer

_PROBE = 256  # side of the image from which strides are measured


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


class Backbone(nn.Module):
    """`weights` is "random", "imagenet" or a file of the backbone's published weights."""

    def __init__(self, branch: Branch, weights: str = "random") -> None:
        super().__init__()
        if branch.backbone in ("tiny", "bninception"):
            self.normalise, self.layers = _own(branch, weights)
        else:
            self.normalise, self.layers = _timm(branch, weights)
        is_transformer = isinstance(self.layers, Transformer)
        x = torch.zeros(1, 3, *(branch.size if is_transformer else (_PROBE, _PROBE)))
        self.strides = []
        with torch.no_grad():
            for layer in self.layers.eval():
                x = layer(x)
                self.strides.append(_nearest_stride(x))
        self.channels = x.shape[1]
        spatial = [i for i, layer in enumerate(self.layers) if any(_spatial_convs(layer))]
        self._last_block = spatial[-1] if spatial and not is_transformer else 0
        self._frozen = 0
        self.train()

    def forward(self, pixels: Tensor) -> Tensor:
        return self.layers(self.normalise(pixels))

    def split(self) -> tuple[nn.Module, nn.Module]:
        """The layers before the last block, and the rest."""
        if self._last_block == 0:
            raise LGNetError("This backbone has no separate last block, which the roi head needs. Use dense.")
        return self.layers[: self._last_block], self.layers[self._last_block :]

    def freeze(self, stride: int) -> None:
        """Stops the layers up to this stride from training. They are the dearest to run backwards."""
        if isinstance(self.layers, Transformer):
            self._frozen = self.layers.count_frozen(stride)
        else:
            self._frozen = min(sum(found <= stride for found in self.strides), self._last_block)
        self.layers[: self._frozen].requires_grad_(False)

    def train(self, mode: bool = True) -> "Backbone":
        super().train(mode)
        self.layers[: self._frozen].eval()  # or BatchNorm would go on updating
        return self


def _own(branch: Branch, weights: str) -> tuple[Normalise, nn.Sequential]:
    if weights == "imagenet":
        raise LGNetError(f"{branch.backbone} has no weights to download. Set `weights` to a file or random.")
    if branch.backbone == "bninception":
        normalise, layers = Normalise(BGR_MEAN, (1.0,) * 3, bgr=True), bninception(branch)
    else:
        normalise, layers = Normalise((128.0,) * 3, (64.0,) * 3), _tiny(branch.stride)
    if weights != "random":
        load_state(layers, from_published(_read_weights(Path(weights))), weights)
    return normalise, layers


def _tiny(stride: int) -> nn.Sequential:
    """A small network for the demo. Its features see 14 px, so a cell shows how much it holds of a thing."""

    def unit(inputs: int, outputs: int, kernel: int, step: int) -> nn.Sequential:
        conv = nn.Conv2d(inputs, outputs, kernel, step, (kernel - 1) // 2, bias=False)
        return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))

    pool = nn.AvgPool2d(stride // 4, ceil_mode=True)
    return nn.Sequential(unit(3, 16, 4, 2), unit(16, 24, 2, 2), unit(24, 32, 3, 1), pool)


def _timm(branch: Branch, weights: str) -> tuple[Normalise, nn.Sequential]:
    import timm  # slow, and our own backbones do without it

    # The colon also keeps a model file from pointing timm at a hub or a folder.
    if ":" in branch.backbone or not timm.is_model(branch.backbone):
        raise LGNetError(f"'{branch.backbone}' is not a timm model, bninception or tiny.")
    try:
        model: Any = timm.create_model(branch.backbone, pretrained=weights == "imagenet").eval()
    except Exception as error:  # the hub's client raises many kinds
        raise LGNetError(
            f"Could not load {branch.backbone}: {str(error).splitlines()[0]}\nWithout a network, download "
            f"model.safetensors from huggingface.co/timm/{branch.backbone} and set `weights` to its path."
        ) from None
    if weights not in ("imagenet", "random"):
        load_state(model, _read_weights(Path(weights)), weights)
    mean, std = ([255.0 * value for value in model.pretrained_cfg[key]] for key in ("mean", "std"))
    if type(model) is timm.models.VisionTransformer and type(model.patch_embed) is timm.layers.PatchEmbed:
        return Normalise(mean, std), Transformer.of(model, _Features(model), branch)
    layers = _chain(model, branch.backbone)
    if branch.stride == 16:
        _remove_last_stride(layers, branch)
    return Normalise(mean, std), layers


class _Features(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        return self.model.forward_features(x)


@torch.no_grad()
def _chain(model: Any, name: str) -> nn.Sequential:
    """The model's layers before its head. One layer for all, where they do not simply follow each other."""

    def flatten(prefix: str, module: nn.Module) -> Iterator[tuple[str, nn.Module]]:
        if type(module) is nn.Sequential:
            for key, child in module.named_children():
                yield from flatten(f"{prefix}_{key}", child)
        else:
            yield prefix, module

    def attempt(network: Any) -> Tensor | None:
        try:
            result = network(torch.linspace(-1, 1, 3 * 96 * 96).view(1, 3, 96, 96))
        except (RuntimeError, AssertionError, TypeError, ValueError):
            return None
        return result if isinstance(result, Tensor) else None

    expected = attempt(model.forward_features)
    if expected is None or expected.ndim != 4 or expected.shape[1] != model.num_features:
        raise LGNetError(f"{name} gives no feature map of channels x height x width. Choose a CNN or a ViT.")
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for key, child in model.named_children():
        if key in ("global_pool", "head"):
            break
        layers.update(flatten(key, child))
    found = attempt(nn.Sequential(layers))
    if found is None or found.shape != expected.shape or not torch.allclose(found, expected):
        model.reset_classifier(0)
        return nn.Sequential(_Features(model))
    # ConvNeXt normalises after pooling. Doing so per cell keeps its scale, and keeps our head linear.
    norm = getattr(getattr(model, "head", None), "norm", None)
    if type(norm).__name__ == "LayerNorm2d":
        layers["head_norm"] = model.head.norm
    return nn.Sequential(layers)


@torch.no_grad()
def _remove_last_stride(layers: nn.Sequential, branch: Branch) -> None:
    """Finds the layers beyond stride 16 by running the network, then keeps their resolution."""
    late: list[Any] = []

    def record(module: nn.Module, _: Any, output: Tensor) -> None:
        if _nearest_stride(output) == 32:
            late.append(module)

    kinds = (nn.Conv2d, nn.MaxPool2d, nn.AvgPool2d)
    hooks = [module.register_forward_hook(record) for module in layers.modules() if isinstance(module, kinds)]
    layers(torch.zeros(1, 3, _PROBE, _PROBE))
    for hook in hooks:
        hook.remove()

    dilatable = []
    for module in late:
        if module.stride in (2, (2, 2)):
            module.stride = (1, 1)
            if module.kernel_size in (2, (2, 2)):  # an even kernel at stride 1 would lose a row
                if isinstance(module, nn.Conv2d):
                    module.register_forward_pre_hook(_pad_far_edges)
                else:
                    module.kernel_size = (1, 1)
        elif isinstance(module, nn.Conv2d) and module.padding != (0, 0):
            dilatable.append(module)
    for conv in {1: [], 2: dilatable, "mixed": dilatable[1::2]}[branch.dilation]:
        conv.dilation = (2, 2)
        conv.padding = (2 * int(conv.padding[0]), 2 * int(conv.padding[1]))


def _pad_far_edges(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return (nn.functional.pad(inputs[0], (0, 1, 0, 1)),)


def _spatial_convs(layer: nn.Module) -> Iterator[bool]:
    return (isinstance(module, nn.Conv2d) and module.kernel_size != (1, 1) for module in layer.modules())


def _nearest_stride(features: Tensor) -> int:
    return min((1, 2, 4, 8, 16, 32, 64, 256), key=lambda stride: abs(_PROBE / features.shape[-1] - stride))


def _read_weights(path: Path) -> dict[str, Tensor]:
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

"""timm's convolutional networks, without their own classifier."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from lgnet.base.errors import LGNetError
from lgnet.config.settings import Branch
from lgnet.modeling.backbones.design import PROBE, Design, Features, Normalise, nearest_stride


def design(model: Any, normalise: Normalise, branch: Branch) -> Design:
    layers = _chain(model, branch.backbone)
    if branch.stride == 16:
        _remove_last_stride(layers, branch)
    return Design.of_cnn(normalise, layers)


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
        raise LGNetError(
            f"{name} gives no feature map of channels x height x width. Choose a CNN, ViT or Swin."
        )
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for key, child in model.named_children():
        if key in ("global_pool", "head"):
            break
        layers.update(flatten(key, child))
    found = attempt(nn.Sequential(layers))
    if found is None or found.shape != expected.shape or not torch.allclose(found, expected):
        model.reset_classifier(0)
        return nn.Sequential(Features(model))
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
        if nearest_stride(output) == 32:
            late.append(module)

    kinds = (nn.Conv2d, nn.MaxPool2d, nn.AvgPool2d)
    hooks = [module.register_forward_hook(record) for module in layers.modules() if isinstance(module, kinds)]
    layers(torch.zeros(1, 3, PROBE, PROBE))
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

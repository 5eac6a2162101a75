"""BN-Inception (Ioffe and Szegedy, 2015), the paper's backbone, without its classifier."""

import re
from collections import OrderedDict

import torch
from torch import Tensor, nn

from lgnet.config.settings import Branch, LocalBranch
from lgnet.modeling.backbones.design import Design, Normalise, load_state, read_weights

# Channels of: 1x1, 3x3 reduce, 3x3, double 3x3 reduce, double 3x3, pool projection; then the pool.
_BLOCKS = {
    "3a": (64, 64, 64, 64, 96, 32, "avg"),
    "3b": (64, 64, 96, 64, 96, 64, "avg"),
    "3c": (0, 128, 160, 64, 96, 0, "max"),
    "4a": (224, 64, 96, 96, 128, 128, "avg"),
    "4b": (192, 96, 128, 96, 128, 128, "avg"),
    "4c": (160, 128, 160, 128, 160, 128, "avg"),
    "4d": (96, 128, 192, 160, 192, 128, "avg"),
    "4e": (0, 128, 192, 192, 256, 0, "max"),
    "5a": (352, 192, 320, 160, 224, 128, "avg"),
    "5b": (352, 192, 320, 192, 224, 128, "max"),
}
_BGR_MEAN = (104.0, 117.0, 128.0)


def _unit(inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2 * dilation, dilation=dilation)
    return nn.Sequential(OrderedDict(conv=conv, bn=nn.BatchNorm2d(outputs), relu=nn.ReLU(inplace=True)))


def _max_pool(stride: int) -> nn.Module:
    return nn.MaxPool2d(3, stride, padding=int(stride == 1), ceil_mode=True)


class _Block(nn.ModuleDict):
    def __init__(self, name: str, inputs: int, stride: int, single_rate: int, double_rate: int) -> None:
        one, reduce, three, double_reduce, double, projection, pool = _BLOCKS[name]
        super().__init__(
            {
                "3x3_reduce": _unit(inputs, reduce, 1),
                "3x3": _unit(reduce, three, 3, stride, single_rate),
                "double_3x3_reduce": _unit(inputs, double_reduce, 1),
                "double_3x3_1": _unit(double_reduce, double, 3),
                "double_3x3_2": _unit(double, double, 3, stride, double_rate),
                "pool": _max_pool(stride) if pool == "max" else nn.AvgPool2d(3, 1, 1),
                "pool_proj": _unit(inputs, projection, 1) if projection else nn.Identity(),
            }
        )
        if one:
            self["1x1"] = _unit(inputs, one, 1)
        self.outputs = one + three + double + (projection or inputs)

    def forward(self, x: Tensor) -> Tensor:
        branches = [self["1x1"](x)] if "1x1" in self else []
        branches.append(self["3x3"](self["3x3_reduce"](x)))
        branches.append(self["double_3x3_2"](self["double_3x3_1"](self["double_3x3_reduce"](x))))
        branches.append(self["pool_proj"](self["pool"](x)))
        return torch.cat(branches, dim=1)


def build(branch: Branch, weights: str) -> Design:
    layers = _layers(branch)
    if weights != "random":
        load_state(layers, _from_published(read_weights(weights)), weights)
    return Design.of_cnn(Normalise(_BGR_MEAN, (1.0,) * 3, bgr=True), layers)


def _layers(branch: Branch) -> nn.Sequential:
    """At stride 16, 4e keeps the resolution, and `mixed` dilation is the authors' for that branch."""
    rates = {}  # of a block's single 3x3 and its last double 3x3
    if branch.stride == 16 and branch.dilation == 2:
        rates = {"4e": (2, 2)}
    elif branch.stride == 16 and branch.dilation == "mixed":
        rates = {"4d": (2, 2), "4e": (2, 2)} if isinstance(branch, LocalBranch) else {"4e": (1, 2)}
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1_7x7_s2=_unit(3, 64, 7, stride=2),
        pool1=_max_pool(2),
        conv2_3x3_reduce=_unit(64, 64, 1),
        conv2_3x3=_unit(64, 192, 3),
        pool2=_max_pool(2),
    )
    channels = 192
    for name in _BLOCKS:
        stride = 2 if name == "3c" or (name == "4e" and branch.stride == 32) else 1
        layers[f"inception_{name}"] = block = _Block(name, channels, stride, *rates.get(name, (1, 1)))
        channels = block.outputs
    return nn.Sequential(layers)


def _from_published(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Renames the tensors of bn_inception-52deb4733.pth. Older copies hold BatchNorm's as (1, C)."""
    renamed = {}
    for key, tensor in weights.items():
        layer, _, field = key.rpartition(".")
        if layer != "last_linear":
            layer = re.sub(r"^(inception_\d\w)_", r"\1.", layer)
            layer = layer.removesuffix("_bn") + (".bn" if layer.endswith("_bn") else ".conv")
            renamed[f"{layer}.{field}"] = tensor.flatten() if tensor.ndim == 2 else tensor
    return renamed

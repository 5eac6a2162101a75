"""A small network for the demo. Its features see 14 px, so a cell shows how much it holds of a thing."""

from torch import nn

from lgnet.config.settings import Branch
from lgnet.modeling.backbones.design import Design, Normalise, load_state, read_weights


def build(branch: Branch, weights: str) -> Design:
    pool = nn.AvgPool2d(branch.stride // 4, ceil_mode=True)
    layers = nn.Sequential(_unit(3, 16, 4, 2), _unit(16, 24, 2, 2), _unit(24, 32, 3, 1), pool)
    if weights != "random":
        load_state(layers, read_weights(weights), weights)
    return Design.of_cnn(Normalise((128.0,) * 3, (64.0,) * 3), layers)


def _unit(inputs: int, outputs: int, kernel: int, step: int) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, step, (kernel - 1) // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))

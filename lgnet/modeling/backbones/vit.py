"""A vision transformer as a chain of layers that ends in a feature map, with one cell per patch."""

from collections import OrderedDict
from contextlib import nullcontext
from typing import Any

from torch import Tensor, nn

from lgnet.base.errors import LGNetError
from lgnet.config.settings import Branch
from lgnet.modeling.backbones.design import FREEZE_LEVELS, Design, Features, Normalise
from lgnet.modeling.devices import cpu_bfloat16


class _Grid(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.norm = nn.Sequential(model.norm, model.fc_norm)  # one of them is the identity
        self.skipped, self.shape = model.num_prefix_tokens, model.patch_embed.grid_size

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens[:, self.skipped :]).unflatten(1, self.shape).permute(0, 3, 1, 2)


class _Transformer(nn.Sequential):
    exact = True  # outside training

    def forward(self, pixels: Tensor) -> Tensor:
        with cpu_bfloat16() if pixels.is_cpu and (self.training or not self.exact) else nullcontext():
            return super().forward(pixels).float()


def allow_bfloat16(model: nn.Module) -> None:
    """Lets a model's transformers predict as roughly as they train, which is three times as fast."""
    for module in model.modules():
        if isinstance(module, _Transformer):
            module.exact = False


def design(model: Any, normalise: Normalise, branch: Branch) -> Design:
    """Takes timm's VisionTransformer apart. It then works at the branch's size alone."""
    patch = model.patch_embed.patch_size[0]
    if branch.size[0] % patch or branch.size[1] % patch:
        raise LGNetError(
            f"{branch.backbone} cuts images into patches of {patch} pixels. Set `size` to multiples of "
            f"that, such as {16 * patch}x{8 * patch}."
        )
    model.set_input_size(branch.size)
    model.reset_classifier(0, "")
    blocks, grid = {f"block_{i}": block for i, block in enumerate(model.blocks)}, _Grid(model)
    model.blocks = model.norm = model.fc_norm = nn.Identity()  # `forward_features` now only embeds
    layers = _Transformer(OrderedDict(tokens=Features(model), **blocks, grid=grid))
    # It has one stride, so the levels stand for quarters of its blocks. The last block always trains.
    frozen = {level: 1 + min(len(blocks) * n // 4, len(blocks) - 1) for n, level in enumerate(FREEZE_LEVELS)}
    return Design(normalise, layers, model.num_features, frozen | {0: 0})

"""timm's Swin transformers. They end at stride 32, and work at the branch's size alone."""

from collections import OrderedDict
from typing import Any

from torch import Tensor, nn

from lgnet.config.settings import Branch
from lgnet.modeling.backbones.design import FREEZE_LEVELS, Design, Normalise


class _ChannelsFirst(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return features.permute(0, 3, 1, 2)


def design(model: Any, normalise: Normalise, branch: Branch) -> Design:
    model.set_input_size(branch.size, window_size=model.layers[0].blocks[0].window_size)
    stages = {f"stage_{number}": stage for number, stage in enumerate(model.layers)}
    layers = OrderedDict(patches=model.patch_embed, **stages, norm=model.norm, grid=_ChannelsFirst())
    strides = [info["reduction"] for info in model.feature_info]
    frozen = {level: sum(stride <= level for stride in (strides[0], *strides)) for level in FREEZE_LEVELS}
    return Design(normalise, nn.Sequential(layers), model.num_features, frozen)

"""A vision transformer as a chain of layers that ends in a feature map, with one cell per patch."""

from collections import OrderedDict
from contextlib import nullcontext
from typing import Any

from torch import Tensor, nn

from lgnet.devices import cpu_bfloat16
from lgnet.errors import LGNetError
from lgnet.settings import Branch


class _Grid(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.norm = nn.Sequential(model.norm, model.fc_norm)  # one of them is the identity
        self.skipped, self.shape = model.num_prefix_tokens, model.patch_embed.grid_size

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens[:, self.skipped :]).unflatten(1, self.shape).permute(0, 3, 1, 2)


class Transformer(nn.Sequential):
    """Takes timm's VisionTransformer apart. It then works at the branch's size alone."""

    @staticmethod
    def of(model: Any, features: nn.Module, branch: Branch) -> "Transformer":
        """`features` runs the model's `forward_features`, which only embeds once the blocks are out."""
        patch = model.patch_embed.patch_size[0]
        if branch.size[0] % patch or branch.size[1] % patch:
            raise LGNetError(
                f"{branch.backbone} cuts images into patches of {patch} pixels. Set `size` to multiples of "
                f"that, such as {16 * patch}x{8 * patch}."
            )
        model.set_input_size(branch.size)
        model.reset_classifier(0, "")
        blocks, grid = {f"block_{i}": block for i, block in enumerate(model.blocks)}, _Grid(model)
        model.blocks = model.norm = model.fc_norm = nn.Identity()
        return Transformer(OrderedDict(tokens=features, **blocks, grid=grid))

    def forward(self, pixels: Tensor) -> Tensor:
        with cpu_bfloat16() if self.training and pixels.is_cpu else nullcontext():
            return super().forward(pixels).float()

    def count_frozen(self, freeze: int) -> int:
        """It has one stride, so 2, 4, 8 and 16 stand for one to four quarters of its blocks."""
        blocks = len(self) - 2
        return 1 + min(blocks * (freeze.bit_length() - 1) // 4, blocks - 1) if freeze else 0

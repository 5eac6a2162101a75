"""A branch's network from RGB pixels to a feature map, chosen by name."""

import importlib
from typing import Any

from torch import Tensor, nn

from lgnet.base.errors import LGNetError
from lgnet.config.settings import Branch
from lgnet.modeling.backbones import cnn, swin, vit
from lgnet.modeling.backbones.design import Design, Normalise, load_state, read_weights

# Each is a module here with `build(branch, weights)`. Any other name is timm's.
OWN = ("bninception", "tiny")


class Backbone(nn.Module):
    """`weights` is "random", "imagenet" or a file of the backbone's published weights."""

    def __init__(self, branch: Branch, weights: str = "random") -> None:
        super().__init__()
        if branch.backbone in OWN:
            design = importlib.import_module(f"{__package__}.{branch.backbone}").build(branch, weights)
        else:
            design = _from_timm(branch, weights)
        self.normalise, self.layers, self.channels = design.normalise, design.layers, design.channels
        self._last_block, self._frozen_by_level, self._frozen = design.last_block, design.frozen, 0
        self._earlier = {layer: stride for stride, (layer, _) in design.earlier.items()}
        self.earlier_channels = {stride: channels for stride, (_, channels) in design.earlier.items()}
        self.train()

    def forward(self, pixels: Tensor) -> Tensor:
        return self.layers(self.normalise(pixels))

    def with_earlier(self, pixels: Tensor) -> tuple[Tensor, dict[int, Tensor]]:
        """The feature map, and by stride those of `earlier_channels`."""
        if not self._earlier:
            return self(pixels), {}
        features, earlier = self.normalise(pixels), {}
        for number, layer in enumerate(self.layers):
            features = layer(features)
            if number in self._earlier:
                earlier[self._earlier[number]] = features
        return features, earlier

    def split(self) -> tuple[nn.Module, nn.Module]:
        """The layers before the last block, and the rest."""
        if self._last_block == 0:
            raise LGNetError("This backbone has no separate last block, which the roi head needs. Use dense.")
        return self.layers[: self._last_block], self.layers[self._last_block :]

    def freeze(self, stride: int) -> None:
        """Stops the layers up to this stride from training. They are the dearest to run backwards."""
        self._frozen = self._frozen_by_level[stride]
        self.layers[: self._frozen].requires_grad_(False)

    def train(self, mode: bool = True) -> "Backbone":
        super().train(mode)
        self.layers[: self._frozen].eval()  # or BatchNorm would go on updating
        return self


def _from_timm(branch: Branch, weights: str) -> Design:
    import timm  # slow, and our own backbones do without it

    # The colon also keeps a model file from pointing timm at a hub or a folder.
    if ":" in branch.backbone or not timm.is_model(branch.backbone):
        raise LGNetError(f"'{branch.backbone}' is not a timm model, {' or '.join(OWN)}.")
    try:
        model: Any = timm.create_model(branch.backbone, pretrained=weights == "imagenet").eval()
    except Exception as error:  # the hub's client raises many kinds
        raise LGNetError(
            f"Could not load {branch.backbone}: {str(error).splitlines()[0]}\nWithout a network, download "
            f"model.safetensors from huggingface.co/timm/{branch.backbone} and set `weights` to its path."
        ) from None
    if weights not in ("imagenet", "random"):
        load_state(model, read_weights(weights), weights)
    mean, std = ([255.0 * value for value in model.pretrained_cfg[key]] for key in ("mean", "std"))
    if type(model) is timm.models.VisionTransformer and type(model.patch_embed) is timm.layers.PatchEmbed:
        return vit.design(model, Normalise(mean, std), branch)
    if type(model) in (timm.models.SwinTransformer, timm.models.SwinTransformerV2):
        return swin.design(model, Normalise(mean, std), branch)
    return cnn.design(model, Normalise(mean, std), branch)

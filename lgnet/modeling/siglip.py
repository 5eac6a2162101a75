"""SigLIP 2, the language-image model that knows where a hat is. Only offline stages run it."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lgnet.base.errors import LGNetError
from lgnet.base.threads import batched
from lgnet.modeling.devices import has_bfloat16

NAME = "google/siglip2-base-patch16-224"
_REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
_FILES = ["model.safetensors", "config.json", "tokenizer.json"]
SIZE = (256, 128)


class Cells(NamedTuple):
    """(B, K, H, W) descriptions of an image's patches."""

    meaning: Tensor  # unit vectors, to compare with those of texts
    look: Tensor  # from a middle layer, where patches of one object are still alike and others are not
    tokens: Tensor  # from the last layer, for `Siglip.describe`


class Siglip:
    """`weights` is the path of model.safetensors, or empty to download it."""

    def __init__(self, weights: str, device: torch.device) -> None:
        import tokenizers
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        folder = _local_folder(Path(weights)) if weights else _download()
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
            loaded: Any = transformers.SiglipModel.from_pretrained(
                folder,
                dtype=torch.bfloat16 if has_bfloat16(device) else torch.float32,
                attn_implementation="eager" if device.type == "cpu" else "sdpa",  # the quicker on each
                use_safetensors=True,
                output_loading_info=True,
            )
            if loaded[1]["missing_keys"]:  # transformers would fill them with random numbers
                raise ValueError("the weights are another model's")
        except Exception as error:  # both libraries raise many kinds
            raise LGNetError(f"{folder} does not hold SigLIP 2: {str(error).splitlines()[0]}") from None
        self._model = loaded[0].eval().to(device)
        # It was trained on texts that are padded to this length, and reads the last position.
        length = self._model.config.text_config.max_position_embeddings
        self._tokenizer.enable_truncation(length)
        self._tokenizer.enable_padding(length=length)

    @torch.no_grad()
    def texts(self, phrases: list[str]) -> np.ndarray:
        """(len(phrases), K) unit vectors."""
        ids = [found.ids for found in self._tokenizer.encode_batch([text.lower() for text in phrases])]
        parts = [torch.tensor(part, device=self._model.device) for part in batched(ids, 32)]
        vectors = torch.cat([self._model.text_model(part).pooler_output for part in parts])
        return F.normalize(vectors.float(), dim=1).cpu().numpy()

    @torch.no_grad()
    def cells(self, canvas: Tensor) -> Cells:
        """Of (B, H, W, 3) RGB uint8 images at SIZE."""
        vision = self._model.vision_model
        pixels = (canvas.to(self._model.device).permute(0, 3, 1, 2) / 127.5 - 1).to(self._model.dtype)
        found = vision(pixels, interpolate_pos_encoding=True, output_hidden_states=True)
        tokens, layers = found.last_hidden_state, found.hidden_states
        # The head pools a whole image into the texts' space. Given one patch alone, it translates that.
        meaning = vision.head(tokens.flatten(0, 1)[:, None]).view_as(tokens)
        grid = [side // vision.config.patch_size for side in SIZE]
        described = F.normalize(meaning.float(), dim=2), layers[2 * len(layers) // 3].float(), tokens
        return Cells(*(vectors.mT.unflatten(2, grid) for vectors in described))

    @torch.no_grad()
    def describe(self, cells: Cells, weights: Tensor) -> Tensor:
        """(B, R, K) unit vectors of the regions that (B, R, H, W) weights mark, to compare with texts'."""
        head, tokens = self._model.vision_model.head, cells.tokens.flatten(2).mT
        bias = weights.flatten(2).clamp(min=1e-12).log().to(tokens.dtype)
        probes, bias = (
            head.probe.expand(*bias.shape[:2], -1),
            bias.repeat_interleave(head.attention.num_heads, 0),
        )
        pooled = head.attention(probes, tokens, tokens, attn_mask=bias, need_weights=False)[0]
        return F.normalize((pooled + head.mlp(head.layernorm(pooled))).float(), dim=2)


def _download() -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(NAME, revision=_REVISION, allow_patterns=_FILES))
    except Exception as error:  # the hub's client raises many kinds
        raise LGNetError(
            f"Could not download {NAME}: {str(error).splitlines()[0]}\nWithout a network, copy "
            f"{', '.join(_FILES)} from huggingface.co/{NAME} into one folder, and set `grounding.weights` to "
            "the path of the first. To train without it, set `grounding.enabled` to false."
        ) from None


def _local_folder(weights: Path) -> Path:
    if weights.name != _FILES[0] or not all((weights.parent / name).is_file() for name in _FILES):
        raise LGNetError(
            f"`grounding.weights` is {weights}. It must be the path of {_FILES[0]} from "
            f"huggingface.co/{NAME}, with {' and '.join(_FILES[1:])} beside it."
        )
    return weights.parent

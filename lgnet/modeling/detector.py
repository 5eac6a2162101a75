"""Finds people in a frame, with any object detector that `transformers` knows."""

from typing import Any

import numpy as np
import torch
from torchvision.ops import nms

from lgnet.base.errors import LGNetError
from lgnet.modeling.devices import choose_device, has_bfloat16

_OVERLAP = 0.6  # two boxes with a higher IoU are one person


class Detector:
    """`name` is a model on Hugging Face, or a folder with its files."""

    def __init__(self, name: str, device: str, min_score: float) -> None:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._device, self._min_score = choose_device(device), min_score
        try:
            self._processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            loaded: Any = transformers.AutoModelForObjectDetection.from_pretrained(
                name, use_safetensors=True, trust_remote_code=False, output_loading_info=True
            )
            if loaded[1]["missing_keys"]:  # transformers would fill them with random numbers
                raise ValueError("some of its weights are missing")
        except Exception as error:  # the hub's client and transformers raise many kinds
            raise LGNetError(
                f"Could not load the detector {name}: {str(error).strip().splitlines()[0]}\n"
                "Without a network, pass a folder with its files as --detector."
            ) from None
        self._model = loaded[0].eval().to(self._device, memory_format=torch.channels_last)
        labels = self._model.config.id2label
        self._people = [
            int(key) for key, label in labels.items() if label.lower() in ("person", "pedestrian")
        ]
        if not self._people:
            raise LGNetError(f"The detector {name} has no class named person or pedestrian.")

    @torch.no_grad()
    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 4) boxes in pixels, from left to right."""
        inputs = self._processor(
            images=np.array(pixels), input_data_format="channels_last", return_tensors="pt"
        ).to(self._device)
        with torch.autocast(self._device.type, torch.bfloat16, enabled=has_bfloat16(self._device)):
            outputs = self._model(**inputs)
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        [found] = self._processor.post_process_object_detection(outputs, self._min_score, [pixels.shape[:2]])
        people = np.isin(found["labels"].cpu().numpy(), self._people)
        boxes, scores = (found[key].cpu()[people] for key in ("boxes", "scores"))
        boxes = boxes[nms(boxes, scores, _OVERLAP)]
        return boxes[boxes[:, 0].argsort()].numpy()

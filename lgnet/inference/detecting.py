"""The detector that finds the people in a frame."""

from collections.abc import Callable
from functools import cache

import numpy as np

from lgnet.base.extras import extras_named

Detect = Callable[[np.ndarray], np.ndarray]  # from (H, W, 3) RGB pixels to (N, 4) boxes

DETECTOR = "facebook/detr-resnet-50"
_MIN_SCORE = 0.9


def load_detector(name: str, device: str, min_score: float | None = None) -> Detect:
    """It is loaded at its first use, as that needs PyTorch."""

    @cache
    def load() -> Detect:
        with extras_named():
            from lgnet.modeling.detector import Detector

            return Detector(name or DETECTOR, device, _MIN_SCORE if min_score is None else min_score)

    return lambda pixels: load()(pixels)

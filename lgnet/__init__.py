"""Pedestrian attribute recognition with LG-Net. Start with `Predictor`."""

import importlib
from typing import TYPE_CHECKING, Any

from lgnet.base.errors import ImageError, LGNetError

if TYPE_CHECKING:
    from lgnet.inference.predictor import Predictor
    from lgnet.inference.results import Attribute, Person, Prediction
    from lgnet.inference.tracker import Tracker

__version__ = "0.4.0"
__all__ = ["Attribute", "ImageError", "LGNetError", "Person", "Prediction", "Predictor", "Tracker"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `--help` and proposal workers load only what they use.
    if name in __all__:
        module = name.lower() if name in ("Predictor", "Tracker") else "results"
        return getattr(importlib.import_module(f"lgnet.inference.{module}"), name)
    raise AttributeError(f"module 'lgnet' has no attribute {name!r}")

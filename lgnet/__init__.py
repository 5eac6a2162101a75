"""Pedestrian attribute recognition with LG-Net. Start with `Predictor`."""

from typing import TYPE_CHECKING, Any

from lgnet.base.errors import ImageError, LGNetError

if TYPE_CHECKING:
    from lgnet.inference.predictor import Attribute, Prediction, Predictor

__version__ = "0.4.0"
__all__ = ["Attribute", "ImageError", "LGNetError", "Prediction", "Predictor"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `--help` and proposal workers load only what they use.
    if name in __all__:
        from lgnet.inference import predictor

        return getattr(predictor, name)
    raise AttributeError(f"module 'lgnet' has no attribute {name!r}")

"""Turns the import of a package that the light install lacks into one line that names its extra."""

from collections.abc import Iterator
from contextlib import contextmanager

from lgnet.base.errors import LGNetError

_EXTRAS = {
    "openvino": ("openvino",),
    "video": ("av",),
    "tools": ("h5py", "matplotlib", "openpyxl", "scipy", "yaml"),
    "train": (
        "dask",
        "distributed",
        "dvc",
        "filelock",
        "jinja2",
        "onnx",
        "onnxscript",
        "tabulate",
        "timm",
        "tokenizers",
        "torch",
        "torchvision",
        "transformers",
    ),
}


@contextmanager
def extras_named(needed: str | None = None) -> Iterator[None]:
    """`needed` is the extra to name in any case, for a program that is of no use without it."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        extra = next((extra for extra, packages in _EXTRAS.items() if package in packages), None)
        if extra is None:
            raise
        extra = needed or extra
        raise LGNetError(
            f"This needs {package}, from the extra '{extra}'. In the clone, run: pip install '.[{extra}]'"
        ) from None

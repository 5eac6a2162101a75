"""Copies of a workspace's models, so that neither training again nor DVC can lose one."""

from pathlib import Path

from lgnet.base.console import note
from lgnet.base.files import copy, hash_file

FOLDER = "kept"


def keep(model: Path) -> None:
    """Copies the file into the folder `kept` beside it, unless it is there already."""
    if model.suffix != ".safetensors" or not model.is_file():
        return
    kept = model.parent / FOLDER / f"{model.stem}-{hash_file(model)[:10]}{model.suffix}"
    if not kept.exists():
        copy(model, kept)
        note(f"Kept a copy of {model} as {kept}")


def kept_copies(model: Path) -> list[Path]:
    return sorted((model.parent / FOLDER).glob(f"{model.stem}-*{model.suffix}"))

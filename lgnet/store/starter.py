"""The trained model that comes with the package. Its name works wherever a model file does."""

import os
from pathlib import Path

STARTER = "starter"
FOLDER = Path(__file__).parents[1] / "starter"


def model_path(name: str | os.PathLike[str], suffix: str = ".safetensors") -> Path:
    """The starter in the form that `suffix` asks for, or any other file as it is named."""
    return FOLDER / f"{STARTER}{suffix}" if os.fspath(name).casefold() == STARTER else Path(name)
